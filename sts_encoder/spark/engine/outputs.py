"""The write stage: the links between texts go back to the rows, which are written in input order."""

import operator
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.match.verifier import EDITS, Matches
from sts_encoder.pipeline import stricter
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.decisions import COLUMNS, REMOVALS, decide
from sts_encoder.pipeline.documents import cut_documents
from sts_encoder.pipeline.engine import Output, Sum, Summariser, Written
from sts_encoder.pipeline.sentences import PLACE_COLUMNS
from sts_encoder.pipeline.tables import SPARE_PAIRS, Tables, warn_of_clashes
from sts_encoder.spark.engine.collapse import Distinct
from sts_encoder.spark.engine.linkage import NODE, PAIR, RETURNING, SPARE
from sts_encoder.spark.io.corpus import Fields, Rows
from sts_encoder.spark.io.parts import PartedTable, Rewrite
from sts_encoder.spark.runtime.cluster import Plan, in_tables
from sts_encoder.spark.runtime.columns import Batch, Columns, array, beside, from_bytes, schema_of, values
from sts_encoder.spark.runtime.shipping import Shipped
from sts_encoder.spark.runtime.shuffle import Kinds, Side, by_hash, shuffled
from sts_encoder.spark.runtime.stream import SparkStream
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work

# `content` holds the names of the `edits`, joined by commas.
_DECISIONS = f"{COLUMNS} reason content"
_PLACES = "document start end"
_LINKS = "node keeper kept_id via_id reference_id match_text score strength size"

Documents = tuple[Rows, Fields, Table]
"""Under `--unit sentence`: the input's rows, and each one's `row` and `id`."""


@dataclass(frozen=True)
class Linked:
    table: Table
    distinct: Distinct
    has_spare: bool


@dataclass(frozen=True)
class _Maker:
    """`Tables`, for batches whose ids are bytes."""

    context: Shipped[Context]
    fields: Fields
    reference_type: pa.DataType

    @property
    def tables(self) -> Tables:
        return Tables(self.context.get(), self.fields.id_column is not None)

    def decisions(self, batch: Batch) -> pa.Table:
        """As `decide` gave them."""
        types = dict.fromkeys(("id", "kept_id", "via_id"), self.fields.id_type) | {
            "reference_id": self.reference_type
        }
        columns = {
            name: from_bytes(batch, name, types[name]) if name in types else array(batch, name)
            for name in _DECISIONS.split()
        }
        joined = columns.pop("content")
        lists = pc.split_pattern(joined.cast(pa.string()), ",").cast(EDITS)
        return pa.table(
            columns
            | {"edits": pc.if_else(pc.equal(pc.binary_length(joined), 0), pa.scalar([], EDITS), lists)}
        )

    def of_rows(self, rows: pa.RecordBatch, numbers: np.ndarray, marks: pa.Table) -> dict[str, Batch]:
        return self.tables.of_rows(rows, self.fields.ids(rows, numbers), numbers, self.decisions(marks))

    def groups(self, batch: Batch) -> pa.Table:
        return self.tables.groups(
            pa.table(beside(batch, kept_id=from_bytes(batch, "kept_id", self.fields.id_type)))
        )

    def pairs(self, kind: int, batch: Batch) -> pa.Table:
        batch = batch.filter(values(batch, "kind") == kind)
        a, b = (from_bytes(batch, name, self.fields.id_type) for name in ("kept_id", "id"))
        rows = np.arange(len(batch))
        return self.tables.pairs(a, b, Matches(rows, rows, values(batch, "score"), values(batch, "strength")))


def write_tables(
    linked: Linked,
    sides: list[tuple[Rows, Fields]],
    documents: Documents | None,
    shipped: Shipped[Context],
    output: Output,
    summariser: Summariser[Sum],
    work: Work,
) -> Written[Sum]:
    (rows, fields), context, destination = sides[0], shipped.get(), output.destination
    maker, decided = _Maker(shipped, fields, sides[-1][1].id_type), _decide(linked, shipped, work)
    warn_of_clashes(rows.source.schema.names, work.progress)

    def tally(batch: Batch) -> Iterator[tuple[Sum, Counter[tuple[int, int]]]]:
        decisions = maker.decisions(batch).sort_by("row")
        counts = {
            (NODE, 0): np.isin(values(batch, "reason"), REMOVALS).sum(),
            (NODE, 1): np.count_nonzero(values(batch, "group_size")),
        }
        yield summariser.of(decisions), Counter({key: int(count) for key, count in counts.items()})

    with work.progress.stage("decide"):
        stream = SparkStream(decided.scan(_DECISIONS), work, len(decided.parts)).map(tally)
        summary, counts = stream.fold(
            lambda: (summariser.start(), Counter()), lambda a, b: (summariser.merge(a[0], b[0]), a[1] + b[1])
        )
        counts += SparkStream(
            linked.table.scan("kind node size").each(_counted), work, len(linked.table.parts)
        ).fold(Counter, operator.add)

    removed = counts[NODE, 0]
    expected = {"kept": rows.num_rows - removed, "removed": removed, "clusters": rows.num_rows}
    expected |= {"groups": counts[NODE, 1], "pairs": counts[PAIR, 0]} | (
        {SPARE_PAIRS: counts[SPARE, 0]} if linked.has_spare else {}
    )
    expected |= {"documents": documents[0].num_rows} if documents else {}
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
        rewrite = Rewrite(maker.of_rows, read, _DECISIONS.removeprefix("row "))
        written = rows.write(rewrite, {name: out[name] for name in ("kept", "removed", "clusters")}, decided)
        names = "kept_id group_size match_text row"
        leaders = decided.scan(names).each(lambda some: some.filter(values(some, "group_size") > 0))
        by_size = leaders.to_frame(names).orderBy(["group_size", "row"], ascending=[False, True])
        written += out["groups"].write(
            Plan(by_size).each(maker.groups), maker.groups(schema_of(names).empty_table()).schema
        )
        for name, kind in [("pairs", PAIR), (SPARE_PAIRS, SPARE)][: 1 + linked.has_spare]:
            names, pairs = "kind kept_id id score strength", partial(maker.pairs, kind)
            written += out[name].write(
                linked.table.scan(names).each(pairs), pairs(schema_of(names).empty_table()).schema
            )
        if documents and cuts:
            written += documents[0].write(cuts[0], {"documents": out["documents"]}, cuts[1])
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


def _decide(linked: Linked, shipped: Shipped[Context], work: Work) -> Table:
    """A row for each unit that is not simply unique."""
    copies, width = (
        linked.distinct.copies,
        work.sizing.width(0, linked.table.size + linked.distinct.copies.size),
    )
    links = linked.table.scan(f"kind {_LINKS}").each(lambda rows: rows.filter(values(rows, "kind") == NODE))
    # A blank row has no node. It gets a negative one of its own, so that such rows spread over the blocks.
    copied = copies.scan("rank node").each(
        lambda rows: beside(rows, node=pc.coalesce(rows["node"], pc.bit_wise_not(rows["rank"])))
    )
    sides = {
        0: Side(links, _LINKS, by_hash("node", width)),
        1: Side(copied, "rank node", by_hash("node", width)),
    }
    marks = shuffled(sides, width).each(_of_each_unit)
    rows = linked.distinct.units.joined(f"row id text {_PLACES}", [marks], f"rank {_LINKS}", "rank")

    def run(batch: Batch) -> Columns:
        is_keeper, is_blank = (
            pc.equal(batch["keeper"], batch["rank"]).fill_null(False),
            batch["node"].is_null(),
        )
        own = {"is_blank": is_blank, "is_keeper": is_keeper, "size": batch["size"].fill_null(1)}
        own |= {"is_copy": pc.equal(batch["keeper"], batch["node"]).fill_null(False)}
        batch = pa.table(beside(batch, **own, group_size=pc.if_else(is_keeper, batch["size"], 0)))
        decisions = decide(beside(batch), shipped.get())
        return beside(batch, reason=decisions["reason"], content=pc.binary_join(decisions["edits"], ","))

    return work.save("decide", rows.each(run), f"{_DECISIONS} {_PLACES}")


def _of_each_unit(block: tuple[int, Kinds]) -> Columns:
    """A text's link for each of its copies, by `rank`, and nulls for a blank unit."""
    found = {kind: next(in_tables(batches)) for kind, batches in block[1]}
    links, copies = (
        found.get(kind, schema_of(names).empty_table()) for kind, names in enumerate([_LINKS, "rank node"])
    )
    alone = links["node"].filter(pc.invert(pc.is_in(links["node"], array(copies, "node"))))
    ranks, nodes = (pa.chunked_array([*alone.chunks, array(copies, name)]) for name in ("rank", "node"))
    places = pc.index_in(nodes, array(links, "node"))
    is_shown = pc.or_(places.is_valid(), pc.less(nodes, 0))
    return beside(links.take(places.filter(is_shown)), rank=ranks.filter(is_shown))


def _document_cuts(decided: Table, documents: Documents, work: Work) -> tuple[Rewrite, Table]:
    """For `documents.parquet`."""
    _, fields, ids = documents
    removed = decided.select(f"{_PLACES} reason").where(f"reason IN {REMOVALS}")
    cuts = removed.join(ids.select("row id").toDF("row", "document"), "document")

    def cut(batch: pa.RecordBatch, numbers: np.ndarray, marks: pa.Table) -> dict[str, Batch]:
        rows = np.searchsorted(numbers, values(marks, "row"))
        return {
            "documents": cut_documents(batch, fields.text, rows, values(marks, "start"), values(marks, "end"))
        }

    return Rewrite(cut, fields.columns, "start end"), work.save("decide", cuts, "row start end")
