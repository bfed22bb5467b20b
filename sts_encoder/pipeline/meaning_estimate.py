"""How many more texts `--match meaning` would remove from those that a `--match wording` run keeps."""

from dataclasses import replace

import numpy as np

from sts_encoder.encoder import Encoder
from sts_encoder.match.meaning import DEFAULT_THRESHOLD, BeyondWording
from sts_encoder.neighbours import Pairs, sample_matches
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.verify import Checker

QUERIES = 384
NEIGHBOURS = 6
# The judge's work, counted in bytes of short texts: a share of the corpus, within these bounds.
WORK_SHARE, LEAST_WORK, MOST_WORK = 0.02, 40_000, 200_000
# It compares each word with each of the other text, up to its longest.
BYTES_SQUARED_PER_BYTE, LONGEST_BYTES = 150, 1500


def left_for_meaning(texts: TextSet, is_kept: np.ndarray, encoder: Encoder, check: Checker) -> int:
    """Judges a fixed sample of the kept texts beside their nearest kept neighbours."""
    rows = replace(texts.for_join(grouped=False), keys=texts.groups)
    pairs = sample_matches(rows, DEFAULT_THRESHOLD, QUERIES, 3 * NEIGHBOURS)
    pairs = pairs.take(is_kept[pairs.a] & is_kept[pairs.b]).best(NEIGHBOURS)
    if not len(pairs):
        return 0
    pairs = pairs.take(np.argsort(texts.hashes[pairs.a], kind="stable"))
    judged = pairs.take(_affordable(pairs, texts.source.sizes(texts.rows)))
    meaning = BeyondWording(encoder, check.verifier)
    matches = np.unique(replace(check, verifier=meaning)(judged).a, return_counts=True)[1]
    stands_for = max(len(texts) / QUERIES, 1) * len(np.unique(pairs.a)) / len(np.unique(judged.a))
    # A group of n texts keeps one, so each of them stands for (n - 1) / n removals.
    return round(float(np.sum(matches / (matches + 1))) * stands_for)


def _affordable(pairs: Pairs, sizes: np.ndarray) -> np.ndarray:
    """All pairs of the first sampled texts."""
    a, b = (sizes[side].astype(np.int64) for side in (pairs.a, pairs.b))
    work = a + b + a.clip(max=LONGEST_BYTES) * b.clip(max=LONGEST_BYTES) // BYTES_SQUARED_PER_BYTE
    done_before = np.cumsum(work) - work
    budget = np.clip(WORK_SHARE * sizes.sum(), LEAST_WORK, MOST_WORK)
    return np.isin(pairs.a, pairs.a[done_before < budget])
