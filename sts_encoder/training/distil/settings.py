"""The keys of a `kind = "distil"` recipe. conf/default.toml explains their values."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sts_encoder.encoder.shape import Shape
from sts_encoder.errors import InputError


@dataclass(frozen=True)
class TextSource:
    path: str
    rows: int | None = None
    max_characters: int = 200
    repeat: int = 1
    """How much likelier than others its texts are to start a group or be edited."""


@dataclass(frozen=True)
class PairSource:
    path: str
    use: Literal["duplicates", "entailment"]
    per_step: int
    weight: float


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float = 0.004
    table_rate: float = 0.02
    seed: int = 0

    def __post_init__(self) -> None:
        if self.steps < 1 or self.seed < 0:
            raise InputError(
                f"steps must be positive and seed not negative, not {self.steps} and {self.seed}"
            )


@dataclass(frozen=True)
class Imitation:
    groups_per_step: int = 128
    vector_weight: float = 1.0
    distance_weight: float = 4.0


@dataclass(frozen=True)
class Editing:
    triples_per_step: int = 64
    weight: float = 0.3
    records_per_step: int = 4
    record_weight: float = 0.03
    wordnet: Path = Path("/usr/share/wordnet")


@dataclass(frozen=True)
class Polish:
    """A short second schedule, which adds exchanges of related things to the edits."""

    schedule: Schedule
    triples_per_step: int = 40
    weight: float = 0.04
    edits_weight: float = 0.055
    """The other edits' weight meanwhile."""


@dataclass(frozen=True)
class Recipe:
    kind: Literal["distil"]
    teacher: str
    threshold: float
    boundary: float
    """The score that training puts between rewrites and near misses."""
    texts: tuple[TextSource, ...]
    schedule: Schedule
    extra_words: int = 24_000
    recurrent: bool = True
    """False silences the GRU, for the ablation."""
    network: Shape = field(default_factory=Shape)
    imitation: Imitation = field(default_factory=Imitation)
    edits: Editing | None = None
    polish: Polish | None = None
    pairs: tuple[PairSource, ...] = ()
    dev: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (0 < self.threshold <= 1 and 0 < self.boundary < 1):
            raise InputError(
                f"threshold and boundary lie between 0 and 1, not {self.threshold} and {self.boundary}"
            )
        if self.polish and not self.edits:
            raise InputError("polish needs an [edits] table too")
        if not self.texts:
            raise InputError("texts needs at least one source")
