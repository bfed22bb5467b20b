"""The guard: two texts may match only if they hold the same numbers, codes and symbols.

A text's tokens are its numbers in digits (`twenty-one` is `21`), its codes (`ab123`, `c++`), the units,
currencies and months beside its numbers, and its emoji. Their order is ignored, so that a phrase may move,
except where it carries the meaning (`from 10 to 5`). A text with no letter or digit matches only itself.
"""

from collections import Counter

import numpy as np
import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.errors import InputError
from sts_encoder.match.guard_words import lexicon
from sts_encoder.match.verifier import Evidence, Verifier
from sts_encoder.native import Kernel, string_buffers
from sts_encoder.text.normalise import normalise

GUARD_VERSION = 1

_TOKEN = np.dtype("U32")
_kernel = Kernel("match/guard")


class Guard(Verifier):
    """Its keys keep from the join every pair that it would refuse, so it has none left to refuse."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    def keys(self, normalised: pa.Array) -> np.ndarray:
        return guard_keys(self.encoder.guard_form(normalised))

    def tokens(self, text: str) -> list[str]:
        return guard_tokens(self.encoder.guard_form(normalise(pa.array([text])))[0].as_py())

    def explain(self, a: str, b: str, score: float) -> Evidence | None:
        first, second = self.tokens(a), self.tokens(b)
        if first == second:
            return None
        held = (
            ", ".join(Counter(one) - Counter(other)) or "none"
            for one, other in [(first, second), (second, first)]
        )
        return Evidence("Their numbers, codes or symbols differ: {} against {}.".format(*held))


def guard_keys(normalised: pa.Array, version: int = GUARD_VERSION) -> np.ndarray:
    """A uint64 per normalised text, equal for texts with the same tokens and 0 for a text with none."""
    if version != GUARD_VERSION:
        raise InputError(f"guard version {version} is unknown to this release: upgrade sts-encoder")
    keys = np.empty(len(normalised), np.uint64)
    _kernel.guard_keys(*string_buffers(normalised), len(normalised), lexicon(), len(lexicon()), keys)
    return keys


def guard_tokens(normalised: str) -> list[str]:
    """What the guard sees in one normalised text, sorted."""
    data = np.frombuffer(normalised.encode(), np.uint8)
    arguments = (data, len(data), lexicon(), len(lexicon()))
    tokens = np.empty(_kernel.guard_tokens(*arguments, None), _TOKEN)
    _kernel.guard_tokens(*arguments, tokens)
    return sorted(tokens.tolist())
