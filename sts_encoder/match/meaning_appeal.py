"""`--judge`: an entailment cross-encoder decides the pairs that the shipped judge leaves in doubt."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from sts_encoder.match.cross_encoder import CrossEncoder
from sts_encoder.match.cross_encoder_cache import Questions
from sts_encoder.progress import Progress

# A verdict's log-odds are a weighted sum, fitted on the dev pairs, of the shipped judge's and of these.
PRIOR, BETTER_WAY, WORSE_WAY, CONTRADICTION, BIAS = 0.5, 0.2, 0.3, -0.2, -0.15
# The shipped judge's log-odds between which it is in doubt: a confidence from 0.1 to 0.9.
DOUBT = (-2.2, 2.2)
# No model is taken to be surer than this.
LEAST_CHANCE = 0.01
TIMED_PAIRS = 32
PAIRS_AT_ONCE = 512


@dataclass(frozen=True)
class Doubts:
    """Pairs of texts, the longer one first, with the `row_hashes` of their rows and their log-odds so far."""

    longer: list[str]
    shorter: list[str]
    rows: np.ndarray
    priors: np.ndarray

    def __len__(self) -> int:
        return len(self.priors)

    @classmethod
    def of(cls, a: Sequence[str], b: Sequence[str], rows: np.ndarray, priors: np.ndarray) -> Self:
        ordered = [sorted(pair, key=lambda text: (-len(text), text)) for pair in zip(a, b, strict=True)]
        return cls([pair[0] for pair in ordered], [pair[1] for pair in ordered], np.sort(rows), priors)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return cls(
            list(chain.from_iterable(part.longer for part in parts)),
            list(chain.from_iterable(part.shorter for part in parts)),
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.priors for part in parts]),
        )

    def take(self, which: np.ndarray) -> Self:
        sides = ([texts[i] for i in which] for texts in (self.longer, self.shorter))
        return type(self)(next(sides), next(sides), self.rows[which], self.priors[which])


class Appeal:
    """Any thread may call it. One reads at a time, since the model itself uses every core."""

    def __init__(self, name: str) -> None:
        self._model = CrossEncoder(name)
        self._reading = threading.Lock()

    def logits(self, doubts: Doubts, least: float) -> np.ndarray:
        """The final log-odds, exact from `least` up; NaN where a pair is too long for the model."""
        with self._reading:
            there = Questions(self._model, doubts.longer, doubts.shorter, doubts.rows).answer()
            # The way back is read only where a perfect answer could still lift the pair to the limit.
            back = np.tile(np.array([1, 0], np.float32), (len(doubts), 1))
            hopeful = np.flatnonzero(combine(doubts.priors, there, back) >= least)
            again = doubts.take(hopeful)
            back[hopeful] = Questions(self._model, again.shorter, again.longer, again.rows).answer()
        return combine(doubts.priors, there, back)

    def prepare(self, doubts: Doubts, least: float, progress: Progress) -> None:
        """Fills the cache for all of a run's pairs, after saying how long that will take."""
        unread = Questions(self._model, doubts.longer, doubts.shorter, doubts.rows).open
        sizes = np.array([len(doubts.longer[i]) + len(doubts.shorter[i]) for i in unread], np.int64)
        order = np.argsort(sizes, kind="stable")
        unread, sizes = unread[order], sizes[order]
        if not len(unread):
            return
        # Pairs of middling length are timed, after one that loads the model.
        middle = max(len(unread) - TIMED_PAIRS, 0) // 2
        timed = slice(middle, middle + TIMED_PAIRS)
        self.logits(doubts.take(unread[:1]), least)
        start = time.perf_counter()
        self.logits(doubts.take(unread[timed]), least)
        seconds = (time.perf_counter() - start) * sizes.sum() / sizes[timed].sum()
        cached = f", {len(doubts) - len(unread):,} of them cached" * (len(unread) < len(doubts))
        progress.log(
            f"{len(doubts):,} pairs are in doubt{cached}: {self._model.name} will need about "
            f"{_duration(seconds)}. A run that is stopped carries on from there."
        )
        with progress.stage("judge", len(unread), "pairs") as advance:
            for part in np.array_split(unread, -(-len(unread) // PAIRS_AT_ONCE)):
                self.logits(doubts.take(part), least)
                advance(len(part))


def combine(priors: np.ndarray, there: np.ndarray, back: np.ndarray) -> np.ndarray:
    """`there` and `back` hold the chances of entailment and of contradiction."""
    higher, lower = log_odds(np.maximum(there, back)), log_odds(np.minimum(there, back))
    entailment = BETTER_WAY * higher[:, 0] + WORSE_WAY * lower[:, 0]
    logits: np.ndarray = PRIOR * priors + entailment + CONTRADICTION * higher[:, 1] + BIAS
    return logits


def log_odds(chances: np.ndarray) -> np.ndarray:
    odds: np.ndarray = np.log((chances + LEAST_CHANCE) / (1 - chances + LEAST_CHANCE))
    return odds


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"
