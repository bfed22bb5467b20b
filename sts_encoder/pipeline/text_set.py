"""Distinct texts, as the local engine passes them from stage to stage."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import pyarrow as pa

from sts_encoder.neighbours import Rows
from sts_encoder.pipeline.keys import combine_keys


class TextSource(Protocol):
    def take(self, rows: np.ndarray) -> pa.LargeStringArray: ...

    def sizes(self, rows: np.ndarray) -> np.ndarray:
        """In bytes."""


@dataclass(frozen=True)
class TextSet:
    """Texts numbered in keep order: text `i` is row `rows[i]` of `source`. `encode` adds keys and vectors.

    A subset shares its whole set's arrays and numbers, and names its `members`.
    """

    source: TextSource
    rows: np.ndarray
    hashes: np.ndarray
    groups: np.ndarray
    keys: np.ndarray | None = None
    vectors: np.ndarray | None = None
    members: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def numbers(self) -> np.ndarray:
        return np.arange(len(self)) if self.members is None else self.members

    def subset(self, members: np.ndarray) -> Self | None:
        return replace(self, members=members) if len(members) else None

    def shares_numbers(self, other: "TextSet") -> bool:
        return self.rows is other.rows

    def texts(self, numbers: np.ndarray) -> pa.LargeStringArray:
        return self.source.take(self.rows[numbers])

    def for_join(self, *, grouped: bool = True) -> Rows:
        """The members, under the keys that they must share to match."""
        if self.vectors is None or self.keys is None:
            raise ValueError("these texts were not encoded")
        rows = Rows(self.vectors, combine_keys(self.groups, self.keys) if grouped else self.keys, self.hashes)
        return rows if self.members is None else rows.take(self.members)
