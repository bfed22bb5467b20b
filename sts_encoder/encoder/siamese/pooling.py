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


class Shares(Features):
    """Features scaled to one sum, so that unrelated sentences are equally far apart whatever their length."""

    TOTAL = 0.25

    def forward(self, states: Tensor, present: Tensor) -> Tensor:
        return self.TOTAL * nn.functional.normalize(super().forward(states, present), p=1)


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
        capsules = self._route(votes, agreement)
        for _ in range(self.ROUNDS - 1):
            agreement = agreement + (votes * capsules).sum(dim=3, keepdim=True)
            capsules = self._route(votes, agreement)
        return capsules.flatten(1)

    def squash(self, total: Tensor, length: Tensor) -> Tensor:
        return total * length / (1 + length**2)

    def _route(self, votes: Tensor, agreement: Tensor) -> Tensor:
        total = (votes * agreement.softmax(dim=2)).sum(dim=1, keepdim=True)
        return self.squash(total, total.norm(dim=3, keepdim=True))


class LinearCapsules(Capsules):
    """Sabour's squash is quadratic in short vectors, which are those that exp(-L1) needs. This is linear."""

    def squash(self, total: Tensor, length: Tensor) -> Tensor:
        return total / (1 + length**2).sqrt()
