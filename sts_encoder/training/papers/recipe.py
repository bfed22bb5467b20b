"""A `kind = "siamese"` recipe, as docs/papers.md describes it. Pairs and corpora lie under `--data`."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from sts_encoder.encoder.siamese.network import Architecture
from sts_encoder.errors import InputError
from sts_encoder.evaluation import PairColumns
from sts_encoder.training.papers.schedule import Schedule

MAY_BE_ZERO = ("seed", "common", "edited_sentences", "patience", "floor", "memory_bias")


@dataclass(frozen=True)
class Data(PairColumns):
    train: Path
    dev: Path


@dataclass(frozen=True)
class Words:
    corpus: tuple[Path, ...] = ()
    """Its words join the vocabulary. Without `--vectors` or a teacher, skip-gram learns from it."""
    common: int = 50_000
    """So many words from the top of the vector file join the vocabulary too."""
    length: float = 2.5
    centre: bool = False
    """Takes away what all vectors share, which would otherwise pile up in the state with each word."""
    tune: bool = False
    add_skip_gram: bool = False
    """Sets skip-gram vectors beside those of `--vectors`."""
    skip_gram_size: int = 300
    skip_gram_epochs: int = 5


@dataclass(frozen=True)
class Augmentation:
    pairs: int
    wordnet: Path = Path("/usr/share/wordnet")


@dataclass(frozen=True)
class Pretraining(PairColumns):
    pairs: Path
    training: Schedule


@dataclass(frozen=True)
class Teaching:
    """A transformer, tuned on the training pairs, labels further pairs for the network's own training."""

    model: str
    training: Schedule
    edited_sentences: int = 0
    seed: int | None = None
    """In place of the recipe's, so that runs with different seeds share one teacher."""
    bfloat16: bool = False
    """Faster where the processor has such arithmetic, and much slower where it has not."""


@dataclass(frozen=True)
class Recipe:
    data: Data
    training: Schedule
    kind: Literal["siamese"] = "siamese"
    seed: int = 1
    floor: float = 0.0
    """The score that the lowest label is trained towards."""
    network: Architecture = field(default_factory=Architecture)
    words: Words = field(default_factory=Words)
    augmentation: Augmentation | None = None
    pretraining: Pretraining | None = None
    teacher: Teaching | None = None

    def __post_init__(self) -> None:
        problems = list(_out_of_range(asdict(self), ""))
        if self.floor >= 1:
            problems.append(f"floor must be below 1, not {self.floor}")
        if problems:
            raise InputError("; ".join(problems))


def _out_of_range(table: dict[str, Any], prefix: str) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _out_of_range(value, f"{prefix}{key}.")
        elif type(value) in (int, float) and not (
            0 < value < math.inf or (value == 0 and key in MAY_BE_ZERO)
        ):
            yield f"{prefix}{key} must be {'0 or more' if key in MAY_BE_ZERO else 'above 0'}, not {value}"
