"""`--state` on Spark. The state stays with the driver; the cluster encodes and matches."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.neighbours import Join, Pairs, Rows, exact_nearest
from sts_encoder.progress import Advance, Progress
from sts_encoder.spark.cluster import Cluster, Step
from sts_encoder.spark.join import self_join
from sts_encoder.spark.mail import (
    Inbox,
    Mail,
    array,
    beside,
    packed,
    part_of,
    place_of,
    spread,
    unpacked,
    values,
)
from sts_encoder.spark.nodes import Nodes, as_rows
from sts_encoder.spark.recall import plan_self_join
from sts_encoder.spark.shipping import ShippedModel
from sts_encoder.spark.work import Work


@dataclass(frozen=True)
class NightEngine:
    """A `state.Engine`. What it is given and what it gives back pass through the work folder."""

    cluster: Cluster
    work: Work
    _calls: Iterator[int] = field(default_factory=itertools.count)

    def encode(
        self, batches: Iterable[pa.Array], encoder: Encoder, out: np.ndarray, advance: Advance
    ) -> None:
        work, start = self._new_work(), 0
        count = _save_all(work, ({"texts": beside(text=texts)} for texts in batches))
        if count:
            self.cluster.run(Step(count, partial(_encode, self.cluster.ship(encoder), work)))
        for part in range(count):
            vectors = unpacked(work.load("vectors", part))
            out[start : start + len(vectors)] = vectors
            start += len(vectors)
            advance(len(vectors))

    def self_join(self, rows: Rows, threshold: float, *, exact: bool, progress: Progress) -> Join:
        width = self.cluster.sizing().width(len(rows))
        tasks = spread(rows.hashes ^ rows.keys, width)
        order, counts = np.argsort(tasks, kind="stable"), np.bincount(tasks, minlength=width)
        nodes, starts = Nodes(self._new_work(), counts.tolist()), counts.cumsum() - counts
        for part, members in enumerate(np.split(order, starts[1:])):
            nodes.save(part, rows.take(members), np.zeros(len(members), np.uint64))
        plan = plan_self_join(nodes, threshold, exact, self.cluster, progress)
        with progress.stage("join"):
            self_join(nodes, threshold, plan, self.cluster)

        def rows_of(table: pa.Table, column: str) -> np.ndarray:
            return order[starts[part_of(values(table, column))] + place_of(values(table, column))]

        pairs, matched = (
            pa.concat_tables(nodes.work.load(name, part) for part in range(width))
            for name in ("pairs", "matched")
        )
        found = Pairs(rows_of(pairs, "a"), rows_of(pairs, "b"), values(pairs, "score"))
        return Join(found.undirected(), np.sort(rows_of(matched.filter(matched["dense"]), "node")), plan)

    def nearest(self, pieces: Iterable[tuple[Rows, Rows]], threshold: float) -> Iterator[Pairs]:
        work = self._new_work()
        count = _save_all(
            work, ({"queries": _as_table(queries), "base": _as_table(base)} for queries, base in pieces)
        )
        if count:
            self.cluster.run(Step(count, partial(_find_nearest, threshold, work)))
        for part in range(count):
            best = work.load("nearest", part)
            yield Pairs(*(values(best, name).copy() for name in ("a", "b", "score")))

    def _new_work(self) -> Work:
        return self.work / str(next(self._calls))


def _save_all(work: Work, parts: Iterable[dict[str, pa.Table]]) -> int:
    count = 0
    for count, tables in enumerate(parts, 1):
        for name, table in tables.items():
            work.save(name, count - 1, table)
    return count


def _as_table(rows: Rows) -> pa.Table:
    return beside(vector=packed(rows.vectors), key=rows.keys, hash=rows.hashes)


def _encode(model: ShippedModel, work: Work, part: int, _: Inbox) -> Sequence[Mail]:
    vectors = model.load().encode_normalised(array(work.load("texts", part), "text"))
    work.save("vectors", part, beside(vector=packed(vectors)))
    return ()


def _find_nearest(threshold: float, work: Work, part: int, _: Inbox) -> Sequence[Mail]:
    best = exact_nearest(as_rows(work.load("queries", part)), as_rows(work.load("base", part)), threshold, 1)
    work.save("nearest", part, beside(a=best.a, b=best.b, score=best.score))
    return ()
