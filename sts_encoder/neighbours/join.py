"""The joins, put together from the same stages that Spark calls one by one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from sts_encoder.neighbours.buckets import Buckets, Nearest
from sts_encoder.neighbours.cells import NEAR_PROBES, Cells
from sts_encoder.neighbours.layout import Layout, bucket_labels, visits
from sts_encoder.neighbours.pairs import Pairs
from sts_encoder.neighbours.recall import (
    MOST_PAIRS,
    Plan,
    choose_cross_plan,
    choose_plan,
    exact_nearest,
    sample_size,
    tally_matches,
    tally_pairs,
    tally_sample,
)
from sts_encoder.neighbours.rows import Rows, as_halves
from sts_encoder.progress import Advance, Progress

PASS_VISITS = 1 << 22  # bounds memory; each pass reads the vectors once more

# Given some queries and their nearest rows, with `a` a place among those queries: the pairs that count.
Truth = Callable[[np.ndarray, Pairs], Pairs]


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
    progress: Progress | None = None,
) -> Join:
    """The pairs of rows with one key that score at least `threshold`: each once, `a < b`, sorted."""
    progress = progress or Progress()
    rows = replace(rows, vectors=as_halves(rows.vectors))
    with progress.stage("cells"):
        layout = Layout.brute_force() if exact else Layout.fit(rows)
    with progress.stage("recall"):
        tally = tally_sample(
            rows,
            sample_size(len(rows), len(rows)),
            lambda some: tally_matches(rows.take(some), rows, layout, threshold),
        )
        plan = settle_plan(choose_plan(tally, len(rows), most_pairs), layout, progress)
    with progress.stage("route"):
        near = layout.route(rows.vectors, rows.keys, min(plan.probes, NEAR_PROBES))
    with progress.stage("join", len(rows) * max(plan.probes, 1), "probes") as advance:
        buckets = Buckets.group(rows.vectors, np.arange(len(rows)), bucket_labels(rows.keys, near[:, 0]))
        counts, found = np.zeros(len(rows), np.int32), []
        for part, routes, work in _self_passes(rows, layout, near, plan, counts):
            visitors, labels = visits(rows.keys[part], routes)
            done = _scaled(advance, work)
            found.append(
                buckets.within(rows.vectors, part[visitors], labels, threshold, plan.limit, counts, done)
            )
        return Join(Pairs.concat(found).undirected(), np.flatnonzero(counts > plan.limit), plan)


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
        if base_homes is None or not plan.probes:
            homes = layout.route(base.vectors, base.keys, min(plan.probes, 1))[:, 0]
        else:
            homes = np.where(np.isin(base.keys, layout.large_keys), base_homes, 0)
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


def _self_passes(
    rows: Rows, layout: Layout, near: np.ndarray, plan: Plan, counts: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """Some rows, their routes and the probes that those stand for: the near routes, then any wider ones."""
    for part in _passes(len(rows), near.shape[1]):
        yield np.arange(part.start, part.stop), near[part], near[part].size
    if plan.probes <= NEAR_PROBES:
        return
    for part in _passes(len(rows), plan.probes):
        # Wide routes are dear, and rows that the near ones showed to be dense have no use for them.
        sparse = part.start + np.flatnonzero(counts[part] <= plan.limit)
        routes = layout.route(rows.vectors[sparse], rows.keys[sparse], plan.probes)
        routes[:, :NEAR_PROBES][near[sparse] >= 0] = -1
        yield sparse, routes, (part.stop - part.start) * (plan.probes - NEAR_PROBES)


def _passes(count: int, probes: int) -> Iterator[slice]:
    passes = -(-count * max(probes, 1) // PASS_VISITS)
    return (slice(count * i // passes, count * (i + 1) // passes) for i in range(passes))


def _scaled(advance: Advance, units: int) -> Callable[[float], object]:
    return lambda share: advance(round(share * units))
