"""How many more rows `--match meaning` would remove from what a `--match wording` run keeps."""

from collections.abc import Callable

import numpy as np

from sts_encoder.encoder import Encoder
from sts_encoder.match.meaning import Meaning
from sts_encoder.match.verifier import Verifier
from sts_encoder.neighbours import Pairs

NEIGHBOURS = 6
MOST_PAIRS = 2000


def estimate_removals(
    encoder: Encoder, nearest: Pairs, scale: float, strengths: Callable[[Verifier, Pairs], np.ndarray]
) -> int:
    """`nearest` joins a sample of the kept texts (`a`, sorted) to the other kept ones, best first, down to
    `DEFAULT_THRESHOLD`. Each sampled text stands for `scale` texts, and `strengths` verifies pairs.
    """
    nearest = nearest.take(nearest.ranks() < NEIGHBOURS)
    if not len(nearest):
        return 0
    # Every so-manyth text, with all its pairs.
    step = -(-len(nearest) // MOST_PAIRS)
    nearest = nearest.take(np.cumsum(nearest.ranks() == 0) % step == 0)
    meaning = Meaning(encoder)
    matches = np.unique(nearest.a[meaning.passes(strengths(meaning, nearest))], return_counts=True)[1]
    # A group of n texts keeps one, so each of them stands for (n - 1) / n removals.
    return round(float(np.sum(matches / (matches + 1))) * scale * step)
