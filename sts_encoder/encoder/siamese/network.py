"""One half of a Siamese recurrent network, in every variant of Ichida et al. and Ranasinghe et al."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from sts_encoder.encoder.siamese.cells import Gru, Lstm
from sts_encoder.encoder.siamese.pooling import Attention, Capsules, Features, LinearCapsules, Pooling, Shares
from sts_encoder.encoder.siamese.words import Sentences

_CELLS = {"gru": Gru, "lstm": Lstm}
_POOLINGS: dict[str, Callable[[int], Pooling]] = {
    "attention": Attention,
    "capsule": Capsules,
    "linear-capsule": LinearCapsules,
    "features": Features,
    "shares": Shares,
}


@dataclass(frozen=True)
class Architecture:
    cell: Literal["gru", "lstm"] = "gru"
    units: int = 50
    bidirectional: bool = False
    pooling: Literal["last", "attention", "capsule", "linear-capsule", "features", "shares"] = "last"
    distance: Literal["manhattan", "euclidean"] = "manhattan"
    memory_bias: float = 0.0
    """The first bias of the update or forget gate. A high one lets early words reach the last state."""


class SiameseNetwork(nn.Module):
    def __init__(self, architecture: Architecture, word_size: int) -> None:
        super().__init__()
        self.architecture = architecture
        self.directions = 1 + architecture.bidirectional
        self.cell = _CELLS[architecture.cell](
            word_size, architecture.units, self.directions, architecture.memory_bias
        )
        state_size = self.directions * architecture.units
        self.pool = None if architecture.pooling == "last" else _POOLINGS[architecture.pooling](state_size)
        self.dimensions: int = state_size if self.pool is None else self.pool.size

    def forward(self, word_vectors: Tensor, sentences: Sentences, rows: np.ndarray) -> Tensor:
        """A vector for each of `rows`. `word_vectors` has a row for each of `sentences.words`."""
        starts = sentences.offsets[rows]
        steps = _Steps(sentences.offsets[rows + 1] - starts)
        positions = steps.positions[: self.directions] + starts[steps.sentences]
        distinct, words = np.unique(sentences.tokens[positions], return_inverse=True)

        def tensor(values: np.ndarray) -> Tensor:
            return torch.from_numpy(values).to(word_vectors.device)

        def states_at(places: np.ndarray) -> Tensor:
            chosen = [nn.functional.embedding(tensor(places[side]), one) for side, one in enumerate(states)]
            return torch.cat(chosen, dim=-1)

        states = self.cell(word_vectors.index_select(0, tensor(distinct)), tensor(words), steps.sizes)
        if self.pool is None:
            return states_at(steps.last_places())
        return self.pool(states_at(steps.word_places()), tensor(steps.present)[:, :, None])

    def similarity(self, a: Tensor, b: Tensor) -> Tensor:
        order = 1 if self.architecture.distance == "manhattan" else 2
        return torch.exp(-torch.linalg.vector_norm(a - b, order, dim=1))


class _Steps:
    """Lays sentences out step by step, longest first, so that no step computes padding."""

    def __init__(self, lengths: np.ndarray) -> None:
        order = np.argsort(-lengths, kind="stable")
        self.present = np.arange(lengths.max()) < lengths[:, None]
        step, rank = np.nonzero(self.present[order].T)
        sizes = self.present.sum(axis=0)
        self.sizes: list[int] = sizes.tolist()
        self.sentences = order[rank]
        self.positions = np.stack([step, lengths[self.sentences] - 1 - step])
        self._last_steps = lengths - 1
        self._step_starts = np.cumsum(sizes) - sizes
        self._ranks = np.argsort(order)

    def last_places(self) -> np.ndarray:
        """Where each direction's final state lies: (direction, sentence)."""
        return np.tile(self._step_starts[self._last_steps] + self._ranks, (2, 1))

    def word_places(self) -> np.ndarray:
        """Where each word's state lies: (direction, sentence, word). Padding repeats the last word."""
        last = self._last_steps[:, None]
        words = np.minimum(np.arange(len(self.sizes)), last)
        return self._step_starts[np.stack([words, last - words])] + self._ranks[:, None]
