"""A sample of what did not match: pairs just below the threshold, and pairs that the guard stopped."""

from dataclasses import dataclass

import numpy as np

from sts_encoder.neighbours import Pairs, Rows, sample_matches

QUERIES = 512  # at any size; a small corpus can afford more
MOST_QUERIES = 4096
COMPARISONS = 1 << 27
MATCHES_PER_QUERY = 32
MAX_SHOWN = 100


@dataclass(frozen=True)
class Misses:
    apart: Pairs
    refused: Pairs
    guard_refusals: int  # an estimate for the whole corpus
    guard_refusal_share: float  # of all pairs at or above the threshold


def sample_misses(rows: Rows, guards: np.ndarray, threshold: float) -> Misses:
    """`rows` are keyed by their groups alone, so that the search looks past the guard."""
    sample = sample_matches(rows, looser_threshold(threshold), query_count(len(rows)), MATCHES_PER_QUERY)
    return sort_misses(sample, guards[sample.a] != guards[sample.b], threshold, len(rows))


def query_count(rows: int) -> int:
    return min(max(COMPARISONS // max(rows, 1), QUERIES), MOST_QUERIES)


def looser_threshold(threshold: float) -> float:
    return float(0.98 * threshold**1.2)


def sort_misses(sample: Pairs, is_guarded: np.ndarray, threshold: float, rows: int) -> Misses:
    """Sorts the matches of `query_count` rows, out of `rows`, at the looser threshold."""
    is_close = sample.score.astype(np.float64) >= threshold
    refusals = int((is_close & is_guarded).sum())
    # Over all rows, each pair would be met from both of its ends.
    estimate = round(refusals * max(rows / query_count(rows), 1) / 2)
    share = refusals / max(int(is_close.sum()), 1)
    return Misses(
        best_pairs(sample.take(~is_close & ~is_guarded)),
        best_pairs(sample.take(is_close & is_guarded)),
        estimate,
        share,
    )


def best_pairs(pairs: Pairs) -> Pairs:
    """The highest-scoring pairs, each once, and one per sampled row so that no template fills the list."""
    pairs = pairs.take(np.argsort(-pairs.score, kind="stable"))
    pairs = pairs.take(np.sort(np.unique(pairs.a, return_index=True)[1]))
    ends = np.stack([np.minimum(pairs.a, pairs.b), np.maximum(pairs.a, pairs.b)], axis=1)
    return pairs.take(np.sort(np.unique(ends, axis=0, return_index=True)[1])[:MAX_SHOWN])
