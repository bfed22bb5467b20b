"""Runs a stored gated BiGRU through the C kernel, without torch."""

import threading
from functools import partial

import numpy as np
import pyarrow as pa

from sts_encoder.encoder.folder import StoredModel
from sts_encoder.encoder.shape import stored_table, unpack
from sts_encoder.encoder.tokeniser import Tokeniser, Tokens
from sts_encoder.native import Kernel, variant
from sts_encoder.native.layers import aligned, pack_layer
from sts_encoder.text.normalise import hash_texts

# A distinct word takes 3.5 kB. An ordinary batch holds fewer than these.
MOST_WORDS = 24_000
WINDOW_TOKENS = 8192
# The commonest words, whose rows are kept from batch to batch.
KEPT_WORDS = 32_768

KERNELS = {16: Kernel("encoder/gru"), 8: Kernel("encoder/gru8")}


class FastNetwork:
    def __init__(self, stored: StoredModel) -> None:
        shape, vocabulary = unpack(stored)
        self.dimensions = shape.dimensions
        self.tokeniser = Tokeniser(vocabulary, shape.spelling)
        self._kernel = KERNELS[shape.bits]
        tensors, pack = stored.tensors, partial(pack_layer, bits=shape.bits)
        recurrences = [
            pack(np.concatenate([weight, gates]), np.pad(bias, (0, shape.gates)))
            for weight, bias, gates in zip(
                tensors["recurrent_weight"], tensors["recurrent_bias"], tensors["gate_weight"], strict=True
            )
        ]
        self._struct = self._kernel.struct(
            "Network",
            **{k: getattr(shape, k) for k in ("meaning", "spelling", "input", "hidden", "gates", "head")},
            table=stored_table(stored),
            **{
                k: np.ascontiguousarray(tensors[k], np.float32)
                for k in ("row_scales", "kind_vectors", "kind_gains")
            },
            **{
                k: pack(tensors[f"{k}.weight"], tensors[f"{k}.bias"])
                for k in ("project", "head_in", "head_out")
            },
            recur=recurrences,
            order=pack(tensors["order.weight"], np.zeros(shape.meaning)),
            scales=np.array(shape.scales, np.float32),
        )
        self._shape = shape
        self._row_bytes = 4 * self._kernel.word_row_size(self._struct)
        self._kept: dict[str, tuple[np.ndarray, np.ndarray]] = {}  # by build: the rows, and which are filled
        self._threads = threading.local()

    def encode(self, texts: pa.Array) -> np.ndarray:
        """Working memory grows with a batch's distinct words and longest texts, so both are bounded."""
        tokens = self.tokeniser.split(texts)
        if len(tokens.words) <= MOST_WORDS and np.diff(tokens.offsets).max(initial=0) <= MOST_WORDS:
            return self.run(tokens, hash_texts(texts))
        if len(texts) == 1:
            return self._run_in_windows(tokens, hash_texts(texts))
        middle = int(np.searchsorted(tokens.offsets, tokens.offsets[-1] // 2).clip(1, len(texts) - 1))
        del tokens
        return np.concatenate([self.encode(texts[:middle]), self.encode(texts[middle:])])

    def run(self, tokens: Tokens, text_hashes: np.ndarray) -> np.ndarray:
        vectors = np.empty((len(text_hashes), self.dimensions), np.float16)
        self._kernel.encode(self._struct, *self._arguments(tokens, text_hashes), vectors)
        return vectors

    def _run_in_windows(self, tokens: Tokens, text_hash: np.ndarray) -> np.ndarray:
        """The same vector as from `run`, for the price of reading the text forwards twice."""
        shape, starts = self._shape, range(0, len(tokens.indices), WINDOW_TOKENS)
        forward = np.zeros((len(starts) + 1, shape.hidden), np.float32)
        backward, vector = np.zeros(shape.hidden, np.float32), np.empty((1, self.dimensions), np.float16)
        sums = np.zeros(self.dimensions + 2 * shape.hidden + shape.gates, np.float32)

        def add(start: int, forward: np.ndarray, backward: np.ndarray | None, out: np.ndarray | None) -> None:
            window = self._arguments(tokens.window(start, WINDOW_TOKENS), text_hash)
            self._kernel.encode_window(
                self._struct, *window, len(tokens.indices), forward, backward, sums, out
            )

        for number, start in enumerate(starts):
            forward[number + 1] = forward[number]
            add(start, forward[number + 1], None, None)
        for number, start in reversed(list(enumerate(starts))):
            add(start, forward[number], backward, None if number else vector)
        return vector

    def _arguments(self, tokens: Tokens, text_hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The batch as gru.h takes it, and its scratch."""
        struct = self._kernel.struct(
            "Batch",
            text_count=len(text_hashes),
            words=self._embed(tokens.words),
            text_hashes=text_hashes,
            tokens=tokens.indices,
            weights=tokens.weights,
            token_offsets=tokens.offsets,
            longest_first=_longest_first(tokens),
        )
        return struct, self._buffer("scratch", 4 * self._kernel.scratch_size(self._struct, struct))

    def _embed(self, words: pa.Array) -> np.ndarray:
        """The address of each word's row, which holds until this thread's next call."""
        if (build := variant()) not in self._kept:
            empty = aligned(KEPT_WORDS * self._row_bytes), np.zeros(KEPT_WORDS + 1, bool)
            self._kept.setdefault(build, empty)
        kept, is_filled = self._kept[build]
        ranks = self.tokeniser.ranks(words)
        is_rare = (ranks < 0) | (ranks >= KEPT_WORDS)
        ranks[is_rare] = KEPT_WORDS
        rare = self._buffer("words", int(is_rare.sum()) * self._row_bytes)
        places = np.where(is_rare, is_rare.cumsum() - 1, ranks)
        rows = (np.where(is_rare, rare.ctypes.data, kept.ctypes.data) + places * self._row_bytes).astype(
            np.uintp
        )
        new = np.flatnonzero(~is_filled[ranks])
        kinds, pieces, offsets, spellings = self.tokeniser.describe(words.take(new))
        described = self._kernel.struct(
            "Words", count=len(new), kinds=kinds, pieces=pieces, piece_offsets=offsets, spellings=spellings
        )
        self._kernel.embed(self._struct, described, rows[new])
        is_filled[ranks[~is_rare]] = True
        return rows

    def _buffer(self, name: str, size: int) -> np.ndarray:
        """Each thread keeps its buffers: touching fresh pages costs as much as the recurrence."""
        buffers: dict[str, np.ndarray] = vars(self._threads)
        if name not in buffers or len(buffers[name]) < size:
            buffers[name] = aligned(size + size // 4)
        return buffers[name]


def _longest_first(tokens: Tokens) -> np.ndarray:
    """Of texts of one length, those that open alike come together, and share their first steps."""
    keys = -np.diff(tokens.offsets)
    for place in range(3 * bool(len(tokens.indices))):
        keys = keys << 15 | tokens.indices.take(tokens.offsets[:-1] + place, mode="clip") & 0x7FFF
    return np.argsort(keys)
