"""The `sts` command."""

from sts_encoder.cli.app import main

__all__ = ["main"]
