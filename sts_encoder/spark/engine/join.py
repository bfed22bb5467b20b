"""The joins of `neighbours`, by blocks: vectors go to the blocks of the buckets that they visit."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sts_encoder import neighbours as nb
from sts_encoder.neighbours.recall import (
    PROBE_STEPS,
    SURE_ROWS,
    THINNED_MATCH_LIMIT,
    VERIFIED_DEPTH,
    is_wide,
    plan_for_matches,
    until_enough,
)
from sts_encoder.spark.engine.blocks import (
    SCANNED_BYTES,
    STREAMED_BYTES,
    Blocks,
    Party,
    housed,
    records,
    visits_of,
)
from sts_encoder.spark.engine.routing import Routing, fit_routing, sample_of
from sts_encoder.spark.runtime.cluster import Batches, in_tables
from sts_encoder.spark.runtime.columns import Columns, as_rows, unpacked, values
from sts_encoder.spark.runtime.shipping import Shipped, ship
from sts_encoder.spark.runtime.stream import SparkStream, folded
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work

RANKED = "a b score place"

_PAIR = np.dtype([("a", np.int64), ("b", np.int64), ("score", np.float32)])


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

    def measure(_: object) -> tuple[dict[str, Any], float]:
        # Each round reads all vectors, so there are only two.
        rounds = filter(len, np.split(np.arange(len(sample)), [SURE_ROWS]))
        tallied = until_enough(map(tally, rounds if len(sample) else [np.zeros(0, np.int64)]))
        matched = np.count_nonzero(tallied.any(axis=1)) / max(len(tallied), 1)
        return asdict(nb.choose_plan(tallied, texts.rows, most_pairs)), matched

    chosen, matched = work.remember("recall", measure)
    plan = nb.Plan(**chosen)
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
            pairs = buckets.within(vectors, *visits_of(queries), threshold, plan.limit, counts)
            yield {"a": nodes[pairs.a], "b": homes["node"][pairs.b], "score": pairs.score}
            yield {"a": nodes[counts > plan.limit]}

    blocks = Blocks(
        [Party(texts, lives=True, visits=True)], "key", shipped, plan.probes, unpacked(sample), work
    )
    found = work.save("join", blocks.searched(search, threshold, matched, plan.limit), "a b score")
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
    routing, sample = _prepare(queries, base, key, truth is None, sampled, work, cells)
    shipped, plan, matched = ship(work.session, routing), None, 1.0
    if truth is not None:
        nearest = work.save("recall", exact_nearest(sample, base, key, threshold, k), RANKED)
        needed, matched = truth(nearest), len(nearest.read("a")["a"].unique()) / len(sample)
        tallied = partial(_tallied_pairs, sample, base, key, needed, shipped, mutual=False)
        chosen = work.remember("recall", lambda _: asdict(nb.choose_cross_plan(tallied())))
        plan = nb.settle_plan(nb.Plan(**chosen), routing.layout, work.progress)
    probes = plan.probes if plan else 0

    def search(homes: np.ndarray, buckets: nb.Buckets, visitors: Iterator[np.ndarray]) -> Iterator[Columns]:
        for queries in visitors:
            best = nb.Nearest(len(queries), k, threshold)
            buckets.improve(best, queries["vector"], *visits_of(queries))
            yield _named(best.pairs(), queries["node"], homes["node"])

    def whole(table: pa.Table, *, visits: bool) -> np.ndarray:
        return records(shipped.get().heads(table, key, probes, visits=visits), unpacked(table))

    def in_place(batches: Batches) -> Iterator[Columns]:
        for table in in_tables(batches, STREAMED_BYTES):
            yield from search(*housed([whole(table, visits=False)]), iter([visitors.get()]))

    if are_few:
        # They go to every part of `base`, which stays where it is.
        visitors = ship(work.session, whole(queries.read(f"node {key} vector"), visits=True))
        found = base.scan(routing.columns(key, visits=False)).map(in_place)
        return best_of_each(found.to_frame("a b score"), k), plan
    parties = [Party(base, lives=True, visits=False), Party(queries, lives=False, visits=True)]
    blocks = Blocks(parties, key, shipped, probes, unpacked(sample), work)
    streamed = STREAMED_BYTES * 16 // (16 + k)
    found = blocks.searched(search, threshold, matched, THINNED_MATCH_LIMIT, streamed)
    return best_of_each(found.to_frame("a b score"), k), plan


def exact_nearest(sample: pa.Table, base: Table, key: str, threshold: float, k: int) -> DataFrame:
    """For a few queries, which go to every part of `base`."""

    def search(batches: Batches) -> Iterator[Columns]:
        for table in in_tables(batches, SCANNED_BYTES) if len(sample) else ():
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
    tables = base.scan(f"hash {key} vector node").map(lambda batches: in_tables(batches, SCANNED_BYTES))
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


def _named(pairs: nb.Pairs, queries: np.ndarray, base: np.ndarray) -> Columns:
    return {"a": queries[pairs.a], "b": base[pairs.b], "score": pairs.score}
