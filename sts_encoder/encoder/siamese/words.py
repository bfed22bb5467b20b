"""Whole words and their vectors: what the papers' networks read."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.text.normalise import hash_texts

# Stored models depend on these rules: changing one needs a new CONFIG_VERSION in inference.py.
_LETTER = r"\pL\pM\pN"
_REWRITES = [
    ("’", "'"),
    (r"\bwon't\b", "will not"),
    (r"\bshan't\b", "shall not"),
    (r"\b(?:can't|cannot)\b", "can not"),
    (r"\blet's\b", "let us"),
    (r"\Bn't\b", " not"),
    (r"\b(he|here|how|it|she|that|there|what|when|where|who|why)'s\b", r"\1 is"),
    (r"\b'm\b", " am"),
    (r"\b're\b", " are"),
    (r"\b've\b", " have"),
    (r"\b'll\b", " will"),
    (r"\b'd\b", " would"),
    # A closing full stop would be the last thing that a last-state network saw, and SICK has none.
    (rf"([{_LETTER}])[.,;:!?]( |$)", r"\1 "),
    (rf"([^{_LETTER} ])", r" \1 "),
    (" +", " "),
]


@dataclass(frozen=True)
class Sentences:
    """Sentence `i` is `words[tokens[offsets[i]:offsets[i + 1]]]`."""

    words: pa.Array
    tokens: np.ndarray
    offsets: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)


def split_words(normalised: pa.Array) -> Sentences:
    """Expands contractions and splits into words and single symbols. A blank text is one empty word."""
    for pattern, replacement in _REWRITES:
        normalised = pc.replace_substring_regex(normalised, pattern, replacement)
    lists = pc.split_pattern(pc.utf8_trim(normalised, " "), " ")
    encoded = lists.flatten().dictionary_encode()
    return Sentences(
        encoded.dictionary, encoded.indices.to_numpy().astype(np.int64), lists.offsets.to_numpy().astype(int)
    )


@dataclass(frozen=True)
class Lexicon:
    words: pa.Array
    vectors: np.ndarray

    def look_up(self, words: pa.Array) -> np.ndarray:
        """An unknown word gets a vector drawn from its hash, so that it stays apart from other words."""
        rows = pc.index_in(words, self.words).fill_null(-1).to_numpy()
        vectors = self.vectors[rows].astype(np.float32)
        unknown = np.flatnonzero(rows < 0)
        vectors[unknown] = self._typical_value() * _hashed_signs(words.take(unknown), vectors.shape[1])
        return vectors

    def _typical_value(self) -> np.float16:
        return np.float16(np.abs(self.vectors[:1000]).mean(dtype=np.float64))


def _hashed_signs(words: pa.Array, size: int) -> np.ndarray:
    hashes = np.stack([hash_texts(words, seed) for seed in range(-(-size // 64))], axis=1)
    return np.unpackbits(hashes.astype("<u8").view(np.uint8), axis=1, count=size) * 2.0 - 1.0
