"""A two-level quantiser: k-means regions, each cut into cells of a few hundred rows."""

import math
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from sts_encoder.machine import map_on_threads
from sts_encoder.native import Kernel
from sts_encoder.neighbours.rows import Rows, as_halves, lowest_hashes

CELL_ROWS = 256
SAMPLES_PER_CELL = 24
SAMPLES_PER_REGION = 40
MAX_CELLS = 16384
HOT_CELL = 3  # a cell with this many times its share of the sample is split
ITERATIONS = 6
NEAR_REGIONS = 12
NEAR_PROBES = 24  # found through the nearest regions; further probes compare with every cell
ROUTE_BATCH = 8192

_kernel = Kernel("neighbours/route")


def training_size(row_count: int) -> int:
    """How many of so many rows `Cells.train` wants to see."""
    return min(row_count, _cell_count(row_count) * SAMPLES_PER_CELL)


@dataclass(frozen=True)
class Cells:
    """Region `r` holds `centroids[starts[r]:starts[r + 1]]`. `centre` and `scale` turn vectors into bytes."""

    centre: np.ndarray
    scale: np.ndarray
    regions: np.ndarray
    centroids: np.ndarray
    starts: np.ndarray

    def __post_init__(self) -> None:
        # Stored cells come through here, and the kernel trusts them.
        dimensions = len(self.centre)
        if not (
            [array.dtype for array in self.arrays().values()] == ["f4", "f4", "f2", "f2", "i8"]
            and self.regions.shape[1:] == self.centroids.shape[1:] == (dimensions,)
            and self.starts.shape == (len(self.regions) + 1,)
            and 0 == self.starts[0] < self.starts[-1] == len(self.centroids)
            and (np.diff(self.starts) > 0).all()
        ):
            raise ValueError("the arrays do not describe cells")

    def __len__(self) -> int:
        return len(self.centroids)

    def arrays(self) -> dict[str, np.ndarray]:
        """What to store; `Cells(**arrays)` brings it back."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def fit(cls, rows: Rows, among: np.ndarray | None = None) -> Self:
        """Cells for at least one row, whatever their order."""
        count = len(rows if among is None else among)
        return cls.train(rows.vectors[lowest_hashes(rows, training_size(count), among)], count)

    @classmethod
    def train(cls, sample: np.ndarray, row_count: int) -> Self:
        """Cells for `row_count` rows, from the vectors of the `training_size` rows with the lowest hashes."""
        sample, cells = as_halves(sample), _cell_count(row_count)
        region_count = min(2 * math.isqrt(cells), cells)
        first = sample[: SAMPLES_PER_REGION * region_count].astype(np.float64)
        centre = first.mean(axis=0).astype(np.float32)
        scale = np.array([32 / max(np.sqrt(first.var(axis=0).mean()), 1e-8)], np.float32)

        def cluster(vectors: np.ndarray, share: float) -> np.ndarray:
            points = np.clip(np.rint((vectors.astype(np.float32) - centre) * scale), -128, 127)
            return (_centroids(points, share) / scale + centre).astype(np.float16)

        regions = cluster(first, len(first) / region_count)
        homes = cls(centre, scale, regions[:1], regions, np.array([0, len(regions)])).route(sample, 1)[:, 0]
        used = np.unique(homes)
        parts = list(map_on_threads(lambda r: cluster(sample[homes == r], len(sample) / cells), used))
        return cls(centre, scale, regions[used], np.concatenate(parts), np.cumsum([0, *map(len, parts)]))

    def route(self, vectors: np.ndarray, probes: int, rows: np.ndarray | None = None) -> np.ndarray:
        """The int32 cells to probe for each vector, its home first; -1 past the last and outside `rows`.

        A wider route starts with the narrower one, so homes stay valid however wide a search gets.
        """
        routes = np.full((len(vectors), probes), -1, np.int32)
        rows = np.arange(len(vectors)) if rows is None else rows

        def fill(start: int) -> None:
            batch = rows[start : start + ROUTE_BATCH]
            routes[batch] = self._route_batch(as_halves(vectors[batch], len(self.centre)), probes)

        for _ in map_on_threads(fill, range(0, len(rows), ROUTE_BATCH)):
            pass
        return routes

    def _route_batch(self, vectors: np.ndarray, probes: int) -> np.ndarray:
        near = self._rank(vectors, NEAR_REGIONS, min(probes, NEAR_PROBES))
        if probes <= NEAR_PROBES:
            return near
        far = self._rank(vectors, len(self.regions), probes)
        for taken in near.T:
            far[far == taken[:, None]] = -1
        both = np.hstack([near, far])
        return np.take_along_axis(both, (both < 0).argsort(axis=1, kind="stable")[:, :probes], axis=1)

    def _rank(self, vectors: np.ndarray, regions: int, probes: int) -> np.ndarray:
        best = np.empty((len(vectors), probes), np.uint64)
        grid = len(self.centre), self.centre, self.scale.item()
        levels = self.regions, len(self.regions), min(regions, len(self.regions)), self.centroids, self.starts
        _kernel.route(vectors, len(vectors), *grid, *levels, probes, best)
        return best.astype(np.int32)


def _cell_count(row_count: int) -> int:
    return min(max(row_count // CELL_ROWS, 1), MAX_CELLS)


def _centroids(points: np.ndarray, share: float) -> np.ndarray:
    """Centroids that hold about `share` points each."""
    count = min(round(len(points) / share), len(points))
    if count < 2:
        return points.mean(axis=0, keepdims=True, dtype=np.float64).astype(np.float32)
    centroids, homes = _kmeans(points, count)
    sizes = np.bincount(homes, minlength=count)
    # Points that k-means can barely part are all alike, and trying again would not end.
    hot = (sizes > HOT_CELL * share) & (sizes < 0.9 * len(points))
    pieces = [_centroids(points[homes == cell], share) for cell in np.flatnonzero(hot)]
    return np.concatenate([centroids[~hot & (sizes > 0)], *pieces])


def _kmeans(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and centroids are small whole numbers, so float32 sums are exact in any BLAS and any order."""
    import faiss  # searching needs none of it

    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # the regions share the cores already
    try:
        kmeans = faiss.Kmeans(
            points.shape[1], count, niter=ITERATIONS, int_centroids=True, min_points_per_centroid=1
        )
        kmeans.train(points)
        return np.asarray(kmeans.centroids), kmeans.assign(points)[1]
    finally:
        faiss.omp_set_num_threads(threads)
