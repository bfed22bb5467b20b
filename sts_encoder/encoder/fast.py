"""Runs a stored gated BiGRU through the C kernel, without torch."""

import threading

import numpy as np
import pyarrow as pa

from sts_encoder.encoder.folder import StoredModel
from sts_encoder.encoder.shape import unpack
from sts_encoder.encoder.tokeniser import Batch, Tokeniser
from sts_encoder.native import Kernel

# These match native/linear.h.
PANEL = 16
INPUT_PEAK = 8191

_kernel = Kernel("encoder/gru")


class FastNetwork:
    def __init__(self, stored: StoredModel) -> None:
        shape, vocabulary = unpack(stored)
        self.dimensions = shape.dimensions
        self.tokeniser = Tokeniser(vocabulary, shape.spelling)
        tensors = stored.tensors
        recurrences = [
            pack_layer(np.concatenate([weight, gates]), np.pad(bias, (0, shape.gates)))
            for weight, bias, gates in zip(
                tensors["recurrent_weight"], tensors["recurrent_bias"], tensors["gate_weight"], strict=True
            )
        ]
        # In the order of the fields of `Network` in gru.c.
        self._arrays: list[np.ndarray] = [
            np.ascontiguousarray(tensors["table"], np.int8),
            *(
                np.ascontiguousarray(tensors[k], np.float32)
                for k in ("row_scales", "kind_vectors", "kind_gains")
            ),
            pack_layer(tensors["project.weight"], tensors["project.bias"]),
            *recurrences,
            pack_layer(tensors["head_in.weight"], tensors["head_in.bias"]),
            pack_layer(tensors["head_out.weight"], tensors["head_out.bias"]),
            pack_layer(tensors["order.weight"], np.zeros(shape.meaning)),
            np.array(shape.scales, np.float32),
        ]
        sizes = [shape.meaning, shape.spelling, shape.input, shape.hidden, shape.gates, shape.head]
        self._struct = _struct(sizes, self._arrays)
        self._threads = threading.local()

    def encode(self, texts: pa.Array) -> np.ndarray:
        return self.run(self.tokeniser(texts))

    def run(self, batch: Batch) -> np.ndarray:
        tokens = batch.tokens
        longest_first = np.argsort(-np.diff(tokens.offsets), kind="stable")
        words = [batch.kinds, batch.pieces, batch.piece_offsets, batch.spellings]
        texts = [tokens.indices, tokens.weights, tokens.offsets, batch.text_hashes, longest_first]
        vectors = np.empty((len(longest_first), self.dimensions), np.float16)
        struct = _struct([len(batch.kinds), len(vectors)], words + texts)
        _kernel.encode(
            self._struct, struct, self._scratch(_kernel.scratch_size(self._struct, struct)), vectors
        )
        return vectors

    def _scratch(self, floats: int) -> np.ndarray:
        """Each thread keeps its buffer: touching fresh pages costs as much as the recurrence."""
        if len(getattr(self._threads, "scratch", ())) < 4 * floats:
            self._threads.scratch = _aligned(5 * floats)
        scratch: np.ndarray = self._threads.scratch
        return scratch


def pack_layer(weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """A linear layer as the `Panel`s of native/linear.h, with the finest weights that cannot overflow."""
    sizes, depth = np.abs(weight, dtype=np.float64), weight.shape[1]
    largest_sum = 2**31 // INPUT_PEAK - depth
    scales = np.maximum(sizes.max(axis=1) / 32767, sizes.sum(axis=1) / largest_sum).clip(1e-30)
    pairs = (
        np.rint(weight / scales[:, None]).astype(np.int16).reshape(-1, PANEL, depth // 2, 2).swapaxes(1, 2)
    )
    parts = [bias.astype(np.float32), scales.astype(np.float32), np.ascontiguousarray(pairs)]
    panels = np.hstack([part.reshape(len(pairs), -1).view(np.uint8) for part in parts])
    layer = _aligned(panels.size)
    layer[:] = panels.ravel()
    return layer


def _aligned(size: int) -> np.ndarray:
    """Bytes that start on a cache line."""
    room = np.empty(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size]


def _struct(sizes: list[int], arrays: list[np.ndarray]) -> np.ndarray:
    return np.array([*sizes, *(array.ctypes.data for array in arrays)], np.int64)
