"""`--match wording`: a pair needs its score, and so does each place where its texts differ.

wording.c finds the places and refuses those whose words alone decide, such as another name. The model then
scores each replaced word against its replacement, and each place without the shared text around it.
"""

import enum
import functools
import threading
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.encoder import Encoder
from sts_encoder.match.differences import changed_bytes, original_spans
from sts_encoder.match.guard import guard_keys
from sts_encoder.match.verifier import Evidence, Span, TextPairs, Verifier
from sts_encoder.match.wording_words import Lexicon
from sts_encoder.native import Kernel, string_buffers
from sts_encoder.text.normalise import normalise

# Two words alone lie further apart than any two sentences that they are put in. This share of their
# distance puts the line between synonyms and other things at the default threshold.
WORD_SHARE = 0.31
# The distance that a word of content adds when only one text has it, however long the sentence.
ADDED_WORD = 0.13
# Text on one side only is scored as an addition to this, since its real neighbours must decide nothing.
CARRIER = "where is the office?"
SHOWN_CHARACTERS = 60
CACHED_WORDS = 1 << 16

_kernel = Kernel("match/wording")
_PLACE = np.dtype(
    [
        *((name, np.int32) for name in ("pair", "finding")),
        *((name, np.int32, (2, 2)) for name in ("span", "focus")),
        ("words", np.int32),
        ("unpaired", np.int32, 2),
        *((name, np.int32) for name in ("added", "respelt")),
    ]
)


class Finding(enum.IntEnum):
    """What decides at a place. wording_rules.h holds the same values, up to `REWRITTEN`."""

    SCORED = 0
    CARRIED = enum.auto()
    UNSCORED = enum.auto()
    OTHER_NAME = enum.auto()
    OTHER_OPERATOR = enum.auto()
    NEGATED = enum.auto()
    OPPOSED = enum.auto()
    EXCHANGED = enum.auto()
    REWRITTEN = enum.auto()
    OTHER_NUMBER = enum.auto()
    REPLACED = enum.auto()
    ADDED = enum.auto()


_REFUSALS = {
    Finding.OTHER_NAME: "another name or term",
    Finding.OTHER_OPERATOR: "another operator",
    Finding.NEGATED: "a negation in one text only",
    Finding.OPPOSED: "a word of contrary meaning",
    Finding.EXCHANGED: "the same things in other roles",
    Finding.REWRITTEN: "a long passage that is not shared",
    Finding.OTHER_NUMBER: "another number, code or symbol",
}


@dataclass(frozen=True)
class _Places:
    """The places of some pairs, each with its value and the rule that gave it."""

    found: np.ndarray
    values: np.ndarray
    rules: np.ndarray
    replaced: np.ndarray
    """For a place that `REPLACED` decides, its two words as bytes of the batch, possibly of another text."""


class _WordVectors:
    """The vectors of single words, which recur from batch to batch. A word's hash chooses its one slot."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._lock = encoder, threading.Lock()
        self._hashes = np.zeros(CACHED_WORDS, np.int64)
        self._vectors = np.empty((CACHED_WORDS, encoder.dimensions), np.float16)

    def get(self, data: np.ndarray, spellings: np.ndarray) -> np.ndarray:
        hashes = spellings[:, 2]
        slots = hashes % CACHED_WORDS
        with self._lock:
            vectors, new = self._vectors[slots], np.flatnonzero(self._hashes[slots] != hashes)
        if len(new):
            vectors[new] = self._encoder.encode_normalised(_gather(data, spellings[new]))
            new = new[np.unique(slots[new], return_index=True)[1]]
            with self._lock:
                self._vectors[slots[new]], self._hashes[slots[new]] = vectors[new], hashes[new]
        return vectors


class Wording(Verifier):
    """A pair's strength is its score or the value of its weakest place, whichever is lower."""

    can_refuse = True

    def __init__(self, encoder: Encoder, threshold: float) -> None:
        self.encoder = encoder
        self.limit = threshold

    def __reduce__(self) -> tuple[type["Wording"], tuple[Encoder, float]]:
        return type(self), (self.encoder, self.limit)

    @functools.cached_property
    def _word_vectors(self) -> "_WordVectors":
        return _WordVectors(self.encoder)

    @functools.cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon(self.encoder.vocabulary)

    def keys(self, normalised: pa.Array) -> np.ndarray:
        return guard_keys(self.encoder.guard_form(normalised))

    def verify(self, pairs: TextPairs) -> np.ndarray:
        strengths = pairs.score.astype(np.float32)
        if len(pairs):
            places = self._judge(normalise(pairs.texts), pairs.a, pairs.b, self.limit)
            np.minimum.at(strengths, places.found["pair"], places.values)
        return strengths

    def findings(self, normalised: TextPairs) -> tuple[np.ndarray, np.ndarray]:
        """The pair and the `Finding` of each place, by its words alone."""
        found = self._find_places(*string_buffers(normalised.texts), normalised.a, normalised.b)[0]
        return found["pair"], found["finding"]

    def explain(self, a: str, b: str, score: float) -> Evidence | None:
        texts = pa.array([a, b], pa.large_string())
        return self.explain_all(
            TextPairs(texts, np.array([0]), np.array([1]), np.array([score], np.float32))
        )[0]

    def explain_all(self, pairs: TextPairs) -> list[Evidence | None]:
        found: list[Evidence | None] = [None] * len(pairs)
        if not len(pairs):
            return found
        texts = normalise(pairs.texts)
        places, data = self._judge(texts, pairs.a, pairs.b, 0), string_buffers(texts)[0]
        written, normal = pairs.texts.to_pylist(), texts.cast(pa.large_binary()).to_pylist()
        order = np.argsort(places.values, kind="stable")
        numbers, firsts = np.unique(places.found["pair"][order], return_index=True)
        for pair, weakest in zip(numbers, order[firsts], strict=True):
            a, b = pairs.a[pair], pairs.b[pair]
            words = [data[start:end].tobytes() for start, end in places.replaced[weakest].tolist()]
            found[pair] = self._evidence(
                written[a], written[b], [normal[a], normal[b]], places, weakest, words
            )
        return found

    def _evidence(
        self, a: str, b: str, normal: list[bytes], places: _Places, weakest: int, replaced: list[bytes]
    ) -> Evidence:
        place, value, rule = places.found[weakest], places.values[weakest], Finding(places.rules[weakest])
        bytes_at = place["focus"].tolist()
        if rule == Finding.REPLACED:
            for side, word in enumerate(replaced):
                start = normal[side].index(word, bytes_at[side][0])
                bytes_at[side] = [start, start + len(word)]
        if rule in (Finding.SCORED, Finding.UNSCORED, Finding.OTHER_NUMBER) or not place["focus"].any():
            spans = _changes_within(a, b, normal, place["span"].tolist())
        else:
            spans = [original_spans(text, normal[side], [bytes_at[side]]) for side, text in enumerate((a, b))]
        difference = _describe(a, b, spans)
        if rule in _REFUSALS:
            return Evidence(f"{_REFUSALS[rule].capitalize()}: {difference}.", *spans)
        if rule == Finding.UNSCORED:
            return Evidence(
                f"They differ only in spelling, punctuation or courtesies, such as {difference}.", *spans
            )
        standing = "meets" if value >= self.limit else "is below"
        return Evidence(
            f"The weakest difference, {difference}, scores {value:.3f}, which {standing} the threshold.",
            *spans,
        )

    def _judge(self, texts: pa.Array, a: np.ndarray, b: np.ndarray, floor: float) -> _Places:
        """Applies the rules from the cheapest on, and spares a pair the rest once it is below `floor`."""
        data, offsets = string_buffers(texts)
        found, listed, spellings = self._find_places(data, offsets, a, b)
        rules = found["finding"].copy()
        values = (rules <= Finding.UNSCORED).astype(np.float32)

        def lower(rows: np.ndarray, new: np.ndarray, rule: Finding | np.ndarray) -> None:
            lowered = new.astype(np.float32) < values[rows]
            rules[rows[lowered]] = rule if isinstance(rule, Finding) else rule[lowered]
            values[rows[lowered]] = new[lowered]

        def undecided(wanted: np.ndarray) -> np.ndarray:
            refused = np.zeros(len(a), bool)
            refused[found["pair"][(values < floor) | (values == 0)]] = True
            return np.flatnonzero(wanted & ~refused[found["pair"]])

        texts_of = np.stack([a, b], axis=1)[found["pair"]]

        def texts_at(rows: np.ndarray) -> pa.Array:
            """Both sides of each place in turn."""
            return _gather(data, (found["span"][rows] + offsets[texts_of[rows]][:, :, None]).reshape(-1, 2))

        # Only the guard's form knows that "vinte e dois" is one number, and not a number and two words.
        rows = np.flatnonzero(found["respelt"])
        forms = self.encoder.guard_form(texts_at(rows)).to_numpy(zero_copy_only=False)
        rows = rows[forms[::2] == forms[1::2]]
        found["added"][rows], found["unpaired"][rows] = 0, 0

        rows = np.flatnonzero(found["added"])
        lower(rows, np.exp(-ADDED_WORD / 2 * found["added"][rows]), Finding.ADDED)

        rows = undecided(found["unpaired"][:, 0] > 0)
        replaced = np.zeros((len(found), 2, 2), np.int64)
        if len(rows):
            vectors = self._word_vectors.get(data, spellings)
            distances, worst = np.empty(len(rows), np.float32), np.zeros((len(rows), 2), np.int32)
            arguments = (
                found[rows],
                len(rows),
                listed,
                spellings,
                vectors,
                vectors.shape[1],
                distances,
                worst,
            )
            _kernel.replacement_distances(*arguments)
            lower(rows, np.exp(-WORD_SHARE * distances.astype(np.float64)), Finding.REPLACED)
            replaced[rows] = spellings[listed[worst], :2]

        rows = undecided(np.ones(len(found), bool))
        sides = texts_at(rows).dictionary_encode()
        numbers = sides.indices.to_numpy().reshape(-1, 2)
        # A word goes first, or a place of punctuation alone would match only itself.
        keys = self.keys(_joined("so.", sides.dictionary))[numbers]
        lower(rows, keys[:, 0] == keys[:, 1], Finding.OTHER_NUMBER)

        still = np.isin(rows, undecided(found["finding"] != Finding.UNSCORED))
        if floor:  # A place that is the whole of both texts has the pair's score.
            sizes = np.diff(offsets)[texts_of[rows]]
            still &= (np.diff(found["span"][rows])[:, :, 0] < sizes).any(axis=1)
        rows, numbers = rows[still], numbers[still]
        findings = found["finding"][rows]
        lower(rows, self._score_places(sides.dictionary, numbers, findings == Finding.CARRIED), findings)
        return _Places(found, values, rules, replaced)

    def _find_places(
        self, data: np.ndarray, offsets: np.ndarray, a: np.ndarray, b: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The places, the numbers of their unpaired words, and a `Spelling` of each such word."""
        lexicon, counts, room = self._lexicon, np.zeros(3, np.int64), 16 * len(a) + 1024
        pairs = (np.ascontiguousarray(a, np.int64), np.ascontiguousarray(b, np.int64), len(a))
        known = (lexicon.table, len(lexicon.table), lexicon.knows_names)
        while True:
            out = np.empty(room, _PLACE), np.empty(room, np.int32), np.empty((room, 4), np.int64)
            _kernel.find_places(data, offsets, *pairs, *known, room, *out, counts)
            if counts.max() <= room:
                return out[0][: counts[0]], out[1][: counts[1]], out[2][: counts[2]]
            room = int(counts.max())

    def _score_places(self, sides: pa.Array, numbers: np.ndarray, carried: np.ndarray) -> np.ndarray:
        scores = np.empty(len(numbers))
        scores[~carried] = self._score(sides, numbers[~carried])
        if carried.any():
            used, local = np.unique(numbers[carried], return_inverse=True)
            added, local = sides.take(used), local.reshape(-1, 2)
            closing, opening = _joined(CARRIER, added), _joined(added, CARRIER)
            scores[carried] = np.maximum(self._score(closing, local), self._score(opening, local))
        return scores

    def _score(self, texts: pa.Array, numbers: np.ndarray) -> np.ndarray:
        """The score of each row's two texts, each of which is encoded once."""
        used, local = np.unique(numbers, return_inverse=True)
        vectors, local = self.encoder.encode_normalised(texts.take(used)), local.reshape(-1, 2)
        distances = np.empty(len(local), np.float32)
        _kernel.pair_distances(vectors, vectors.shape[1], local, len(local), distances)
        return np.exp(-distances.astype(np.float64))


def _gather(data: np.ndarray, spans: np.ndarray) -> pa.LargeStringArray:
    offsets = np.concatenate([[0], np.cumsum(spans[:, 1] - spans[:, 0])])
    out = np.empty(offsets[-1], np.uint8)
    _kernel.gather(data, np.ascontiguousarray(spans[:, 0]), offsets, len(spans), out)
    return pa.LargeStringArray.from_buffers(len(spans), pa.py_buffer(offsets), pa.py_buffer(out))


def _joined(first: str | pa.Array, second: str | pa.Array) -> pa.Array:
    parts = (
        pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in (first, second, " ")
    )
    return pc.utf8_trim(pc.binary_join_element_wise(*parts), " ")


def _changes_within(a: str, b: str, normal: list[bytes], place: list[Span]) -> list[list[Span]]:
    """The differing words of one place, as characters of the whole texts."""
    changes = changed_bytes(*(text[start:end] for text, (start, end) in zip(normal, place, strict=True)))
    return [
        original_spans(text, normal[side], (changes[:, side] + place[side][0]).tolist())
        for side, text in enumerate((a, b))
    ]


def _describe(a: str, b: str, spans: list[list[Span]]) -> str:
    first, second = (
        " … ".join(" ".join(text[start:end].split()) for start, end in own)
        for text, own in zip((a, b), spans, strict=True)
    )
    first, second = (
        f'"{words[: SHOWN_CHARACTERS - 1]}…"' if len(words) > SHOWN_CHARACTERS else words and f'"{words}"'
        for words in (first, second)
    )
    return f"{first} against {second}" if first and second else f"{first or second} against nothing"
