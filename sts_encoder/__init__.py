"""Batch semantic search and near-duplicate detection for text corpora."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sts_encoder.api import DedupResult, dedup
    from sts_encoder.encoder import Encoder
    from sts_encoder.errors import InputError, RunError
    from sts_encoder.search import Index

__all__ = ["DedupResult", "Encoder", "Index", "InputError", "RunError", "dedup"]

# Loaded on first use, so that `sts --help` need not wait for Arrow and FAISS.
_HOMES = {
    "DedupResult": "api",
    "Encoder": "encoder",
    "Index": "search",
    "InputError": "errors",
    "RunError": "errors",
    "dedup": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
