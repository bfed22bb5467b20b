"""Both linkages on the cluster: each component is linked in one task, by the local engine's function."""

import itertools
import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from sts_encoder.neighbours import Join, Pairs, Plan, Rows
from sts_encoder.pipeline.decisions import EXACT, NEAR, pairs_table
from sts_encoder.pipeline.linkage import Links, deciding_pairs, link
from sts_encoder.spark.cluster import Cluster, Sizing, Step
from sts_encoder.spark.components import label_components, labels_after
from sts_encoder.spark.mail import (
    Inbox,
    Mail,
    array,
    beside,
    note,
    place_of,
    scatter,
    send_home,
    spread,
    unpacked,
    values,
)
from sts_encoder.spark.nodes import Nodes
from sts_encoder.spark.parts import PartedTable, PartWriter


@dataclass(frozen=True)
class Linker:
    """Saves `verdicts` by part, for the nodes that share a cluster, and writes the table of `pairs`."""

    nodes: Nodes
    linkage: str
    threshold: float
    plan: Plan
    sizing: Sizing
    pairs: PartedTable

    def run(
        self, found: dict[str, int], text_bytes: float, dimensions: int, cluster: Cluster
    ) -> dict[str, int]:
        """`found` is what the join counted. Returns the numbers of `pairs` and of `escaped` cells."""
        links, limit = found["pairs"] + found["dense"], self.sizing.pairs_per_task
        vectors = found["matched" if self.linkage == "connected" else "dense"]
        size = found["matched"] * text_bytes + vectors * 2 * dimensions
        # Components are dealt out by hash, so aim at half of what a task can take.
        load = max(links / limit, size / self.sizing.bytes_per_task)
        width = 1 if load <= 1 else math.ceil(2 * load)
        rounds = label_components(self.nodes, links, limit, cluster) if width > 1 else 0
        notes = cluster.run(
            Step(self.nodes.width, partial(self._send, rounds, width)),
            Step(width, self._link),
            Step(self.nodes.width, self._save),
        ).notes()
        return {name: sum(each[name] for each in notes) for name in ("pairs", "escaped")}

    def _send(self, rounds: int, width: int, part: int, _: Inbox) -> Iterator[Mail]:
        matched, pairs = (self.nodes.work.load(name, part) for name in ("matched", "pairs"))
        names, tasks = values(matched, "node"), spread(labels_after(rounds, self.nodes, part), width)
        table = beside(self.nodes.texts(part), self.nodes.keys(part)).drop_columns(["group", "guard"])
        yield from scatter("nodes", beside(table.take(place_of(names)), matched), tasks, width)
        yield from scatter("pairs", pairs, tasks[np.searchsorted(names, values(pairs, "a"))], width)
        needed = values(matched, "dense") | (self.linkage == "connected")
        if needed.any():
            vectors = self.nodes.with_vectors(part).select(["node", "vector"])
            yield from scatter("vectors", vectors, tasks[needed], width, place_of(names[needed]))

    def _link(self, task: int, inbox: Inbox) -> Iterator[Mail]:
        graph = _Graph(inbox)
        schema = pairs_table(graph.ids, Pairs.concat([])).schema
        with self.pairs.part(task, schema) as writer:
            links, count = self._link_in_rounds(graph, writer)
        yield from send_home("verdicts", _verdicts(graph.nodes, links), "node", self.nodes.width)
        yield note(pairs=count, escaped=writer.escaped_cells)

    def _link_in_rounds(self, graph: "_Graph", writer: PartWriter) -> tuple[Links, int]:
        """Takes the pairs in keep order, as many at a time as fit, and carries on only those that decided."""
        rows, is_dense = graph.rows(), values(graph.nodes, "dense")
        deciding, count = Pairs.concat([]), 0
        for stop, listed in graph.rounds(self.sizing.pairs_per_task):
            writer.write(pairs_table(graph.ids, listed))
            count += len(listed)
            join = Join(Pairs.concat([deciding, listed]), np.flatnonzero(is_dense[:stop]), self.plan)
            pairs = deciding_pairs(rows, join, self.linkage, self.threshold)
            links = link(len(rows), pairs, self.linkage)
            removed = np.flatnonzero(links.keeper != np.arange(len(rows)))
            deciding = Pairs(links.via[removed], removed, links.score[removed])
        unlisted = pairs.take(is_dense[pairs.a] & is_dense[pairs.b])
        writer.write(pairs_table(graph.ids, unlisted))
        return links.scored_against_keepers(rows.vectors), count + len(unlisted)

    def _save(self, part: int, inbox: Inbox) -> Sequence[Mail]:
        self.nodes.work.save("verdicts", part, inbox.read("verdicts"))
        return [note(**each) for each in inbox.notes()]


class _Graph:
    """Some whole components, with `nodes` numbered in keep order. Pairs and vectors stay on disk."""

    def __init__(self, inbox: Inbox) -> None:
        table = inbox.read("nodes")
        order = np.argsort(values(table, "rank"))
        self._inbox, self._names, self._numbers = inbox, values(table, "node"), np.argsort(order)
        self.nodes = table.take(order)
        self.ids = array(self.nodes, "id")

    def rows(self) -> Rows:
        """With the vectors that were sent, and zeros that take no room for the others."""
        vectors = None
        for table in self._inbox.stream("vectors") if "vectors" in self._inbox else ():
            sent = unpacked(table)
            if vectors is None:
                with tempfile.TemporaryFile() as file:
                    vectors = np.memmap(file, np.float16, "w+", shape=(len(self.nodes) + 1, sent.shape[1]))[
                        :-1
                    ]
            vectors[self._number(table, "node")] = sent
        filled = np.zeros((len(self.nodes), 1), np.float16) if vectors is None else vectors
        return Rows(filled, values(self.nodes, "key"), values(self.nodes, "hash"))

    def rounds(self, limit: int) -> Iterator[tuple[int, Pairs]]:
        """At least one round: a node's number, and the further pairs that end before it."""
        ending = np.zeros(len(self.nodes), np.int64)
        for pairs in self._pairs():
            ending += np.bincount(pairs.b, minlength=len(ending))
        cuts = np.flatnonzero(np.diff(ending.cumsum() // limit)) + 1
        for start, stop in itertools.pairwise([0, *cuts, len(ending)]):
            chosen = (pairs.take((start <= pairs.b) & (pairs.b < stop)) for pairs in self._pairs())
            yield stop, Pairs.concat(chosen).undirected()

    def _pairs(self) -> Iterator[Pairs]:
        for table in self._inbox.stream("pairs"):
            a, b = self._number(table, "a"), self._number(table, "b")
            yield Pairs(np.minimum(a, b), np.maximum(a, b), values(table, "score"))

    def _number(self, table: pa.Table, column: str) -> np.ndarray:
        # Each part sends its nodes in order, so they arrive sorted.
        return self._numbers[np.searchsorted(self._names, values(table, column))]


def verdict_table(nodes: pa.Table, links: Links, chosen: np.ndarray) -> pa.Table:
    """What becomes of the rows of the `chosen` nodes. `size` counts the rows of their cluster."""
    keepers = links.keeper[chosen]
    sizes = np.bincount(links.keeper, values(nodes, "copies"), len(nodes)).astype(np.int64)
    return beside(
        node=nodes["node"].take(chosen),
        reason=np.where(keepers == chosen, EXACT, NEAR).astype(np.int8),
        kept_row=nodes["row"].take(keepers),
        kept_id=nodes["id"].take(keepers),
        via_id=nodes["id"].take(links.via[chosen]),
        match_text=nodes["text"].take(keepers),
        score=links.score[chosen],
        size=sizes[keepers],
    )


def _verdicts(nodes: pa.Table, links: Links) -> pa.Table:
    return verdict_table(nodes, links, np.flatnonzero(np.bincount(links.keeper)[links.keeper] > 1))
