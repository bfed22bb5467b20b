"""Figures on held-out pairs, to watch while a network trains."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from sts_encoder.encoder.network import GatedBiGru, Output
from sts_encoder.evaluation import average_precision, read_pairs, spearman
from sts_encoder.text.normalise import normalise

BATCH_TEXTS = 1024


class DevSets:
    def __init__(self, paths: Sequence[Path]) -> None:
        self._sets = {path.stem: read_pairs(path) for path in paths}

    def measure(self, network: GatedBiGru) -> dict[str, float]:
        """Average precision where the labels are 0 or 1, and otherwise Spearman's correlation."""
        figures = {}
        for name, pairs in self._sets.items():
            scores = -np.abs(encode(network, pairs.a) - encode(network, pairs.b)).sum(axis=1)
            metric = average_precision if np.isin(pairs.labels, (0, 1)).all() else spearman
            figures[name] = round(metric(scores, pairs.labels), 4)
        return figures

    def describe(self, network: GatedBiGru) -> str:
        figures = ", ".join(f"{name} {figure:.3f}" for name, figure in self.measure(network).items())
        return f"(dev: {figures})" if figures else ""


def encode(network: GatedBiGru, texts: pa.Array) -> np.ndarray:
    return run_network(network, texts).vectors.numpy()


@torch.no_grad()
def run_network(network: GatedBiGru, texts: pa.Array) -> Output:
    batches = (normalise(texts[start : start + BATCH_TEXTS]) for start in range(0, len(texts), BATCH_TEXTS))
    outputs = [network(network.tokeniser(batch)) for batch in batches]
    return Output(*(torch.cat(parts).cpu() for parts in zip(*outputs, strict=True)))
