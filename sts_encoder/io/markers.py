"""The name of `store.markers` that readers use."""

from sts_encoder.store.markers import is_output

__all__ = ["is_output"]
