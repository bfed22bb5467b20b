"""A new network that starts as the teacher's bag of words, so that training need only refine it."""

from collections.abc import Sequence

import numpy as np
import torch

from sts_encoder.encoder.network import GatedBiGru
from sts_encoder.encoder.shape import Shape
from sts_encoder.encoder.tokeniser import KIND_COUNT, Kind, Vocabulary
from sts_encoder.errors import InputError
from sts_encoder.progress import Progress
from sts_encoder.training.teacher import Teacher

PROJECTION_SAMPLE = 100_000
# How much a word tells, from the commonest level to the rarest: a coarse inverse document frequency.
RARITY_GAINS = np.array([0.2, 0.4, 0.6, 0.75, 0.9, 1.0, 1.0, 1.0])
# The weight of a word's pieces, of its spelling within its meaning, and of its spelling. The teacher's
# pieces say little about codes and other scripts, so there the spelling has to carry the word.
KIND_GAINS = {
    Kind.PUNCTUATION: (0.2, 0.0, 0.1),
    Kind.SYMBOL: (0.5, 0.4, 0.7),
    Kind.SMALL_NUMBER: (0.7, 0.2, 1.0),
    Kind.NUMBER: (0.7, 0.3, 2.0),
    Kind.DECIMAL: (0.5, 0.3, 1.0),
    Kind.SHORT_CODE: (0.7, 0.4, 1.5),
    Kind.CODE: (0.6, 1.6, 10.0),
    Kind.FOREIGN: (0.15, 1.0, 1.4),
    Kind.UNKNOWN: (0.8, 0.5, 1.4),
}
NAME_IDENTITY, NAME_SPELLING = 0.3, 1.4


def require_word_pieces(teacher: Teacher) -> None:
    if getattr(teacher.tokenizer.model, "continuing_subword_prefix", None) != "##":
        raise InputError(
            f"the teacher {teacher.name} has no WordPiece vocabulary: use it through `sts adapt`"
        )


def teacher_pieces(teacher: Teacher, progress: Progress) -> tuple[list[str], np.ndarray]:
    """The teacher's word pieces, and the vector that it gives each one alone."""
    tokenizer = teacher.tokenizer
    ids = {p: i for p, i in tokenizer.get_vocab().items() if not (p.startswith("[") and p.endswith("]"))}
    pieces, (start, end) = sorted(ids, key=ids.__getitem__), tokenizer.encode("").ids
    with progress.stage("pieces", len(pieces), "pieces") as advance:
        return pieces, teacher.encode_ids([[start, ids[piece], end] for piece in pieces], advance)


def principal_projection(vectors: np.ndarray, size: int, seed: int) -> np.ndarray:
    """The directions that hold most of the vectors, turned at random.

    The turn spreads every difference over all dimensions, which makes L1 follow Euclidean distance.
    """
    if size > vectors.shape[1]:
        raise InputError(f"network.meaning is {size}, but the teacher has only {vectors.shape[1]} dimensions")
    sample = vectors[:: len(vectors) // PROJECTION_SAMPLE + 1].astype(np.float32)
    directions = np.linalg.eigh(sample.T @ sample)[1][:, -size:]
    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(size, size)))[0]
    return (directions @ rotation).astype(np.float32)


def word_rows(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors without the direction that all lone words share."""
    centred = vectors - vectors.mean(axis=0, dtype=np.float32)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-6)


@torch.no_grad()
def new_student(shape: Shape, vocabulary: Vocabulary, rows: np.ndarray) -> GatedBiGru:
    network = GatedBiGru(shape, vocabulary)
    network.table.normal_(std=shape.meaning**-0.5)
    network.table[: len(rows), : shape.meaning] = torch.from_numpy(rows)
    network.table[: len(rows), shape.meaning :] = 0
    gains = np.zeros((KIND_COUNT, 3))
    gains[list(KIND_GAINS)] = list(KIND_GAINS.values())
    gains[Kind.WORD : Kind.NAME] = np.outer(RARITY_GAINS, [1, 0, 1])
    gains[Kind.NAME :] = np.outer(RARITY_GAINS, [1, NAME_IDENTITY, NAME_SPELLING])
    network.kind_gains.copy_(torch.from_numpy(gains))
    # Word vectors have unit length rather than unit variance, which the default scale assumes.
    network.project.weight.normal_(std=0.4)
    for small in _quiet_at_first(network):
        small *= 0.1
    return network


def silence_gru(network: GatedBiGru) -> None:
    """Leaves gates that see only their own word: a bag of words with the same tables and head."""
    states = slice(network.shape.meaning, network.shape.meaning + 2 * network.shape.hidden)
    mask = torch.ones_like(network.head_in.weight)
    mask[:, states] = 0
    network.gate_weight.requires_grad_(False).zero_()
    network.head_in.weight.data *= mask
    network.head_in.weight.register_hook(lambda gradient: gradient * mask.to(gradient.device))


def _quiet_at_first(network: GatedBiGru) -> Sequence[torch.Tensor]:
    weighing_gates = slice(6 * network.shape.hidden, 6 * network.shape.hidden + 2)
    return [
        *network.head_out.parameters(),
        network.project.weight[weighing_gates],
        network.gate_weight[:, :2],
    ]
