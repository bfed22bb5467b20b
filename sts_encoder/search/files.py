"""An index's files. Their sizes are checked when it opens, and each block of bytes before it is used."""

import json
import mmap
import re
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sts_encoder.machine import map_on_threads, release_pages
from sts_encoder.store.disk import naming
from sts_encoder.store.manifest import Format, fields_of, size_of

if TYPE_CHECKING:
    from sts_encoder.io import TextColumns

FORMAT_VERSION = 3
MANIFEST = "index.json"
MODEL = "model"
LAYOUT = "layout.safetensors"
VECTORS = "vectors.f16"
SIGNS = "signs.bits"
COPIES = "copies.i64"
ROWS = "rows.arrows"
COLUMNS = "columns.arrows"
TERMS = "terms.bin"
POSTINGS = "postings.u32"
SEGMENT_FILES = (LAYOUT, VECTORS, SIGNS, COPIES, ROWS, COLUMNS, TERMS, POSTINGS)
# The first commit's files have none. A later one's have its generation, and a mark of their segment.
SUFFIX = r"(?:-(\d+)-[0-9a-f]+)?"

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
class SegmentEntry:
    """Rows that were written together. Their files never change, and have `suffix` in their names.

    `texts` counts the distinct ones. `margin` sets how many of them a search reads (None: all), and `recall`
    is what that finds of the top ten. `files` has the size and checksums of each of `SEGMENT_FILES`.
    """

    suffix: str
    rows: int
    texts: int
    margin: int | None
    recall: float
    files: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Manifest:
    """`segments` are oldest first, and never none. `rows_read` is the next id where rows go by number."""

    text_columns: list[str]
    id_column: str | None
    model_fingerprint: str
    segments: list[SegmentEntry]
    rows_read: int
    row_ids: bool = False
    role: list[str] = field(default_factory=list)
    clean: list[str] = field(default_factory=list)
    mask: list[str] = field(default_factory=list)
    keep_columns: list[str] = field(default_factory=list)
    generation: int = 1
    has_keywords: bool = True
    vector_column: str | None = None

    @property
    def text(self) -> "TextColumns":
        from sts_encoder.io import TextColumns  # a plain query needs no reader

        return TextColumns.from_flags(self.text_columns, self.role, self.clean, self.mask)

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.segments)

    @property
    def recall(self) -> float:
        return min(each.recall for each in self.segments)

    @property
    def files(self) -> dict[str, dict[str, Any]]:
        return {
            file_name(name, each.suffix): entry
            for each in self.segments
            for name, entry in each.files.items()
        }

    def to_bytes(self) -> bytes:
        return FORMAT.dump(asdict(self))

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.parse(FORMAT.load(folder), folder)

    @classmethod
    def parse(cls, manifest: bytes, folder: object) -> Self:
        with FORMAT.parsed(manifest, folder) as content:
            stored = fields_of(content)
            segments = [SegmentEntry(**each) for each in stored.pop("segments")]
            if not segments or not all(re.fullmatch(SUFFIX, each.suffix) for each in segments):
                raise ValueError("these are not an index's segments")
            return cls(segments=segments, **stored)


def file_name(name: str, suffix: str) -> str:
    return name.replace(".", f"{suffix}.")


def generation_of(name: str) -> int | None:
    """That of the commit which a segment's file was written for; None for any other file."""
    found = re.fullmatch(rf"([a-z]+){SUFFIX}(\.\w+)", name)
    return int(found[2] or 1) if found and found[1] + found[3] in SEGMENT_FILES else None


def write_file(path: Path, pieces: Iterable[Any]) -> dict[str, Any]:
    """Writes buffers one after another, and returns the file's entry in the manifest."""
    with naming(path), path.open("wb") as file:
        file.writelines(pieces)
    return file_entry(path)


def file_entry(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        sums = [zlib.crc32(block) for block in iter(lambda: file.read(BLOCK_BYTES), b"")]
    return {"bytes": path.stat().st_size, "crc32": np.array(sums, ">u4").tobytes().hex()}


class MappedFile:
    """A memory-mapped file. Read `bytes` only where `check` has been, or through `read`."""

    def __init__(self, folder: Path, name: str, segment: SegmentEntry) -> None:
        self.path = folder / file_name(name, segment.suffix)
        entry, size = segment.files[name], segment.files[name]["bytes"]
        FORMAT.check_size(self.path, size_of(self.path), size)
        with self.path.open("rb") as file:
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else None
        self.bytes = np.frombuffer(self._map or b"", np.uint8)
        self._sums = np.frombuffer(bytes.fromhex(entry["crc32"]), ">u4")
        self._checked = np.zeros(len(self._sums), bool)
        if size <= CHECKED_AT_ONCE:
            self.read(0, size)

    def read(self, start: int, end: int) -> np.ndarray:
        self.check(np.array([start]), np.array([end]))
        return self.bytes[start:end]

    def release(self) -> None:
        if self._map:
            release_pages(self._map)

    def check(self, starts: np.ndarray, ends: np.ndarray) -> None:
        """Refuses the file if any of these byte ranges has changed."""
        if self._checked.all():
            return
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
