"""Near misses among texts that are nearly the same, which the rules of wording see and the judge does not."""

import re

import numpy as np

from sts_encoder.match.meaning_frames import subset
from sts_encoder.match.verifier import TextPairs
from sts_encoder.match.wording import Finding, Wording

# Under this score a text is reworded too freely to say by its order who does what.
NEARLY_THE_SAME = 0.6
OF_ORDER = (Finding.EXCHANGED, Finding.OTHER_OPERATOR)
# Beside other changes, these are mostly two ways to name or to say one thing.
OF_ONE_WORD = (Finding.OTHER_NAME, Finding.OPPOSED, Finding.NEGATED)
ARTICLES = {"a", "an", "the"}
_WORD = re.compile(r"\w+(?:['’]\w+)?")


def near_misses(wording: Wording, parts: TextPairs, rows: np.ndarray) -> np.ndarray:
    """Those of these rows of normalised pairs that a rule refuses."""
    if not len(rows):
        return rows
    pairs, findings = wording.findings(subset(parts, rows))
    reordered, suspects = (rows[pairs[np.isin(findings, kinds)]] for kinds in (OF_ORDER, OF_ONE_WORD))
    sides = (parts.texts.take(side[suspects]).to_pylist() for side in (parts.a, parts.b))
    one_word = np.fromiter(map(_differ_in_one_word, *sides), bool)
    return np.union1d(reordered[parts.score[reordered] >= NEARLY_THE_SAME], suspects[one_word])


def _differ_in_one_word(a: str, b: str) -> bool:
    words_a, words_b = ({*_WORD.findall(text)} - ARTICLES for text in (a, b))
    return len(words_a - words_b) <= 1 and len(words_b - words_a) <= 1
