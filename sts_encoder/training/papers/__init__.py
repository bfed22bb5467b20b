"""The Siamese recurrent networks of Ichida et al. and Ranasinghe et al., trained from a recipe."""

from sts_encoder.training.papers.run import train

__all__ = ["train"]
