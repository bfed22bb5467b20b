"""The keys of a `kind = "multilingual"` recipe. conf/multilingual.toml explains their values."""

from dataclasses import dataclass, field
from typing import Literal

from sts_encoder.errors import InputError
from sts_encoder.training.distil.settings import Schedule, TextSource


@dataclass(frozen=True)
class Words:
    rows: int = 210_000
    lexicon: int = 330_000
    correctable: int = 60_000
    temperature: float = 0.08
    frequency_prior: float = 0.005
    linear_share: float = 0.6


@dataclass(frozen=True)
class Translating:
    pairs_per_step: int = 256
    vector_weight: float = 1.0
    contrast_weight: float = 0.1
    distance_weight: float = 4.0


@dataclass(frozen=True)
class Edits:
    triples_per_step: int = 32
    weight: float = 0.03
    english_triples_per_step: int = 16
    english_weight: float = 0.015


@dataclass(frozen=True)
class Polish:
    """A short second schedule, which adds greetings and thanks."""

    schedule: Schedule
    triples_per_step: int = 64
    weight: float = 0.06


@dataclass(frozen=True)
class Recipe:
    kind: Literal["multilingual"]
    base: str
    teacher: str
    threshold: float
    boundary: float
    languages: tuple[str, ...]
    translations: str
    """The path of each language's file, with `{}` for the language."""
    english: tuple[TextSource, ...]
    schedule: Schedule
    repeats: dict[str, int] = field(default_factory=dict)
    """How much likelier than others the rows of a `source` are to be drawn."""
    words: Words = field(default_factory=Words)
    translating: Translating = field(default_factory=Translating)
    edits: Edits = field(default_factory=Edits)
    polish: Polish | None = None
    dev: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (0 < self.threshold <= 1 and 0 < self.boundary < 1):
            raise InputError(
                f"threshold and boundary lie between 0 and 1, not {self.threshold} and {self.boundary}"
            )
        if not (self.languages and self.english):
            raise InputError("languages and english each need at least one entry")
