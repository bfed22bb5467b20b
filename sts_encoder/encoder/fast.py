"""Runs a stored gated BiGRU through the C kernel, without torch."""

import numpy as np
import pyarrow as pa

from sts_encoder.encoder.folder import StoredModel
from sts_encoder.encoder.shape import unpack
from sts_encoder.encoder.tokeniser import Batch, Tokeniser
from sts_encoder.native import Kernel

PANEL = 16

_kernel = Kernel("encoder/gru")


class FastNetwork:
    def __init__(self, stored: StoredModel) -> None:
        shape, vocabulary = unpack(stored)
        self.dimensions = shape.dimensions
        self.tokeniser = Tokeniser(vocabulary, shape.spelling)
        tensors = stored.tensors
        recurrences = [
            _panels(np.concatenate([weight, gates]), np.pad(bias, (0, shape.gates)))
            for weight, bias, gates in zip(
                tensors["recurrent_weight"], tensors["recurrent_bias"], tensors["gate_weight"], strict=True
            )
        ]
        # In the order of the fields of `Network` in gru.c.
        self._arrays = [
            np.ascontiguousarray(tensors["table"], np.int8),
            *(np.ascontiguousarray(tensors[k], np.float32) for k in ("row_scales", "kind_vectors", "kind_gains")),
            _panels(tensors["project.weight"], tensors["project.bias"]),
            *recurrences,
            _panels(tensors["head_in.weight"], tensors["head_in.bias"]),
            _panels(tensors["head_out.weight"], tensors["head_out.bias"]),
            _panels(tensors["order.weight"], np.zeros(shape.meaning)),
            np.array(shape.scales, np.float32),
        ]
        sizes = [shape.meaning, shape.spelling, shape.input, shape.hidden, shape.gates, shape.head]
        self._struct = _struct(sizes, self._arrays)

    def encode(self, texts: pa.Array) -> np.ndarray:
        return self.run(self.tokeniser(texts))

    def run(self, batch: Batch) -> np.ndarray:
        tokens = batch.tokens
        longest_first = np.argsort(-np.diff(tokens.offsets), kind="stable")
        words = [batch.kinds, batch.pieces, batch.piece_offsets, batch.spellings]
        texts = [tokens.indices, tokens.weights, tokens.offsets, batch.text_hashes, longest_first]
        vectors = np.empty((len(longest_first), self.dimensions), np.float16)
        _kernel.encode(self._struct, _struct([len(batch.kinds), len(vectors)], words + texts), vectors)
        return vectors


def _panels(weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """A linear layer in the order that the kernel reads it, each row of a panel in one cache line."""
    panels = np.vstack([bias, weight.T]).reshape(-1, len(bias) // PANEL, PANEL).swapaxes(0, 1)
    # Arrow aligns its buffers to cache lines; NumPy does not.
    aligned = np.frombuffer(pa.allocate_buffer(4 * panels.size), np.float32)
    aligned[:] = panels.ravel()
    return aligned


def _struct(sizes: list[int], arrays: list[np.ndarray]) -> np.ndarray:
    return np.array([*sizes, *(array.ctypes.data for array in arrays)], np.int64)
