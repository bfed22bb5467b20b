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
    use: Literal["duplicates", "entailment", "graded"]
    per_step: int
    weight: float
    boundary: float | None = None
    """For duplicates that are freer than the edits' rewrites: a lower boundary than the recipe's."""

    def __post_init__(self) -> None:
        if self.boundary is not None and not 0 < self.boundary < 1:
            raise InputError(f"the boundary of {self.path} lies between 0 and 1, not {self.boundary}")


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
class Variants:
    """Imitation among close variants of so many `texts`, beside that among neighbours."""

    texts: int
    imitation: Imitation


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
    base: str | None = None
    """A shipped model or a folder to go on from. `network` must then have its sizes."""
    keep: float = 0.0
    """The share of the starting weights that is averaged back in at the end. It undoes forgetting."""
    extra_words: int = 24_000
    """So many common words get a row of their own, beside the teacher's pieces or the base's rows."""
    recurrent: bool = True
    """False silences the GRU, for the ablation."""
    network: Shape = field(default_factory=Shape)
    imitation: Imitation = field(default_factory=Imitation)
    variants: Variants | None = None
    edits: Editing | None = None
    polish: Polish | None = None
    pairs: tuple[PairSource, ...] = ()
    dev: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not (0 < self.threshold <= 1 and 0 < self.boundary < 1):
            raise InputError(
                f"threshold and boundary lie between 0 and 1, not {self.threshold} and {self.boundary}"
            )
        if not 0 <= self.keep < 1:
            raise InputError(f"keep lies from 0 to below 1, not {self.keep}")
        if self.polish and not self.edits:
            raise InputError("polish needs an [edits] table too")
        if not self.texts:
            raise InputError("texts needs at least one source")
