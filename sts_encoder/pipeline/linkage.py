"""From matching pairs to keepers. Rows are numbered in keep order, so the lower of two numbers stays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sts_encoder.native import Kernel
from sts_encoder.neighbours import Join, Pairs, Rows, keeper_pairs, pair_scores, spanning_pairs

_kernel = Kernel("pipeline/linkage")


@dataclass(frozen=True)
class Links:
    """For each row, its `keeper` (itself if kept) and the neighbour `via` that it matched, at `score`.

    Under keeper linkage `via` is the keeper. Under connected linkage it is the best neighbour one step nearer
    to the keeper, and `scored_against_keepers` turns `score` into the score against the keeper.
    """

    keeper: np.ndarray
    via: np.ndarray
    score: np.ndarray

    @classmethod
    def none(cls, count: int) -> Self:
        return cls(np.arange(count), np.arange(count), np.ones(count, np.float32))

    @property
    def indirect(self) -> np.ndarray:
        """The rows that reach their keeper only through others."""
        return np.flatnonzero(self.via != self.keeper)

    def scored_against_keepers(self, vectors: np.ndarray) -> Self:
        score, rows = self.score.copy(), self.indirect
        score[rows] = pair_scores(vectors, rows, vectors, self.keeper[rows])
        return replace(self, score=score)


def link(count: int, pairs: Pairs, linkage: str) -> Links:
    """Pairs may come in any order and direction. Of two matches with one score, the earlier row wins."""
    a, b = (np.ascontiguousarray(ends, np.int64) for ends in (pairs.a, pairs.b))
    if len(a) and not 0 <= min(a.min(), b.min()) <= max(a.max(), b.max()) < count:
        raise ValueError(f"a pair names a row outside the {count} that there are")
    edges = (count, len(a), a, b, np.ascontiguousarray(pairs.score, np.float32))
    links = Links.none(count)
    if linkage == "keeper":
        _kernel.link_keepers(*edges, links.keeper, links.score)
        return replace(links, via=links.keeper)
    _kernel.link_components(*edges, links.keeper, links.via, links.score)
    return links


def deciding_pairs(rows: Rows, join: Join, linkage: str, threshold: float) -> Pairs:
    """A self-join's pairs, with those inside its dense groups that the linkage needs, sorted."""
    if not len(join.dense):
        return join.pairs
    if linkage == "keeper":
        more = keeper_pairs(rows, join.dense, join.pairs, np.arange(len(rows)), threshold)
    else:
        more = spanning_pairs(rows, join.dense, threshold)
    return Pairs.concat([join.pairs, more]).undirected()
