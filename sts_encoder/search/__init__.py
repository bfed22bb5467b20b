"""Semantic search: a saved, memory-mapped index and queries against it."""

from sts_encoder.search.index import Index, Match

__all__ = ["Index", "Match"]
