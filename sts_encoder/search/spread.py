"""Which vectors cover the rest, and which lie apart from it.

Covering is farthest-first traversal (k-centre), which alone would pick the oddest rows. So a share of a
row's isolation, its mean distance to its nearest neighbours, is taken off its distance to those picked.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sts_encoder.native import Kernel
from sts_encoder.neighbours import (
    Buckets,
    Cells,
    Nearest,
    Rows,
    lowest_hashes,
    pair_distances,
    sort_by_bucket,
)
from sts_encoder.neighbours.cells import SAMPLES_PER_CELL
from sts_encoder.progress import Advance

NEIGHBOURS = 3
ISOLATION_WEIGHT = 0.25
EXACT_TEXTS = 20_000  # of more, a row's neighbours are sought in its nearest cells
PROBES = 4
BATCH_ROWS = 1 << 18
# Past this product of rows and picks, a row is compared only with the picks of its part of the corpus.
EXACT_WORK = 4_000_000_000
PICKS_PER_GROUP = 1000
CHECKED_OUTLIERS = 10_000
_STEPS = 1 << 16  # between two looks at Ctrl-C
_FAR = 1e6

_kernel = Kernel("search/spread")


@dataclass(frozen=True)
class Neighbourhood:
    """Distinct `rows`, of which there are so many `copies`, with their nearest others (or -1)."""

    rows: Rows
    copies: np.ndarray
    neighbours: np.ndarray
    isolation: np.ndarray

    @classmethod
    def of(cls, rows: Rows, copies: np.ndarray, advance: Advance) -> Self:
        count = len(rows)
        found = cls(rows, copies, np.full((count, NEIGHBOURS), -1), np.zeros(count))
        routes, cells = np.zeros((count, 1), np.int32), 1
        if count > EXACT_TEXTS:
            fitted = Cells.fit(rows)
            routes, cells = fitted.route(rows.vectors, PROBES), len(fitted)
        order, starts = sort_by_bucket(np.arange(count), np.ascontiguousarray(routes[:, 0]), cells)
        buckets = Buckets.numbered(rows.vectors, order, starts)
        for start in range(0, count, BATCH_ROWS):
            batch = order[start : start + BATCH_ROWS]
            found._measure(batch, buckets, routes[batch])
            advance(len(batch))
        return found

    def covering(self, count: int, advance: Advance) -> np.ndarray:
        """`count` of the rows, in the order in which they were picked."""
        rows, groups = self.rows, self._groups(count)
        sizes, penalties = np.bincount(groups), ISOLATION_WEIGHT * self.isolation
        gains = _FAR - penalties
        state = _kernel.struct(
            "Spread",
            vectors=rows.vectors,
            groups=groups,
            neighbours=self.neighbours,
            hashes=rows.hashes,
            penalties=penalties,
            gains=gains,
            seen=np.zeros(len(rows), np.int64),
            heap=np.lexsort((rows.hashes, -gains)),
            picks=np.empty(len(rows), np.int64),
            starts=sizes.cumsum() - sizes,
            counts=np.zeros_like(sizes),
            dimensions=rows.vectors.shape[1],
            width=NEIGHBOURS,
        )
        picks, done = np.empty(min(count, len(rows)), np.int64), 0
        while done < len(picks):
            taken = _kernel.pick(state, len(rows) - done, len(picks) - done, _STEPS, picks[done:])
            done += taken
            advance(taken)
        return picks

    def outliers(self, count: int) -> np.ndarray:
        """The `count` most isolated rows, the most isolated first.

        Cells can only overstate a row's isolation, so the leaders meet every row until they stay ahead.
        """
        size = len(self.rows)
        whole = Buckets.whole(self.rows.vectors)
        is_exact = np.full(size, size <= EXACT_TEXTS)
        while True:
            order = np.lexsort((self.rows.hashes, -self.isolation))
            if is_exact[order[:count]].all() or is_exact.sum() >= CHECKED_OUTLIERS:
                return order[:count]
            batch = order[~is_exact[order]][:1000]
            self._measure(batch, whole, np.zeros((len(batch), 1), np.int32))
            is_exact[batch] = True

    def _measure(self, batch: np.ndarray, buckets: Buckets, routes: np.ndarray) -> None:
        """A row's own copies count as neighbours, at no distance."""
        vectors, best = self.rows.vectors, Nearest(len(batch), NEIGHBOURS + 1, 0)
        queries = vectors[batch]
        # The home cell comes first, since its rows let the kernel pass over most others.
        for some in (routes[:, :1], routes[:, 1:]):
            buckets.improve(best, queries, np.nonzero(some >= 0)[0], some[some >= 0])
        pairs = best.pairs()
        pairs = pairs.take(pairs.b != batch[pairs.a])
        pairs = pairs.take(pairs.ranks() < NEIGHBOURS)
        ranks, rows = pairs.ranks(), batch[pairs.a]
        self.neighbours[rows, ranks] = pairs.b
        distances = pair_distances(vectors, rows, vectors, pairs.b) * (
            ranks + self.copies[rows] <= NEIGHBOURS
        )
        found = np.minimum(np.bincount(pairs.a, minlength=len(batch)) + self.copies[batch] - 1, NEIGHBOURS)
        sums = np.bincount(pairs.a, distances, len(batch))
        self.isolation[batch] = np.where(found > 0, sums / np.maximum(found, 1), _FAR)

    def _groups(self, picks: int) -> np.ndarray:
        rows, groups = self.rows, picks // PICKS_PER_GROUP
        if len(rows) * picks <= EXACT_WORK or groups < 2:
            return np.zeros(len(rows), np.int64)
        sample = rows.vectors[lowest_hashes(rows, 10 * SAMPLES_PER_CELL * groups)]
        return Cells.two_levels(sample, groups).route(rows.vectors, 1)[:, 0].astype(np.int64)
