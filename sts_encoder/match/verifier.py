"""What a verifier is given, and what it answers. A verdict depends on the two texts alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from sts_encoder.neighbours import Pairs

Span = tuple[int, int]
EDITS = pa.list_(pa.string())
# Strengths beyond 0 to 1: a pair that awaits `confirm`, and pairs that the user has decided.
PENDING, BOUND, BARRED = 1.5, 2.0, -1.0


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
class TextPairs:
    """Pair `i` is `texts[a[i]]` and `texts[b[i]]`, and `a` is the side that would stay.

    A text stands once however many pairs it is in, as compared: cleaned, but in its own case and spacing.
    """

    texts: pa.LargeStringArray
    a: np.ndarray
    b: np.ndarray
    score: np.ndarray

    def __len__(self) -> int:
        return len(self.a)

    @classmethod
    def of(
        cls,
        a: Sequence[str] | pa.Array,
        b: Sequence[str] | pa.Array,
        scores: Sequence[float] | np.ndarray | float = 1,
    ) -> Self:
        sides = [each if isinstance(each, pa.Array) else pa.array(each, pa.large_string()) for each in (a, b)]
        texts, rows = pa.concat_arrays([each.cast(pa.large_string()) for each in sides]), np.arange(len(a))
        return cls(texts, rows, len(a) + rows, np.full(len(a), scores, np.float32))

    def take(self, which: np.ndarray) -> Self:
        """Some of the pairs, with only the texts that they need."""
        used, places = np.unique(np.concatenate([self.a[which], self.b[which]]), return_inverse=True)
        a, b = np.split(places, 2)
        return type(self)(self.texts.take(used), a, b, self.score[which])

    def sides(self) -> tuple[list[str], list[str]]:
        return self.texts.take(self.a).to_pylist(), self.texts.take(self.b).to_pylist()


@dataclass(frozen=True)
class Evidence:
    """Why a pair got its verdict: one plain sentence, and the characters of each text that decided."""

    reason: str
    spans_a: Sequence[Span] = ()
    spans_b: Sequence[Span] = ()


class Verifier:
    """Accepts every pair; a subclass overrides what it needs. It is called from many threads."""

    can_refuse: ClassVar[bool] = False
    column: ClassVar[str | None] = None
    """The output column that shows a pair's strength."""
    defers: ClassVar[int] = 0
    """How many of a text's `PENDING` pairs may be confirmed in vain, before the text stays."""

    limit: float = 0.0
    """A pair passes if its strength is at least this."""
    against: "Verifier | None" = None
    """Another verifier, for pairs whose `a` is a row of `--against`."""

    @property
    def memory(self) -> int:
        """About how many bytes a model of its own takes."""
        return 0

    def mended(self, texts: pa.Array) -> pa.Array:
        """The texts as the model should score them."""
        return texts

    def keys(self, normalised: pa.Array) -> np.ndarray:
        """A short cut for the join: a uint64 per text, where texts with different keys never match."""
        return np.zeros(len(normalised), np.uint64)

    def warnings(self, sample: pa.Array) -> list[str]:
        """What a run should say of this verifier's limits, given a sample of its texts."""
        return []

    def verify(self, pairs: TextPairs) -> np.ndarray:
        """Each pair's float32 strength, or `PENDING` where finding it is dear."""
        return pairs.score

    def confirm(self, pairs: TextPairs) -> np.ndarray:
        """The strengths of pending pairs. A run asks only about those that decide a row's fate."""
        raise NotImplementedError

    @property
    def enough(self) -> float:
        """The strength at which a text's further pending pairs are not confirmed. At most the limit."""
        return self.limit

    def strengths(self, pairs: TextPairs) -> np.ndarray:
        """With all pending pairs confirmed."""
        strengths = np.array(self.verify(pairs), np.float32)
        if len(pending := np.flatnonzero(strengths == PENDING)):
            strengths[pending] = self.confirm(pairs.take(pending))
        return strengths

    def passes(self, strengths: np.ndarray, limit: float | None = None) -> np.ndarray:
        # In float64, as the join compares scores.
        return strengths.astype(np.float64) >= (self.limit if limit is None else self.least(limit))

    def least(self, limit: float) -> float:
        """The least strength that meets a limit."""
        return limit

    def for_reference(self) -> "Verifier":
        return self.against or self

    def stored(self) -> pa.RecordBatch | None:
        """What it has learnt from the corpus, if anything."""
        return None

    def restore(self, stored: pa.RecordBatch | pa.Table) -> None:
        raise NotImplementedError

    def forget(self, texts: pa.Array) -> None:
        """Erases what it has cached about these texts."""

    def columns(self, pairs: TextPairs) -> dict[str, np.ndarray]:
        """What the outputs add for a removed row (b), beside its strength. Also called with no pairs."""
        return {}

    def edits(self, pairs: TextPairs) -> pa.ListArray:
        """For each pair, the names of the rules that excused its differences; null if it is refused.

        If a verifier overrides this, `removed` gets the column `edits`. It is given at least one pair, and
        none of equal strings. A refused pair was merged by a verdict, a chain or an earlier release.
        """
        return pa.nulls(len(pairs), EDITS)

    @property
    def names_edits(self) -> bool:
        return type(self).edits is not Verifier.edits

    def explain(self, a: str, b: str, score: float) -> Evidence | None:
        """What `sts explain` and the report say of one pair, passed or refused, beyond its score."""
        return None

    def explain_all(self, pairs: TextPairs) -> list[Evidence | None]:
        """The report asks for some hundred at once. Override this where a batch is much quicker."""
        return list(map(self.explain, *pairs.sides(), pairs.score.tolist()))

    def explain_text(self, text: str) -> str | None:
        """What limits the matches of a kept text."""
        return None
