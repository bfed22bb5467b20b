"""From matching pairs to keepers. Rows are numbered in keep order, so the lower of two numbers stays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sts_encoder.native import Kernel
from sts_encoder.neighbours import Pairs

_kernel = Kernel("pipeline/links")


@dataclass(frozen=True)
class Links:
    """For each row, its `keeper` (itself if kept) and the neighbour `via` that it matched, at `score`.

    Under keeper linkage `via` is the keeper. Under connected linkage it is the best neighbour one step nearer
    to the keeper, and `link_matches` turns `score` into the score against the keeper.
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
