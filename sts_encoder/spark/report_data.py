"""Counts the decisions and chooses what the report shows, in a space that no corpus makes grow."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from sts_encoder.neighbours import Pairs
from sts_encoder.pipeline.assemble import with_borderline
from sts_encoder.pipeline.borderline import MATCHES_PER_QUERY, looser_threshold, query_count, sort_borderline
from sts_encoder.pipeline.decisions import EXACT, KEEPER, NEAR, REASONS, REFERENCE
from sts_encoder.pipeline.outcome import Outcome
from sts_encoder.report import MAX_MEMBERS, MAX_PAIRS, MAX_ROWS
from sts_encoder.spark.cluster import Batches, Plan, in_tables
from sts_encoder.spark.columns import array, as_pairs, beside, from_bytes, schema_of, unsigned, values
from sts_encoder.spark.engine import Judged, Listed, SparkEngine
from sts_encoder.spark.join import exact_nearest
from sts_encoder.spark.linkage import NODE, SLIDER
from sts_encoder.spark.outputs import MARKS, Tables
from sts_encoder.spark.routing import sample_of
from sts_encoder.spark.work import Table, Work

_SHOWN = f"row id keeper hash strength {MARKS}"


@dataclass
class Counts:
    """Rows by reason, pairs by their kind in `linked`, clusters by size, and spared rows by slider stop."""

    reasons: Counter[str] = field(default_factory=Counter)
    pairs: Counter[int] = field(default_factory=Counter)
    cluster_sizes: Counter[int] = field(default_factory=Counter)
    spared: Counter[int] = field(default_factory=Counter)


def count_decisions(decided: Table, linked: Table, rows: int) -> Counts:
    units = decided.select("reason size").selectExpr(
        f"{NODE}L AS kind", "reason AS node", f"IF(reason = {KEEPER}, size, 0) AS size"
    )
    both, counts = units.unionByName(linked.select("kind node size").where(f"kind != {NODE}")), Counts()
    for kind, number, size, count in both.groupBy("kind", "node", "size").count().collect():
        if kind == NODE:
            counts.reasons[REASONS[number]] += count
            counts.cluster_sizes += Counter({size: count * bool(size)})
        elif kind == SLIDER:
            counts.spared[number] += size * count
        else:
            counts.pairs[kind] = count
    counts.reasons["unique"] = rows - counts.reasons.total()
    return counts


def shown_rows(decided: Table, tables: Tables, work: Work) -> Outcome:
    """The outcome of those removed rows among which `gather_report` would choose."""
    plan = decided.scan(_SHOWN).map(_worth_showing)
    if len(decided.parts) > 1:
        plan = Plan(plan.to_frame(_SHOWN).repartition(1)).map(_worth_showing)
    shown = (
        (work.save("sample", plan, _SHOWN) if decided.rows > MAX_ROWS else decided)
        .read(_SHOWN)
        .sort_by("row")
    )
    shown = shown.filter(_has_reason(shown, EXACT, NEAR, REFERENCE))
    clusters = pa.table(tables.clusters(from_bytes(shown, "id", tables.fields.id_type), shown))
    texts = array(shown, "text").take, array(shown, "match_text").take
    return Outcome(clusters, clusters[:0], *texts, strengths=values(shown, "strength"))


def borderline_of(engine: SparkEngine, judged: Judged, linked: Table) -> Outcome | None:
    """As `borderline.sample_borderline`. The outcome holds the sampled texts, and their pairs to show."""
    work, table, threshold = engine.work, judged.texts.table, engine.settings.floor
    sample = sample_of("sample", table, "hash grp guard vector node", query_count(table.rows), work)
    nearest = exact_nearest(sample, table, "grp", looser_threshold(threshold), MATCHES_PER_QUERY + 1)
    found = work.save("sample", nearest.where("a != b"), "a b score guard").read("a b score guard")
    found = pa.table(beside(found, query=pc.index_in(found["a"], sample["node"])))
    found = found.sort_by([("query", "ascending"), ("score", "descending"), ("b", "ascending")])
    ranks = replace(as_pairs(found), a=values(found, "query")).ranks()
    found, ranks = found.filter(ranks < MATCHES_PER_QUERY), ranks[ranks < MATCHES_PER_QUERY]
    pairs, is_guarded = (
        as_pairs(found),
        values(found, "guard") != values(sample, "guard")[values(found, "query")],
    )
    is_refused = (ranks == 0) & (pairs.score.astype(np.float64) >= threshold) & ~is_guarded
    best = Listed(work.put("sample", [found.filter(is_refused)], "a b score"), judged.texts, judged.texts)
    is_refused &= ~np.isin(pairs.a, values(engine.verify(best).table.read("a"), "a"))
    borderline = sort_borderline(pairs, is_guarded, is_refused, threshold, table.rows)

    both = Pairs.concat([borderline.apart, borderline.refused])
    nodes = np.union1d(both.a, both.b).tolist()
    named = table.select("node id text").where(F.col("node").isin(nodes))
    fates = (
        linked.select("kind node keeper")
        .where(f"kind = {NODE}")
        .where(F.col("node").isin(nodes))
        .selectExpr("node", "keeper", "true AS dense")
    )
    named = named.join(F.broadcast(fates), "node", "left").withColumn(
        "keeper", F.expr("IF(dense, keeper, node)")
    )
    names = "node id text keeper"
    texts = (
        work.save("sample", named, names).read(names).sort_by("node")
        if nodes
        else schema_of(names).empty_table()
    )
    clusters = pa.table(
        {"id": from_bytes(texts, "id", judged.texts.distinct.fields.id_type), "kept_id": texts["keeper"]}
    )

    def numbered(pairs: Pairs) -> Pairs:
        return replace(pairs, a=np.searchsorted(nodes, pairs.a), b=np.searchsorted(nodes, pairs.b))

    borderline = replace(borderline, apart=numbered(borderline.apart), refused=numbered(borderline.refused))
    outcome = Outcome(
        clusters, clusters[:0], array(texts, "text").take, array(texts, "text").take, judged.search
    )
    return with_borderline(outcome, borderline, np.arange(len(nodes)), engine.settings.guard)


def _worth_showing(batches: Batches) -> Iterator[pa.Table]:
    """Members of the largest groups, and of the matched texts those with the lowest hashes or strengths."""
    held: list[pa.Table] = []
    for more in in_tables(batches, 32 << 20):
        table = pa.concat_tables([*held, more]).sort_by("row")
        matched = np.flatnonzero(_has_reason(table, NEAR, REFERENCE))
        matched = matched[np.unique(unsigned(table, "hash")[matched], return_index=True)[1]]
        weakest = matched[np.argsort(values(table, "strength")[matched], kind="stable")]
        members = np.flatnonzero(_has_reason(table, EXACT, NEAR))
        order = [("size", "descending"), *((name, "ascending") for name in ("kept_id", "score", "id"))]
        members = members[pc.sort_indices(table.take(members), order)]
        groups = np.cumsum(np.diff(np.asarray(table["keeper"].take(members)), prepend=-1) != 0)
        members = members[np.arange(len(members)) - np.searchsorted(groups, groups) < MAX_MEMBERS]
        held = [
            table.take(
                np.unique(np.concatenate([matched[:MAX_PAIRS], weakest[:MAX_PAIRS], members[:MAX_ROWS]]))
            )
        ]
    yield from held


def _has_reason(table: pa.Table, *reasons: int) -> np.ndarray:
    return np.isin(values(table, "reason"), reasons)
