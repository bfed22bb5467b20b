"""The joins, put together from the same stages that Spark calls one by one."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from sts_encoder.machine import map_on_threads
from sts_encoder.neighbours import spill
from sts_encoder.neighbours.buckets import Buckets, Nearest, is_alone, sort_by_bucket
from sts_encoder.neighbours.cells import NEAR_PROBES, Cells
from sts_encoder.neighbours.layout import Layout, bucket_labels, visits
from sts_encoder.neighbours.pairs import Pairs
from sts_encoder.neighbours.recall import (
    MOST_PAIRS,
    VERIFIED_DEPTH,
    Plan,
    choose_cross_plan,
    choose_plan,
    exact_nearest,
    is_wide,
    plan_for_matches,
    sample_size,
    tally_matches,
    tally_pairs,
    tally_sample,
)
from sts_encoder.neighbours.rows import Rows, as_halves, lowest_hashes
from sts_encoder.progress import Advance, Progress

PASS_VISITS = 1 << 22  # bounds memory; each pass reads the vectors once more
NEAR_PASS_VISITS = 1 << 20  # these passes read only their own buckets
MOST_NEAR_PASSES = 16  # but each looks through all routes
_ROUTES_AT_ONCE = 1 << 16

# Given some queries and their nearest rows, with `a` a place among those queries: the pairs that count.
Truth = Callable[[np.ndarray, Pairs], Pairs]
# Which of some pairs the verifier accepts.
Passes = Callable[[Pairs], np.ndarray]
# Rows, the labels of the buckets that they visit, and the probes that those stand for.
Visits = tuple[np.ndarray, np.ndarray, int]


@dataclass(frozen=True)
class Join:
    """Matching `pairs`, but for those between two `dense` rows, which have more than `plan.limit` matches."""

    pairs: Pairs
    dense: np.ndarray
    plan: Plan


def self_join(
    rows: Rows,
    threshold: float,
    *,
    exact: bool = False,
    most_pairs: int = MOST_PAIRS,
    passes: Passes | None = None,
    progress: Progress | None = None,
) -> Join:
    """The pairs of rows with one key that score at least `threshold`: each once, `a < b`, sorted."""
    progress = progress or Progress()
    rows = replace(rows, vectors=as_halves(rows.vectors))
    with progress.stage("cells"):
        layout = Layout.brute_force() if exact else Layout.fit(rows)

    def tally(some: np.ndarray) -> np.ndarray:
        sample, parts = rows.take(some), map(rows.take, spill.windows(rows.vectors))
        return reduce(np.add, (tally_matches(sample, part, layout, threshold) for part in parts))

    with progress.stage("recall"):
        plan = choose_plan(
            tally_sample(rows, sample_size(len(rows), len(rows)), tally), len(rows), most_pairs
        )
        if passes and is_wide(plan) and len(layout.large_keys):
            some = lowest_hashes(rows, sample_size(len(rows), len(rows)))
            near_by = exact_nearest(sample := rows.take(some), rows, threshold, VERIFIED_DEPTH + 1)
            near_by = near_by.take(some[near_by.a] != near_by.b)
            matches = near_by.take(passes(replace(near_by, a=some[near_by.a])))
            plan = plan_for_matches(
                plan, len(near_by), tally_pairs(sample, rows, matches, layout, mutual=True)
            )
        plan = settle_plan(plan, layout, progress)
    with progress.stage("route"):
        near = layout.route(rows.vectors, rows.keys, min(plan.probes, NEAR_PROBES))
        near[is_alone(rows.keys)] = -1  # with nobody to meet
    with progress.stage("join", len(rows) * max(plan.probes, 1), "probes") as advance:
        # Buckets in the order of their cells: those that are scanned together share many visitors.
        by_home = np.flatnonzero(near[:, 0] >= 0)
        by_home = sort_by_bucket(by_home, near[by_home, 0], near.max(initial=0) + 1)[0]
        buckets = Buckets.group(rows.vectors, by_home, bucket_labels(rows.keys, near[:, 0])[by_home])
        del by_home
        counts = np.zeros(len(rows), np.int32)

        def scan(visitors: np.ndarray, labels: np.ndarray, probes: int) -> Pairs:
            done = _scaled(advance, probes)
            return buckets.within(rows.vectors, visitors, labels, threshold, plan.limit, counts, done)

        pairs = Pairs.concat(itertools.starmap(scan, _near_passes(rows.keys, near)))
        pairs = pairs.take(counts[pairs.a] <= plan.limit)
        pairs = Pairs.concat(
            [pairs, *itertools.starmap(scan, _wide_passes(rows, layout, near, plan, counts))]
        )
        return Join(pairs.undirected(), np.flatnonzero(counts > plan.limit), plan)


def cross_join(
    queries: Rows,
    base: Rows,
    threshold: float,
    *,
    exact: bool = False,
    k: int = 1,
    cells: Cells | None = None,
    base_homes: np.ndarray | None = None,
    truth: Truth = lambda _, pairs: pairs,
    sampled: int | None = None,
    progress: Progress | None = None,
) -> Join:
    """The `k` best rows of `base` (`b`) for each query (`a`), best first, at or above `threshold`.

    Stored `cells`, with `base_homes` from `cells.route(base.vectors, 1)[:, 0]`, save training and routing.
    """
    progress = progress or Progress()
    with progress.stage("cells"):
        layout = Layout.brute_force() if exact else Layout.fit(base, cells)

    def tally(some: np.ndarray) -> np.ndarray:
        sample = queries.take(some)
        needed = truth(some, exact_nearest(sample, base, threshold, k))
        return tally_pairs(sample, base, needed, layout, mutual=False)

    with progress.stage("recall"):
        plan = settle_plan(
            choose_cross_plan(tally_sample(queries, sampled or sample_size(len(queries), len(base)), tally)),
            layout,
            progress,
        )
    with progress.stage("route"):
        homes = layout.homes(base.vectors, base.keys, plan.probes, base_homes)
    with progress.stage("join", len(queries)) as advance:
        buckets = Buckets.group(base.vectors, np.arange(len(base)), bucket_labels(base.keys, homes))
        best, vectors = Nearest(len(queries), k, threshold), as_halves(queries.vectors)
        for part in _passes(len(queries), plan.probes):
            keys = queries.keys[part]
            visitors, labels = visits(keys, layout.route(vectors[part], keys, plan.probes))
            buckets.improve(best, vectors, visitors + part.start, labels, _scaled(advance, len(keys)))
        return Join(best.pairs(), np.zeros(0, np.int64), plan)


def settle_plan(plan: Plan, layout: Layout, progress: Progress) -> Plan:
    """No probes where no key is large, and a warning where cells do not help."""
    if not len(layout.large_keys):
        return replace(plan, probes=0)
    if not plan.probes:
        progress.warn(
            "matches lie too far apart for cells to find; comparing all rows, which a higher threshold avoids"
        )
    return plan


def _near_passes(keys: np.ndarray, near: np.ndarray) -> Iterator[Visits]:
    """A pass has all visits to a range of cells, so that each bucket is coded once."""
    passes = min(-(-near.size // NEAR_PASS_VISITS), MOST_NEAR_PASSES)
    sample = np.sort(near[:: passes or 1], axis=None)
    sample = sample[sample >= 0]
    firsts = np.unique([0, *sample[len(sample) * np.arange(1, passes if len(sample) else 0) // passes]])

    def visits_of(first: int, end: int, start: int) -> tuple[np.ndarray, np.ndarray]:
        some = near[start : start + _ROUTES_AT_ONCE]
        places = np.flatnonzero((some >= first) & (some < end))
        visitors = start + places // near.shape[1]
        return visitors, bucket_labels(keys[visitors], some.ravel()[places])

    for cells in itertools.pairwise([*firsts.tolist(), np.iinfo(np.int32).max]):
        parts = map_on_threads(partial(visits_of, *cells), range(0, len(near) or 1, _ROUTES_AT_ONCE))
        visitors, labels = map(np.concatenate, zip(*parts, strict=True))
        yield visitors, labels, near.size // len(firsts)


def _wide_passes(
    rows: Rows, layout: Layout, near: np.ndarray, plan: Plan, counts: np.ndarray
) -> Iterator[Visits]:
    if plan.probes <= NEAR_PROBES:
        return
    for part in _passes(len(rows), plan.probes):
        # Wide routes are dear, and rows that the near ones showed to be dense have no use for them.
        sparse = part.start + np.flatnonzero((counts[part] <= plan.limit) & (near[part, 0] >= 0))
        some = rows.take(sparse)
        routes = layout.route(some.vectors, some.keys, plan.probes)
        routes[:, :NEAR_PROBES][near[sparse] >= 0] = -1
        visitors, labels = visits(some.keys, routes)
        yield sparse[visitors], labels, (part.stop - part.start) * (plan.probes - NEAR_PROBES)


def _passes(count: int, probes: int) -> Iterator[slice]:
    passes = -(-count * max(probes, 1) // PASS_VISITS)
    return (slice(count * i // passes, count * (i + 1) // passes) for i in range(passes))


def _scaled(advance: Advance, units: int) -> Callable[[float], object]:
    return lambda share: advance(round(share * units))
