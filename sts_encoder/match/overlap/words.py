"""Texts as `--match overlap` reads them: hashed words, without case or punctuation."""

import functools
import unicodedata
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from sts_encoder.machine import once
from sts_encoder.native import Kernel, string_buffers
from sts_encoder.native.kernel import Struct
from sts_encoder.text.normalise import hash_texts, normalise

kernel = Kernel("match/overlap/overlap")

_BASE = 0x9E3779B97F4A7C15
_SPACE, _LETTER, _MARK, _SILENT, _IDEOGRAPH, _KANA, _UNSPACED = range(7)
_SCRIPTS_WITHOUT_SPACES = [
    (0x0E00, 0x109F, _UNSPACED),  # Thai, Lao, Tibetan, Burmese
    (0x1780, 0x17FF, _UNSPACED),  # Khmer
    (0x3005, 0x30FF, _KANA),
    (0xFF66, 0xFF9F, _KANA),
    (0xF900, 0xFAFF, _IDEOGRAPH),
]
_IDEOGRAPHS = slice(0x3400, 0xA000)


@dataclass(frozen=True)
class Words:
    """Text `i` is `hashes[offsets[i]:offsets[i + 1]]`.

    A text of under six words has no n-grams to go by, and is two halves of the hash of its normal form.
    """

    hashes: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, texts: pa.Array) -> "Words":
        return _split(texts, with_bounds=False)[0].with_copies_of(texts)

    @classmethod
    def with_bounds(cls, texts: pa.Array) -> tuple["Words", np.ndarray]:
        """Also each word's first character and the one after its last."""
        words, bounds, _ = _split(texts, with_bounds=True)
        return words.with_copies_of(texts), bounds

    def with_copies_of(self, texts: pa.Array) -> Self:
        """Fills in the two words of each text that matches only its copies."""
        short = np.flatnonzero(np.diff(self.offsets) == 2)
        halves = hash_texts(normalise(texts.take(short))).view(np.uint32)
        self.hashes[self.offsets[short]], self.hashes[self.offsets[short] + 1] = halves[::2], halves[1::2]
        return self

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def followed_by(self, other: Self) -> Self:
        offsets = np.append(self.offsets, other.offsets[1:] + self.offsets[-1])
        return type(self)(np.append(self.hashes, other.hashes), offsets)

    @property
    def struct(self) -> Struct:
        longest = int(np.diff(self.offsets).max(initial=0))
        return kernel.struct(
            "Words", hashes=self.hashes, offsets=self.offsets, count=len(self), longest=longest
        )


class Lookup:
    """Sorted hashes, with a directory of their top bits."""

    def __init__(self, hashes: np.ndarray) -> None:
        self.hashes = np.ascontiguousarray(hashes, np.uint64)
        bits = max(len(hashes).bit_length(), min(len(hashes).bit_length() + 4, 18))
        self._shift = 64 - bits
        self._starts = np.zeros((1 << bits) + 1, np.uint32)
        buckets = (self.hashes >> np.uint64(self._shift)).astype(np.intp)
        self._starts[1:] = np.bincount(buckets, minlength=1 << bits).cumsum()

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def struct(self) -> Struct:
        return kernel.struct("Lookup", hashes=self.hashes, starts=self._starts, shift=self._shift)


def split_with_breaks(texts: pa.Array) -> tuple[Words, np.ndarray, np.ndarray]:
    """The words of short texts too, their characters, and whether each opens a line or a sentence."""
    return _split(texts, with_bounds=True, with_breaks=True)


def _split(
    texts: pa.Array, with_bounds: bool, with_breaks: bool = False
) -> tuple[Words, np.ndarray, np.ndarray]:
    texts = texts.fill_null("") if texts.null_count else texts
    data, text_offsets = string_buffers(texts)
    data = data[: text_offsets[-1]]
    # Two words in a row take three bytes at least, but for the last.
    room = int(text_offsets[-1] - text_offsets[0]) // 2 + 3 * len(texts)
    hashes, offsets = np.empty(room, np.uint32), np.empty(len(texts) + 1, np.int64)
    bounds = np.zeros((room if with_bounds else 0, 2), np.int64)
    # The highest byte bounds the characters, and the whole table takes a tenth of a second to make.
    highest = data[text_offsets[0] :].max(initial=0)
    tables = _characters(0x80 if highest < 0x80 else 0x3000 if highest < 0xE3 else 0x10000)
    breaks = np.zeros(room if with_breaks else 0, np.uint8)
    extras = (bounds if with_bounds else None, breaks if with_breaks else None)
    count = kernel.split_words(data, text_offsets, len(texts), *tables, hashes, offsets, *extras)
    return Words(hashes[:count], offsets), bounds[:count], breaks[:count]


@once
def _characters(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each character's kind, and what it multiplies a word's hash by and adds to it."""
    kinds = np.zeros(count, np.uint8)
    folded = np.stack([np.full(count, _BASE, np.uint64), np.arange(count, dtype=np.uint64)], axis=1)
    kinds[_IDEOGRAPHS] = _IDEOGRAPH
    for code in (*range(min(count, _IDEOGRAPHS.start)), *range(_IDEOGRAPHS.stop, count)):
        character = chr(code)
        category = unicodedata.category(character)
        if character in "'’ʼ\xad\u200c\u200d\u2060\ufe0f":
            kinds[code] = _SILENT
        elif category[0] in "LNM":
            kinds[code] = _MARK if category[0] == "M" else _LETTER
            if (parts := unicodedata.normalize("NFD", character.casefold())) != character:
                added = functools.reduce(lambda total, part: total * _BASE + ord(part), parts, 0)
                folded[code] = _BASE ** len(parts) % 2**64, added % 2**64
    for first, last, kind in _SCRIPTS_WITHOUT_SPACES:
        script = kinds[first : last + 1]
        script[script == _LETTER] = kind
    return kinds, folded
