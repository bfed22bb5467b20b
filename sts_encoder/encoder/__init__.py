"""Texts to vectors whose exp(-L1) is their similarity."""

from sts_encoder.encoder.encoder import Encoder

__all__ = ["Encoder"]
