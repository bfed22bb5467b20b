"""The papers' Siamese recurrent networks, served through torch."""

from sts_encoder.encoder.siamese.inference import load_network, save_network

__all__ = ["load_network", "save_network"]
