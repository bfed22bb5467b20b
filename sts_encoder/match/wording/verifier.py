"""A pair's strength is its score if the rules excuse every edit, or else 0."""

import functools
from collections import Counter
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.encoder import Encoder
from sts_encoder.encoder.tokeniser import Vocabulary
from sts_encoder.errors import InputError
from sts_encoder.match.align.edits import Edits, as_struct, collect_edits
from sts_encoder.match.align.spans import by_pair
from sts_encoder.match.guard.keys import guard_keys, guard_tokens
from sts_encoder.match.verifier import EDITS, Evidence, TextPairs, Verifier
from sts_encoder.match.wording.evidence import evidence_of
from sts_encoder.match.wording.lexicon import english_lexicon, kernel, multilingual_lexicon
from sts_encoder.match.wording.rules import REFUSED, RULES, rule_names
from sts_encoder.native import string_buffers
from sts_encoder.native.kernel import Struct
from sts_encoder.progress import printable
from sts_encoder.text.normalise import hash_texts, normalise

_LINE_BREAK = "[-\u00ad\u2010] ?\r?\n *"
_RESPELT = np.dtype([("pair", np.int32), ("start", np.int32, 2), ("end", np.int32, 2)])


class ScoreAlone(Verifier):
    """`--no-guard`. A text that the model does not read to its end matches only its copies."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    def keys(self, normalised: pa.Array) -> np.ndarray:
        is_cut = self.encoder.too_long(normalised)
        return hash_texts(normalised) * is_cut if is_cut.any() else super().keys(normalised)


class Wording(Verifier):
    can_refuse = True

    def __init__(self, encoder: Encoder, threshold: float) -> None:
        self.encoder = encoder
        self.limit = threshold

    def __reduce__(self) -> tuple[type["Wording"], tuple[Encoder, float]]:
        return type(self), (self.encoder, self.limit)

    def mended(self, texts: pa.Array) -> pa.Array:
        """The model would read a word that is broken at a line's end as two unknown ones."""
        data, offsets = string_buffers(texts)
        if not (data[offsets[0] : offsets[-1]] == ord("\n")).any():
            return texts
        if not pc.any(is_broken := pc.match_substring_regex(texts, _LINE_BREAK)).as_py():
            return texts
        whole = pc.replace_substring_regex(
            texts.filter(is_broken), rf"(\p{{Ll}}){_LINE_BREAK}(\p{{Ll}})", r"\1\2"
        )
        return pc.replace_with_mask(texts, is_broken, whole)

    def keys(self, normalised: pa.Array) -> np.ndarray:
        return guard_keys(self.guard_form(normalised))

    def tokens(self, text: str) -> list[str]:
        """The numbers, codes and symbols that its key stands for."""
        return guard_tokens(self.guard_form(normalise(pa.array([text])))[0].as_py())

    def verify(self, pairs: TextPairs) -> np.ndarray:
        return np.where(self.rules(pairs) == REFUSED, 0, pairs.score).astype(np.float32)

    def rules(self, pairs: TextPairs) -> np.ndarray:
        """For each pair, the bits of the `RULES` that it needs, or `REFUSED`."""
        rules, _, other_numbers = self._check(pairs, None)
        rules[other_numbers["pair"]] = REFUSED
        return rules

    def checked_edits(self, pairs: TextPairs) -> Edits:
        """All edits, with what they hold. One that no rule excuses has no `rules`."""
        other_numbers = np.zeros(0, _RESPELT)

        def fill(out: Edits) -> int:
            nonlocal other_numbers
            _, count, other_numbers = self._check(pairs, out)
            return count

        edits = collect_edits(len(pairs), fill)
        bounds = np.searchsorted(edits["pair"], [other_numbers["pair"], other_numbers["pair"] + 1])
        for number, first, last in zip(other_numbers, *bounds, strict=True):
            own = edits[first:last]
            own["rules"][((own["start"] < number["end"]) & (own["end"] > number["start"])).any(axis=1)] = 0
        return edits

    def edits(self, pairs: TextPairs) -> pa.ListArray:
        # Where the aligner sees no edit, only spacing or the style of a mark differs.
        spacing = 1 << RULES.index("punctuation")
        distinct, places = np.unique(self.rules(pairs), return_inverse=True)
        names = [None if each == REFUSED else rule_names(each or spacing) for each in distinct.tolist()]
        return pa.array(names, EDITS).take(places)

    def explain_all(self, pairs: TextPairs) -> list[Evidence | None]:
        (a, b), keys = pairs.sides(), self.keys(normalise(pairs.texts))
        edits = by_pair(self.checked_edits(pairs), len(pairs))
        found = list(map(evidence_of, a, b, edits))
        # The keys kept these from the rules, which need not find anything wrong with them.
        for pair in np.flatnonzero(keys[pairs.a] != keys[pairs.b]):
            if edits[pair]["rules"].all():
                first, second = (Counter(self.tokens(side[pair])) for side in (a, b))
                own = (", ".join(each) or "none" for each in (first - second, second - first))
                found[pair] = Evidence("Their numbers, codes or symbols differ: {} against {}.".format(*own))
        return found

    def explain_text(self, text: str) -> str | None:
        tokens = printable(", ".join(self.tokens(text)), 300)
        held = f"only texts that also hold {tokens}" if tokens else "no text that holds a number or code"
        return f"The guard lets it match {held}; --no-guard lifts that."

    def explain(self, a: str, b: str, score: float) -> Evidence | None:
        return self.explain_all(TextPairs.of([a], [b], [score]))[0]

    def guard_form(self, normalised: pa.Array) -> pa.Array:
        return self.encoder.guard_form(normalised) if self._multilingual else normalised

    @functools.cached_property
    def _multilingual(self) -> Vocabulary | None:
        # `sts recluster` does without a run's model if that has moved, and the English lists need none.
        with suppress(InputError):
            if (vocabulary := self.encoder.vocabulary) and vocabulary.rewrites:
                return vocabulary
        return None

    @functools.cached_property
    def _lexicon(self) -> Struct:
        return multilingual_lexicon(self._multilingual) if self._multilingual else english_lexicon()

    def _check(self, pairs: TextPairs, edits: Edits | None) -> tuple[np.ndarray, int, np.ndarray]:
        """The rules, the number of edits, and the numbers that only looked like the same one."""
        rules, given, room = np.empty(len(pairs), np.int32), as_struct(pairs), len(pairs)
        while True:
            respelt, counts = np.empty(room, _RESPELT), np.array([room, 0 if edits is None else len(edits)])
            kernel.check_pairs(self._lexicon, given, rules, respelt, edits, counts)
            if (room := int(counts[0])) <= len(respelt):
                return rules, int(counts[1]), respelt[:room][~self._same_numbers(pairs, respelt[:room])]

    def _same_numbers(self, pairs: TextPairs, respelt: np.ndarray) -> np.ndarray:
        data, offsets = string_buffers(pairs.texts)
        starts = offsets[np.stack([pairs.a, pairs.b], axis=1)[respelt["pair"]]]
        bounds = zip(*((starts + respelt[name]).ravel().tolist() for name in ("start", "end")), strict=True)
        numbers = pa.array([data[start:end].tobytes() for start, end in bounds], pa.large_string())
        first, second = self.keys(normalise(numbers)).reshape(-1, 2).T
        return np.asarray((first == second) & (first != 0))
