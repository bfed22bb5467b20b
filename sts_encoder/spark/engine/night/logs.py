"""A state's logs on their way to the tasks and back. They pass through the driver, a part at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.neighbours import Cells
from sts_encoder.spark.engine.night.rows import PENDING, STANDS, STORED, has
from sts_encoder.spark.runtime.cluster import runs
from sts_encoder.spark.runtime.columns import (
    Batch,
    Columns,
    array,
    beside,
    from_bytes,
    packed,
    to_bytes,
    unpacked,
    unsigned,
    values,
)
from sts_encoder.spark.runtime.shuffle import Side, in_blocks
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work
from sts_encoder.state.changes import FORGOTTEN
from sts_encoder.state.log import Log, Marked, Part
from sts_encoder.state.state import State
from sts_encoder.state.tables import vectors_column, vectors_of

_PLACE_BITS = 32
_OUTDATED = "node part fate"


@dataclass(frozen=True)
class Logs:
    """Copies in the work folder, since only the driver need see the state. An entry goes by its `node`."""

    rows: Table
    keepers: Table

    @classmethod
    def of(cls, state: State, work: Work) -> Self:
        def of_rows(batch: pa.RecordBatch) -> Columns:
            own = {"id": to_bytes(batch["id"]), "hash": values(batch, "hash"), "grp": values(batch, "group")}
            if names := state.distinct_names:
                own["keys"] = packed(np.stack([values(batch, name) for name in names], axis=1))
            return beside(batch, **own)

        def of_keepers(batch: pa.RecordBatch) -> Columns:
            return beside(batch, key=values(batch, "key"), vector=packed(vectors_of(batch)))

        def parts(log: Log) -> Iterator[Columns]:
            for number, part in enumerate(log.parts):
                columns = (of_rows if log is state.rows else of_keepers)(part.batch)
                yield {**columns, "node": (number << _PLACE_BITS) + np.arange(len(part.batch))}
                part.release()

        with work.progress.stage("open state"):
            return cls(
                work.put("state", parts(state.rows), f"node serial {STORED}"),
                work.put("state", parts(state.keepers), "node serial key home vector"),
            )


def outdated_entries(entries: Table, rows: Table, column: str, work: Work) -> Table:
    """Those of a log that are not the `column` of a row that stands, by part, with their rows' fates."""

    def outdated(some: Batch) -> Columns:
        some = some.filter(~has(some, "fate", STANDS) | np.asarray(pc.not_equal(some["node"], some[column])))
        return beside(some, part=values(some, "node") >> _PLACE_BITS)

    if not entries.rows:
        return work.put("state", [], _OUTDATED)
    found = rows.joined(f"fate {column}", [entries.scan("node serial")], "node serial", "serial").each(
        outdated
    )
    by_part = in_blocks([Side(found, _OUTDATED, partial(values, name="part"))], len(entries.parts))
    return work.save("write state", by_part.each(lambda block: block[1][0]), _OUTDATED)


def marked_parts(log: Log, outdated: Table, further: Iterable[pa.RecordBatch]) -> Iterator[Marked]:
    listed = runs(outdated.batches(_OUTDATED), "part")
    upcoming = next(listed, None)
    for number, part in enumerate(log.parts):
        live, is_doomed = np.ones(len(part.batch), bool), False
        if upcoming and upcoming[0] == number:
            for batch in upcoming[1]:
                live[values(batch, "node") - (number << _PLACE_BITS)] = False
                is_doomed |= bool(has(batch, "fate", FORGOTTEN).any())
            upcoming = next(listed, None)
        yield Marked(part, live, is_doomed)
    yield from (
        Marked(Part(batch, lambda: None), np.ones(len(batch), bool)) for batch in further if len(batch)
    )


def row_entries(rows: Table, state: State) -> Iterator[pa.RecordBatch]:
    """Of the rows that were pending."""
    for batch in rows.batches(f"rank fate {STORED}"):
        if len(batch := batch.filter(has(batch, "fate", *PENDING))):
            own = {"serial": batch["rank"], "id": from_bytes(batch, "id", state.id_type)}
            own |= {
                "hash": unsigned(batch, "hash"),
                "group": unsigned(batch, "grp"),
                "text": array(batch, "text"),
            }
            if names := state.distinct_names:
                own |= zip(names, unpacked(batch, "keys", np.uint64).T.copy(), strict=True)
            yield (
                pa.record_batch(beside(batch, **own)).select(state.rows.schema.names).cast(state.rows.schema)
            )


def vector_entries(tables: Iterable[Table], state: State) -> Iterator[pa.RecordBatch]:
    """They have no homes yet."""
    for batch in filter(len, (each for table in tables for each in table.batches("node key hash vector"))):
        own = [batch["node"], unsigned(batch, "key"), unsigned(batch, "hash"), np.zeros(len(batch), np.int32)]
        yield pa.record_batch([*own, vectors_column(unpacked(batch))], schema=state.keepers.schema)


def housed(marked: Iterable[Marked], cells: Cells | None, are_new: bool) -> Iterator[Marked]:
    """Gives homes to the vectors that are not yet written, or to all if the cells `are_new`."""
    for each in marked:
        if cells is not None and (are_new or each.part.name is None):
            batch = each.part.batch
            homes = pa.array(cells.route(vectors_of(batch), 1)[:, 0].astype(np.int32))
            batch = batch.set_column(batch.schema.get_field_index("home"), "home", homes)
            each = each._replace(part=replace(each.part, batch=batch, name=None))
        yield each
