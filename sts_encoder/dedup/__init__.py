"""The main job: which rows are duplicates of which. Its stages are plain functions that both engines call."""

from sts_encoder.dedup.api import DedupResult, dedup

__all__ = ["DedupResult", "dedup"]
