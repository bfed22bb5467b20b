"""The judge's network in torch: what training tunes, and the reference for match/judge.c."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sts_encoder.encoder.tokeniser import KIND_COUNT
from sts_encoder.errors import InputError
from sts_encoder.match.judge import LAYERS
from sts_encoder.match.judge_words import PAIR_FEATURES, SHARE, WORD_FEATURES, Glossary

# Puts the pair's features, which lie between 0 and 1, on the scale of the pooled states.
PAIR_GAIN = 4.0


@dataclass(frozen=True)
class Sizes:
    embedding: int = 32
    hidden: int = 64
    head: int = 64
    free_words: int = 1000
    """The commonest words learn an embedding of their own; the others' follow from their vectors."""
    dropout: float = 0.1

    def __post_init__(self) -> None:
        if any(size < 16 or size % 16 for size in (self.embedding, self.hidden, self.head)):
            raise InputError("the judge's sizes must be positive multiples of 16")


class Batch(NamedTuple):
    """The words of pair 0's first text, of its second, of pair 1's first and so on."""

    rows: Tensor
    kinds: Tensor
    """With `rows`, by distinct word."""
    words: Tensor
    partners: Tensor
    word_features: Tensor
    pair_features: Tensor
    lengths: Tensor


class Output(NamedTuple):
    logits: Tensor
    cosines: Tensor
    entailments: Tensor
    """Logits of entailment and contradiction from the first text to the second, and then back."""


class JudgeNetwork(nn.Module):
    """Compares each word with its partner, reads three words at a time, and pools each text."""

    vectors: Tensor

    def __init__(self, sizes: Sizes, glossary: Glossary) -> None:
        super().__init__()
        self.sizes = sizes
        halves = np.hsplit(glossary.tensors["vectors"], [glossary.topic])
        units = np.hstack([half * glossary.scales[:, [i]] for i, half in enumerate(halves)])
        self.register_buffer("vectors", torch.as_tensor(4 * units), persistent=False)
        self.project = nn.Linear(units.shape[1], sizes.embedding, bias=False)
        self.free = nn.Parameter(torch.zeros(sizes.free_words + 1, sizes.embedding))
        self.kind_embeddings = nn.Parameter(torch.zeros(KIND_COUNT, sizes.embedding))
        self.compare = nn.Linear(WORD_FEATURES + 3 * sizes.embedding, sizes.hidden)
        self.context = nn.Linear(3 * sizes.hidden, sizes.hidden)
        self.combine = nn.Linear(4 * sizes.hidden + PAIR_FEATURES, sizes.head)
        self.decide = nn.Linear(sizes.head, sizes.head)
        self.verdict = nn.Linear(sizes.head, 1)
        # These two only pass on what the teachers know, and are not saved.
        self.cosine = nn.Linear(sizes.head, 1)
        self.entails = nn.Sequential(
            nn.Linear(4 * sizes.hidden, sizes.head), nn.ReLU(), nn.Linear(sizes.head, 2)
        )

    def forward(self, batch: Batch) -> Output:
        embeddings = self._embed(batch.rows) + self.kind_embeddings.index_select(0, batch.kinds)
        embeddings = F.pad(F.dropout(embeddings, self.sizes.dropout, self.training), (0, 0, 0, 1))
        own = embeddings.index_select(0, batch.words)
        partner = embeddings.index_select(0, batch.partners % len(embeddings))
        states = self.compare(torch.cat([batch.word_features, own, partner, (own - partner).abs()], 1)).relu()

        texts = torch.repeat_interleave(batch.lengths)
        joined = (texts[1:] == texts[:-1])[:, None]
        before, after = F.pad(states[:-1] * joined, (0, 0, 1, 0)), F.pad(states[1:] * joined, (0, 0, 0, 1))
        states = states + self.context(torch.cat([before, states, after], 1)).relu()
        means = states.new_zeros(len(batch.lengths), states.shape[1])
        means = means.index_add(0, texts, states * batch.word_features[:, [SHARE]])
        starts = batch.lengths.cumsum(0) - batch.lengths
        peaks = F.embedding_bag(torch.arange(len(states), device=states.device), states, starts, mode="max")
        pooled = F.dropout(torch.cat([means, peaks], 1), self.sizes.dropout / 2, self.training)
        a, b = pooled[0::2], pooled[1::2]

        combined = torch.cat(
            [torch.minimum(a, b), torch.maximum(a, b), PAIR_GAIN * (batch.pair_features - 0.5)], 1
        )
        hidden = self.combine(combined).relu()
        entailments = [self.entails(torch.cat(sides, 1)) for sides in ((a, b), (b, a))]
        logits = self.verdict(self.decide(hidden).relu())[:, 0]
        return Output(logits, self.cosine(hidden)[:, 0], torch.cat(entailments, 1))

    @torch.no_grad()
    def tensors(self) -> dict[str, np.ndarray]:
        """The weights as `Judge` reads them."""
        saved = {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}
        gained = saved["combine.weight"][:, -PAIR_FEATURES:]
        gained *= PAIR_GAIN
        saved["combine.bias"] -= gained.sum(axis=1) / 2
        names = [f"{layer}.{part}" for layer in (*LAYERS, "verdict") for part in ("weight", "bias")]
        embeddings = self._embed(torch.arange(len(self.vectors), device=self.vectors.device))
        return {name: saved[name] for name in [*names, "kind_embeddings"]} | {
            "embeddings": embeddings.cpu().numpy().astype(np.float16)
        }

    def _embed(self, rows: Tensor) -> Tensor:
        free = self.free.index_select(0, rows.clamp(max=self.sizes.free_words))
        embeddings: Tensor = self.project(self.vectors[rows]) + free
        return embeddings
