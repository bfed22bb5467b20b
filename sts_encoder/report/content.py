"""What either engine hands to the report: plain values whose size does not grow with the corpus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

MAX_GROUPS = 50
MAX_MEMBERS = 12
MAX_PAIRS = 300


@dataclass(frozen=True)
class Row:
    id: object
    text: str


@dataclass(frozen=True)
class Member:
    """A removed row, with its score against the group's keeper."""

    id: object
    text: str
    score: float
    reason: str


@dataclass(frozen=True)
class Group:
    """`size` counts the keeper and all removed rows, of which `members` is a sample."""

    keeper: Row
    size: int
    members: Sequence[Member]


@dataclass(frozen=True)
class Pair:
    """In a merged pair, `a` was kept and `b` removed."""

    a: Row
    b: Row
    score: float


@dataclass(frozen=True)
class Report:
    """
    run: the content of run.json.
    reasons: the number of rows with each `reason`.
    removed_scores: the rows removed by a near match, by `floor(1000 * score)`.
    cluster_sizes: the number of clusters of each size.
    merged, apart, refused: pairs above the threshold, just below it, and stopped by the guard.
    guard_refusals: an estimate of all the matches that the guard stopped.
    """

    run: Mapping[str, Any]
    source: str
    reasons: Mapping[str, int]
    removed_scores: Mapping[int, int] = field(default_factory=dict)
    cluster_sizes: Mapping[int, int] = field(default_factory=dict)
    groups: Sequence[Group] = ()
    merged: Sequence[Pair] = ()
    apart: Sequence[Pair] = ()
    refused: Sequence[Pair] = ()
    guard_refusals: int | None = None
