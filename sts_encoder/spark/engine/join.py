"""The joins of `neighbours`, by blocks: vectors go to the blocks of the buckets that they visit."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.recfunctions import repack_fields
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sts_encoder import neighbours as nb
from sts_encoder.neighbours.recall import (
    PROBE_STEPS,
    SURE_ROWS,
    VERIFIED_DEPTH,
    is_wide,
    plan_for_matches,
    until_enough,
)
from sts_encoder.spark.engine.routing import Routing, fit_routing, record_type, sample_of
from sts_encoder.spark.runtime.cluster import Batches, Plan, in_tables
from sts_encoder.spark.runtime.columns import Columns, as_rows, unpacked, values
from sts_encoder.spark.runtime.shipping import Shipped, ship
from sts_encoder.spark.runtime.shuffle import Kinds, bundled, shuffled_records
from sts_encoder.spark.runtime.stream import SparkStream, folded
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work

RANKED = "a b score place"

_PAIR = np.dtype([("a", np.int64), ("b", np.int64), ("score", np.float32)])
# A task holds the rows that live in its block, and streams its visitors past them so many bytes at a time.
_STREAMED_BYTES = 64 << 20
_SCANNED_BYTES = 6 << 20  # of a saved table; no more than a batch of it, which then needs no copy

Search = Callable[[np.ndarray, nb.Buckets, Iterator[np.ndarray]], Iterator[Columns]]


def self_join(
    texts: Table,
    threshold: float,
    exact: bool,
    most_pairs: int,
    verified: Callable[[Table], nb.Pairs] | None,
    work: Work,
) -> tuple[Table, nb.Plan]:
    """Each pair once, with `a < b`, and for each dense text `a` one row without a `b`."""
    routing, sample = _prepare(texts, texts, "key", exact, None, work)
    shipped = ship(work.session, routing)

    def tally(some: np.ndarray) -> np.ndarray:
        rows = as_rows(sample.take(some))
        return _tallied(
            texts,
            "key",
            len(some),
            lambda table: nb.tally_matches(rows, as_rows(table), shipped.get().layout, threshold),
        )

    def measure(_: object) -> dict[str, Any]:
        # Each round reads all vectors, so there are only two.
        rounds = filter(len, np.split(np.arange(len(sample)), [SURE_ROWS]))
        tallied = until_enough(map(tally, rounds if len(sample) else [np.zeros(0, np.int64)]))
        return asdict(nb.choose_plan(tallied, texts.rows, most_pairs))

    plan = nb.Plan(**work.remember("recall", measure))
    if verified and is_wide(plan) and len(routing.layout.large_keys):
        nearest = exact_nearest(sample, texts, "key", threshold, VERIFIED_DEPTH + 1).where("a != b")
        proposed = work.save("recall", nearest, RANKED)
        matches, wide = verified(proposed), plan

        def measure_matches(_: object) -> dict[str, Any]:
            tallied = _tallied_pairs(sample, texts, "key", matches, shipped, mutual=True)
            return asdict(plan_for_matches(wide, proposed.rows, tallied))

        plan = nb.Plan(**work.remember("recall", measure_matches))
    plan = replace(plan, probes=0) if exact else nb.settle_plan(plan, routing.layout, work.progress)

    def search(homes: np.ndarray, buckets: nb.Buckets, visitors: Iterator[np.ndarray]) -> Iterator[Columns]:
        for queries in chain([homes], visitors):
            nodes, counts = queries["node"], np.zeros(len(queries), np.int32)
            vectors = buckets.vectors if queries is homes else queries["vector"]
            pairs = buckets.within(vectors, *_visits(queries), threshold, plan.limit, counts)
            yield {"a": nodes[pairs.a], "b": homes["node"][pairs.b], "score": pairs.score}
            yield {"a": nodes[counts > plan.limit]}

    width = work.sizing.width(texts.rows)
    sent = _sent(texts, "key", shipped, plan.probes, width, lives=True, visits=True)
    found = work.save(
        "join", _in_blocks([sent], _record_type(sample, plan.probes), width, search), "a b score"
    )
    if not found.rows:
        return found, plan

    def undirected(part: list[np.ndarray]) -> Iterator[np.ndarray]:
        """All of a text's pairs are here, so it shows whether the text is dense."""
        (pairs,) = part
        nodes, counts = np.unique(pairs["a"], return_counts=True)
        dense = np.union1d(nodes[counts > plan.limit], pairs["a"][pairs["b"] < 0])
        pairs = pairs[~np.isin(pairs["a"], dense)]
        yield _records(np.minimum(pairs["a"], pairs["b"]), np.maximum(pairs["a"], pairs["b"]), pairs["score"])
        yield _records(dense, -1, 0)

    def each_once(part: list[np.ndarray]) -> Columns:
        pairs = nb.Pairs(*(part[0][name] for name in _PAIR.names or ())).sorted()
        return vars(pairs) | {"b": pa.array(pairs.b, mask=pairs.b < 0)}

    listed = found.scan("a b score").each(
        lambda pairs: _records(
            values(pairs, "a"), np.asarray(pairs["b"].fill_null(-1)), np.asarray(pairs["score"])
        )
    )
    by_text = SparkStream(listed, work, len(found.parts)).regroup("a", _PAIR, found.rows).map(undirected)
    return work.save("join", by_text.regroup("a", _PAIR, found.rows).plan.each(each_once), "a b score"), plan


def _records(a: np.ndarray, b: np.ndarray | int, score: np.ndarray | float) -> np.ndarray:
    records = np.empty(len(a), _PAIR)
    records["a"], records["b"], records["score"] = a, b, score
    return records


def cross_join(
    queries: Table,
    base: Table,
    key: str,
    threshold: float,
    k: int,
    truth: Callable[[Table], nb.Pairs] | None,
    sampled: int | None,
    cells: nb.Cells | None,
    work: Work,
) -> tuple[DataFrame, nb.Plan | None]:
    """Each query's `k` best texts of `base`. Without a `truth`, which picks the pairs that count, exactly.

    `cells` are any that `base` has already.
    """
    if queries.rows <= (0 if truth else nb.SMALL_PARTITION):
        return exact_nearest(queries.read(f"hash {key} vector node"), base, key, threshold, k), None
    are_few = 4 * queries.rows <= min(base.rows, work.sizing.rows_per_task)
    # A shuffle needs to know how full each cell is, which training tells.
    routing, sample = _prepare(queries, base, key, truth is None, sampled, work, cells if are_few else None)
    shipped, plan = ship(work.session, routing), None
    if truth is not None:
        needed = truth(work.save("recall", exact_nearest(sample, base, key, threshold, k), RANKED))
        tallied = partial(_tallied_pairs, sample, base, key, needed, shipped, mutual=False)
        chosen = work.remember("recall", lambda _: asdict(nb.choose_cross_plan(tallied())))
        plan = nb.settle_plan(nb.Plan(**chosen), routing.layout, work.progress)
    probes = plan.probes if plan else 0

    def search(homes: np.ndarray, buckets: nb.Buckets, visitors: Iterator[np.ndarray]) -> Iterator[Columns]:
        for queries in visitors:
            best = nb.Nearest(len(queries), k, threshold)
            buckets.improve(best, queries["vector"], *_visits(queries))
            yield _named(best.pairs(), queries["node"], homes["node"])

    def in_place(batches: Batches) -> Iterator[Columns]:
        for table in in_tables(batches, _STREAMED_BYTES):
            homes, buckets = _housed([shipped.get().records(table, key, probes, visits=False)])
            yield from search(homes, buckets, iter([visitors.get()]))

    if are_few:
        # They go to every part of `base`, which stays where it is.
        visitors = ship(
            work.session, routing.records(queries.read(f"node {key} vector"), key, probes, visits=True)
        )
        return best_of_each(base.scan(f"node {key} vector").map(in_place).to_frame("a b score"), k), plan
    width = work.sizing.width(max(queries.rows, base.rows))
    send = partial(_sent, key=key, routing=shipped, probes=probes, width=width)
    sent = [send(base, lives=True, visits=False), send(queries, lives=False, visits=True)]
    found = _in_blocks(
        sent,
        _record_type(sample, probes),
        width,
        search,
        _STREAMED_BYTES * 16 // (16 + k),
    )
    return best_of_each(found.to_frame("a b score"), k), plan


def exact_nearest(sample: pa.Table, base: Table, key: str, threshold: float, k: int) -> DataFrame:
    """For a few queries, which go to every part of `base`."""

    def search(batches: Batches) -> Iterator[Columns]:
        for table in in_tables(batches, _SCANNED_BYTES) if len(sample) else ():
            if (np.diff(values(table, "node")) < 0).any():
                table = table.sort_by("node")  # Of two equal matches the earlier wins.
            pairs = nb.exact_nearest(as_rows(sample, key), as_rows(table, key), threshold, k)
            yield _named(pairs, values(sample, "node"), values(table, "node"))

    return best_of_each(base.scan(f"hash {key} vector node").map(search).to_frame("a b score"), k)


def best_of_each(pairs: DataFrame, k: int) -> DataFrame:
    """The `k` best pairs of each `a`, with their `place` from 0, as in `Pairs.best`."""
    numbered = pairs.withColumn("place", F.expr("row_number() OVER (PARTITION BY a ORDER BY score DESC, b)"))
    return numbered.where(f"place <= {k}").withColumn("place", F.expr("bigint(place - 1)"))


def _prepare(
    queries: Table,
    base: Table,
    key: str,
    exact: bool,
    sampled: int | None,
    work: Work,
    cells: nb.Cells | None = None,
) -> tuple[Routing, pa.Table]:
    routing, size = (
        fit_routing(base, key, exact, work, cells),
        sampled or nb.sample_size(queries.rows, base.rows),
    )
    return routing, sample_of("recall", queries, f"hash {key} vector node", size, work)


def _tallied(base: Table, key: str, sampled: int, tally: Callable[[pa.Table], np.ndarray]) -> np.ndarray:
    """The sum of the tallies of all parts."""
    start = partial(np.zeros, (sampled, len(PROBE_STEPS) + 1), np.int64)
    tables = base.scan(f"hash {key} vector node").map(lambda batches: in_tables(batches, _SCANNED_BYTES))
    return np.asarray(
        folded(tables.each(tally), len(base.parts), start, operator.add) if sampled else start()
    )


def _tallied_pairs(
    sample: pa.Table, base: Table, key: str, pairs: nb.Pairs, routing: Shipped[Routing], *, mutual: bool
) -> np.ndarray:
    """`pairs` name their ends by node."""
    order = np.argsort(values(sample, "node"))
    pairs = replace(pairs, a=order[np.searchsorted(values(sample, "node"), pairs.a, sorter=order)])

    def tally(table: pa.Table) -> np.ndarray:
        nodes = values(table, "node")
        here, order = pairs.take(np.isin(pairs.b, nodes)), np.argsort(nodes)
        here = replace(here, b=order[np.searchsorted(nodes, here.b, sorter=order)])
        return nb.tally_pairs(
            as_rows(sample, key), as_rows(table, key), here, routing.get().layout, mutual=mutual
        )

    return _tallied(base, key, len(sample), tally)


def _sent(texts: Table, key: str, routing: Shipped[Routing], probes: int, width: int, **roles: bool) -> Plan:
    def send(batches: Batches) -> Iterator[Columns]:
        for table in in_tables(batches, _SCANNED_BYTES):
            for records, blocks, is_visitor in routing.get().send(table, key, probes, width, **roles):
                yield bundled(records, blocks, int(is_visitor))

    return texts.scan(f"node {key} vector").map(send)


def _record_type(sample: pa.Table, probes: int) -> np.dtype:
    return record_type(unpacked(sample).shape[1], probes)


def _in_blocks(
    sent: list[Plan], kind: np.dtype, width: int, search: Search, streamed: int = _STREAMED_BYTES
) -> Plan:
    def run(blocks: Iterator[tuple[int, Kinds]]) -> Iterator[Columns]:
        for _, roles in blocks:
            is_visitor, arrays = next(roles)
            if not is_visitor:
                homes, buckets = _housed(list(arrays))
                yield from search(homes, buckets, chain.from_iterable(arrays for _, arrays in roles))

    return shuffled_records(sent, kind, width, streamed).map(run)


def _housed(arrays: list[np.ndarray]) -> tuple[np.ndarray, nb.Buckets]:
    """The records without their vectors, and their buckets. By node, so that the earlier of equals wins."""
    homes = np.concatenate([repack_fields(each[["node", "key", "route"]]) for each in arrays])
    order, vectors = (
        np.argsort(homes["node"]),
        np.empty((len(homes), *arrays[0]["vector"].shape[1:]), np.float16),
    )
    for each, places in zip(
        arrays, np.split(np.argsort(order), np.cumsum(list(map(len, arrays)))), strict=False
    ):
        vectors[places] = each["vector"]
    homes = homes[order]
    return homes, nb.Buckets.group(
        vectors, np.arange(len(homes)), nb.bucket_labels(homes["key"], homes["route"][:, 0])
    )


def _visits(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole routes: visits to the buckets of other blocks find nothing here."""
    return nb.visits(queries["key"], queries["route"])


def _named(pairs: nb.Pairs, queries: np.ndarray, base: np.ndarray) -> Columns:
    return {"a": queries[pairs.a], "b": base[pairs.b], "score": pairs.score}
