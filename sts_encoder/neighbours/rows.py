"""The rows that are joined, and samples of them that depend on content alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sts_encoder.neighbours import spill


@dataclass(frozen=True)
class Rows:
    """Distinct texts: float16 `vectors`, uint64 `keys` (only equal keys match), uint64 content `hashes`."""

    vectors: np.ndarray
    keys: np.ndarray
    hashes: np.ndarray

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(spill.take(self.vectors, rows), self.keys[rows], self.hashes[rows])


def lowest_hashes(rows: Rows, count: int, among: np.ndarray | None = None) -> np.ndarray:
    """The first `count` rows by hash and then key, signed as in Spark: a sample that ignores row order."""
    among = np.arange(len(rows)) if among is None else among
    hashes = rows.hashes.view(np.int64)[among]
    if count < len(among):
        low = hashes <= np.partition(hashes, count)[count]
        among, hashes = among[low], hashes[low]
    return among[np.lexsort((rows.keys.view(np.int64)[among], hashes))[:count]]


def as_halves(vectors: np.ndarray, dimensions: int | None = None) -> np.ndarray:
    """Vectors as the kernels read them; no copy if they are so already."""
    if vectors.ndim != 2 or dimensions not in (None, vectors.shape[1]):
        raise ValueError(f"expected vectors of shape (n, {dimensions or 'dimensions'}), not {vectors.shape}")
    return np.ascontiguousarray(vectors, np.float16)


def as_row_numbers(rows: np.ndarray, count: int) -> np.ndarray:
    """Row numbers as the kernels read them. The kernels trust them, so they are checked here."""
    rows = np.ascontiguousarray(rows, np.int64)
    if len(rows) and not 0 <= rows.min() <= rows.max() < count:
        raise IndexError(f"row numbers {rows.min()} to {rows.max()} do not fit {count} rows")
    return rows
