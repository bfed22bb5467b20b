"""Distinct texts and their pairs, as saved tables. See `Texts` and `PairList` for what each method means."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sts_encoder.match.proposer import TextBatch
from sts_encoder.match.verifier import PENDING, Matches
from sts_encoder.neighbours import Cells, Pairs
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.texts import TextStore
from sts_encoder.spark.engine.collapse import TEXTS, Distinct
from sts_encoder.spark.engine.routing import sample_of
from sts_encoder.spark.runtime.cluster import Plan
from sts_encoder.spark.runtime.columns import Batch, Columns, array, from_bytes, unpacked, unsigned, values
from sts_encoder.spark.runtime.stream import SparkStream
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work

MATCHES = "a b score strength"


@dataclass(frozen=True)
class SparkPairs:
    """Pairs of one of the `texts` (a) and one of `base` (b). Those that are verified have a `strength`."""

    table: Table
    texts: "SparkTexts"
    base: "SparkTexts"

    def plan(self) -> Plan:
        return self.scan().plan.each(vars)

    def frame(self) -> DataFrame:
        return self.plan().to_frame(MATCHES)

    def scan(self) -> SparkStream:
        names = " ".join(name for name in MATCHES.split() if name in self.table.schema.names)
        return SparkStream(self.table.scan(names).each(as_matches), self.texts.work, len(self.table.parts))

    def union(self, other: "SparkPairs") -> Self:
        if not other.table.rows:
            return self
        both = self.frame().unionByName(other.frame())
        if not self.base.is_reference:
            both = both.withColumns({"a": F.least("a", "b"), "b": F.greatest("a", "b")})
        return replace(self, table=self.texts.work.save("verify", both.dropDuplicates(["a", "b"]), MATCHES))

    def settled(self) -> Self:
        settled = self.scan().plan.each(lambda pairs: vars(pairs.take(pairs.strength != PENDING)))
        return replace(self, table=self.texts.work.save("verify", settled, MATCHES))


@dataclass(frozen=True)
class SparkTexts:
    """Some of the distinct texts of the input. Or, if it `is_reference`, of a reference or a state."""

    table: Table
    distinct: Distinct
    is_reference: bool
    work: Work
    cells: Cells | None = None  # a state's, in which each text has a `home`

    @property
    def count(self) -> int:
        return self.table.rows

    @property
    def size(self) -> int:
        return self.table.text_bytes

    def scan(self, *, grouped: bool = True, with_texts: bool = True) -> SparkStream:
        def read(batch: Batch) -> TextBatch:
            texts = array(batch, "text") if with_texts else pa.array([], pa.large_string())
            groups = unsigned(batch, "grp") * np.uint64(grouped)
            return TextBatch(
                values(batch, "node"), texts, unsigned(batch, "hash"), groups, values(batch, "copies")
            )

        plan = self.table.scan("node hash grp copies" + " text" * with_texts).each(read)
        return SparkStream(plan, self.work, len(self.table.parts))

    def sample(self, count: int) -> Self:
        if count >= self.count:
            return self
        names = " ".join(dict.fromkeys(["hash", "grp", *TEXTS.split()]))
        parts = [sample_of("sample", self.table, names, count, self.work)] if count else []
        return replace(self, table=self.work.put("sample", parts, TEXTS), cells=None)

    def having(self, pairs: SparkPairs, least: int = 1, end: str = "a") -> Self:
        if pairs.table.rows < least:
            return self.sample(0)
        return self.among(Plan(pairs.frame().groupBy(end).count().where(f"count >= {least}")), end)

    def lacking(self, pairs: SparkPairs, end: str = "a") -> Self:
        return self.among(pairs.plan(), end, others=True) if pairs.table.rows else self

    def among(self, pairs: Plan, end: str, others: bool = False) -> Self:
        """The texts at this end of the pairs, or else the `others`."""
        chosen = self.table.among(TEXTS.removeprefix("node "), [pairs], end, end, others=others)
        return replace(self, table=self.work.save("join", chosen, TEXTS), cells=None)

    def pairs_with(self, base: "SparkTexts", pairs: Any) -> SparkPairs:
        is_among = not base.is_reference

        def columns(pairs: Pairs) -> Columns:
            ends = {"a": np.minimum(pairs.a, pairs.b), "b": np.maximum(pairs.a, pairs.b)} if is_among else {}
            return vars(pairs) | ends

        if not self.count or isinstance(pairs, list):
            return SparkPairs(
                self.work.put("match", map(columns, pairs if self.count else []), MATCHES), self, base
            )
        return SparkPairs(self.work.save("match", pairs.plan.each(columns), MATCHES), self, base)

    def fetch(self, numbers: np.ndarray, with_vectors: bool) -> TextSet:
        names = "node id text copies hash grp keys guard" + " vector" * with_vectors
        plan = self.table.scan(names).each(
            lambda batch: batch.filter(np.isin(values(batch, "node"), numbers))
        )
        table, texts = as_text_set(self.work.save("sample", plan, names).batches(names))
        ids = from_bytes(table, "id", self.distinct.fields.id_type).take(np.argsort(texts.rows))
        return replace(texts, ids=ids, vectors=unpacked(table) if with_vectors else None)


def as_matches(batch: Batch) -> Matches:
    batch = batch.filter(batch["b"].is_valid())
    pairs = Pairs(values(batch, "a"), values(batch, "b"), values(batch, "score"))
    return (
        Matches(pairs.a, pairs.b, pairs.score, values(batch, "strength"))
        if "strength" in batch.schema.names
        else Matches.of(pairs)
    )


def as_text_set(batches: Iterable[Batch]) -> tuple[pa.Table, TextSet]:
    """At least one batch of texts, numbered by `node`: their other columns, and the texts on disk."""
    others = []

    def texts() -> Iterator[pa.Array]:
        for batch in batches:
            others.append(pa.table(batch).drop_columns("text"))
            yield array(batch, "text")

    store, table = TextStore(texts(), Path(tempfile.gettempdir())), pa.concat_tables(others)
    table = table.take(order := np.argsort(values(table, "node")))
    # Only texts with vectors have a guard key.
    keys = None if table["guard"].null_count else unsigned(table, "guard")
    own = unsigned(table, "hash"), unsigned(table, "grp"), values(table, "copies"), distinct_keys(table)
    return table, TextSet(store, order, *own, keys=keys)


def distinct_keys(batch: Batch, name: str = "keys") -> np.ndarray | None:
    return None if batch[name].null_count or not len(batch) else unpacked(batch, name, np.uint64)
