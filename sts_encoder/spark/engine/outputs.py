"""The write stage: the decisions go to the parts of the input, whose rows are written in their order."""

import operator
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.match.verifier import Matches
from sts_encoder.pipeline import stricter
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.decisions import REMOVALS
from sts_encoder.pipeline.documents import cut_documents
from sts_encoder.pipeline.engine import Output, Sum, Summariser, Written
from sts_encoder.pipeline.sentences import PLACE_COLUMNS
from sts_encoder.pipeline.tables import SPARE_PAIRS, Tables, warn_of_clashes
from sts_encoder.spark.engine.decisions import DECISIONS, PLACES, Decided, IdTypes, as_decided, ids_of
from sts_encoder.spark.engine.linkage import NODE, PAIR, RETURNING, SPARE
from sts_encoder.spark.io.corpus import Fields, Rows
from sts_encoder.spark.io.parts import PartedTable, Rewrite
from sts_encoder.spark.runtime.cluster import Plan
from sts_encoder.spark.runtime.columns import Batch, array, beside, schema_of, values
from sts_encoder.spark.runtime.shipping import Shipped
from sts_encoder.spark.runtime.stream import SparkStream
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work

Documents = tuple[Rows, Fields, Table]
"""Under `--unit sentence`: the input's rows, and each one's `row` and `id`."""


class Further(NamedTuple):
    """A table that only some runs write, and how many rows it has."""

    plan: Plan
    schema: pa.Schema
    rows: int


@dataclass(frozen=True)
class _Maker:
    """`Tables`, for batches whose ids are bytes."""

    context: Shipped[Context]
    fields: Fields
    id_types: IdTypes
    more: Mapping[str, pa.DataType]

    @property
    def tables(self) -> Tables:
        return Tables(self.context.get(), self.fields.id_column is not None)

    def of_rows(self, rows: pa.RecordBatch, numbers: np.ndarray, marks: pa.Table) -> dict[str, Batch]:
        more = {name: array(marks, name).cast(kind) for name, kind in self.more.items()}
        decisions = as_decided(marks, self.id_types)
        return self.tables.of_rows(rows, self.fields.ids(rows, numbers), numbers, decisions, more)

    def groups(self, batch: Batch) -> pa.Table:
        return self.tables.groups(pa.table(beside(batch, kept_id=ids_of(batch, "kept_id", self.id_types))))

    def pairs(self, kind: int, batch: Batch) -> pa.Table:
        batch = batch.filter(values(batch, "kind") == kind)
        a, b = (ids_of(batch, name, self.id_types) for name in ("kept_id", "id"))
        rows = np.arange(len(batch))
        return self.tables.pairs(a, b, Matches(rows, rows, values(batch, "score"), values(batch, "strength")))


def write_tables(
    linked: Decided,
    side: tuple[Rows, Fields],
    documents: Documents | None,
    shipped: Shipped[Context],
    output: Output,
    summariser: Summariser[Sum],
    work: Work,
    further: Mapping[str, Further],
) -> Written[Sum]:
    (rows, fields), context, destination = side, shipped.get(), output.destination
    maker, decided = _Maker(shipped, fields, linked.id_types, linked.more), linked.decisions
    warn_of_clashes(rows.source.schema.names, work.progress)

    def tally(batch: Batch) -> Iterator[tuple[Sum, Counter[tuple[int, int]]]]:
        decisions = as_decided(batch, maker.id_types).sort_by("row")
        counts = {
            (NODE, 0): np.isin(values(batch, "reason"), REMOVALS).sum(),
            (NODE, 1): np.count_nonzero(values(decisions, "group_size")),
        }
        yield summariser.of(decisions), Counter({key: int(count) for key, count in counts.items()})

    with work.progress.stage("decide"):
        stream = SparkStream(decided.scan(DECISIONS), work, len(decided.parts)).map(tally)
        summary, counts = stream.fold(
            lambda: (summariser.start(), Counter()), lambda a, b: (summariser.merge(a[0], b[0]), a[1] + b[1])
        )
        counts += SparkStream(
            linked.links.scan("kind node size").each(_counted), work, len(linked.links.parts)
        ).fold(Counter, operator.add)

    removed = counts[NODE, 0]
    expected = {"kept": rows.num_rows - removed, "removed": removed, "clusters": rows.num_rows}
    expected |= {"groups": counts[NODE, 1], "pairs": counts[PAIR, 0]} | (
        {SPARE_PAIRS: counts[SPARE, 0]} if linked.has_spare else {}
    )
    expected |= {"documents": documents[0].num_rows} if documents else {}
    expected |= {name: each.rows for name, each in further.items()}
    out = {
        name: PartedTable(
            {kind: output.folder / f"{name}.{kind}" for kind in destination.formats}, destination.raw_csv
        )
        for name in expected
    }
    cuts = documents and _document_cuts(decided, documents, work)
    with work.progress.stage("write"):
        read = [
            *fields.columns[-1:] * bool(fields.id_column),
            *PLACE_COLUMNS * (context.settings.unit == "sentence"),
        ]
        rewrite = Rewrite(maker.of_rows, read, " ".join([DECISIONS.removeprefix("row "), *linked.more]))
        written = rows.write(rewrite, {name: out[name] for name in ("kept", "removed", "clusters")}, decided)
        names = "kept_id group_size match_text row"
        leaders = decided.scan(names).each(lambda some: some.filter(pc.greater(some["group_size"], 0)))
        by_size = leaders.to_frame(names).orderBy(["group_size", "row"], ascending=[False, True])
        written += out["groups"].write(
            Plan(by_size).each(maker.groups), maker.groups(schema_of(names).empty_table()).schema
        )
        for name, kind in [("pairs", PAIR), (SPARE_PAIRS, SPARE)][: 1 + linked.has_spare]:
            names, pairs = "kind kept_id id score strength", partial(maker.pairs, kind)
            written += out[name].write(
                linked.links.scan(names).each(pairs), pairs(schema_of(names).empty_table()).schema
            )
        if documents and cuts:
            written += documents[0].write(cuts[0], {"documents": out["documents"]}, cuts[1])
        for name, each in further.items():
            written += out[name].write(each.plan, each.schema)
        for name, table in out.items():
            table.check(work.session, written, expected[name])
    returning = np.array([counts[RETURNING, stop] for stop in range(len(stricter.stops(context)))], np.int64)
    return Written(summary, rows.num_rows, expected["pairs"], written["escaped"], returning)


def _counted(linked: Batch) -> Counter[tuple[int, int]]:
    """The pairs of each kind, and the rows that return at each stop."""
    kinds, counts = values(linked, "kind"), Counter[tuple[int, int]]()
    for row in linked.filter(kinds == RETURNING).to_pylist():
        counts[RETURNING, row["node"]] += row["size"]
    return counts + Counter({(kind, 0): int((kinds == kind).sum()) for kind in (PAIR, SPARE)})


def _document_cuts(decided: Table, documents: Documents, work: Work) -> tuple[Rewrite, Table]:
    """For `documents.parquet`."""
    _, fields, ids = documents
    removed = decided.select(f"{PLACES} reason").where(f"reason IN {REMOVALS}")
    cuts = removed.join(ids.select("row id").toDF("row", "document"), "document")

    def cut(batch: pa.RecordBatch, numbers: np.ndarray, marks: pa.Table) -> dict[str, Batch]:
        rows = np.searchsorted(numbers, values(marks, "row"))
        return {
            "documents": cut_documents(batch, fields.text, rows, values(marks, "start"), values(marks, "end"))
        }

    return Rewrite(cut, fields.columns, "start end"), work.save("decide", cuts, "row start end")
