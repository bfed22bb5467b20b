"""The keys of a `kind = "judge"` recipe. conf/judge.toml explains their values."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sts_encoder.errors import InputError
from sts_encoder.training.judge.loop import Schedule
from sts_encoder.training.judge.network import Sizes


@dataclass(frozen=True)
class Teachers:
    similarity: str
    entailment: str
    words: str
    """A paraphrase model, which gives each word and phrase its second vector."""


@dataclass(frozen=True)
class Corpus:
    path: str
    count: int
    max_characters: int = 110
    min_characters: int = 12


@dataclass(frozen=True)
class FromCorpora:
    share: float
    corpora: tuple[Corpus, ...]


@dataclass(frozen=True)
class Made:
    share: float
    count: int


@dataclass(frozen=True)
class PairSource:
    path: str
    share: float
    rows: int | None = None
    reuse: int = 0
    """How many of its duplicates, and of its other pairs, are edited and strung into passages."""


@dataclass(frozen=True)
class Recipe:
    """A source's `share` is its weight among those that a batch is drawn from."""

    kind: Literal["judge"]
    encoder: str
    teachers: Teachers
    proposed: FromCorpora
    shortened: FromCorpora
    edited: FromCorpora
    situations: Made
    edited_paraphrases: Made
    passages: Made
    pairs: tuple[PairSource, ...] = ()
    dev: tuple[str, ...] = ()
    words: int = 30_000
    sense: int = 128
    labelled_share: float = 1.0
    """Of the proposed pairs, the share that the teachers label."""
    score_slope: float = 0.0
    wordnet: Path = Path("/usr/share/wordnet")
    network: Sizes = field(default_factory=Sizes)
    schedule: Schedule = field(default_factory=Schedule)

    def __post_init__(self) -> None:
        if self.sense < 16 or self.sense % 16 or self.words < 1:
            raise InputError(
                f"sense must be a multiple of 16 and words positive, not {self.sense} and {self.words}"
            )

    @property
    def paths(self) -> list[str]:
        corpora = [*self.proposed.corpora, *self.shortened.corpora, *self.edited.corpora]
        return sorted({*(each.path for each in corpora), *(each.path for each in self.pairs), *self.dev})
