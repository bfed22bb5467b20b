"""Cells for a corpus, and the task in which each bucket is joined."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import safetensors.numpy

from sts_encoder.neighbours import SMALL_PARTITION, Cells, Layout, training_size
from sts_encoder.spark.cluster import Cluster, Step
from sts_encoder.spark.mail import Inbox, Mail, beside, packed, scatter, scramble, spread, unpacked, values
from sts_encoder.spark.nodes import Nodes, lowest
from sts_encoder.spark.work import Work

_FILE = "routing.safetensors"
_ONE_CELL = np.array([0.0, 1.0])


@dataclass(frozen=True)
class Routing:
    """Cells lie side by side on a line from 0 to 1, each as long as its share of the rows, between `edges`.

    Tasks get equal stretches of the line. Neighbouring cells thus share a task, which a row needs to visit
    only once, and a hot cell spans several tasks, which share its rows and all get its visitors.
    """

    layout: Layout
    edges: np.ndarray

    def save(self, work: Work) -> None:
        cells = self.layout.cells.arrays() if self.layout.cells else {}
        arrays = {"large_keys": self.layout.large_keys, "edges": self.edges, **cells}
        with work.writing(_FILE) as file:
            safetensors.numpy.save_file(arrays, file)

    @classmethod
    def load(cls, work: Work) -> Self:
        with work.place(_FILE).open() as file:
            arrays = safetensors.numpy.load(file.read())
        large_keys, edges = arrays.pop("large_keys"), arrays.pop("edges")
        return cls(Layout(Cells(**arrays) if arrays else None, large_keys), edges)

    def send(self, table: pa.Table, probes: int, width: int, *, lives: bool, visits: bool) -> Iterator[Mail]:
        """Sends nodes with their routes: as `homes` where they live, and as `visitors` elsewhere."""
        keys = values(table, "key")
        routes = self.layout.route(unpacked(table), keys, probes if visits else min(probes, 1))
        table = beside(table.drop_columns(["hash", "group", "guard"]), route=packed(routes))
        line = (self.edges if probes else _ONE_CELL) * width
        firsts = np.minimum(line[:-1].astype(np.int64), width - 1)
        lasts = np.clip(np.ceil(line[1:]).astype(np.int64) - 1, firsts, width - 1)
        large = np.flatnonzero(np.isin(keys, self.layout.large_keys))
        homes, cells = spread(keys, width), routes[large, 0]
        spots = line[cells] + np.diff(line)[cells] * (scramble(values(table, "node")[large]) / 2**64)
        homes[large] = np.clip(spots.astype(np.int64), firsts[cells], lasts[cells])
        if lives:
            yield from scatter("homes", table, homes, width)
        if visits:
            rows, probed = np.nonzero(routes[large] >= 0)
            cells = routes[large[rows], probed]
            rows, tasks = _each_task_once(large[rows], firsts[cells], lasts[cells], width)
            away = tasks != homes[rows]
            rows, tasks = rows[away], tasks[away]
            if not lives:
                rows, tasks = np.concatenate([rows, np.arange(len(table))]), np.concatenate([tasks, homes])
            yield from scatter("visitors", table, tasks, width, rows)


def fit_routing(nodes: Nodes, exact: bool, cluster: Cluster) -> None:
    """Finds the large keys and trains cells for them, as `Layout.fit` does, and saves the routing."""
    large_keys, rows = np.zeros(0, np.uint64), 0
    if nodes.total > SMALL_PARTITION:
        steps = Step(nodes.width, partial(_count_keys, nodes)), Step(nodes.width, _keep_large_keys)
        large = cluster.run(*steps).read("large")
        large_keys, rows = np.sort(values(large, "key")), int(values(large, "rows_sum").sum())
    if exact or not rows:
        Routing(Layout(None, large_keys), _ONE_CELL).save(nodes.work)
        return
    cluster.run(
        Step(nodes.width, partial(_offer_training, nodes, large_keys, rows)),
        Step(1, partial(_train, nodes.work, large_keys, rows)),
    )


def _each_task_once(
    rows: np.ndarray, firsts: np.ndarray, lasts: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs of a row and a task, from a range of tasks for each entry of `rows`."""
    spans = lasts - firsts + 1
    both = (rows * width + firsts - (spans.cumsum() - spans)).repeat(spans) + np.arange(spans.sum())
    both.sort()
    return np.divmod(both[np.diff(both, prepend=-1) > 0], width)


def _count_keys(nodes: Nodes, part: int, _: Inbox) -> Iterator[Mail]:
    keys, rows = np.unique(values(nodes.keys(part), "key"), return_counts=True)
    return scatter("counts", pa.table({"key": keys, "rows": rows}), spread(keys, nodes.width), nodes.width)


def _keep_large_keys(_: int, inbox: Inbox) -> Iterator[Mail]:
    totals = inbox.read("counts").group_by("key", use_threads=False).aggregate([("rows", "sum")])
    yield Mail(0, "large", totals.filter(values(totals, "rows_sum") > SMALL_PARTITION))


def _offer_training(nodes: Nodes, large_keys: np.ndarray, rows: int, part: int, _: Inbox) -> Iterator[Mail]:
    table = nodes.with_vectors(part)
    large = np.flatnonzero(np.isin(values(table, "key"), large_keys))
    yield Mail(0, "sample", lowest(table, nodes.quota(training_size(rows)), large))


def _train(work: Work, large_keys: np.ndarray, rows: int, _: int, inbox: Inbox) -> Sequence[Mail]:
    sample = unpacked(lowest(inbox.read("sample"), training_size(rows)))
    cells = Cells.train(sample, rows)
    sizes = np.bincount(cells.route(sample, 1)[:, 0], minlength=len(cells)) + 1
    Routing(Layout(cells, large_keys), np.concatenate([[0], sizes.cumsum() / sizes.sum()])).save(work)
    return ()
