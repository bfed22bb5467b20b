"""Which bucket a row lives in, and which buckets it visits."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sts_encoder.neighbours.cells import Cells
from sts_encoder.neighbours.rows import Rows

SMALL_PARTITION = 8192  # up to here, comparing all rows of a key costs no more than routing them


@dataclass(frozen=True)
class Layout:
    """The rows of a large key are spread over `cells`; any other key is one bucket."""

    cells: Cells | None
    large_keys: np.ndarray

    @classmethod
    def fit(cls, rows: Rows, cells: Cells | None = None) -> Self:
        """Finds the large keys, and trains cells for their rows unless some are given."""
        keys, sizes = np.unique(rows.keys, return_counts=True)
        large_keys = keys[sizes > SMALL_PARTITION]
        if cells is None and len(large_keys):
            cells = Cells.fit(rows, np.flatnonzero(np.isin(rows.keys, large_keys)))
        return cls(cells, large_keys)

    @classmethod
    def brute_force(cls) -> Self:
        return cls(None, np.zeros(0, np.uint64))

    def route(self, vectors: np.ndarray, keys: np.ndarray, probes: int) -> np.ndarray:
        """Like `Cells.route`, but a row of a small key, or any row with no probes, has cell 0 alone."""
        large = np.isin(keys, self.large_keys)
        if self.cells is None or not probes or not large.any():
            routes = np.full((len(keys), max(probes, 1)), -1, np.int32)
        else:
            routes = self.cells.route(vectors, probes, np.flatnonzero(large))
        routes[:, 0] = np.maximum(routes[:, 0], 0)
        return routes

    def homes(
        self, vectors: np.ndarray, keys: np.ndarray, probes: int, stored: np.ndarray | None
    ) -> np.ndarray:
        """Where each route starts, which takes no routing if each vector's nearest cell is `stored`."""
        if stored is None or not probes:
            return self.route(vectors, keys, min(probes, 1))[:, 0]
        return np.where(np.isin(keys, self.large_keys), stored, 0)


def visits(keys: np.ndarray, routes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Routes as a flat list of rows and bucket labels."""
    probed = routes >= 0
    probes = probed.sum(axis=1)
    return np.arange(len(keys)).repeat(probes), bucket_labels(keys.repeat(probes), routes[probed])


def bucket_labels(keys: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """One uint64 for a key and a cell. Two buckets share one no more often than two keys' hashes do."""
    labels = cells.astype(np.uint64)
    labels *= np.uint64(0x9E3779B97F4A7C15)
    labels ^= keys
    return labels
