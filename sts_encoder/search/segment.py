"""One segment of an index, mapped: vectors and their signs, rows by vector, and the rows' terms."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import safetensors.numpy

from sts_encoder.neighbours import Nearest, Pairs, spill
from sts_encoder.search.files import (
    COLUMNS,
    COPIES,
    LAYOUT,
    POSTINGS,
    ROWS,
    SIGNS,
    TERMS,
    VECTORS,
    MappedFile,
    SegmentEntry,
)
from sts_encoder.search.postings import Postings
from sts_encoder.search.rows import StoredRows
from sts_encoder.search.signs import Signs, exact_search
from sts_encoder.text.normalise import hash_texts

# A kept column is stored under this prefix, since it may be named `id` or `text` itself.
KEPT = "kept:"
SAMPLE_ROWS = 128
_HASHED_ROWS = 1 << 14


@dataclass(frozen=True)
class Selection:
    """Which rows a filter has `allowed`, their positions, their `vectors`, and where each of those starts."""

    allowed: np.ndarray
    rows: np.ndarray
    vectors: np.ndarray
    starts: np.ndarray


class Segment:
    """Only in an index with keywords does it have `postings` and a `sample`."""

    def __init__(self, folder: Path, entry: SegmentEntry, width: int) -> None:
        self.entry = entry
        files = {name: MappedFile(folder, name, entry) for name in entry.files}
        arrays = safetensors.numpy.load(files[LAYOUT].read(0, len(files[LAYOUT].bytes)).tobytes())
        self.width, self._vectors, self._copies = width, files[VECTORS], files[COPIES]
        self._matrix = self._vectors.bytes.view(np.float16).reshape(-1, width)
        ends = {ROWS: "message_ends", COLUMNS: "column_ends"}
        self._tables = [StoredRows(files[name], arrays[ends[name]]) for name in ends if name in files]
        self.row_bytes = sum(len(files[name].bytes) for name in ends if name in files)
        self.schema = pa.schema([field for table in self._tables for field in table.schema])
        if SIGNS in files:
            self._bits, self._signs = files[SIGNS], Signs(self._matrix, arrays["centre"], files[SIGNS].bytes)
        if TERMS in files:
            self.postings = Postings(files[TERMS], files[POSTINGS], arrays["blocks"])
            self.sample = arrays["sample"]

    def vectors_of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All vectors, and the places among them of these rows'."""
        codes = np.searchsorted(self._row_starts(), rows, "right") - 1
        self._check_vectors(codes)
        return self._matrix, codes

    def copied_vectors(self, codes: np.ndarray) -> np.ndarray:
        self._check_vectors(codes)
        vectors = self._matrix[codes]
        self._vectors.release()
        return vectors

    def codes(self) -> np.ndarray:
        """Each row's vector."""
        return np.arange(len(self._matrix)).repeat(np.diff(self._row_starts()))

    def _row_starts(self) -> np.ndarray:
        return self._copies.read(0, len(self._copies.bytes)).view(np.int64)

    def _check_vectors(self, codes: np.ndarray | None) -> None:
        size = self._matrix.itemsize * self.width
        if codes is None:
            self._vectors.read(0, size * len(self._matrix))
        else:
            self._vectors.check(size * codes, size * (codes + 1))

    def tables(self, schema: pa.Schema) -> Iterator[pa.Table]:
        """Like `rows`, for all of them in turn."""
        needed = [table for table in self._tables if {*table.schema.names} & {*schema.names}]
        for batches in zip(*(table.batches() for table in needed), strict=True):
            columns = {name: batch[name] for batch in batches for name in batch.schema.names}
            yield pa.Table.from_arrays([columns[name] for name in schema.names], schema=schema)

    def rows(self, schema: pa.Schema, positions: np.ndarray | None = None) -> pa.Table:
        """Some columns of all rows or of these, in the types of `schema`, which may be wider than ours."""
        columns: dict[str, pa.ChunkedArray] = {}
        for table in self._tables:
            if names := [name for name in table.schema.names if name in schema.names]:
                found = table.read(names) if positions is None else table.take(positions, names)
                columns |= zip(names, found.columns, strict=True)
        return pa.Table.from_arrays([columns[name] for name in schema.names], schema=schema)

    def select(self, allowed: np.ndarray) -> Selection:
        rows = np.flatnonzero(allowed)
        copies = np.bincount(self.codes()[rows], minlength=len(self._matrix))
        return Selection(allowed.view(np.uint8), rows, np.flatnonzero(copies), np.append(0, copies.cumsum()))

    def nearest(
        self, queries: np.ndarray, k: int, min_score: float, exact: bool, among: Selection | None
    ) -> Pairs:
        """Each query's best rows by position, best first. A filter moves them far off, so it reads all."""
        if among is not None:
            found = _with_copies(self._exactly(queries, k, min_score, among.vectors), among.starts, k)
            return Pairs(found.a, among.rows[found.b], found.score)
        if exact or self.entry.margin is None or SIGNS not in self.entry.files:
            best = self._exactly(queries, k, min_score, None)
        else:
            self._bits.read(0, len(self._bits.bytes))
            best = self._signs.nearest(queries, k, min_score, self.entry.margin, self._check_vectors)
        self._copies.check(8 * best.b, 8 * best.b + 16)
        return _with_copies(best, self._copies.bytes.view(np.int64), k)

    def _exactly(self, queries: np.ndarray, k: int, min_score: float, codes: np.ndarray | None) -> Pairs:
        self._check_vectors(codes)
        best = Nearest(len(queries), k, min_score)
        exact_search(best, queries, np.arange(len(queries)), self._matrix, codes)
        return best.pairs()


def sample_of(vectors: np.ndarray) -> np.ndarray:
    """Chosen by their content, so the sample of some samples is that of all their vectors."""
    return np.asarray(vectors[np.unique(vector_hashes(vectors), return_index=True)[1][:SAMPLE_ROWS]])


def vector_hashes(vectors: np.ndarray) -> np.ndarray:
    """Of each vector's bytes, since a segment does not store its texts as they were compared."""
    hashes = np.empty(len(vectors), np.uint64)
    for start in range(0, len(vectors), _HASHED_ROWS):
        some = vectors[start : start + _HASHED_ROWS]
        offsets = pa.py_buffer(np.arange(len(some) + 1) * some.itemsize * some.shape[1])
        written = pa.LargeStringArray.from_buffers(len(some), offsets, pa.py_buffer(some))
        hashes[start : start + len(some)] = hash_texts(written)
        spill.release(some)
    return hashes


def _with_copies(best: Pairs, starts: np.ndarray, k: int) -> Pairs:
    """From vectors to the rows that have their text, up to `k` rows a query."""
    copies = starts[best.b + 1] - starts[best.b]
    before = copies.cumsum() - copies
    taken = np.clip(k - (before - before[np.searchsorted(best.a, best.a)]), 0, copies)
    positions = np.arange(taken.sum()) + (starts[best.b] - (taken.cumsum() - taken)).repeat(taken)
    return Pairs(best.a.repeat(taken), positions, best.score.repeat(taken))
