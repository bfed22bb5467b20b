"""Brings rows to the blocks of their buckets. Behind a sieve, few need bring more than a code."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.lib.recfunctions import repack_fields

from sts_encoder import neighbours as nb
from sts_encoder.neighbours.sieve import Sieve, as_vectors
from sts_encoder.spark.engine.routing import Routing, head_type
from sts_encoder.spark.runtime.cluster import Batches, Plan, in_tables
from sts_encoder.spark.runtime.columns import Batch, Columns, packed, unpacked, values
from sts_encoder.spark.runtime.shipping import Shipped
from sts_encoder.spark.runtime.shuffle import Kinds, bundled, shuffled_records
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work

# A task holds the rows that live in its block, and streams its visitors past them so many bytes at a time.
STREAMED_BYTES = 64 << 20
SCANNED_BYTES = 6 << 20  # of a saved table; no more than a batch of it, which then needs no copy

_SENT_AT_ONCE = 16384
_MOST_MATCHED = 1 / 3  # of the rows; past it, so many pass the sieve that it saves nothing
_HOME, _VISITOR = range(2)
_PASSED = "a block kind content"  # the content is a head

# Of a block's homes without their vectors, their buckets, and its visitors.
Search = Callable[[np.ndarray, nb.Buckets, Iterator[np.ndarray]], Iterator[Columns]]


class Party(NamedTuple):
    """A table, and whether its rows live in their home buckets, and visit others."""

    table: Table
    lives: bool
    visits: bool


@dataclass(frozen=True)
class Blocks:
    """One party that lives and visits, or one that lives and one that visits. `sample` has some vectors."""

    parties: Sequence[Party]
    key: str
    routing: Shipped[Routing]
    probes: int
    sample: np.ndarray
    work: Work

    @property
    def width(self) -> int:
        return self.work.sizing.width(max(each.table.rows for each in self.parties))

    def searched(
        self, search: Search, threshold: float, matched: float, limit: int, streamed: int = STREAMED_BYTES
    ) -> Plan:
        """`search` may miss the rows that score `threshold` with none in the block.

        `matched` is the share of the visitors that have a match, and `limit` bounds a sieve's pairs for each.
        """
        if not self._sieve_pays(matched):
            return self._in_blocks(self._sent(np.asarray), self.sample, lambda _: search, streamed)
        sieve, homes_visit = Sieve.fit(self.sample, threshold), len(self.parties) == 1
        sifted = self._in_blocks(
            self._sent(sieve.codes),
            sieve.codes(self.sample[:1]),
            lambda block: partial(_sift, sieve, limit, homes_visit, block),
            streamed * sieve.width // self.sample[0].nbytes,
        )
        passed = self.work.save("join", sifted, _PASSED)
        sent = [_with_vectors(party, passed, head_type(self.probes)) for party in self.parties]
        return self._in_blocks(sent, self.sample, lambda _: search, streamed)

    def _sieve_pays(self, matched: float) -> bool:
        tables = [each.table for each in self.parties]
        is_large = max(each.rows for each in tables) > self.work.sizing.rows_per_task
        # To find some rows of a table that is in no order, Spark would shuffle all.
        return is_large and matched < _MOST_MATCHED and all(each.starts for each in tables)

    def _sent(self, coded: Callable[[np.ndarray], np.ndarray]) -> list[Plan]:
        key, routing, probes, width = self.key, self.routing, self.probes, self.width

        def send(lives: bool, visits: bool, batches: Batches) -> Iterator[Columns]:
            for table in in_tables(batches, SCANNED_BYTES):
                heads = routing.get().heads(table, key, probes, visits=visits)
                own = records(heads, coded(unpacked(table)))
                homes, rows, blocks = routing.get().blocks(heads, probes, width, visits=visits)
                yield from _bundles(own, np.arange(len(own)), homes, _HOME if lives else _VISITOR)
                yield from _bundles(own, rows, blocks, _VISITOR)

        return [
            table.scan(routing.get().columns(key, visits=visits)).map(partial(send, lives, visits))
            for table, lives, visits in self.parties
        ]

    def _in_blocks(
        self, sent: list[Plan], example: np.ndarray, search_of: Callable[[int], Search], streamed: int
    ) -> Plan:
        def run(blocks: Iterator[tuple[int, Kinds]]) -> Iterator[Columns]:
            for number, roles in blocks:
                role, arrays = next(roles)
                if role == _HOME:
                    homes, buckets = housed(list(arrays))
                    yield from search_of(number)(
                        homes, buckets, chain.from_iterable(each for _, each in roles)
                    )

        kind = _record_type(head_type(self.probes), example)
        return shuffled_records(sent, kind, self.width, streamed).map(run)


def records(heads: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Rows as they are shuffled. A `vector` may be a code."""
    whole = np.empty(len(heads), _record_type(heads.dtype, vectors))
    whole[list(heads.dtype.names or ())], whole["vector"] = heads, vectors
    return whole


def housed(arrays: list[np.ndarray]) -> tuple[np.ndarray, nb.Buckets]:
    """The heads of the records, and their buckets. By node, so that the earlier of equals wins."""
    homes = np.concatenate(list(map(_heads, arrays)))
    order = np.argsort(homes["node"])
    vectors = np.empty((len(homes), *arrays[0]["vector"].shape[1:]), np.float16)
    ends = np.cumsum(list(map(len, arrays)))
    for each, places in zip(arrays, np.split(np.argsort(order), ends[:-1]), strict=True):
        vectors[places] = as_vectors(each["vector"])
    homes = homes[order]
    labels = nb.bucket_labels(homes["key"], homes["route"][:, 0])
    return homes, nb.Buckets.group(vectors, np.arange(len(homes)), labels)


def visits_of(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole routes: visits to the buckets of other blocks find nothing here."""
    return nb.visits(queries["key"], queries["route"])


def _record_type(head: np.dtype, vectors: np.ndarray) -> np.dtype:
    return np.dtype([*head.descr, ("vector", vectors.dtype, vectors.shape[1:])])


def _heads(records: np.ndarray) -> np.ndarray:
    return repack_fields(records[["node", "key", "route"]])


def _bundles(records: np.ndarray, rows: np.ndarray, blocks: np.ndarray, role: int) -> Iterator[Columns]:
    order = np.argsort(blocks, kind="stable")
    for some in np.array_split(order, 1 + len(order) // _SENT_AT_ONCE) if len(order) else ():
        yield bundled(records.take(rows[some]), blocks[some], role)


def _sift(
    sieve: Sieve, limit: int, homes_visit: bool,
    block: int, homes: np.ndarray, buckets: nb.Buckets, visitors: Iterator[np.ndarray],
) -> Iterator[Columns]:  # fmt: skip
    def passed(heads: np.ndarray, role: int) -> Columns:
        return {"a": heads["node"].copy(), "block": block, "kind": role, "content": packed(heads)}

    passes = np.zeros(len(homes), bool)
    if homes_visit:
        passes[np.concatenate(sieve.sift(buckets, buckets.vectors, *visits_of(homes), limit))] = True
    for queries in visitors:
        own, theirs = sieve.sift(buckets, as_vectors(queries["vector"]), *visits_of(queries), limit)
        passes[theirs] = True
        yield passed(_heads(queries[own]), _VISITOR)
    yield passed(homes[passes], _HOME)


def _with_vectors(party: Party, passed: Table, head: np.dtype) -> Plan:
    """Sends the party's rows again, to the blocks in which they passed."""
    roles = [_HOME] * party.lives + [_VISITOR] * party.visits

    def send(rows: Batch) -> Iterator[Columns]:
        own = records(unpacked(rows, "content", head)[:, 0], unpacked(rows))
        for role in roles:
            some = np.flatnonzero(values(rows, "kind") == role)
            yield from _bundles(own, some, values(rows, "block")[some], role)

    marks = passed.scan(_PASSED).each(lambda rows: rows.filter(np.isin(values(rows, "kind"), roles)))
    found = party.table.joined("vector", [marks], _PASSED, "a")
    return found.map(lambda tables: chain.from_iterable(map(send, tables)))
