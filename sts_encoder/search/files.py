"""An index's files. Their sizes are checked when it opens, and each block of bytes before it is used."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from sts_encoder.machine import map_on_threads
from sts_encoder.store.disk import naming, write_bytes
from sts_encoder.store.manifest import Format, fields_of, size_of

FORMAT_VERSION = 1
MANIFEST = "index.json"
MODEL = "model"
LAYOUT = "layout.safetensors"
VECTORS = "vectors.f16"
COPIES = "copies.i64"
ROWS = "rows.arrows"

FORMAT = Format(
    "index",
    MANIFEST,
    FORMAT_VERSION,
    maker="`sts index`",
    remedy="copy the index again, or rebuild it with `sts index`",
    canonical=partial(json.dumps, sort_keys=True),
)
damaged = FORMAT.damaged

BLOCK_BYTES = 1 << 16
CHECKED_AT_ONCE = 1 << 25  # a smaller file is checked whole when it opens


@dataclass(frozen=True)
class Manifest:
    """`rows` counts the input, `blank` its rows without text, and `texts` the distinct texts of the rest.

    `margin` sets how far a search probes (None: everywhere); `recall` is what that finds of the top ten.
    """

    rows: int
    blank: int
    texts: int
    text_columns: list[str]
    id_column: str | None
    model_fingerprint: str
    margin: float | None
    recall: float
    files: dict[str, dict[str, Any]]

    def write(self, folder: Path) -> None:
        write_bytes(folder / MANIFEST, FORMAT.dump(asdict(self)))

    @classmethod
    def read(cls, folder: Path) -> Self:
        with FORMAT.parsed(FORMAT.load(folder), folder) as content:
            return cls(**fields_of(content))


def write_file(path: Path, pieces: Iterable[Any]) -> dict[str, Any]:
    """Writes buffers one after another, and returns the file's entry in the manifest."""
    with naming(path), path.open("wb") as file:
        file.writelines(pieces)
    with path.open("rb") as file:
        sums = [zlib.crc32(block) for block in iter(lambda: file.read(BLOCK_BYTES), b"")]
    return {"bytes": path.stat().st_size, "crc32": np.array(sums, ">u4").tobytes().hex()}


class MappedFile:
    """A memory-mapped file. Read `bytes` only where `check` has been, or through `read`."""

    def __init__(self, folder: Path, name: str, manifest: Manifest) -> None:
        self.path = folder / name
        entry, size = manifest.files[name], manifest.files[name]["bytes"]
        FORMAT.check_size(self.path, size_of(self.path), size)
        self.bytes = np.asarray(np.memmap(self.path, mode="r")) if size else np.zeros(0, np.uint8)
        self._sums = np.frombuffer(bytes.fromhex(entry["crc32"]), ">u4")
        self._checked = np.zeros(len(self._sums), bool)
        if size <= CHECKED_AT_ONCE:
            self.read(0, size)

    def read(self, start: int, end: int) -> np.ndarray:
        self.check(np.array([start]), np.array([end]))
        return self.bytes[start:end]

    def check(self, starts: np.ndarray, ends: np.ndarray) -> None:
        """Refuses the file if any of these byte ranges has changed."""
        edges = len(self._sums) + 1
        opened = np.bincount(starts // BLOCK_BYTES, minlength=edges)
        closed = np.bincount(-(-ends // BLOCK_BYTES), minlength=edges)
        blocks = np.flatnonzero(((opened - closed).cumsum()[:-1] > 0) & ~self._checked)
        batches = [blocks[start : start + 256] for start in range(0, len(blocks), 256)]
        if batches and not all(map_on_threads(self._are_intact, batches)):
            raise damaged(self.path, "a checksum differs, so it was altered")
        self._checked[blocks] = True

    def _are_intact(self, blocks: np.ndarray) -> bool:
        sums = [zlib.crc32(self.bytes[start : start + BLOCK_BYTES].data) for start in blocks * BLOCK_BYTES]
        return np.array_equal(sums, self._sums[blocks])
