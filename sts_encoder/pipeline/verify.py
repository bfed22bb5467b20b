"""The verify stage: hands pairs to a verifier with their texts, and lets the user's own word overrule it."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from sts_encoder.machine import map_on_threads
from sts_encoder.match.verifier import BARRED, Matches, TextPairs, Verifier
from sts_encoder.neighbours import Pairs
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.texts import spans_of
from sts_encoder.pipeline.vectors import score_pairs
from sts_encoder.progress import Advance

# What a pair weighs beside its texts, so that even short ones make enough batches for all cores.
_BYTES_PER_PAIR = {"verify": 1000, "confirm": 15_000}


@dataclass(frozen=True)
class Checker:
    """Verifies pairs of one of the `texts` (a) and one of `base` (b), which may be the same set."""

    context: Context
    texts: TextSet
    base: TextSet

    @property
    def verifier(self) -> Verifier:
        is_reference = self.context.has_reference and not self.texts.shares_numbers(self.base)
        return self.context.verifier.for_reference() if is_reference else self.context.verifier

    def matches(self, pairs: Pairs, advance: Advance | None = None) -> Matches:
        """The pairs that pass or are pending, in their order, and with their scores."""
        read = self.read(pairs, advance)
        passed = self.verifier.passes(read.strength)
        return self.scored(read if passed.all() else read.take(passed))

    def scored(self, matches: Matches) -> Matches:
        if not len(missing := np.flatnonzero(np.isnan(matches.score))):
            return matches
        scores = matches.score.copy()
        scores[missing] = score_pairs(
            self.texts, matches.a[missing], self.base, matches.b[missing], self.context
        )
        return replace(matches, score=scores)

    def read(self, pairs: Pairs, advance: Advance | None = None) -> Matches:
        """All pairs, with their strengths. Matches have theirs already, as from an earlier run."""
        texts, base, verifier = self.texts, self.base, self.verifier
        if not isinstance(pairs, Matches):
            if self.context.rescores:
                pairs = replace(pairs, score=score_pairs(texts, pairs.a, base, pairs.b, self.context))
            is_close = ~(pairs.score.astype(np.float64) < self.context.settings.floor)
            strengths = np.where(is_close, pairs.score, np.float32(BARRED))
            if verifier.can_refuse or verifier.limit:
                strengths[is_close] = self._ask(
                    "verify", pairs if is_close.all() else pairs.take(is_close), advance
                )
            pairs = Matches(pairs.a, pairs.b, pairs.score, strengths)
        if self.context.verdicts:
            is_among = texts.shares_numbers(base)
            going, staying = (
                (np.maximum(pairs.a, pairs.b), np.minimum(pairs.a, pairs.b))
                if is_among
                else (pairs.a, pairs.b)
            )
            overruled = self.context.verdicts.overrule(
                pairs.strength, base.hashes[staying], texts.hashes[going]
            )
            pairs = replace(pairs, strength=overruled)
        if texts.distinct is not None and base.distinct is not None:
            first, second = texts.distinct[pairs.a], base.distinct[pairs.b]
            differ = ((first != second) & (first != 0) & (second != 0)).any(axis=1)
            pairs = replace(pairs, strength=np.where(differ, np.float32(BARRED), pairs.strength))
        return pairs

    def confirm(self, pairs: Pairs, advance: Advance | None = None) -> np.ndarray:
        """The strengths of pending pairs."""
        return self._ask("confirm", pairs, advance)

    def _ask(self, method: str, pairs: Pairs, advance: Advance | None) -> np.ndarray:
        strengths = [np.zeros(0, np.float32)]
        if not len(pairs):
            return strengths[0]
        sizes = self.texts.sizes(pairs.a) + self.base.sizes(pairs.b) + _BYTES_PER_PAIR[method]
        ask = getattr(self.verifier, method)
        for batch in map_on_threads(lambda span: ask(self._with_texts(pairs.take(span))), spans_of(sizes)):
            strengths.append(batch)
            if advance:
                advance(len(batch))
        return np.concatenate(strengths, dtype=np.float32)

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
