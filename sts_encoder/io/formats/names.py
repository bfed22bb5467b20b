"""What a file's name says about its format."""

import os
from pathlib import PurePosixPath

_COMPRESSED = (".gz", ".gzip", ".zst", ".zstd")
_FORMATS = {
    ".parquet": "parquet",
    ".parq": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".arrows": "arrow",
    ".feather": "arrow",
    ".ipc": "arrow",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".txt": "text",
    ".text": "text",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}


def format_of(path: str | os.PathLike[str]) -> str | None:
    """The format that the extension names, in any case and behind any compression."""
    return _FORMATS.get(_uncompressed(path).suffix.lower())


def stem_of(path: str | os.PathLike[str]) -> str:
    """`tickets` for `exports/tickets.csv.gz`."""
    return _uncompressed(path).stem


def is_compressed(path: str | os.PathLike[str]) -> bool:
    return PurePosixPath(path).suffix.lower() in _COMPRESSED


def _uncompressed(path: str | os.PathLike[str]) -> PurePosixPath:
    return PurePosixPath(path).with_suffix("") if is_compressed(path) else PurePosixPath(path)
