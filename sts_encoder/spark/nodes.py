"""Distinct texts and their vectors, spread at random over the parts of a work folder."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sts_encoder.neighbours import Rows, lowest_hashes
from sts_encoder.pipeline.keys import combine_keys
from sts_encoder.spark.mail import addresses, beside, packed, place_of, unpacked, values
from sts_encoder.spark.work import Work


@dataclass(frozen=True)
class Nodes:
    """`counts` are by part. Against a reference nodes are not `grouped`; afterwards some have `leaked`."""

    work: Work
    counts: Sequence[int]
    grouped: bool = True
    leaked: bool = False

    @property
    def width(self) -> int:
        return len(self.counts)

    @property
    def total(self) -> int:
        return sum(self.counts)

    def save(self, part: int, rows: Rows, groups: np.ndarray) -> None:
        """`rows` are keyed by their guards."""
        self.work.save("keys", part, pa.table({"hash": rows.hashes, "group": groups, "guard": rows.keys}))
        self.work.save("vectors", part, pa.table({"vector": packed(rows.vectors)}))

    def keys(self, part: int) -> pa.Table:
        """`node`, `hash`, `group`, `guard`, and the `key` under which nodes may match."""
        table = self.work.load("keys", part)
        groups, guards = values(table, "group").copy(), values(table, "guard")
        if self.leaked:
            # In a group of its own a leaked node matches nothing more.
            leaks = place_of(values(self.work.load("leaks", part), "node"))
            groups[leaks] = combine_keys(groups[leaks], values(table, "hash")[leaks])
        keys = combine_keys(groups, guards) if self.grouped else guards
        return beside(table, node=addresses(part, len(table)), group=groups, key=keys)

    def with_vectors(self, part: int) -> pa.Table:
        return beside(self.keys(part), self.work.load("vectors", part))

    def texts(self, part: int) -> pa.Table:
        table = self.work.load("texts", part)
        return beside(table, node=addresses(part, len(table)))

    def quota(self, count: int) -> int:
        """How many of the `count` lowest hashes of all one part may hold: its share and six deviations."""
        share = count / self.width
        return min(count, math.ceil(share + 6 * math.sqrt(share)) + 16)


def as_rows(table: pa.Table, key: str = "key") -> Rows:
    return Rows(unpacked(table), values(table, key), values(table, "hash"))


def lowest(table: pa.Table, count: int, among: np.ndarray | None = None) -> pa.Table:
    return table.take(lowest_hashes(as_rows(table), count, among))
