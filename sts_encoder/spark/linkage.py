"""The link stage: each component is linked in one task, by the local engine's function."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sts_encoder.match.verdicts import BOUND
from sts_encoder.pipeline import slider
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.dense import Dense
from sts_encoder.pipeline.linkage import link_matches
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.texts import spans_of
from sts_encoder.pipeline.vectors import score_pairs
from sts_encoder.pipeline.verify import Matches
from sts_encoder.progress import Progress
from sts_encoder.spark.cluster import Batches, by_block, runs
from sts_encoder.spark.collapse import Matcher
from sts_encoder.spark.columns import Batch, Columns, array, as_text_set, unpacked, values
from sts_encoder.spark.components import label_components
from sts_encoder.spark.engine import Judged, SparkEngine
from sts_encoder.spark.join import best_of_each
from sts_encoder.spark.shipping import Shipped
from sts_encoder.spark.work import Table

# A row of `kind` NODE gives the fate of a text that is not alone, and the `size` of its cluster in rows.
# PAIR and SPARE are pairs of a `kept_id` and an `id`. At stop `node`, SLIDER spares `size` more rows.
LINKED = "kind node keeper id kept_id via_id reference_id match_text score strength size"
NODE, PAIR, SPARE, SLIDER, _VECTOR, _DOCUMENT = range(6)


def link_components(engine: SparkEngine, judged: Judged) -> Table:
    work, texts, among, leaks = engine.work, judged.texts.table, judged.among, judged.with_kept
    crowded = among and among.crowded
    pairs, dense = among.pairs.table.rows if among else 0, crowded.table.rows if crowded else 0
    # Those with copies, matches or a reference's match, which is at most so many.
    count = judged.texts.distinct.shared.rows + 2 * pairs + dense + (leaks.table.rows if leaks else 0)
    if not count:
        return work.put("cluster", [], LINKED)
    edges = among.pairs.frame().drop("place") if among else None
    members = [judged.texts.distinct.shared.select("node")] if among else []
    members += [edges.selectExpr("explode(array(a, b)) AS node")] if edges else []
    members += [leaks.frame().selectExpr("a AS node")] if leaks else []
    members += [crowded.table.select("node").withColumn("dense", F.lit(True))] if crowded else []
    involved = _stacked([*members, work.session.range(0).selectExpr("id AS node", "true AS dense")])
    involved = involved.groupBy("node").agg(F.expr("coalesce(bool_or(dense), false) AS dense"))

    load = max(
        pairs / work.sizing.pairs_per_task,
        min(count / texts.rows, 1) * texts.size / work.sizing.bytes_per_task,
    )
    width = 1 if load <= 1 else math.ceil(2 * load)  # Components are dealt out by hash, so aim at half.
    if width > 1 and edges is not None:
        # Pairs of dense texts are not listed, so all those of one key are tied to a hub, which is negative.
        graph, hub = edges.select("a", "b"), "~shiftrightunsigned(key, 1)"
        if crowded:
            graph = graph.union(crowded.table.select("node key").selectExpr("node", hub))
        involved = involved.join(label_components(graph, work), "node", "left")
    label = "coalesce(label, node)" if width > 1 and edges is not None else "node"
    involved = involved.selectExpr("node", "dense", f"int(pmod(xxhash64({label}), {width})) AS block")

    nodes = texts.select("node id text copies hash grp guard").join(involved, "node")
    if leaks is not None:
        names = leaks.base.table.select("node id text").toDF("b", "reference_id", "match_text")
        best = best_of_each(leaks.frame(), 1, f"strength = {BOUND} DESC, score DESC").join(names, "b")
        nodes = nodes.join(
            best.selectExpr("a AS node", "reference_id", "match_text", "score", "strength"), "node", "left"
        )
    sent = [nodes.withColumn("kind", F.lit(NODE))]
    if edges is not None:
        own = edges.withColumnRenamed("a", "node").withColumn("kind", F.lit(PAIR))
        sent.append(own.join(involved, "node") if width > 1 else own.withColumn("block", F.lit(0)))
    if dense or engine.settings.linkage == "connected":
        needed = involved if engine.settings.linkage == "connected" else involved.where("dense")
        vectors = texts.select("node vector").where("vector IS NOT NULL").join(needed, "node")
        sent.append(vectors.withColumn("kind", F.lit(_VECTOR)))
    if least := among and engine.settings.min_count:
        found_in = judged.texts.distinct.labelled("document").select("node", "document").distinct()
        place = F.expr("row_number() OVER (PARTITION BY node ORDER BY document)")
        enough = found_in.withColumn("place", place).where(f"place <= {least}").drop("place")
        sent.append(enough.join(involved, "node").withColumn("kind", F.lit(_DOCUMENT)))
    task = partial(_link_blocks, engine.settings, engine.shipped(), leaks is not None)
    return work.save("cluster", by_block(_stacked(sent), width, "kind").map(task), LINKED)


def _stacked(frames: list[DataFrame]) -> DataFrame:
    return reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), frames)


def _link_blocks(
    settings: Settings, model: Shipped[Matcher], has_reference: bool, batches: Batches
) -> Iterator[Columns]:
    for _, block in runs(batches, "block"):
        yield from _link(model.get().context(settings, Progress(), has_reference), runs(block, "kind"))


def _link(context: Context, kinds: Iterator[tuple[int, Iterator[Batch]]]) -> Iterator[Columns]:
    nodes, texts = as_text_set(next(kinds)[1])
    names, ids, count = values(nodes, "node"), array(nodes, "id"), len(nodes)
    matches, found_in = [], []
    for kind, batches in kinds:
        for batch in batches:
            places = np.searchsorted(names, values(batch, "node"))
            if kind == PAIR:
                others = np.searchsorted(names, values(batch, "b"))
                matches.append(Matches(places, others, values(batch, "score"), values(batch, "strength")))
                continue
            if kind == _DOCUMENT:
                found_in.append(pa.table({"text": places, "document": array(batch, "document")}))
                continue
            if texts.vectors is None:
                # On disk, where those that were not sent take no room.
                with tempfile.TemporaryFile() as file:
                    shape = count, unpacked(batch).shape[1]
                    vectors = np.asarray(np.memmap(file, np.float16, "w+", shape=shape))
                texts = replace(texts, vectors=vectors)
            vectors[places] = unpacked(batch)

    dense, members = None, np.flatnonzero(values(nodes, "dense"))
    if len(members):
        can_refuse = context.verifier.can_refuse or context.verdicts.can_refuse
        check = context.checker(texts, texts) if can_refuse else None
        dense = Dense(texts.for_join(), members, context.settings, check)
    leaked, with_kept = np.zeros(0, np.int64), Matches.none()
    if context.has_reference:
        leaked = np.flatnonzero(nodes["reference_id"].is_valid())
        with_kept = Matches(leaked, leaked, *(values(nodes, name)[leaked] for name in ("score", "strength")))
    linked = link_matches(
        count,
        Matches.concat(matches).undirected(),
        context.settings.linkage,
        lambda a, b: score_pairs(texts, a, texts, b, context),
        dense,
        with_kept,
        context.has_reference,
    )

    counted = linked, context.settings, context.verifier, values(nodes, "copies")
    if found_in:
        documents = pa.concat_tables(found_in)
        spared = slider.sentences_spared(*counted, values(documents, "text"), documents["document"])
    else:
        spared = slider.rows_spared(*counted)
    yield {"kind": SLIDER, "node": np.arange(len(spared)), "size": spared}
    if len(leaked):
        own = ["node", "reference_id", "match_text", "score", "strength"]
        yield {"kind": NODE, **{name: nodes[name].take(leaked) for name in own}}
    links, strengths = linked.links, slider.match_strengths(linked)
    sizes = np.bincount(links.keeper, values(nodes, "copies"), count).astype(np.int64)
    sizes[leaked] = 0
    shared = np.flatnonzero(sizes[links.keeper] > 1)
    for span in spans_of(texts.source.sizes(texts.rows[links.keeper[shared]])):
        rows = shared[span]
        kept = links.keeper[rows]
        yield {
            "kind": NODE,
            "node": names[rows],
            "keeper": names[kept],
            "size": sizes[kept],
            "kept_id": ids.take(kept),
            "via_id": ids.take(links.via[rows]),
            "match_text": texts.texts(kept),
            "score": links.score[rows],
            "strength": strengths[rows],
        }
    for kind, pairs in [(PAIR, linked.pairs), (SPARE, linked.spare)]:
        ends = {"kept_id": ids.take(pairs.a), "id": ids.take(pairs.b)}
        yield {"kind": kind, **ends, "score": pairs.score, "strength": pairs.strength}
