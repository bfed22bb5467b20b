"""The verify stage: hands scored pairs to a verifier, with their texts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from sts_encoder.match.verdicts import Verdicts
from sts_encoder.match.verifier import TextPairs, Verifier
from sts_encoder.neighbours import Pairs
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.texts import spans_of
from sts_encoder.pipeline.workers import Workers
from sts_encoder.progress import Advance, Progress

_BYTES_PER_PAIR = 1000  # besides its texts: so that even short ones make enough batches for all cores


@dataclass(frozen=True)
class Matches(Pairs):
    """Pairs with the `strength` that the verifier gave them."""

    strength: np.ndarray

    @classmethod
    def of(cls, pairs: Pairs) -> Self:
        """Where no verifier has spoken, the strength is the score."""
        return pairs if isinstance(pairs, cls) else cls(pairs.a, pairs.b, pairs.score, pairs.score)

    @classmethod
    def none(cls) -> Self:
        return cls.of(Pairs.none())


@dataclass(frozen=True)
class Checker:
    """Verifies pairs of one of the `texts` (a) and one of `base` (b), which may be the same set."""

    verifier: Verifier
    texts: TextSet
    base: TextSet
    workers: Workers
    verdicts: Verdicts

    def __call__(self, pairs: Pairs) -> Matches:
        """The pairs that pass, in their order."""
        judged = self.judge(pairs)
        return judged.take(self.verifier.passes(judged.strength))

    def prepare(self, pairs: Pairs, progress: Progress) -> None:
        self.workers.prepare(self._batches(pairs), self.verifier, progress)

    def judge(self, pairs: Pairs, advance: Advance | None = None) -> Matches:
        """All pairs, with their strengths. Matches have theirs already, as from an earlier run."""
        judged = self._read(pairs, advance)
        if not self.verdicts:
            return judged
        hashes = self.texts.hashes[pairs.a], self.base.hashes[pairs.b]
        return replace(judged, strength=self.verdicts.overrule(judged.strength, *hashes))

    def _read(self, pairs: Pairs, advance: Advance | None) -> Matches:
        if isinstance(pairs, Matches) or not (self.verifier.can_refuse or self.verifier.limit):
            return Matches.of(pairs)
        strengths = [np.zeros(0, np.float32)]
        for batch in self.workers.verify(self._batches(pairs), self.verifier):
            strengths.append(batch)
            if advance:
                advance(len(batch))
        return Matches(pairs.a, pairs.b, pairs.score, np.concatenate(strengths, dtype=np.float32))

    def _batches(self, pairs: Pairs) -> Iterator[TextPairs]:
        sides = (self.texts, pairs.a), (self.base, pairs.b)
        sizes = sum(texts.source.sizes(texts.rows[numbers]) for texts, numbers in sides) + _BYTES_PER_PAIR
        for span in spans_of(np.asarray(sizes)):
            yield self._with_texts(pairs.take(span))

    def _with_texts(self, pairs: Pairs) -> TextPairs:
        if self.texts.shares_numbers(self.base):
            numbers, places = np.unique(np.concatenate([pairs.a, pairs.b]), return_inverse=True)
            earlier, later = np.sort(places.reshape(2, -1), axis=0)
            return TextPairs(self.texts.texts(numbers), earlier, later, pairs.score)
        (new, new_places), (kept, kept_places) = (
            np.unique(x, return_inverse=True) for x in (pairs.a, pairs.b)
        )
        texts = pa.concat_arrays([self.base.texts(kept), self.texts.texts(new)])
        return TextPairs(texts, kept_places, len(kept) + new_places, pairs.score)
