"""Labels connected components, so that each can be linked in one task."""

from collections.abc import Iterator

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sts_encoder.neighbours import Pairs
from sts_encoder.pipeline.links import link
from sts_encoder.spark.runtime.cluster import Batches, in_tables
from sts_encoder.spark.runtime.columns import Columns, values
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work


def label_components(pairs: DataFrame, work: Work) -> DataFrame:
    """Each `node` that is an `a` or a `b`, with a `label` that its whole component shares.

    While the edges are too many for one task, a round merges each node into its first neighbour, in an order
    drawn afresh. That halves a chain, so the rounds grow with the logarithm of its length.
    """
    edges, rounds = work.save("cluster", pairs, "a b"), list[Table]()
    while edges.rows > work.sizing.pairs_per_task:
        ends = edges.select("a b").selectExpr("stack(4, a, b, b, a, a, a, b, b)").toDF("node", "other")
        first = F.min_by("other", F.xxhash64("other", F.lit(len(rounds))))
        rounds.append(work.save("cluster", ends.groupBy("node").agg(first.alias("label")), "node label"))
        merged = edges.select("a b")
        for end in "ab":
            merged = merged.join(rounds[-1].select("node label").toDF(end, f"label_{end}"), end)
        merged = merged.selectExpr("least(label_a, label_b) AS a", "greatest(label_a, label_b) AS b")
        edges = work.save("cluster", merged.where("a < b").distinct(), "a b")
    labels = work.save("cluster", edges.in_one_task("a b").map(_label), "node label")
    for parents in reversed(rounds):
        joined = parents.select("node label").join(
            labels.select("node label").toDF("label", "root"), "label", "left"
        )
        labels = work.save(
            "cluster", joined.selectExpr("node", "coalesce(root, label) AS label"), "node label"
        )
    return labels.select("node label")


def _label(batches: Batches) -> Iterator[Columns]:
    for edges in in_tables(batches):
        nodes, ends = np.unique(np.concatenate([values(edges, "a"), values(edges, "b")]), return_inverse=True)
        pairs = Pairs(ends[: len(edges)], ends[len(edges) :], np.ones(len(edges), np.float32))
        yield {"node": nodes, "label": nodes[link(len(nodes), pairs, "connected").keeper]}
