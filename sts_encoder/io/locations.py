"""The names of `store.locations` that readers use."""

from sts_encoder.store.locations import Location, PathLike, first_line

__all__ = ["Location", "PathLike", "first_line"]
