"""The link stage: each component goes whole to one task, which links it as the local engine would."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from sts_encoder.match.verifier import Matches
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.engine import Matched
from sts_encoder.pipeline.linkage import Linked, link_texts
from sts_encoder.pipeline.links import NONE
from sts_encoder.pipeline.stricter import returning_rows
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.texts import spans_of
from sts_encoder.spark.engine.components import label_components
from sts_encoder.spark.engine.texts import MATCHES, SparkPairs, SparkTexts, as_text_set
from sts_encoder.spark.runtime.cluster import Plan, stacked
from sts_encoder.spark.runtime.columns import Columns, array, beside, unpacked, values
from sts_encoder.spark.runtime.shipping import Shipped
from sts_encoder.spark.runtime.shuffle import Kinds, Side, shuffled
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work

# A row of `kind` NODE gives the link of a text that is not alone, and the `size` of its cluster in rows.
# PAIR and SPARE are pairs of a `kept_id` and an `id`. At the slider's stop `node`, `size` rows are RETURNING.
LINKED = "kind node keeper id kept_id via_id reference_id match_text score strength size"
NODE, PAIR, SPARE, RETURNING, _KEPT, _LEAK, _VECTOR, _DOCUMENT, _CROWDED = range(9)

_TEXT_COLUMNS = "id text copies hash grp keys guard"
_MEMBERS = "a block"
_BYTES_PER_TEXT = 100
_PAIRS_TO_JUDGE_PER_TASK = 20_000


def link_components(matched: Matched, shipped: Shipped[Context], work: Work) -> Table:
    context, texts, among, leaks = (
        shipped.get(),
        matched.texts,
        matched.among and matched.among.pairs,
        matched.with_kept,
    )
    crowded = matched.among and matched.among.crowded
    assert isinstance(texts, SparkTexts) and isinstance(crowded, SparkTexts | None)
    assert isinstance(among, SparkPairs | None) and isinstance(leaks, SparkPairs | None)
    pairs, dense = sum(each.table.rows for each in (among, leaks) if each), crowded.count if crowded else 0
    # Those with copies or matches, which is at most so many.
    if not (count := texts.distinct.copies.rows + 2 * pairs + dense):
        return work.put("cluster", [], LINKED)
    members = [_nodes(texts.distinct.copies, "node"), _nodes(among.table, "a b")] if among else []
    members += [_nodes(leaks.table, "a")] if leaks else []
    members += [_nodes(crowded.table, "node")] if crowded else []
    # A score that is no pair's needs vectors, unless the few texts concerned can be encoded again.
    needs_all = context.settings.linkage == "connected" or (bool(context.verdicts) and context.rescores)
    size = texts.table.size if dense or needs_all else texts.size + _BYTES_PER_TEXT * texts.count
    per_task = _PAIRS_TO_JUDGE_PER_TASK if context.verifier.defers else work.sizing.pairs_per_task
    load = max(pairs / per_task, min(count / texts.count, 1) * size / work.sizing.bytes_per_task)
    width = 1 if load <= 1 else math.ceil(2 * load)  # Components are dealt out by hash, so aim at half.
    # The texts that join one of a state's clusters must agree with each other too.
    joining = leaks if context.settings.distinct and not context.has_reference else None
    blocks = _dealt_out(members, among, crowded, joining, width, work) if width > 1 else None
    members = [blocks.scan(_MEMBERS)] if blocks else members

    def placed(rows: Plan, names: str) -> Plan:
        """With the `block` of each row's text `a`."""
        if blocks is None:
            return rows.each(lambda some: dict(some if isinstance(some, dict) else beside(some), block=0))
        return Plan(rows.to_frame(names).join(blocks.select(_MEMBERS).hint("merge"), "a"))

    def looked_up(names: str, wanted: list[Plan]) -> tuple[Plan, str]:
        return texts.table.among(names, wanted, _MEMBERS, "a"), f"node {names}"

    sent = {NODE: looked_up(_TEXT_COLUMNS, members)}
    if among:
        sent[PAIR] = placed(among.plan(), MATCHES), MATCHES
    if leaks:
        sent[_LEAK] = placed(leaks.plan(), MATCHES), MATCHES
        wanted = Plan(sent[_LEAK][0].to_frame("b block").distinct())
        sent[_KEPT] = (
            leaks.base.table.joined(_TEXT_COLUMNS, [wanted], "b block", "b"),
            f"node {_TEXT_COLUMNS}",
        )
    if crowded:
        sent[_CROWDED] = placed(_nodes(crowded.table, "node"), "a"), "a"
    if dense or needs_all:
        plan, names = looked_up("vector", members if needs_all else [sent[_CROWDED][0]])
        sent[_VECTOR] = plan.each(lambda rows: rows.filter(rows["vector"].is_valid())), names
    if least := among and context.settings.min_count:
        found_in = (
            texts.distinct.labelled("document").to_frame("node document").toDF("a", "document").distinct()
        )
        found_in = found_in.withColumn(
            "place", F.expr("row_number() OVER (PARTITION BY a ORDER BY document)")
        )
        found_in = (
            found_in.where(f"place <= {least}").hint("merge").join(stacked(members, _MEMBERS).distinct(), "a")
        )
        sent[_DOCUMENT] = Plan(found_in), "a document"
    block_of = partial(values, name="block")
    sides = {kind: Side(plan, f"block {names}", block_of) for kind, (plan, names) in sent.items()}
    linked = shuffled(sides, width).map(
        lambda all: (each for _, kinds in all for each in _link(shipped.get(), kinds))
    )
    return work.save("cluster", linked, LINKED)


def _nodes(table: Table, names: str) -> Plan:
    """Those in these columns, as `a`."""
    return table.scan(names).each(
        lambda rows: {"a": pa.chunked_array(rows.columns).drop_null().unique(), "block": 0}
    )


def _dealt_out(
    members: list[Plan],
    among: SparkPairs | None,
    crowded: SparkTexts | None,
    joining: SparkPairs | None,
    width: int,
    work: Work,
) -> Table:
    """`_MEMBERS`, such that a component shares a block."""
    involved = stacked(members, "a").distinct().withColumnRenamed("a", "node")
    if among:
        # Pairs of dense texts are not listed, so all those of one key are tied to a hub, which is negative.
        graph, hub = among.frame().select("a", "b"), "~shiftrightunsigned(key, 1)"
        if crowded:
            graph = graph.union(crowded.table.select("node key").selectExpr("node", hub))
        if joining:
            graph = graph.union(joining.frame().selectExpr("a", "~b"))
        involved = involved.join(label_components(graph, work), "node", "left")
    block = f"int(pmod(xxhash64({'coalesce(label, node)' if among else 'node'}), {width})) AS block"
    return work.save("cluster", involved.selectExpr("node AS a", block), _MEMBERS)


def _link(context: Context, kinds: Kinds) -> Iterator[Columns]:
    nodes, texts = as_text_set(next(kinds)[1])
    names, pairs, found_in = values(nodes, "node"), {PAIR: [Matches.none()], _LEAK: [Matches.none()]}, []
    is_crowded = np.zeros(len(names), bool)
    others, kept, vectors = nodes[:0], None, None
    for kind, batches in kinds:
        if kind == _KEPT:
            others, kept = as_text_set(batches)
            continue
        for batch in batches:
            places = np.searchsorted(names, values(batch, "node" if kind == _VECTOR else "a"))
            if kind in pairs:
                ends = np.searchsorted(names if kind == PAIR else values(others, "node"), values(batch, "b"))
                pairs[kind].append(Matches(places, ends, values(batch, "score"), values(batch, "strength")))
            elif kind == _CROWDED:
                is_crowded[places] = True
            elif kind == _DOCUMENT:
                found_in.append(pa.table({"text": places, "document": array(batch, "document")}))
            else:
                if vectors is None:
                    # On disk, where those that were not sent take no room.
                    with tempfile.TemporaryFile() as file:
                        vectors = np.asarray(
                            np.memmap(file, np.float16, "w+", shape=(len(names), unpacked(batch).shape[1]))
                        )
                vectors[places] = unpacked(batch)
    documents = None
    if found_in:
        table = pa.concat_tables(found_in)
        documents = values(table, "text"), np.asarray(array(table, "document").dictionary_encode().indices)
    among, with_kept = Matches.concat(pairs[PAIR]).undirected(), Matches.concat(pairs[_LEAK]).sorted()
    crowded = np.flatnonzero(is_crowded)
    linked = link_texts(context, replace(texts, vectors=vectors), among, crowded, kept, with_kept, documents)

    returning, ids = returning_rows(context, linked.graph, documents), array(nodes, "id")
    yield {"kind": RETURNING, "node": np.arange(len(returning)), "size": returning}
    yield from _links(linked, nodes, texts, others, kept)
    for kind, each in [(PAIR, linked.pairs), (SPARE, linked.spare)]:
        yield {
            "kind": kind,
            "kept_id": ids.take(each.a),
            "id": ids.take(each.b),
            "score": each.score,
            "strength": each.strength,
        }


def _links(
    linked: Linked, nodes: pa.Table, texts: TextSet, others: pa.Table, kept: TextSet | None
) -> Iterator[Columns]:
    names, ids = values(nodes, "node"), array(nodes, "id")
    for base, table, matches, is_shown in [
        (texts, nodes, linked.keeper, linked.size > 1),
        (kept or texts, others, linked.kept, linked.kept != NONE),
    ]:
        shown = np.flatnonzero(is_shown)
        for rows in (shown[span] for span in spans_of(base.sizes(matches[shown]))):
            own = {
                "kind": NODE,
                "node": names[rows],
                "score": linked.score[rows],
                "strength": linked.strength[rows],
            }
            own |= {"match_text": base.texts(matches[rows]), "size": linked.size[rows]}
            if table is others:
                yield own | {"reference_id": array(others, "id").take(matches[rows])}
            else:
                yield own | {
                    "keeper": names[matches[rows]],
                    "kept_id": ids.take(matches[rows]),
                    "via_id": ids.take(linked.via[rows]),
                }
