"""A sample of what did not match: pairs just below the threshold, and pairs that were refused."""

from dataclasses import dataclass, field, replace

import numpy as np

from sts_encoder.neighbours import Pairs, sample_matches
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.verify import Checker

QUERIES = 512  # at any size; a small corpus can afford more
MOST_QUERIES = 4096
COMPARISONS = 1 << 27
MATCHES_PER_QUERY = 32
MAX_SHOWN = 100


@dataclass(frozen=True)
class Borderline:
    apart: Pairs = field(default_factory=Pairs.none)
    refused: Pairs = field(default_factory=Pairs.none)
    guard_refusals: int | None = None  # an estimate for the whole corpus
    guard_refusal_share: float | None = None  # of all pairs at or above the threshold


def sample_borderline(texts: TextSet, threshold: float, check: Checker) -> Borderline:
    # Keyed by the groups alone, so that the search looks past the guard.
    rows = replace(texts.for_join(grouped=False), keys=texts.groups)
    sample = sample_matches(rows, looser_threshold(threshold), query_count(len(rows)), MATCHES_PER_QUERY)
    return sort_borderline(sample, len(rows), threshold, check)


def query_count(rows: int) -> int:
    return min(max(COMPARISONS // max(rows, 1), QUERIES), MOST_QUERIES)


def looser_threshold(threshold: float) -> float:
    return float(0.98 * threshold**1.2)


def sort_borderline(sample: Pairs, rows: int, threshold: float, check: Checker) -> Borderline:
    """Sorts the matches of `query_count` rows, out of `rows`, at the looser threshold."""
    sample, keys = sample.best(MATCHES_PER_QUERY), np.asarray(check.texts.keys)
    is_close, is_guarded = sample.score.astype(np.float64) >= threshold, keys[sample.a] != keys[sample.b]
    is_refused, best = np.zeros(len(sample), bool), (sample.ranks() == 0) & is_close & ~is_guarded
    is_refused[best] = ~check.verifier.passes(check.judge(sample.take(best)).strength)
    refusals = int((is_close & is_guarded).sum())
    # Over all rows, each pair would be met from both of its ends.
    estimate = round(refusals * max(rows / query_count(rows), 1) / 2)
    share = refusals / max(int(is_close.sum()), 1)
    return Borderline(
        best_pairs(sample.take(~is_close & ~is_guarded)),
        best_pairs(sample.take(is_close & is_guarded | is_refused)),
        estimate,
        share,
    )


def best_pairs(pairs: Pairs) -> Pairs:
    """The highest-scoring pairs, each once, and one per sampled row so that no template fills the list."""
    pairs = pairs.take(np.argsort(-pairs.score, kind="stable"))
    pairs = pairs.take(np.sort(np.unique(pairs.a, return_index=True)[1]))
    ends = np.stack([np.minimum(pairs.a, pairs.b), np.maximum(pairs.a, pairs.b)], axis=1)
    return pairs.take(np.sort(np.unique(ends, axis=0, return_index=True)[1])[:MAX_SHOWN])
