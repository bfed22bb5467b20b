"""Rules decide what they can, and a transformer is asked about the rest, as far as a row's fate needs it."""

import numpy as np
import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.match.align import own_parts
from sts_encoder.match.guard.keys import code_keys
from sts_encoder.match.meaning import DEFAULT_CONFIDENCE, DEFAULT_THRESHOLD, vetoes
from sts_encoder.match.meaning.cache import Questions, forget_texts, row_hashes
from sts_encoder.match.meaning.cross_encoder import CrossEncoder, shipped_judge
from sts_encoder.match.verifier import PENDING, Evidence, TextPairs, Verifier
from sts_encoder.match.wording.verifier import Wording
from sts_encoder.native import string_buffers
from sts_encoder.text.normalise import normalise

MULTILINGUAL_JUDGE = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
WARNING_SHARE = 0.1
HOPELESS = 0.01
LONG_WORDS = 200


class Meaning(Verifier):
    """A pair's strength is the confidence that its texts mean the same, and 1 if `wording` merges them.

    `threshold` is the score that a candidate needs, and needs again without the text that the two share.
    """

    can_refuse = True
    column = "confidence"
    defers = 3

    def __init__(
        self,
        encoder: Encoder,
        confidence: float = DEFAULT_CONFIDENCE,
        judge_name: str | None = None,
        guard: bool = True,
        threshold: float | None = None,
    ) -> None:
        self.encoder, self.limit, self.judge_name = encoder, confidence, judge_name
        self.guard, self.threshold = guard, threshold or DEFAULT_THRESHOLD
        self._wording = Wording(encoder, 0.0)
        self._own_judge = CrossEncoder(judge_name) if judge_name else None

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), (self.encoder, self.limit, self.judge_name, self.guard, self.threshold)

    @property
    def enough(self) -> float:
        """So the judge reads the same pairs at any stricter limit, and reclustering equals a new run."""
        return min(self.limit, DEFAULT_CONFIDENCE)

    @property
    def memory(self) -> int:
        return (self._own_judge or shipped_judge()).memory

    def mended(self, texts: pa.Array) -> pa.Array:
        return self._wording.mended(texts)

    def keys(self, normalised: pa.Array) -> np.ndarray:
        return code_keys(self._wording.guard_form(normalised)) if self.guard else super().keys(normalised)

    def verify(self, pairs: TextPairs) -> np.ndarray:
        edits = vetoes.unexcused(self._wording, pairs)
        is_worded = (np.bincount(edits["pair"], minlength=len(pairs)) == 0) & (
            pairs.score >= self.encoder.threshold
        )
        is_vetoed = vetoes.name_other_things(edits, len(pairs), self.guard)
        return np.select([is_worded, is_vetoed], [1, 0], PENDING).astype(np.float32)

    def confirm(self, pairs: TextPairs) -> np.ndarray:
        parts, objections = self._prepare(pairs)
        strengths, rows = np.zeros(len(pairs), np.float32), np.flatnonzero([not each for each in objections])
        strengths[rows] = np.nan_to_num(self._ask(pairs.take(rows), parts.take(rows)))
        return strengths

    def forget(self, texts: pa.Array) -> None:
        if self._own_judge:
            forget_texts(texts)

    def warnings(self, sample: pa.Array) -> list[str]:
        texts, found = sample.to_pylist(), []
        if (share := np.mean([len(text.split()) > LONG_WORDS for text in texts])) >= WARNING_SHARE:
            found.append(
                f"about {share:.0%} of the texts are long, and two that differ in more than the judge reads "
                "are matched by wording alone: --match overlap finds edited reprints"
            )
        if not self._own_judge and (share := np.mean(list(map(vetoes.is_foreign, texts)))) >= WARNING_SHARE:
            found.append(
                f"the shipped judge cannot read about {share:.0%} of the texts, which are not plain "
                "English and are matched by wording: pass --judge with an entailment model for them, "
                f"such as {MULTILINGUAL_JUDGE}"
            )
        return found

    def explain(self, a: str, b: str, score: float) -> Evidence | None:
        return self.explain_all(TextPairs.of([a], [b], score))[0]

    def explain_all(self, pairs: TextPairs) -> list[Evidence | None]:
        found, strengths = self._wording.explain_all(pairs), self.verify(pairs)
        keys = self.keys(normalise(pairs.texts))
        rows = np.flatnonzero((strengths == PENDING) & (keys[pairs.a] == keys[pairs.b]))
        some = pairs.take(rows)
        parts, objections = self._prepare(some)
        asked = np.flatnonzero([not each for each in objections])
        confidences = dict(
            zip(asked.tolist(), self._ask(some.take(asked), parts.take(asked)).tolist(), strict=True)
        )
        for place, row in enumerate(rows.tolist()):
            if objections[place] != vetoes.SEE_WORDING:
                found[row] = Evidence(objections[place] or self._verdict(confidences[place]))
        return found

    def _verdict(self, confidence: float) -> str:
        if np.isnan(confidence):
            return "They differ in more than the judge can read."
        standing = "meets" if confidence >= self.limit else "is below"
        return (
            f"{self.judge_name or 'The judge'} gives confidence {confidence:.3f} that they mean the same, "
            f"which {standing} the {self.limit:g} needed."
        )

    def _prepare(self, pairs: TextPairs) -> tuple[TextPairs, list[str | None]]:
        """The pairs without the text that they share, and for each any reason not to ask the judge."""
        written = own_parts(pairs)
        a, b = np.arange(len(written)).reshape(-1, 2).T
        parts = TextPairs(written, a, b, pairs.score.astype(np.float32))
        sizes, whole = (np.diff(string_buffers(texts)[1]) for texts in (written, pairs.texts))
        cut = np.flatnonzero(sizes[a] + sizes[b] < whole[pairs.a] + whole[pairs.b])
        if len(cut) and self.encoder.reads_texts:
            parts.score[cut] = self.encoder.score(written.take(a[cut]), written.take(b[cut]))
        is_near_miss = vetoes.near_misses(vetoes.unexcused(self._wording, pairs), pairs)
        keys = self._wording.keys(normalise(written))
        may_conflict = self.guard & (keys[a] != keys[b]) & (keys[a] != 0) & (keys[b] != 0)
        found: list[str | None] = []
        for place, (first, second) in enumerate(zip(*parts.sides(), strict=True)):
            if is_near_miss[place] or not (first and second):
                found.append(vetoes.SEE_WORDING)
            elif pairs.score[place] < self.threshold:
                found.append("The score is below the threshold, so no judge reads them.")
            elif parts.score[place] < self.threshold:
                found.append(f"Without the text that they share, they score only {parts.score[place]:.3f}.")
            else:
                found.append(
                    vetoes.objection(self._wording, may_conflict[place], not self._own_judge, first, second)
                )
        return parts, found

    def _ask(self, pairs: TextPairs, parts: TextPairs) -> np.ndarray:
        """NaN where the parts are too long."""
        a, b = parts.sides()
        judge = self._own_judge or shipped_judge()
        if judge.is_symmetric:
            return judge.confidences(a, b)
        hashes = row_hashes(pairs.texts)
        rows = np.sort(np.stack([hashes[pairs.a], hashes[pairs.b]], axis=1))
        # The longer text is the likelier to say more, so the way back is read only if this one holds.
        ordered = [sorted(both, key=lambda text: (len(text), text)) for both in zip(a, b, strict=True)]
        found = Questions(judge, [each[0] for each in ordered], [each[1] for each in ordered], rows).answer()[
            :, 0
        ]
        hopeful = np.flatnonzero(found >= HOPELESS)
        back = Questions(
            judge, [ordered[i][1] for i in hopeful], [ordered[i][0] for i in hopeful], rows[hopeful]
        )
        found[hopeful] = np.minimum(found[hopeful], back.answer()[:, 0])
        return found
