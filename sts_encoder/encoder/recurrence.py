"""A bidirectional GRU over texts of unequal length, with its backward pass written out.

It computes what `torch.nn.GRU` does, reset gate after the matrix. On a CPU it trains several times
faster: no step sees padding, and inputs are projected once per distinct word.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Steps:
    """Tokens in the order in which they are stepped: all first tokens, longest text first, and so on."""

    sizes: list[int]
    """How many texts each step still covers."""
    tokens: Tensor
    """(2, tokens): the token at each place, forwards and backwards."""
    places: Tensor
    """The inverse of `tokens`."""

    @classmethod
    def of(cls, offsets: np.ndarray, device: torch.device) -> "Steps":
        lengths = np.diff(offsets)
        rank = np.argsort(np.argsort(-lengths, kind="stable"))
        position = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
        sizes = np.bincount(position)
        step = np.stack([position, np.repeat(lengths - 1, lengths) - position])
        places = (np.cumsum(sizes) - sizes)[step] + np.repeat(rank, lengths)
        tokens = np.empty_like(places)
        np.put_along_axis(tokens, places, np.arange(offsets[-1])[None], axis=1)
        return cls(
            sizes.tolist(), torch.as_tensor(tokens, device=device), torch.as_tensor(places, device=device)
        )


def bidirectional_gru(inputs: Tensor, words: Tensor, steps: Steps, weight: Tensor, bias: Tensor) -> Tensor:
    """Each token's two states, (tokens, 2 * hidden).

    `inputs` is (distinct words, 2 * 3 * hidden), and `words` gives each token's row in it.
    """
    directions = torch.arange(2, device=inputs.device)[:, None]
    rows = 2 * words[steps.tokens] + directions
    states: Tensor = _Recurrence.apply(inputs.reshape(2 * len(inputs), -1), rows, steps.sizes, weight, bias)
    places = (steps.places + directions * len(words)).T.reshape(-1)
    return states.flatten(0, 1).index_select(0, places).view(len(words), -1)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, rows: Tensor, sizes: list[int], weight: Tensor, bias: Tensor
    ) -> Tensor:
        hidden = weight.shape[2]
        state = inputs.new_zeros(2, sizes[0], hidden)
        ctx.steps, states = [], []
        for step_rows in rows.split(sizes, dim=1):
            previous, flat_rows = state[:, : step_rows.shape[1]], step_rows.reshape(-1)
            given = inputs.index_select(0, flat_rows).view(2, -1, 3 * hidden)
            recurrent = torch.baddbmm(bias[:, None], previous, weight.mT)
            gates = (given[..., : 2 * hidden] + recurrent[..., : 2 * hidden]).sigmoid_()
            carried = gates[..., :hidden] * recurrent[..., 2 * hidden :]
            fresh = (given[..., 2 * hidden :] + carried).tanh_()
            state = torch.lerp(fresh, previous, gates[..., hidden:])
            ctx.steps.append((flat_rows, previous, gates, carried, fresh))
            states.append(state)
        ctx.save_for_backward(weight)
        ctx.sizes, ctx.input_shape = sizes, inputs.shape
        return torch.cat(states, dim=1)

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor, None, None, Tensor, Tensor]:
        (weight,) = ctx.saved_tensors
        hidden = weight.shape[2]
        d_inputs, d_weight = weight.new_zeros(ctx.input_shape), torch.zeros_like(weight)
        d_bias, d_later = weight.new_zeros(2, 3 * hidden), weight.new_zeros(2, 0, hidden)
        for d_output, saved in zip(d_states.split(ctx.sizes, dim=1)[::-1], ctx.steps[::-1], strict=True):
            rows, previous, gates, carried, fresh = saved
            reset, update = gates.chunk(2, dim=2)
            d_state = d_output.clone()
            d_state[:, : d_later.shape[1]] += d_later
            d_kept = d_state * update
            d_mixed = d_state.sub_(d_kept)
            d_fresh = torch.ops.aten.tanh_backward(d_mixed, fresh)
            d_reset = d_fresh * carried
            d_reset.addcmul_(d_reset, reset, value=-1)
            d_update = (previous - fresh).mul_(d_mixed).mul_(update)
            d_step = torch.cat([d_reset, d_update, d_fresh], dim=2)
            d_inputs.index_add_(0, rows, d_step.flatten(0, 1))
            d_step[..., 2 * hidden :] *= reset
            d_weight.baddbmm_(d_step.mT, previous)
            d_bias += d_step.sum(dim=1)
            d_later = d_kept.baddbmm_(d_step, weight)
        return d_inputs, None, None, d_weight, d_bias
