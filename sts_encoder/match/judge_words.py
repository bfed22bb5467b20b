"""What the judge knows of words and phrases, and how it aligns those of two texts."""

import string
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntFlag

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.encoder.tokeniser import Kind, Tokeniser
from sts_encoder.native import Kernel
from sts_encoder.text.normalise import hash_texts

# These match judge.c.
MAX_WORDS = 256
WORD_FEATURES = 64
PAIR_FEATURES = 16
PHRASE_WORDS = 4
SPELLING = 64
SHARE, WEIGHT, LIKENESS = 0, 1, 50
"""Columns of a word's features: its share of its text's weight, that weight, and its partner's likeness."""
RELATION_COLUMNS = [start + bit for start in (17, 30, 43) for bit in range(7)]

# Other languages' words turn up among the rare ones, so a text mostly of those is beyond the judge.
FAMILIAR_WORDS, UNKNOWN_WORDS = 14_000, 0.5
# Their commonest words are no rarities in English texts, and count on top.
FOREIGN_WORDS = (
    "de la le les un une des du et est pas je il elle nous vous ne que qui dans pour sur avec ce se "
    "el los las una del es en y por para con su al lo di che non per da um uma em com não "
    "der das und ist nicht ich sie ein eine zu den mit von het een niet ik van dat zijn"
).split()
# Tokens that the lexicon lacks.
SIGNS = (*string.punctuation, *map(str, range(13)))
TENSORS = (
    "vectors",
    "scales",
    "weights",
    "lemmas",
    "relation_offsets",
    "relations",
    "phrase_keys",
    "phrase_rows",
    "lexicon_kinds",
)

kernel = Kernel("match/judge")


class Relation(IntFlag):
    CLOSE = 1
    FAR = 2
    DERIVED = 4
    OPPOSITE = 8
    BROADER = 16
    NARROWER = 32
    SIBLING = 64


def phrase_key(lemmas: Iterable[int]) -> int:
    """As judge.c hashes a run of lemmas; -1 stands for a gap."""
    key = 0
    for lemma in lemmas:
        key = (key * 0x9E3779B97F4A7C15 + int(lemma) + 2) % 2**64
    return key - 2**64 * (key >= 2**63)


@dataclass(frozen=True)
class Reading:
    """Some texts as the judge sees them. Text `i` is `words[tokens[offsets[i]:offsets[i + 1]]]`."""

    words: pa.LargeStringArray
    rows: np.ndarray
    kinds: np.ndarray
    tokens: np.ndarray
    offsets: np.ndarray
    hashes: np.ndarray
    struct: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def in_english(self) -> np.ndarray:
        """Whether each text has words, and the judge knows enough of them."""
        lettered = self.kinds >= Kind.FOREIGN
        is_rare = lettered & ((self.rows == 0) | (self.rows > FAMILIAR_WORDS))
        is_foreign = pc.is_in(self.words, pa.array(FOREIGN_WORDS, pa.large_string()))
        words, unknown = self._count(lettered), self._count(is_rare + np.asarray(is_foreign, np.int64))
        known: np.ndarray = (words > 0) & (unknown <= UNKNOWN_WORDS * words)
        return known

    def longest(self, a: np.ndarray, b: np.ndarray) -> int:
        """Checks the lengths of these pairs' texts, since the kernel trusts them."""
        lengths = self.lengths[np.concatenate([a, b])]
        if len(lengths) and not 0 < lengths.min() <= lengths.max() <= MAX_WORDS:
            raise ValueError(f"the judge reads texts of 1 to {MAX_WORDS} words")
        return int(lengths.max(initial=1))

    def _count(self, words: np.ndarray) -> np.ndarray:
        return np.diff(np.concatenate([[0], np.cumsum(words[self.tokens])])[self.offsets])


@dataclass(frozen=True)
class Description:
    """The words of pair 0's first text, of its second, of pair 1's first and so on, and their features."""

    words: np.ndarray
    partners: np.ndarray
    """The word that each is aligned with in the other text, or -1."""
    word_features: np.ndarray
    pair_features: np.ndarray
    lengths: np.ndarray


class Glossary:
    """Row 0 is any unknown word. `SIGNS`, the lexicon's commonest `word_count` words and phrases follow."""

    def __init__(
        self, tensors: dict[str, np.ndarray], tokeniser: Tokeniser, word_count: int, topic: int
    ) -> None:
        self.tensors = {name: tensors[name] for name in TENSORS}
        self.word_count, self.topic = word_count, topic
        self._tokeniser, self.vocabulary = tokeniser.with_spelling(SPELLING), tokeniser.vocabulary
        hashes = hash_texts(pa.array([*SIGNS, *self.vocabulary.lexicon[:word_count]], pa.large_string()))
        self._order = np.argsort(hashes)
        self._hashes = hashes[self._order]
        vectors = tensors["vectors"]
        self.scales = tensors["scales"]
        self.struct = kernel.struct(
            "Glossary",
            **{name: tensors[name] for name in TENSORS if name != "lexicon_kinds"},
            phrase_count=len(tensors["phrase_keys"]),
            topic_size=topic,
            sense_size=vectors.shape[1] - topic,
        )

    def read(self, normalised: pa.Array) -> Reading:
        batch = self._tokeniser(normalised)
        tokens = batch.tokens
        hashes = hash_texts(tokens.words)
        places = np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)
        rows = np.where(self._hashes[places] == hashes, self._order[places] + 1, 0).astype(np.int32)
        phrases = np.empty(len(tokens.indices), np.int32)
        kernel.find_phrases(self.struct, rows[tokens.indices], tokens.offsets, len(normalised), phrases)
        struct = kernel.struct(
            "Texts",
            tokens=tokens.indices,
            offsets=tokens.offsets,
            rows=rows,
            spellings=batch.spellings,
            phrases=phrases,
        )
        return Reading(
            tokens.words, rows, batch.kinds, tokens.indices, tokens.offsets, batch.text_hashes, struct
        )

    def describe(self, reading: Reading, a: np.ndarray, b: np.ndarray, scores: np.ndarray) -> Description:
        longest, texts = reading.longest(a, b), np.stack([a, b], axis=1).ravel()
        lengths = reading.lengths[texts]
        tokens = np.arange(lengths.sum()) + np.repeat(reading.offsets[texts + 1] - lengths.cumsum(), lengths)
        found = Description(
            reading.tokens[tokens],
            np.empty(len(tokens), np.int32),
            np.empty((len(tokens), WORD_FEATURES), np.float32),
            np.empty((len(a), PAIR_FEATURES), np.float32),
            lengths.reshape(-1, 2),
        )
        outputs = (found.word_features, found.partners, found.pair_features)
        kernel.describe(self.struct, reading.struct, a, b, scores, len(a), longest, *outputs)
        return found
