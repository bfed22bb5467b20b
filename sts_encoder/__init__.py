"""Batch semantic search and near-duplicate detection for text corpora."""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sts_encoder.dedup import DedupResult, dedup
    from sts_encoder.encoder import Encoder
    from sts_encoder.errors import InputError, RunError
    from sts_encoder.search import Index

__all__ = ["DedupResult", "Encoder", "Index", "InputError", "RunError", "dedup"]

# Loaded on first use, so that `sts --help` need not wait for Arrow and FAISS.
_HOMES = {
    "DedupResult": "dedup",
    "Encoder": "encoder",
    "Index": "search",
    "InputError": "errors",
    "RunError": "errors",
    "dedup": "dedup",
}


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __setattr__(self, name: str, value: object) -> None:
        # Importing the subpackage `dedup` would otherwise hide the function of that name.
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *__all__})


sys.modules[__name__].__class__ = _Package
