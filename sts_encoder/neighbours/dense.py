"""The few pairs that decide a linkage among dense rows, whose pairs are too many to list.

Added to a join's pairs, they give the same clusters as all the pairs would.
"""

import numpy as np

from sts_encoder.native import Kernel
from sts_encoder.neighbours.buckets import sort_by_bucket
from sts_encoder.neighbours.pairs import Pairs, pair_distances, pair_scores, radius_of
from sts_encoder.neighbours.rows import Rows, as_halves, as_row_numbers

_kernel = Kernel("neighbours/dense")


def keeper_pairs(
    rows: Rows,
    dense: np.ndarray,
    pairs: Pairs,
    rank: np.ndarray,
    threshold: float,
    removed: np.ndarray | None = None,
) -> Pairs:
    """Each dense row with its best dense keeper, if it has one. `rank` is each row's place in keep order.

    Whether a row is kept also depends on the listed `pairs`, so both are followed in one pass. Rows that are
    flagged as `removed` are never kept.
    """
    if not len(dense):
        return Pairs.none()
    involved = np.zeros(len(rows), bool)
    involved[dense] = involved[pairs.a] = involved[pairs.b] = True
    order = np.flatnonzero(involved)
    order = order[np.argsort(rank[order], kind="stable")]
    places = np.empty(len(rows), np.int64)
    places[order] = np.arange(len(order))
    earlier, starts = earlier_matches(Pairs(places[pairs.a], places[pairs.b], pairs.score), len(order))
    kept = np.ones(len(order), bool) if removed is None else ~removed[order]

    vectors, dense = as_halves(rows.vectors), as_row_numbers(dense, len(rows))
    first_slots = np.full(len(order), -1)
    first_slots[places[dense]] = np.searchsorted(np.sort(rows.keys[dense]), rows.keys[dense])
    matches = np.empty(len(order), np.int64)
    visits = order, first_slots, len(order), starts, earlier, kept
    _kernel.match_keepers(
        vectors, vectors.shape[1], dense, len(dense), *visits, radius_of(threshold), matches
    )
    return _scored(vectors, matches[matches >= 0], order[matches >= 0]).undirected()


def earlier_matches(pairs: Pairs, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows before row `i` that it is paired with are `earlier[starts[i]:starts[i + 1]]`."""
    return sort_by_bucket(np.minimum(pairs.a, pairs.b), np.maximum(pairs.a, pairs.b).astype(np.int32), count)


def spanning_pairs(rows: Rows, dense: np.ndarray, threshold: float) -> Pairs:
    """A forest of matches that connects the dense rows exactly as all their matches do."""
    if not len(dense):
        return Pairs.concat([])
    # Keepers in hash order lead stars of the rows that match them. What remains is to link the stars.
    vectors = as_halves(rows.vectors)
    spokes = keeper_pairs(rows, dense, Pairs.concat([]), rows.hashes, threshold)
    members = dense[np.lexsort((dense, rows.hashes[dense], rows.keys[dense]))]
    places = np.empty(len(rows), np.int64)
    places[members] = np.arange(len(members))
    leaders = np.arange(len(members))
    a, b = places[spokes.a], places[spokes.b]
    leaders[np.maximum(a, b)] = np.minimum(a, b)
    leaders, stars = np.unique(leaders, return_inverse=True)
    leaders = members[leaders]

    extents = np.zeros(len(leaders), np.float32)
    np.maximum.at(extents, stars, pair_distances(vectors, members, vectors, leaders[stars]))
    by_star, starts = sort_by_bucket(members.astype(np.int64), stars.astype(np.int32), len(leaders))
    first_stars = np.searchsorted(rows.keys[leaders], rows.keys[leaders])
    links = np.empty((len(leaders), 2), np.int64)
    shapes = by_star, starts, extents, first_stars, len(leaders)
    found = _kernel.link_stars(vectors, vectors.shape[1], *shapes, radius_of(threshold), links)
    return Pairs.concat([spokes, _scored(vectors, *links[:found].T)]).undirected()


def _scored(vectors: np.ndarray, a: np.ndarray, b: np.ndarray) -> Pairs:
    return Pairs(a, b, pair_scores(vectors, a, vectors, b))
