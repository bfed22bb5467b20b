"""The joins. Nodes travel to the tasks of the buckets that they visit, and matches travel back."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from sts_encoder.neighbours import Buckets, Nearest, Plan, bucket_labels, visits
from sts_encoder.spark.cluster import Cluster, Step
from sts_encoder.spark.mail import Inbox, Mail, beside, note, place_of, send_home, unpacked, values
from sts_encoder.spark.nodes import Nodes
from sts_encoder.spark.recall import best_of_each
from sts_encoder.spark.routing import Routing

# A task holds the nodes that live in it, and streams its visitors past them.
VISITOR_BYTES = 128 << 20


def self_join(nodes: Nodes, threshold: float, plan: Plan, cluster: Cluster) -> dict[str, int]:
    """Returns the numbers of `pairs`, of `matched` nodes and of `dense` ones, having saved by part:

    `pairs`: nodes `a` and `b` and their `score`, in one or both directions, but never from a dense `a`.
    `matched`: each `node` that is in a pair, and whether it is `dense`.
    """
    notes = cluster.run(
        Step(nodes.width, partial(_route, nodes, plan.probes)),
        Step(nodes.width, partial(_join, threshold, plan.limit, nodes.width)),
        Step(nodes.width, partial(_save_pairs, nodes, plan.limit)),
    ).notes()
    totals: Counter[str] = Counter()
    for each in notes:
        totals.update(each)
    return dict(totals)


def cross_join(queries: Nodes, base: Nodes, threshold: float, plan: Plan, cluster: Cluster) -> None:
    """Saves `leaks` by part: each `node` that matches, and its best match's `id`, `text` and `score`."""
    width = max(queries.width, base.width)
    cluster.run(
        Step(queries.width + base.width, partial(_route_across, queries, base, plan.probes, width)),
        Step(width, partial(_join_across, threshold, queries.width)),
        Step(queries.width, partial(_save_leaks, queries)),
    )


def _route(nodes: Nodes, probes: int, part: int, _: Inbox) -> Iterator[Mail]:
    return Routing.load(nodes.work).send(
        nodes.with_vectors(part), probes, nodes.width, lives=True, visits=True
    )


def _join(threshold: float, limit: int, width: int, _: int, inbox: Inbox) -> Iterator[Mail]:
    homes = inbox.read("homes")
    buckets, residents = _buckets_of(homes), values(homes, "node")
    found, counted = [], []
    for guests in chain([homes], inbox.stream("visitors", VISITOR_BYTES)):
        nodes, counts = values(guests, "node"), np.zeros(len(guests), np.int32)
        pairs = buckets.within(unpacked(guests), *_visits_of(guests), threshold, limit, counts)
        found.append(beside(a=nodes[pairs.a], b=residents[pairs.b], score=pairs.score))
        counted.append(beside(node=nodes, count=counts).filter(counts > 0))
        visited = residents[np.unique(pairs.b)]
        counted.append(beside(node=visited, count=np.zeros(len(visited), np.int32)))
    yield from send_home("pairs", pa.concat_tables(found).combine_chunks(), "a", width)
    yield from send_home("counts", pa.concat_tables(counted).combine_chunks(), "node", width)


def _save_pairs(nodes: Nodes, limit: int, part: int, inbox: Inbox) -> Iterator[Mail]:
    counts = inbox.read("counts")
    places = place_of(values(counts, "node"))
    is_dense = np.bincount(places, values(counts, "count"), nodes.counts[part]) > limit
    kept = (each.filter(~is_dense[place_of(values(each, "a"))]) for each in inbox.stream("pairs"))
    pairs, matched = pa.concat_tables(kept), np.unique(values(counts, "node"))
    nodes.work.save("pairs", part, pairs)
    nodes.work.save("matched", part, beside(node=matched, dense=is_dense[place_of(matched)]))
    yield note(pairs=len(pairs), matched=len(matched), dense=int(is_dense.sum()))


def _route_across(
    queries: Nodes, base: Nodes, probes: int, width: int, task: int, _: Inbox
) -> Iterator[Mail]:
    routing, part = Routing.load(base.work), task - queries.width
    if task < queries.width:
        return routing.send(queries.with_vectors(task), probes, width, lives=False, visits=True)
    table = beside(base.with_vectors(part), base.texts(part).select(["rank", "id", "text"]))
    return routing.send(table, probes, width, lives=True, visits=False)


def _join_across(threshold: float, width: int, _: int, inbox: Inbox) -> Iterator[Mail]:
    # Of two equal matches the earlier row wins.
    homes = inbox.read("homes").sort_by("rank")
    buckets, names = _buckets_of(homes), homes.select(["rank", "id", "text"])
    for guests in inbox.stream("visitors", VISITOR_BYTES):
        nearest = Nearest(len(guests), 1, threshold)
        buckets.improve(nearest, unpacked(guests), *_visits_of(guests))
        best = nearest.pairs()
        leaks = beside(names.take(best.b), node=values(guests, "node")[best.a], score=best.score)
        yield from send_home("leaks", leaks, "node", width)


def _save_leaks(queries: Nodes, part: int, inbox: Inbox) -> Sequence[Mail]:
    queries.work.save("leaks", part, best_of_each(inbox.read("leaks"), "node", "rank"))
    return ()


def _buckets_of(homes: pa.Table) -> Buckets:
    labels = bucket_labels(values(homes, "key"), unpacked(homes, "route", np.int32)[:, 0])
    return Buckets.group(unpacked(homes), np.arange(len(homes)), labels)


def _visits_of(guests: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Whole routes: visits to the buckets of other tasks find nothing here."""
    return visits(values(guests, "key"), unpacked(guests, "route", np.int32))
