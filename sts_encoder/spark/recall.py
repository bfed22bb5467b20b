"""Chooses how wide to probe: every part searches itself exactly for one sample, and the tallies add up."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sts_encoder.neighbours import (
    Pairs,
    Plan,
    choose_cross_plan,
    choose_plan,
    exact_nearest,
    sample_size,
    settle_plan,
    tally_matches,
    tally_pairs,
)
from sts_encoder.progress import Progress
from sts_encoder.spark.cluster import Cluster, Step, Task
from sts_encoder.spark.mail import Inbox, Mail, beside, note, packed, unpacked, values
from sts_encoder.spark.nodes import Nodes, as_rows, lowest
from sts_encoder.spark.routing import Routing, fit_routing


def plan_self_join(nodes: Nodes, threshold: float, exact: bool, cluster: Cluster, progress: Progress) -> Plan:
    tasks = partial(_tally, nodes, threshold), partial(_choose, nodes)
    return _plan(nodes, nodes, *tasks, exact, cluster, progress)


def plan_cross_join(
    queries: Nodes, base: Nodes, threshold: float, exact: bool, cluster: Cluster, progress: Progress
) -> Plan:
    tasks = partial(_offer_nearest, base, threshold), partial(_choose_across, base)
    return _plan(queries, base, *tasks, exact, cluster, progress)


def best_of_each(matches: pa.Table, query: str, tie: str, count: int = 1) -> pa.Table:
    """The `count` highest-scoring matches of each query, by query and then best first."""
    matches = matches.sort_by([(query, "ascending"), ("score", "descending"), (tie, "ascending")])
    queries = values(matches, query)
    return matches.filter(np.arange(len(queries)) - np.searchsorted(queries, queries) < count)


def _plan(
    queries: Nodes, base: Nodes, search: Task, choose: Task, exact: bool, cluster: Cluster, progress: Progress
) -> Plan:
    """Leaves the routing and the sample in the base's work folder."""
    size = sample_size(queries.total, base.total)

    def measure() -> dict[str, Any]:
        return cluster.run(
            Step(queries.width, partial(_offer_sample, queries, size)),
            Step(1, partial(_share_sample, base, size)),
            Step(base.width, search),
            Step(1, choose),
        ).notes()[0]

    base.work.stage("cells", progress, lambda: fit_routing(base, exact, cluster))
    plan = Plan(**base.work.stage("recall", progress, measure))
    return replace(plan, probes=0) if exact else settle_plan(plan, Routing.load(base.work).layout, progress)


def _offer_sample(queries: Nodes, size: int, part: int, _: Inbox) -> Iterator[Mail]:
    yield Mail(0, "sample", lowest(queries.with_vectors(part), queries.quota(size)))


def _share_sample(base: Nodes, size: int, _: int, inbox: Inbox) -> Iterator[Mail]:
    sample = lowest(inbox.read("sample"), size)
    base.work.save("sample", 0, sample)
    return (Mail(part, "sample", sample) for part in range(base.width))


def _tally(nodes: Nodes, threshold: float, part: int, inbox: Inbox) -> Iterator[Mail]:
    sample, rows = as_rows(inbox.read("sample")), as_rows(nodes.with_vectors(part))
    tally = tally_matches(sample, rows, Routing.load(nodes.work).layout, threshold)
    matched = np.flatnonzero(tally.any(axis=1))
    yield Mail(0, "tally", beside(sampled=matched, tally=packed(tally[matched])))


def _choose(nodes: Nodes, _: int, inbox: Inbox) -> Iterator[Mail]:
    table = inbox.read("tally")
    parts = unpacked(table, "tally", np.int64)
    tally = np.zeros((len(nodes.work.load("sample")), parts.shape[1]), np.int64)
    np.add.at(tally, values(table, "sampled"), parts)
    yield note(**asdict(choose_plan(tally, nodes.total)))


def _offer_nearest(base: Nodes, threshold: float, part: int, inbox: Inbox) -> Iterator[Mail]:
    table = base.with_vectors(part)
    best = exact_nearest(as_rows(inbox.read("sample")), as_rows(table), threshold, 1)
    yield Mail(0, "nearest", beside(table.take(best.b), sampled=best.a, score=best.score))


def _choose_across(base: Nodes, _: int, inbox: Inbox) -> Iterator[Mail]:
    leaders = [best_of_each(each, "sampled", "hash") for each in inbox.stream("nearest")]
    best = best_of_each(pa.concat_tables(leaders), "sampled", "hash")
    truth = Pairs(values(best, "sampled"), np.arange(len(best)), values(best, "score"))
    sample, layout = as_rows(base.work.load("sample")), Routing.load(base.work).layout
    yield note(**asdict(choose_cross_plan(tally_pairs(sample, as_rows(best), truth, layout, mutual=False))))
