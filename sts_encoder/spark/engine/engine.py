"""The Spark engine: `Engine` over DataFrames. Each stage is saved, and a rerun skips it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from sts_encoder.match import crowds
from sts_encoder.match.proposer import Found, Scope, Search, collected
from sts_encoder.match.verifier import Matches
from sts_encoder.neighbours import Pairs
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.engine import Matched, Output, Sum, Summariser, Written
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.texts import TextArray
from sts_encoder.pipeline.verify import Checker
from sts_encoder.spark.engine.collapse import TEXTS, Distinct, collapse, encode, read_units
from sts_encoder.spark.engine.decisions import Decided, decide_units
from sts_encoder.spark.engine.join import RANKED, cross_join, self_join
from sts_encoder.spark.engine.linkage import link_components
from sts_encoder.spark.engine.outputs import Documents, write_tables
from sts_encoder.spark.engine.texts import MATCHES, SparkPairs, SparkTexts, distinct_keys
from sts_encoder.spark.io.corpus import Fields, Rows
from sts_encoder.spark.runtime.cluster import renamed
from sts_encoder.spark.runtime.columns import Batch, Columns, array, unpacked, unsigned, values
from sts_encoder.spark.runtime.shipping import Shipped, ship
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work


@dataclass
class SparkEngine:
    """Its `sides` are the units of the input and, after them, of any reference."""

    context: Context
    sides: list[tuple[Rows, Fields]]
    work: Work
    embeddings: Rows | None = None
    vector_column: str | None = None
    documents: Documents | None = None

    @property
    def scope(self) -> Scope:
        return self.context.scope

    def read(self) -> tuple[SparkTexts, SparkTexts | None]:
        return self._read(False), self._read(True) if len(self.sides) > 1 else None

    def _read(self, is_reference: bool) -> SparkTexts:
        settings = self.context.settings.for_reference() if is_reference else self.context.settings
        own = (self.vector_column, self.context.model) if self.vector_column else None
        rows, fields = self.sides[is_reference]
        units = read_units(rows, fields, settings, own, is_reference, self.work)
        return self.encoded(collapse(units, fields, self.work), is_reference)

    def encoded(self, distinct: Distinct, is_reference: bool, stored: int = 0) -> SparkTexts:
        """If the mode needs vectors. See `encode`."""
        if self.context.proposer.needs_vectors:
            table = encode(
                distinct, self._shipped(), None if is_reference else self.embeddings, stored, self.work
            )
        else:
            table = self.work.save("collapse", distinct.texts(), TEXTS)
        return SparkTexts(table, distinct, is_reference, self.work)

    def join(
        self,
        queries: SparkTexts,
        base: SparkTexts,
        depth: int | None = None,
        *,
        exact: bool = False,
        unguarded_from: float | None = None,
    ) -> Found:
        context, work, among = self.context, self.work, not base.is_reference
        threshold = context.model.metric.bound(unguarded_from or context.settings.floor)

        def verified(nearest: Table) -> Pairs:
            return collected(self.verify(SparkPairs(nearest, queries, base)))

        if depth is None:
            most = crowds.most_pairs(context.verifier, queries.size / max(queries.count, 1))
            found, plan = self_join(
                queries.table, threshold, exact, most, verified if self.scope.can_refuse else None, work
            )
            dense = found.scan("a b").each(lambda pairs: pairs.filter(pairs["b"].is_null()))
            has_dense = found.rows and work.remember("join", lambda _: any(dense.each(len).gather(any)))
            crowded = queries.among(dense, "a") if has_dense else None
            return Found(SparkPairs(found, queries, base), Search(plan.recall, plan.recall_pairs), crowded)

        def truth(nearest: Table) -> Pairs:
            matches = verified(nearest)
            nodes, numbers = np.unique(matches.a, return_inverse=True)
            pairs = Pairs(numbers, matches.b, matches.score).take((matches.a != matches.b) | (not among))
            needed = crowds.needed_pairs(pairs.best(depth + among), depth, among)
            return replace(needed, a=nodes[needed.a])

        key = "grp" if unguarded_from else "key" if among or self.scope.groups_kept else "guard"
        # Each sampled text of a crowd has to be verified with all its nearest.
        sampled = crowds.sample_size(queries.count) if among else None
        pairs, chosen = cross_join(
            queries.table,
            base.table,
            key,
            threshold,
            depth + among,
            None if exact else truth,
            sampled,
            base.cells,
            work,
        )
        if among:
            place = F.expr("bigint(row_number() OVER (PARTITION BY a ORDER BY place) - 1)")
            pairs = pairs.where("a != b").withColumn("place", place).where(f"place < {depth}")
        search = Search(chosen.recall, chosen.recall_pairs) if chosen else Search()
        return Found(
            SparkPairs(work.save("sample" if unguarded_from else "join", pairs, RANKED), queries, base),
            search,
        )

    def verify(self, candidates: SparkPairs) -> SparkPairs:
        context = self.context
        is_scored = "strength" not in candidates.table.schema.names
        if not candidates.table.rows or (
            is_scored and not (self.scope.can_refuse or context.verifier.limit or context.verdicts)
        ):
            return candidates
        names = "text hash keys" + " vector" * context.rescores
        later = {f"{name}_b": name for name in names.split()}
        halves = candidates.base.table.joined(names, [candidates.plan()], "a b score", "b")
        halves = renamed(halves, **later)
        whole = candidates.texts.table.joined(names, [halves], " ".join(["a b score", *later]), "a")
        verified = whole.each(partial(_verify, self._shipped(), candidates.base.is_reference))
        return replace(candidates, table=self.work.save("verify", verified, MATCHES))

    def link(self, matched: Matched) -> Decided:
        assert isinstance(matched.texts, SparkTexts)
        links = link_components(matched, self._shipped(), self.work)
        own, theirs = (self.sides[side][1].id_type for side in (0, -1))
        decisions = decide_units(links, matched.texts.distinct, self._shipped(), self.work)
        types = dict.fromkeys(("id", "kept_id", "via_id"), (own, own)) | {"reference_id": (theirs, theirs)}
        return Decided(decisions, links, types, matched.kept is not None and matched.among is not None)

    def write(self, linked: Decided, output: Output, summariser: Summariser[Sum]) -> Written[Sum]:
        return write_tables(
            linked, self.sides[0], self.documents, self._shipped(), output, summariser, self.work, {}
        )

    def _shipped(self) -> Shipped[Context]:
        """As it is now: the verifier may have learnt from the corpus."""
        return ship(self.work.session, self.context)


def _verify(shipped: Shipped[Context], is_reference: bool, batch: Batch) -> Columns:
    def text_set(*ends: str) -> tuple[TextSet, np.ndarray]:
        """Each text at these ends once, in keep order, and the places of the pairs' ends among them."""
        names = [name.removesuffix("_b") for name in batch.schema.names if name.endswith("_b")]
        table = pa.concat_tables(
            pa.table({name: batch[name + "_b" * (end == "b")] for name in names}) for end in ends
        )
        _, firsts, places = np.unique(
            np.concatenate([values(batch, end) for end in ends]), return_index=True, return_inverse=True
        )
        table, vectors = table.take(firsts), unpacked(table.take(firsts)) if "vector" in names else None
        hashes, source = unsigned(table, "hash"), TextArray(array(table, "text"))
        return TextSet(
            source, np.arange(len(table)), hashes, hashes * 0, distinct=distinct_keys(table), vectors=vectors
        ), places

    if is_reference:
        (texts, a), (base, b) = text_set("a"), text_set("b")
    else:
        texts, places = text_set("a", "b")
        base, (a, b) = texts, np.split(places, 2)
    check = Checker(shipped.get(), texts, base)
    read: Matches = check.read(Pairs(a, b, values(batch, "score")))
    passed = check.verifier.passes(read.strength)
    matches = check.scored(read.take(passed))
    return {
        "a": values(batch, "a")[passed],
        "b": values(batch, "b")[passed],
        "score": matches.score,
        "strength": matches.strength,
    }
