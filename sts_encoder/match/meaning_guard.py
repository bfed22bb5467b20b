"""The guard under `--match meaning`. A rephrasing may write "a pair" for "two", so only a conflict counts."""

import numpy as np

from sts_encoder.encoder import Encoder
from sts_encoder.match.guard import guard_keys, guard_tokens
from sts_encoder.match.verifier import TextPairs

ORDER = "→"


def conflicts(pairs: TextPairs, encoder: Encoder) -> np.ndarray:
    """Whether each pair of normalised texts has a conflict."""
    texts = encoder.guard_form(pairs.texts)
    keys = guard_keys(texts)
    a, b = keys[pairs.a], keys[pairs.b]
    unsure = np.flatnonzero((a != b) & (a != 0) & (b != 0))
    sides = pairs.a[unsure].tolist(), pairs.b[unsure].tolist()
    tokens = {text: set(guard_tokens(texts[text].as_py())) for text in {*sides[0], *sides[1]}}
    found = np.zeros(len(pairs), bool)
    found[unsure] = [conflict(tokens[a], tokens[b]) is not None for a, b in zip(*sides, strict=True)]
    return found


def conflict(a: set[str], b: set[str]) -> tuple[list[str], list[str]] | None:
    """The numbers, or else the units and symbols, of which each text has some that the other lacks."""
    for is_number in (True, False):
        own_a, own_b = (
            sorted(token for token in own if ORDER not in token and any(map(str.isdigit, token)) == is_number)
            for own in (a - b, b - a)
        )
        if own_a and own_b:
            return own_a, own_b
    # The guard marks only a falling order, as in "from 10 to 5".
    if a != b and all(ORDER in token for token in a ^ b):
        fall = min(a ^ b)
        rise = ORDER.join(reversed(fall.split(ORDER)))
        return ([fall], [rise]) if fall in a else ([rise], [fall])
    return None
