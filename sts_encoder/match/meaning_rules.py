"""Near misses among texts that are nearly the same, which the rules of wording see and the judge does not."""

import numpy as np

from sts_encoder.match.meaning_frames import subset
from sts_encoder.match.verifier import TextPairs
from sts_encoder.match.wording import Finding, Wording

# Under this score a text is reworded too freely for the rules, which compare it word by word.
NEARLY_THE_SAME = 0.6
ANYWHERE = (Finding.EXCHANGED, Finding.OTHER_OPERATOR)
# Beside other changes, these are mostly two ways to name or to say one thing.
ALONE = (Finding.OTHER_NAME, Finding.OPPOSED)


def near_misses(wording: Wording, parts: TextPairs, rows: np.ndarray) -> np.ndarray:
    """Those of these rows of normalised pairs that a rule refuses."""
    rows = rows[parts.score[rows] >= NEARLY_THE_SAME]
    if not len(rows):
        return rows
    pairs, findings = wording.findings(subset(parts, rows))
    suspects = rows[pairs[np.isin(findings, ALONE)]]
    sides = (parts.texts.take(side[suspects]).to_pylist() for side in (parts.a, parts.b))
    one_word = [len({*a.split()} ^ {*b.split()}) <= 2 for a, b in zip(*sides, strict=True)]
    return np.union1d(rows[pairs[np.isin(findings, ANYWHERE)]], suspects[np.array(one_word, bool)])
