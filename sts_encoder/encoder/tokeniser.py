"""Turns a batch of normalised texts into arrays, for the fast path and for training alike."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa

from sts_encoder.native import Kernel, string_buffers
from sts_encoder.text.normalise import hash_texts

RARITY_LEVELS = 8
# Rows for characters that no piece covers, after the pieces' own rows.
BUCKET_COUNT = 512
# Only the commonest words attract typos: an unknown word near a rare one is more likely itself.
CORRECTABLE_WORDS = 20_000
FILTER_BITS = 1 << 20  # as in tokeniser.c

_kernel = Kernel("encoder/tokeniser")


class Kind(IntEnum):
    """What a word looks like. `WORD` and `NAME` each start a run of levels, from common to rare."""

    PUNCTUATION = 0
    SYMBOL = 1
    SMALL_NUMBER = 2
    NUMBER = 3
    DECIMAL = 4
    SHORT_CODE = 5
    CODE = 6
    FOREIGN = 7
    UNKNOWN = 8
    WORD = 9
    NAME = WORD + RARITY_LEVELS


KIND_COUNT = Kind.NAME + RARITY_LEVELS


@dataclass(frozen=True)
class Vocabulary:
    pieces: list[str]
    """One per row of the embedding table; "##" marks a piece that continues a word."""
    lexicon: list[str]
    """Words known to be spelt right, commonest first."""
    lexicon_kinds: np.ndarray
    aliases: dict[str, str]
    """Written forms and the one to three words they are read as."""

    @property
    def row_count(self) -> int:
        return len(self.pieces) + BUCKET_COUNT


@dataclass(frozen=True)
class Tokens:
    """Text `i` is `words[indices[offsets[i]:offsets[i + 1]]]`."""

    words: pa.LargeStringArray
    indices: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray


@dataclass(frozen=True)
class Batch:
    """All that the network sees of some texts: their tokens, and a description of each distinct word."""

    tokens: Tokens
    kinds: np.ndarray
    pieces: np.ndarray
    piece_offsets: np.ndarray
    spellings: np.ndarray
    text_hashes: np.ndarray


class Tokeniser:
    def __init__(self, vocabulary: Vocabulary, spelling_size: int) -> None:
        self.vocabulary = vocabulary
        self._spelling_size = spelling_size
        aliases = vocabulary.aliases
        lists = (vocabulary.pieces, vocabulary.lexicon, list(aliases), list(aliases.values()))
        self._tables = [_Strings.of(strings) for strings in lists]
        self._expansion_bytes = len(self._tables[-1].data)
        self._kinds = np.ascontiguousarray(vocabulary.lexicon_kinds, np.uint8)
        counts = [len(vocabulary.pieces), BUCKET_COUNT, min(CORRECTABLE_WORDS, len(vocabulary.lexicon))]
        fields = [field for table in self._tables for field in table.struct]
        self._filter = np.zeros(FILTER_BITS // 8, np.uint8)
        self._struct = np.array(
            [*fields, self._kinds.ctypes.data, self._filter.ctypes.data, *counts], np.int64
        )
        _kernel.index_correctable(self._struct)

    def split(self, texts: pa.Array) -> Tokens:
        return self._split(texts)[0]

    def __call__(self, texts: pa.Array) -> Batch:
        tokens, words = self._split(texts)
        count = len(tokens.words)
        kinds = np.empty(count, np.uint8)
        pieces = np.empty(words.offsets[count], np.int32)
        piece_offsets = np.empty(count + 1, np.int64)
        spellings = np.empty((count, self._spelling_size), np.float32)
        _kernel.describe(
            self._struct, words.struct, count, kinds, pieces, piece_offsets, spellings, self._spelling_size
        )
        return Batch(tokens, kinds, pieces[: piece_offsets[-1]], piece_offsets, spellings, hash_texts(texts))

    def _split(self, texts: pa.Array) -> tuple[Tokens, "_Strings"]:
        data, offsets = string_buffers(texts)
        size = int(offsets[-1] - offsets[0])
        forms = _Strings.empty(size, size)
        # A corrected typo gains a byte, a joined number has few digits, and an alias is spelt out once.
        words = _Strings.empty(2 * size, 8 * size + self._expansion_bytes)
        indices, weights = np.empty(size, np.int32), np.empty(size, np.float32)
        token_offsets = np.empty(len(texts) + 1, np.int64)
        count = _kernel.split(
            self._struct,
            data,
            offsets,
            len(texts),
            forms.struct,
            words.struct,
            indices,
            weights,
            token_offsets,
        )
        distinct = pa.LargeStringArray.from_buffers(
            count, pa.py_buffer(words.offsets), pa.py_buffer(words.data)
        )
        total = token_offsets[-1]
        return Tokens(distinct, indices[:total], weights[:total], token_offsets), words


class _Strings:
    """The buffers of one `Strings` hash table in tokeniser.c."""

    def __init__(self, data: np.ndarray, offsets: np.ndarray, room: int) -> None:
        self.data, self.offsets = data, offsets
        # Always more slots than strings, so that a search ends.
        self._slots = np.zeros(1 << room.bit_length(), np.int32)
        addresses = [array.ctypes.data for array in (data, offsets, self._slots)]
        self.struct = np.array([*addresses, len(self._slots) - 1], np.int64)

    @classmethod
    def empty(cls, count: int, size: int) -> "_Strings":
        return cls(np.empty(size, np.uint8), np.empty(count + 1, np.int64), count)

    @classmethod
    def of(cls, strings: list[str]) -> "_Strings":
        table = cls(*string_buffers(pa.array(strings, pa.large_string())), room=3 * len(strings))
        _kernel.index_strings(table.struct, len(strings))
        return table
