"""One segment of an index, mapped: vectors by cell, and rows by vector."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import safetensors.numpy

from sts_encoder.neighbours import Buckets, Pairs
from sts_encoder.search import files
from sts_encoder.search.files import MappedFile, SegmentEntry
from sts_encoder.search.probing import CellSearch
from sts_encoder.search.rows import StoredRows

# A kept column is stored under this prefix, since it may be named `id` or `text` itself.
KEPT = "kept:"


@dataclass(frozen=True)
class Selection:
    """The sorted positions of the rows that pass a filter, where each vector's start, and their search."""

    rows: np.ndarray
    starts: np.ndarray
    search: CellSearch


class Segment:
    def __init__(self, folder: Path, entry: SegmentEntry, dimensions: int) -> None:
        self.entry = entry
        layout, vectors, self._copies, rows = (
            MappedFile(folder, name, entry)
            for name in (files.LAYOUT, files.VECTORS, files.COPIES, files.ROWS)
        )
        arrays = safetensors.numpy.load(layout.read(0, len(layout.bytes)).tobytes())
        self.centroids, self.cell_starts = arrays["centroids"], arrays["starts"]
        self._vectors, self._matrix = vectors, vectors.bytes.view(np.float16).reshape(-1, dimensions)
        offsets = self.cell_starts * self._matrix.itemsize * dimensions
        self._tables = [StoredRows(rows, arrays["message_ends"])]
        if files.COLUMNS in entry.files:
            self._tables.append(StoredRows(MappedFile(folder, files.COLUMNS, entry), arrays["column_ends"]))
        self.schema = pa.schema([field for table in self._tables for field in table.schema])
        self._search = CellSearch(
            Buckets.numbered(self._matrix, np.arange(len(self._matrix)), self.cell_starts),
            self.centroids,
            lambda cells: vectors.check(offsets[cells], offsets[cells + 1]),
        )

    def vectors(self) -> np.ndarray:
        self._vectors.read(0, len(self._vectors.bytes))
        return self._matrix

    def codes(self) -> np.ndarray:
        """Each row's vector."""
        starts = self._copies.read(0, len(self._copies.bytes)).view(np.int64)
        return np.arange(len(starts) - 1).repeat(np.diff(starts))

    def rows(self, schema: pa.Schema, positions: np.ndarray | None = None) -> pa.Table:
        """Some columns of all rows or of these, in the types of `schema`, which may be wider than ours."""
        columns: dict[str, pa.ChunkedArray] = {}
        for table in self._tables:
            if names := [name for name in table.schema.names if name in schema.names]:
                found = table.read(names) if positions is None else table.take(positions, names)
                columns |= zip(names, found.columns, strict=True)
        return pa.Table.from_arrays([columns[name] for name in schema.names], schema=schema)

    def select(self, rows: np.ndarray) -> Selection:
        copies = np.bincount(self.codes()[rows], minlength=len(self._matrix))
        return Selection(rows, np.append(0, copies.cumsum()), self._search.among(np.flatnonzero(copies)))

    def nearest(
        self, queries: np.ndarray, k: int, min_score: float, exact: bool, among: Selection | None
    ) -> Pairs:
        """Each query's best rows by position, best first. A filter moves them far off, so it reads all."""
        if among is None:
            best = self._search.nearest(queries, k, min_score, None if exact else self.entry.margin)
            self._copies.check(8 * best.b, 8 * best.b + 16)
            return _with_copies(best, self._copies.bytes.view(np.int64), k)
        found = _with_copies(among.search.nearest(queries, k, min_score, None), among.starts, k)
        return Pairs(found.a, among.rows[found.b], found.score)


def _with_copies(best: Pairs, starts: np.ndarray, k: int) -> Pairs:
    """From vectors to the rows that have their text, up to `k` rows a query."""
    copies = starts[best.b + 1] - starts[best.b]
    before = copies.cumsum() - copies
    taken = np.clip(k - (before - before[np.searchsorted(best.a, best.a)]), 0, copies)
    positions = np.arange(taken.sum()) + (starts[best.b] - (taken.cumsum() - taken)).repeat(taken)
    return Pairs(best.a.repeat(taken), positions, best.score.repeat(taken))
