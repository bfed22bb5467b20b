"""The trainable halves of a Siamese pair: the recurrent student and the transformer that can teach it."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor, nn

from sts_encoder.encoder.siamese.network import SiameseNetwork
from sts_encoder.encoder.siamese.words import Lexicon, Sentences, split_words
from sts_encoder.progress import Advance
from sts_encoder.training.papers.examples import word_counts

Reader = Callable[[np.ndarray], Tensor]

ROWS_AT_ONCE = 128


class Tower(nn.Module):
    settings: object
    """What decides training, beyond the weights."""

    def reader(self, sentences: pa.Array) -> Reader:
        """Tokenises once, and gives a function from rows of `sentences` to their vectors."""
        raise NotImplementedError

    def similarity(self, a: Tensor, b: Tensor) -> Tensor:
        raise NotImplementedError

    @torch.no_grad()
    def encode(self, sentences: pa.Array, advance: Advance = lambda done: None) -> Tensor:
        self.eval()
        read = self.reader(sentences)
        order = np.argsort(word_counts(sentences), kind="stable")
        parts = []
        for start in range(0, len(order), ROWS_AT_ONCE):
            parts.append(read(order[start : start + ROWS_AT_ONCE]))
            advance(len(parts[-1]))
        return torch.cat(parts)[torch.from_numpy(np.argsort(order))]


class Student(Tower):
    """A recurrent network, with a vector for each word that it will meet in training."""

    def __init__(
        self, network: SiameseNetwork, lexicon: Lexicon, words: pa.Array, *, tune_words: bool, floor: float
    ) -> None:
        super().__init__()
        self.settings = (network.architecture, tune_words, floor)
        self.floor = floor
        self.network = network
        self.words = words
        self.word_vectors = nn.Parameter(torch.from_numpy(lexicon.look_up(words)), requires_grad=tune_words)

    def reader(self, sentences: pa.Array) -> Reader:
        split = split_words(sentences)
        own_rows = pc.index_in(split.words, self.words).to_numpy().astype(np.int64)
        split = Sentences(self.words, own_rows[split.tokens], split.offsets)
        return lambda rows: self.network(self.word_vectors, split, rows)

    def similarity(self, a: Tensor, b: Tensor) -> Tensor:
        """On the labels' scale: a score of `floor` stands for the lowest label."""
        return (self.network.similarity(a, b) - self.floor) / (1 - self.floor)

    def score_for(self, labels: np.ndarray) -> np.ndarray:
        return self.floor + (1 - self.floor) * labels

    def updated(self, lexicon: Lexicon) -> Lexicon:
        """`lexicon` with this student's own vectors for the words that it met."""
        others = pc.invert(pc.is_in(lexicon.words, self.words))
        own = self.word_vectors.detach().cpu().numpy().astype(lexicon.vectors.dtype)
        return Lexicon(
            pa.concat_arrays([self.words, lexicon.words.filter(others)]),
            np.concatenate([own, lexicon.vectors[others.to_numpy(zero_copy_only=False)]]),
        )
