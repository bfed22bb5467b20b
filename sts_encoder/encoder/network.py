"""The gated BiGRU in torch: what training tunes, and the reference for gru.h."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sts_encoder.encoder.folder import StoredModel, write_model
from sts_encoder.encoder.recurrence import Steps, bidirectional_gru
from sts_encoder.encoder.shape import SIGNATURE_BITS, Shape, pack, stored_table, unpack
from sts_encoder.encoder.tokeniser import KIND_COUNT, Batch, Tokeniser, Vocabulary


class Output(NamedTuple):
    vectors: Tensor
    topics: Tensor
    """The meaning block at unit length and before word order is added: the part that copies a teacher."""
    plain_spellings: Tensor
    """The spelling block as it would be with every gate left open, before its weight is applied."""


class GatedBiGru(nn.Module):
    """A BiGRU reads the words and gates how each one enters the text's vector.

    The first gate weighs the word's meaning and the second its spelling. All gates together are the
    word's role: multiplied with a projection of the word and summed, they tell "Oslo to Lima" from
    "Lima to Oslo", which no sum of word vectors can.
    """

    kind_gains: Tensor

    def __init__(self, shape: Shape, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.shape = shape
        self.tokeniser = Tokeniser(vocabulary, shape.spelling)
        self.table = nn.Parameter(torch.zeros(vocabulary.row_count, shape.input))
        self.kind_vectors = nn.Parameter(0.1 * torch.randn(KIND_COUNT, shape.syntax))
        # Per kind of word: the weight of its pieces, of its spelling within its meaning, and of its spelling.
        self.register_buffer("kind_gains", torch.ones(KIND_COUNT, 3))
        self.project = nn.Linear(shape.input, 6 * shape.hidden + 2 * shape.gates)
        orthogonal = [nn.init.orthogonal_(torch.empty(shape.hidden, shape.hidden)) for _ in range(6)]
        self.recurrent_weight = nn.Parameter(torch.cat(orthogonal).view(2, -1, shape.hidden))
        self.recurrent_bias = nn.Parameter(torch.zeros(2, 3 * shape.hidden))
        self.gate_weight = nn.Parameter(0.1 * torch.randn(2, shape.gates, shape.hidden))
        self.head_in = nn.Linear(shape.meaning + 2 * shape.hidden + shape.gates, shape.head)
        self.head_out = nn.Linear(shape.head, shape.meaning)
        self.order = nn.Linear(shape.gates, shape.meaning, bias=False)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Self:
        network = cls(*unpack(stored))
        weights = {name: torch.tensor(stored.tensors[name]).float() for name in network.state_dict()}
        weights["table"] = torch.tensor(stored_table(stored) * stored.tensors["row_scales"][:, None]).float()
        network.load_state_dict(weights)
        return network

    def save(self, folder: Path, threshold: float, about: dict[str, Any]) -> None:
        weights = {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}
        write_model(
            folder, threshold=threshold, about=about, **pack(self.shape, self.tokeniser.vocabulary, weights)
        )

    def forward(self, batch: Batch) -> Output:
        shape, tokens, tensor = self.shape, batch.tokens, self._tensor
        words, offsets, weights = (
            tensor(tokens.indices).long(),
            tensor(tokens.offsets),
            tensor(tokens.weights),
        )
        kinds, spellings, lengths = tensor(batch.kinds).long(), tensor(batch.spellings), offsets.diff()

        vectors = self._word_vectors(batch, kinds, spellings)
        inputs, biases, fillers = self.project(vectors).split(
            [6 * shape.hidden, shape.gates, shape.gates], dim=1
        )
        steps = Steps.of(tokens.offsets, self.table.device)
        states = bidirectional_gru(inputs, words, steps, self.recurrent_weight, self.recurrent_bias)
        gates = torch.addmm(biases.index_select(0, words), states, self.gate_weight.mT.flatten(0, 1)).tanh()

        def word_sum(table: Tensor, factors: Tensor) -> Tensor:
            return F.embedding_bag(words, table, offsets[:-1], mode="sum", per_sample_weights=factors)

        text_of_token = torch.repeat_interleave(lengths)

        def token_sum(values: Tensor) -> Tensor:
            return values.new_zeros(len(lengths), values.shape[1]).index_add_(0, text_of_token, values)

        meaning = word_sum(vectors[:, : shape.meaning].contiguous(), weights * (1 + gates[:, 0]))
        scale = _inverse_length(meaning)
        meaning = meaning * scale
        roles = token_sum(gates * fillers.index_select(0, words) * weights[:, None]) * scale
        context = token_sum(states) / lengths.clamp(min=1)[:, None]
        topics = meaning + self.head_out(self.head_in(torch.cat([meaning, context, roles], dim=1)).relu())
        topics = topics * _inverse_length(topics)
        ordered = topics + self.order(roles)

        spelling_weights = weights * self.kind_gains[kinds[words], 2]
        spelling = word_sum(spellings, spelling_weights * (1 + gates[:, 1]))
        plain = word_sum(spellings, spelling_weights)
        meaning_scale, spelling_scale, floor, bit_value = shape.scales
        blocks = [
            ordered * (_inverse_length(ordered) * meaning_scale),
            spelling * (_inverse_length(spelling, floor) * spelling_scale)
            + self._signature(batch) * bit_value,
        ]
        return Output(
            torch.cat(blocks, dim=1) * (lengths > 0)[:, None], topics, plain * _inverse_length(plain, floor)
        )

    def _word_vectors(self, batch: Batch, kinds: Tensor, spellings: Tensor) -> Tensor:
        rows, pieces = map(self._tensor, np.unique(batch.pieces, return_inverse=True))
        offsets, gains = self._tensor(batch.piece_offsets), self.kind_gains[kinds]
        # A sparse gradient, so that a step touches only the rows that it used.
        used = F.embedding(rows, self.table, sparse=True)
        sums = F.embedding_bag(pieces, used, offsets[:-1], mode="sum")
        identity = F.pad(spellings * gains[:, 1:2], (0, self.shape.meaning - self.shape.spelling))
        extras = torch.cat([identity, self.kind_vectors.index_select(0, kinds)], dim=1)
        return torch.addcmul(extras, sums, gains[:, :1] / offsets.diff().sqrt()[:, None])

    def _signature(self, batch: Batch) -> Tensor:
        bits = batch.text_hashes[:, None] >> np.arange(SIGNATURE_BITS, dtype=np.uint64) & 1
        return F.pad(self._tensor(bits.astype(np.float32)), (0, self.shape.spelling - SIGNATURE_BITS))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.table.device)


def _inverse_length(vectors: Tensor, floor: float = 0.0) -> Tensor:
    return (vectors.square().sum(dim=1, keepdim=True) + (floor**2 + 1e-12)).rsqrt()
