"""Semantic search: a saved, memory-mapped index and queries against it."""

from sts_encoder.search.index import Index
from sts_encoder.search.results import Change, Match

__all__ = ["Change", "Index", "Match"]
