"""The recurrences. Both directions run as one batch, and a step holds only the sentences not yet ended."""

import torch
from torch import Tensor, nn


class Cell(nn.Module):
    """Xavier input weights and orthogonal recurrent weights, as Keras starts them."""

    blocks: int

    def __init__(self, word_size: int, units: int, directions: int, memory_bias: float) -> None:
        super().__init__()
        self.units = units
        self.input = nn.Parameter(torch.empty(directions, word_size, self.blocks * units))
        self.recurrent = nn.Parameter(torch.empty(directions, units, self.blocks * units))
        self.bias = nn.Parameter(torch.zeros(directions, 1, self.blocks * units))
        # In both cells the second block is the gate that keeps the past.
        self.bias.data[:, :, units : 2 * units] = memory_bias
        for direction in range(directions):
            nn.init.xavier_uniform_(self.input.data[direction])
            nn.init.orthogonal_(self.recurrent.data[direction])

    def forward(self, word_vectors: Tensor, words: Tensor, step_sizes: list[int]) -> Tensor:
        """The state after each of `words`, which holds rows of `word_vectors` by direction, step by step."""
        directions = len(self.input)
        # Projecting each distinct word once, not each occurrence, saves most of a step's arithmetic.
        table = torch.baddbmm(self.bias, word_vectors.expand(directions, -1, -1), self.input)
        first_rows = torch.arange(directions, device=words.device)[:, None] * len(word_vectors)
        inputs = nn.functional.embedding(words + first_rows, table.flatten(0, 1))
        start = inputs.new_zeros(directions, step_sizes[0], self.units)
        return torch.cat(self.run(inputs, start, step_sizes), dim=1)

    def run(self, inputs: Tensor, state: Tensor, step_sizes: list[int]) -> list[Tensor]:
        raise NotImplementedError


class Gru(Cell):
    """Ichida's equations 1 to 3: the reset gate acts before the matrix, unlike in `torch.nn.GRU`."""

    blocks = 3

    def run(self, inputs: Tensor, state: Tensor, step_sizes: list[int]) -> list[Tensor]:
        parts = [2 * self.units, self.units]
        to_gates, to_candidate = self.recurrent.split(parts, dim=2)
        steps = [part.split(step_sizes, dim=1) for part in inputs.split(parts, dim=2)]
        states = []
        for size, gate_input, candidate_input in zip(step_sizes, *steps, strict=True):
            state = _first(state, size)
            reset, update = torch.baddbmm(gate_input, state, to_gates).sigmoid().chunk(2, dim=2)
            candidate = torch.baddbmm(candidate_input, reset * state, to_candidate).tanh()
            state = torch.lerp(candidate, state, update)
            states.append(state)
        return states


class Lstm(Cell):
    blocks = 4

    def run(self, inputs: Tensor, state: Tensor, step_sizes: list[int]) -> list[Tensor]:
        memory = state
        states = []
        for size, step in zip(step_sizes, inputs.split(step_sizes, dim=1), strict=True):
            total = torch.baddbmm(step, _first(state, size), self.recurrent)
            gates, candidate = total.split([3 * self.units, self.units], dim=2)
            write, forget, read = gates.sigmoid().chunk(3, dim=2)
            memory = torch.addcmul(forget * _first(memory, size), write, candidate.tanh())
            state = read * memory.tanh()
            states.append(state)
        return states


def _first(state: Tensor, size: int) -> Tensor:
    # Even a slice of everything costs a copy in the backward pass.
    return state if size == state.shape[1] else state[:, :size]
