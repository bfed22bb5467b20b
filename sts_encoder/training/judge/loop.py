"""Describes the examples once, and trains the network on batches drawn from each source by its share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch.nn import functional as F

from sts_encoder.match.judge_words import MAX_WORDS, RELATION_COLUMNS, Glossary
from sts_encoder.progress import Progress
from sts_encoder.text.normalise import normalise
from sts_encoder.training.checkpoint import Checkpoint
from sts_encoder.training.judge.examples import Examples
from sts_encoder.training.judge.network import Batch, JudgeNetwork

DESCRIBED_AT_ONCE = 10_000


@dataclass(frozen=True)
class Schedule:
    steps: int = 4000
    batch: int = 192
    rate: float = 0.004
    decay: float = 0.05
    cosine_weight: float = 4.0
    entailment_weight: float = 0.3
    blind_share: float = 0.15
    """The share of pairs shown without their words' relations, as if WordNet lacked them."""
    seed: int = 0


class Described:
    """The features of every example that the judge can read, source after source."""

    def __init__(self, glossary: Glossary, sources: Sequence[Examples]) -> None:
        texts = [text for source in sources for pair in zip(source.a, source.b, strict=True) for text in pair]
        reading = glossary.read(normalise(pa.array(texts, pa.large_string())))
        lengths = reading.lengths.reshape(-1, 2)
        kept = np.flatnonzero((lengths.min(axis=1) > 0) & (lengths.max(axis=1) <= MAX_WORDS))
        scores = np.concatenate([source.scores for source in sources])
        self.labels = np.concatenate([source.labels for source in sources])[kept]
        self.starts = np.searchsorted(kept, np.cumsum([0, *map(len, sources)]))
        self._rows, self._kinds, self._lengths = reading.rows, reading.kinds, lengths[kept]
        self._ends = self._lengths.sum(axis=1).cumsum()
        parts = []
        for pairs in np.array_split(kept, -(-len(kept) // DESCRIBED_AT_ONCE)):
            found = glossary.describe(reading, 2 * pairs, 2 * pairs + 1, scores[pairs])
            halves = torch.as_tensor(found.word_features).half().numpy()
            parts.append((found.words, found.partners, halves, found.pair_features))
        self._words, self._partners, self._word_features, self._pair_features = map(
            np.concatenate, zip(*parts, strict=True)
        )

    def batch(self, pairs: np.ndarray, blind: np.ndarray | None = None) -> Batch:
        sizes = self._lengths[pairs].sum(axis=1)
        tokens = np.arange(sizes.sum()) + np.repeat(self._ends[pairs] - sizes.cumsum(), sizes)
        distinct, words = np.unique(self._words[tokens], return_inverse=True)
        partners = self._partners[tokens]
        partners = np.where(partners < 0, -1, np.searchsorted(distinct, partners))
        features = self._word_features.take(tokens, axis=0)
        if blind is not None:
            features[np.ix_(np.repeat(blind, sizes), np.array(RELATION_COLUMNS))] = 0
        numbers = (self._rows[distinct], self._kinds[distinct], words, partners)
        rows, kinds, word_numbers, partner_numbers = (torch.as_tensor(array).long() for array in numbers)
        return Batch(
            rows,
            kinds,
            word_numbers,
            partner_numbers,
            torch.as_tensor(features).float(),
            torch.as_tensor(self._pair_features[pairs]),
            torch.as_tensor(self._lengths[pairs].ravel()),
        )


def fit(
    network: JudgeNetwork,
    described: Described,
    shares: Sequence[float],
    schedule: Schedule,
    checkpoint: Checkpoint,
    progress: Progress,
) -> None:
    optimiser = torch.optim.AdamW(
        network.parameters(), schedule.rate, weight_decay=schedule.decay, fused=True
    )
    device, first = network.vectors.device, 0
    if state := checkpoint.load():
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
        first = state["step"]
    sizes = np.diff(described.starts)
    chances = np.multiply(shares, sizes > 0)
    network.train()
    with progress.stage("train", schedule.steps - first, "steps") as advance:
        for step in range(first, schedule.steps):
            random = np.random.default_rng([schedule.seed, step])
            torch.default_generator.manual_seed(int(random.integers(2**31)))
            sources = random.choice(len(sizes), schedule.batch, p=chances / chances.sum())
            pairs = described.starts[sources] + random.integers(sizes[sources])
            batch = described.batch(pairs, random.random(len(pairs)) < schedule.blind_share)
            labels = torch.as_tensor(described.labels[pairs], device=device)
            loss = _loss(network, Batch(*(part.to(device) for part in batch)), labels, schedule)
            optimiser.param_groups[0]["lr"] = schedule.rate * min((step + 1) / 100, 1 - step / schedule.steps)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

            def saved(done: int = step + 1) -> dict[str, Any]:
                return {"network": network.state_dict(), "optimiser": optimiser.state_dict(), "step": done}

            checkpoint.save_if_due(saved)
            advance(1)
    network.eval()


def _loss(network: JudgeNetwork, batch: Batch, labels: torch.Tensor, schedule: Schedule) -> Any:
    output, known, labels = network(batch), ~labels.isnan(), labels.nan_to_num()
    entropy = F.binary_cross_entropy_with_logits
    losses = [
        entropy(output.logits, labels[:, 0], reduction="none")[:, None],
        schedule.cosine_weight * (output.cosines / 4 + 0.75 - labels[:, 1]).square()[:, None],
        schedule.entailment_weight * entropy(output.entailments, labels[:, 2:], reduction="none"),
    ]
    return (torch.cat(losses, 1) * known).sum(1).mean()
