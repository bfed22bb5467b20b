"""Chooses how wide to probe, from the true matches of a sample that is searched exactly.

Search inside a bucket is exact, so a pair is found if and only if one row visits the other's home.
The sample therefore shows the recall of every width before the join is run, and it is run once.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from sts_encoder.neighbours.buckets import Buckets, Nearest
from sts_encoder.neighbours.cells import NEAR_PROBES
from sts_encoder.neighbours.layout import Layout
from sts_encoder.neighbours.pairs import Pairs
from sts_encoder.neighbours.rows import Rows, lowest_hashes

TARGET_RECALL = 0.995
MIN_TRUE_PAIRS = 100
# The sample grows in rounds until it has both: the pairs of one row tend to be found or missed together.
ENOUGH_TRUE_PAIRS = 500
ENOUGH_MATCHED_ROWS = 300
SURE_ROWS, SURE_MATCHED_ROWS = 2048, 64  # are enough, if half the probes that will be used find every pair
ROUND_ENDS = (512, 2048, 4096, 6144, 8192)
SURE_PROBES, LEAST_PROBES = 4, 8
PROBE_STEPS = (2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)  # past the last comes brute force
MATCH_LIMIT = 2048
THINNED_MATCH_LIMIT = 64
MOST_PAIRS = 1 << 22  # or four a row: a join that expects more lists only `THINNED_MATCH_LIMIT` of each row
VERIFIED_DEPTH = 16
TALLY_PAIRS = 1 << 15


@dataclass(frozen=True)
class Plan:
    """`probes` cells a row (0: brute force) and `limit` listed matches a row find `recall` of the true pairs.

    `recall` is None when the sample held too few true pairs (`recall_pairs`) to tell.
    """

    probes: int
    limit: int
    recall: float | None
    recall_pairs: int


def sample_size(queries: int, base_rows: int) -> int:
    """The most rows to search exactly: under a tenth of a large run's work, or next to no work at all."""
    return min(queries, ROUND_ENDS[-1], max(queries // 16, (1 << 28) // max(base_rows, 1), 1))


def tally_sample(queries: Rows, size: int, tally: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Tallies the sample round by round, and skips the rounds that the plan would not look at."""
    sample = lowest_hashes(queries, size)
    return until_enough(map(tally, _rounds(sample)))


def tally_matches(sample: Rows, batch: Rows, layout: Layout, threshold: float) -> np.ndarray:
    """For a self-join: each sampled row's matches in `batch`, by the probe step that finds them.

    Tallies of disjoint batches add up.
    """
    counts = np.zeros(len(sample), np.int32)
    queries = sample.vectors.copy()  # apart from the batch's, even if the sample is the batch
    buckets = Buckets.named(batch.vectors, batch.keys, sample.keys)
    pairs = buckets.within(queries, np.arange(len(sample)), sample.keys, threshold, MATCH_LIMIT + 1, counts)
    pairs = pairs.take(sample.hashes[pairs.a] != batch.hashes[pairs.b])
    tally = tally_pairs(sample, batch, pairs, layout, mutual=True)
    tally[counts > MATCH_LIMIT + 1, -1] = MATCH_LIMIT + 1
    return tally


def tally_pairs(sample: Rows, base: Rows, pairs: Pairs, layout: Layout, *, mutual: bool) -> np.ndarray:
    """Counts true pairs by sampled row and by the first step that finds them; the last column is for none.

    In a `mutual` join the base rows probe too.
    """
    steps = np.full(len(pairs), len(PROBE_STEPS))
    by_base_row = np.argsort(pairs.b)  # so that each is routed once
    # Wide routes are dear, and few pairs need them.
    for widths in ([NEAR_PROBES], PROBE_STEPS):
        missed = by_base_row[steps[by_base_row] == len(PROBE_STEPS)]
        for start in range(0, len(missed), TALLY_PAIRS):
            chunk = missed[start : start + TALLY_PAIRS]
            routes_a = _routes(sample, pairs.a[chunk], layout, widths[-1])
            routes_b = _routes(base, pairs.b[chunk], layout, widths[-1] if mutual else 1)
            found = routes_a == routes_b[:, :1]
            if mutual:
                found |= routes_b == routes_a[:, :1]
            reached = found.any(axis=1)
            steps[chunk[reached]] = np.searchsorted(PROBE_STEPS, found[reached].argmax(axis=1) + 1)
    tally = np.zeros((len(sample), len(PROBE_STEPS) + 1), np.int64)
    np.add.at(tally, (pairs.a, steps), 1)
    return tally


def choose_plan(tally: np.ndarray, row_count: int, most_pairs: int = MOST_PAIRS) -> Plan:
    """For a self-join: the narrowest probing that reaches the target, and a limit that keeps pairs linear."""
    tally = until_enough(_rounds(tally))
    matches = tally.sum(axis=1)
    too_many = matches.sum() * row_count > 2 * max(most_pairs, 4 * row_count) * len(tally)
    limit = THINNED_MATCH_LIMIT if too_many or (matches > MATCH_LIMIT).any() else MATCH_LIMIT
    return _narrowest(
        tally[matches <= MATCH_LIMIT], limit, SURE_PROBES if _is_sure(tally, SURE_PROBES) else LEAST_PROBES
    )


def is_wide(plan: Plan) -> bool:
    return not 0 < plan.probes <= LEAST_PROBES


def plan_for_matches(plan: Plan, proposed: int, tally: np.ndarray) -> Plan:
    """If the verifier refuses most of a sample's `proposed` pairs, only the others, in `tally`, count.

    One template's rows lie in a cloud that cells cannot order. Finding all its close pairs takes quadratic
    time, and none of them is a match.
    """
    if 2 * tally.sum() > proposed:
        return plan
    return replace(_narrowest(tally, VERIFIED_DEPTH + 1, LEAST_PROBES), limit=plan.limit)


def choose_cross_plan(tally: np.ndarray) -> Plan:
    """For a join in which only the queries probe: a pair has one chance to be found, so it starts wider."""
    tally = until_enough(_rounds(tally))
    return _narrowest(tally, int(tally.sum(axis=1).max(initial=0)), 2 * LEAST_PROBES)


def exact_nearest(queries: Rows, base: Rows, threshold: float, k: int) -> Pairs:
    """The `k` best matches of each query under its key, by brute force."""
    best = Nearest(len(queries), k, threshold)
    buckets = Buckets.named(base.vectors, base.keys, queries.keys)
    buckets.improve(best, queries.vectors, np.arange(len(queries)), queries.keys)
    return best.pairs()


def sample_matches(rows: Rows, threshold: float, queries: int = 512, k: int = 16) -> Pairs:
    """The exact `k` best matches (`b`) of the `queries` rows with the lowest hashes (`a`), best first."""
    sample = lowest_hashes(rows, queries)
    pairs = exact_nearest(rows.take(sample), rows, threshold, k + 1)
    pairs = pairs.take(sample[pairs.a] != pairs.b)
    return Pairs(sample[pairs.a], pairs.b, pairs.score).take(pairs.ranks() < k)


def _rounds(sampled: np.ndarray) -> list[np.ndarray]:
    return np.split(sampled, [end for end in ROUND_ENDS if end < len(sampled)])


def until_enough(tallies: Iterable[np.ndarray]) -> np.ndarray:
    taken = []
    for tally in tallies:
        taken.append(tally)
        matches = (whole := np.concatenate(taken)).sum(axis=1)
        if _is_sure(whole, LEAST_PROBES) or (
            matches.sum() >= ENOUGH_TRUE_PAIRS and np.count_nonzero(matches) >= ENOUGH_MATCHED_ROWS
        ):
            break
    return np.concatenate(taken)


def _is_sure(tally: np.ndarray, probes: int) -> bool:
    """Twice the probes miss several times fewer pairs, so this says more than its few pairs seem to."""
    found = tally[:, : np.searchsorted(PROBE_STEPS, probes // 2, "right")].sum(axis=1)
    is_large = len(tally) >= SURE_ROWS and np.count_nonzero(found) >= SURE_MATCHED_ROWS
    # How much of a dense row's tally is known depends on the batches, and the plan must not.
    is_whole = found.max(initial=0) <= MATCH_LIMIT
    return bool(is_large and is_whole and MIN_TRUE_PAIRS <= tally.sum() == found.sum())


def _narrowest(tally: np.ndarray, limit: int, least: int) -> Plan:
    for probes, found in zip((*PROBE_STEPS, 0), tally.cumsum(axis=1).T, strict=True):
        listed = found <= limit  # dense rows are resolved exactly, without the cells
        true_pairs = int(tally[listed].sum())
        missed = true_pairs - int(found[listed].sum())
        recall = 1 - missed / true_pairs if true_pairs >= MIN_TRUE_PAIRS else None
        # Among a few pairs, one miss says little.
        if probes >= least and (missed <= 1 if recall is None else recall >= TARGET_RECALL):
            break
    return Plan(probes, limit, recall, true_pairs)


def _routes(rows: Rows, wanted: np.ndarray, layout: Layout, probes: int) -> np.ndarray:
    distinct, places = np.unique(wanted, return_inverse=True)
    some = rows.take(distinct)
    return layout.route(some.vectors, some.keys, probes)[places]
