"""How many more texts `--match meaning` would remove from those that a `--match wording` run keeps."""

from dataclasses import replace

import numpy as np

from sts_encoder.encoder import Encoder
from sts_encoder.match.judge import judge_fits
from sts_encoder.match.meaning import DEFAULT_THRESHOLD, BeyondWording
from sts_encoder.neighbours import Pairs, sample_matches
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.verify import Checker

QUERIES = 384
NEIGHBOURS = 6
SEARCHED = 3 * NEIGHBOURS  # of which some were removed
# The judge's work, counted in bytes of short texts: a share of the corpus, within these bounds.
WORK_SHARE, LEAST_WORK, MOST_WORK = 0.02, 40_000, 200_000
# It compares each word with each of the other text, up to its longest.
BYTES_SQUARED_PER_BYTE, LONGEST_BYTES = 150, 1500


def is_estimated(context: Context, has_kept: bool) -> bool:
    return context.settings.match == "wording" and not has_kept and judge_fits(context.model)


def left_for_meaning(texts: TextSet, is_kept: np.ndarray, encoder: Encoder, check: Checker) -> int:
    """Judges a fixed sample of the kept texts beside their nearest kept neighbours."""
    rows = replace(texts.for_join(grouped=False), keys=texts.groups)
    pairs = sample_matches(rows, DEFAULT_THRESHOLD, QUERIES, SEARCHED)
    return estimate_from(
        pairs, is_kept, len(texts), int(texts.source.sizes(texts.rows).sum()), encoder, check
    )


def estimate_from(
    pairs: Pairs, is_kept: np.ndarray, count: int, size: int, encoder: Encoder, check: Checker
) -> int:
    """From the sample's pairs in a corpus of `count` texts and `size` bytes. `check` holds their texts."""
    texts = check.texts
    pairs = pairs.take(is_kept[pairs.a] & is_kept[pairs.b]).best(NEIGHBOURS)
    if not len(pairs):
        return 0
    pairs = pairs.take(np.argsort(texts.hashes[pairs.a], kind="stable"))
    judged = pairs.take(_affordable(pairs, texts.source.sizes(texts.rows), size))
    meaning = BeyondWording(encoder, check.verifier)
    matches = np.unique(replace(check, verifier=meaning)(judged).a, return_counts=True)[1]
    stands_for = max(count / QUERIES, 1) * len(np.unique(pairs.a)) / len(np.unique(judged.a))
    # A group of n texts keeps one, so each of them stands for (n - 1) / n removals.
    return round(float(np.sum(matches / (matches + 1))) * stands_for)


def _affordable(pairs: Pairs, sizes: np.ndarray, corpus_bytes: int) -> np.ndarray:
    """All pairs of the first sampled texts."""
    a, b = (sizes[side].astype(np.int64) for side in (pairs.a, pairs.b))
    work = a + b + a.clip(max=LONGEST_BYTES) * b.clip(max=LONGEST_BYTES) // BYTES_SQUARED_PER_BYTE
    done_before = np.cumsum(work) - work
    budget = np.clip(WORK_SHARE * corpus_bytes, LEAST_WORK, MOST_WORK)
    return np.isin(pairs.a, pairs.a[done_before < budget])
