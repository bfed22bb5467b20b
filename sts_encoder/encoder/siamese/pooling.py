"""From a state per word to one vector. `states` is (sentence, word, value); `present` marks real words."""

import torch
from torch import Tensor, nn


class Pooling(nn.Module):
    size: int


class Features(Pooling):
    """How strongly any word shows each of many features. L1 adds up such sparse values one by one."""

    COUNT = 384
    # Larger values would start every pair so far apart that exp(-L1) had no slope.
    SCALE = 4 / COUNT

    def __init__(self, state_size: int) -> None:
        super().__init__()
        self.size = self.COUNT
        self.detect = nn.Linear(state_size, self.size)

    def forward(self, states: Tensor, present: Tensor) -> Tensor:
        # Padding repeats the last word's state, so it cannot change the maximum.
        return self.SCALE * self.detect(states).max(dim=1).values.relu()


class Attention(Pooling):
    """Additive self-attention (Bahdanau et al. 2014): a learned weighting of the states."""

    def __init__(self, state_size: int) -> None:
        super().__init__()
        self.size = state_size
        self.weigh = nn.Sequential(
            nn.Linear(state_size, state_size), nn.Tanh(), nn.Linear(state_size, 1, bias=False)
        )

    def forward(self, states: Tensor, present: Tensor) -> Tensor:
        weights = self.weigh(states).masked_fill(~present, -torch.inf).softmax(dim=1)
        return (states * weights).sum(dim=1)


class Capsules(Pooling):
    """Dynamic routing (Sabour et al. 2017) from the words to a few capsules, which are then flattened."""

    COUNT = 10
    WIDTH = 5
    ROUNDS = 3

    def __init__(self, state_size: int) -> None:
        super().__init__()
        self.size = self.COUNT * self.WIDTH
        self.vote = nn.Linear(state_size, self.size, bias=False)

    def forward(self, states: Tensor, present: Tensor) -> Tensor:
        votes = (self.vote(states) * present).unflatten(2, (self.COUNT, self.WIDTH))
        agreement = votes.new_zeros(*votes.shape[:3], 1)
        capsules = _route(votes, agreement)
        for _ in range(self.ROUNDS - 1):
            agreement = agreement + (votes * capsules).sum(dim=3, keepdim=True)
            capsules = _route(votes, agreement)
        return capsules.flatten(1)


def _route(votes: Tensor, agreement: Tensor) -> Tensor:
    total = (votes * agreement.softmax(dim=2)).sum(dim=1, keepdim=True)
    length = total.norm(dim=3, keepdim=True)
    return total * length / (1 + length**2)
