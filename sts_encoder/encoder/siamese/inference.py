"""A trained Siamese network as a model folder, and back again as something that encodes."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from sts_encoder.encoder.folder import StoredModel, write_model
from sts_encoder.encoder.siamese.network import Architecture, SiameseNetwork
from sts_encoder.encoder.siamese.words import Lexicon, split_words
from sts_encoder.errors import InputError
from sts_encoder.native import string_buffers

CONFIG_VERSION = 1
WORDS_AT_ONCE = 4096


class TorchNetwork:
    def __init__(self, network: SiameseNetwork, lexicon: Lexicon) -> None:
        # BLAS rounds differently for each batch shape. In float64 that stays far below a float16 step.
        self._network = network.double().requires_grad_(False)
        self._lexicon = lexicon
        self.dimensions = network.dimensions

    def encode(self, texts: pa.Array) -> np.ndarray:
        sentences = split_words(texts)
        word_vectors = torch.from_numpy(self._lexicon.look_up(sentences.words)).double()
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        present = np.flatnonzero(np.diff(string_buffers(texts)[1]))
        with torch.inference_mode():
            for rows in _batches(present, sentences.lengths):
                vectors[rows] = self._network(word_vectors, sentences, rows).numpy()
        return vectors


def save_network(
    folder: Path, network: SiameseNetwork, lexicon: Lexicon, threshold: float, about: dict[str, Any]
) -> None:
    weights = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    write_model(
        folder,
        architecture="siamese-rnn",
        threshold=threshold,
        config={"version": CONFIG_VERSION, **asdict(network.architecture)},
        tensors={"word_vectors": lexicon.vectors, **weights},
        word_lists={"words": lexicon.words.to_pylist()},
        about=about,
    )


def load_network(stored: StoredModel) -> TorchNetwork:
    config, weights = dict(stored.config), dict(stored.tensors)
    if config.pop("version", None) != CONFIG_VERSION:
        raise InputError(f"{stored.folder} holds a Siamese network of another release: upgrade sts-encoder")
    architecture = Architecture(**config)
    if architecture.distance != "manhattan":
        raise InputError(
            f"{stored.folder} scores by {architecture.distance} distance, which only `sts evaluate` takes: "
            'train it with distance = "manhattan"'
        )
    lexicon = Lexicon(pa.array(stored.word_lists["words"], pa.large_string()), weights.pop("word_vectors"))
    network = SiameseNetwork(architecture, lexicon.vectors.shape[1])
    network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    return TorchNetwork(network, lexicon)


def _batches(rows: np.ndarray, lengths: np.ndarray) -> Iterator[np.ndarray]:
    """Longest first, so that one long text never pads many short ones."""
    rows = rows[np.argsort(-lengths[rows], kind="stable")]
    while len(rows):
        size = max(1, WORDS_AT_ONCE // lengths[rows[0]])
        yield rows[:size]
        rows = rows[size:]
