"""Many new pairs for a student: sentences like the training ones, labelled by a tuned teacher."""

import operator
from collections import defaultdict
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pyarrow as pa
import torch

from sts_encoder.text.normalise import hash_texts
from sts_encoder.training.papers.examples import Batch, Examples, batches_of_like_length, word_counts

END = ""
GROUP = 8
NEIGHBOURS = 64
LONGEST_EDIT = 5

Phrase = tuple[str, ...]


def edited_sentences(examples: Examples, count: int, random: np.random.Generator) -> pa.Array:
    """Up to `count` new sentences: the edit that tells a training pair apart, made to another sentence."""
    sentences = [(*text.split(), END) for text in examples.sentences.to_pylist()]
    edits: dict[Phrase, list[Phrase]] = defaultdict(list)
    for a, b in zip(examples.a, examples.b, strict=True):
        old, new = _difference(sentences[a], sentences[b])
        if max(len(old), len(new)) <= LONGEST_EDIT:
            edits[old].append(new)
            edits[new].append(old)
    made: dict[Phrase, None] = {}
    known = set(sentences)
    for row in random.integers(len(sentences), size=4 * count):
        words = _edit(sentences[row], edits, random)
        if words not in known and len(made) < count:
            made[words] = None
    return pa.array([" ".join(words[:-1]) for words in made], pa.large_string())


def _difference(a: Phrase, b: Phrase) -> tuple[Phrase, Phrase]:
    """What lies between two sentences' common start and end. An insertion keeps the word after it."""
    start, end = _common_length(a, b), _common_length(a[::-1], b[::-1])
    end = min(end, min(len(a), len(b)) - start - 1)
    return a[start : len(a) - end], b[start : len(b) - end]


def _common_length(a: Phrase, b: Phrase) -> int:
    return sum(1 for _ in takewhile(bool, map(operator.eq, a, b)))


def _edit(words: Phrase, edits: dict[Phrase, list[Phrase]], random: np.random.Generator) -> Phrase:
    spans = [
        (start, end)
        for start in range(len(words))
        for end in range(start + 1, min(start + LONGEST_EDIT, len(words)) + 1)
        if words[start:end] in edits
    ]
    if not spans:
        return words
    # A long phrase fits its replacement more surely than a lone "a" or "is" does.
    weights = np.array([sum(map(len, words[start:end])) + 1 for start, end in spans]) ** 2
    start, end = spans[random.choice(len(spans), p=weights / weights.sum())]
    choices = edits[words[start:end]]
    return words[:start] + choices[random.integers(len(choices))] + words[end:]


@dataclass(frozen=True)
class Neighbourhoods:
    """The labelled pairs, mixed with groups of related sentences whose pairs the teacher's cosine labels.

    Random pairs would nearly all be unrelated, and a group of eight gives 28 pairs for eight encodings.
    """

    examples: Examples
    sentences: pa.Array
    """Starts with the sentences of `examples`."""
    vectors: np.ndarray
    nearest: np.ndarray

    @classmethod
    def of(cls, examples: Examples, sentences: pa.Array, vectors: torch.Tensor) -> "Neighbourhoods":
        count = min(NEIGHBOURS, len(vectors))
        nearest = [(block @ vectors.T).topk(count).indices.int() for block in vectors.split(1024)]
        return cls(examples, sentences, vectors.cpu().numpy(), torch.cat(nearest).cpu().numpy())

    def batches(self, size: int, random: np.random.Generator) -> list[Batch]:
        """A batch of groups holds as many sentences as one of `size` pairs."""
        groups = self._groups(random)
        lengths = word_counts(self.sentences)[groups].max(axis=1)
        chosen = batches_of_like_length(lengths, -(-2 * size // GROUP), random)
        batches = [*(self._batch(groups[rows]) for rows in chosen), *self.examples.batches(size, random)]
        return [batches[place] for place in random.permutation(len(batches))]

    def contents(self) -> list[np.ndarray]:
        return [*self.examples.contents(), hash_texts(self.sentences), self.vectors]

    def _groups(self, random: np.random.Generator) -> np.ndarray:
        """About as many sentences an epoch as there are in all."""
        total, width = self.nearest.shape
        centres = random.permutation(total)[: -(-total // GROUP)]
        # Ranks are even on a log scale: close rewrites are as common as loosely related sentences.
        ranks = (width ** random.random((len(centres), GROUP - 1))).astype(int).clip(max=width - 1)
        return np.column_stack([centres, self.nearest[centres[:, None], ranks]])

    def _batch(self, groups: np.ndarray) -> Batch:
        left, right = np.triu_indices(GROUP, 1)
        strangers = np.roll(groups, 1, axis=0)
        a = np.hstack([groups[:, left], groups[:, ::2]]).ravel()
        b = np.hstack([groups[:, right], strangers[:, ::2]]).ravel()
        return Batch(a, b, np.einsum("ij,ij->i", self.vectors[a], self.vectors[b]).clip(0, 1))
