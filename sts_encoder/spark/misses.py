"""The sample of what did not match, as in `dedup.misses`, searched part by part."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.neighbours import Pairs, exact_nearest
from sts_encoder.pipeline.borderline import MATCHES_PER_QUERY, looser_threshold, query_count, sort_misses
from sts_encoder.pipeline.report_data import shown_pairs
from sts_encoder.report import Pair
from sts_encoder.spark.cluster import Cluster, Step
from sts_encoder.spark.evidence import shortened
from sts_encoder.spark.mail import Inbox, Mail, array, beside, note, part_of, place_of, values
from sts_encoder.spark.nodes import Nodes, as_rows
from sts_encoder.spark.recall import best_of_each


def sample_misses(nodes: Nodes, threshold: float, cluster: Cluster) -> dict[str, Any]:
    """Saves the pairs to show, and returns `guard_refusals` and `guard_refusal_share`."""
    steps = Step(nodes.width, partial(_search, nodes, threshold)), Step(1, partial(_sort, nodes, threshold))
    return cluster.run(*steps).notes()[0]


def shown_misses(nodes: Nodes) -> dict[str, list[Pair]]:
    """The fields `apart` and `refused` of a `Report`."""
    named = nodes.work.load("missed-texts")

    def shown(table: pa.Table) -> list[Pair]:
        a, b = (pc.index_in(table[end], named["node"]).to_numpy() for end in "ab")
        return shown_pairs(Pairs(a, b, values(table, "score")), array(named, "id"), array(named, "text").take)

    return {name: shown(nodes.work.load(name)) for name in ("apart", "refused")}


def _search(nodes: Nodes, threshold: float, part: int, _: Inbox) -> Iterator[Mail]:
    sample, table = nodes.work.load("sample")[: query_count(nodes.total)], nodes.with_vectors(part)
    sides = as_rows(sample, "group"), as_rows(table, "group")
    pairs = exact_nearest(*sides, looser_threshold(threshold), MATCHES_PER_QUERY + 1)
    sampled = values(sample, "node")
    a, b = sampled[pairs.a], values(table, "node")[pairs.b]
    is_guarded = values(sample, "guard")[pairs.a] != values(table, "guard")[pairs.b]
    yield Mail(0, "matches", beside(a=a, b=b, score=pairs.score, guarded=is_guarded).filter(a != b))
    named = nodes.texts(part).take(np.union1d(pairs.b, place_of(sampled[part_of(sampled) == part])))
    yield Mail(0, "texts", beside(named.select(["node", "id"]), text=shortened(named["text"])))


def _sort(nodes: Nodes, threshold: float, _: int, inbox: Inbox) -> Iterator[Mail]:
    leaders = [best_of_each(each, "a", "b", MATCHES_PER_QUERY) for each in inbox.stream("matches")]
    best = best_of_each(pa.concat_tables(leaders), "a", "b", MATCHES_PER_QUERY)
    sample = Pairs(values(best, "a"), values(best, "b"), values(best, "score"))
    misses = sort_misses(sample, values(best, "guarded"), threshold, nodes.total)
    for name, pairs in [("apart", misses.apart), ("refused", misses.refused)]:
        nodes.work.save(name, 0, beside(a=pairs.a, b=pairs.b, score=pairs.score))
    shown = Pairs.concat([misses.apart, misses.refused])
    named = [each.filter(np.isin(values(each, "node"), [shown.a, shown.b])) for each in inbox.stream("texts")]
    nodes.work.save("missed-texts", 0, pa.concat_tables(named))
    yield note(guard_refusals=misses.guard_refusals, guard_refusal_share=misses.guard_refusal_share)
