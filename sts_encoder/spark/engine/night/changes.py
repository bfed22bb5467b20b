"""The cluster ids that a night moved. See state/changes.py and state/delivery.py."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.spark.engine.night.results import shown_type
from sts_encoder.spark.engine.night.rows import DEPENDANT, GONE, has, with_fate, with_id
from sts_encoder.spark.engine.outputs import Further
from sts_encoder.spark.runtime.cluster import renamed
from sts_encoder.spark.runtime.columns import Batch, Columns, beside, from_bytes, to_bytes
from sts_encoder.spark.runtime.shuffle import Side, by_hash, in_blocks
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work
from sts_encoder.state.changes import CAUSES, FORGOTTEN
from sts_encoder.state.delivery import merged
from sts_encoder.state.folder import StateFolder
from sts_encoder.state.state import State
from sts_encoder.state.tables import changes_schema

_IDS = "id old_id kept_id"
_CHANGES = f"{_IDS} fate"


@dataclass(frozen=True)
class Changes:
    table: Table
    id_type: pa.DataType

    @classmethod
    def none(cls, state: State, work: Work) -> Self:
        return cls(work.put("changes", [], _CHANGES), state.id_type)

    @classmethod
    def stored(cls, state: State, folder: StateFolder, work: Work) -> Self:
        def parts() -> Iterator[Columns]:
            for name in state.manifest.names("changes"):
                yield _as_bytes(folder.read(name))
                folder.release(name)

        return cls(work.put("changes", parts(), _CHANGES), state.changes.schema.field("id").type)

    @classmethod
    def of(cls, rows: Table, state: State, work: Work) -> Self:
        moved = with_fate(rows, "rank keeper old_keeper", *GONE, *DEPENDANT).each(
            lambda some: some.filter(
                pc.or_(pc.not_equal(some["keeper"], some["old_keeper"]), has(some, "fate", FORGOTTEN))
            )
        )
        moved = with_id(rows, renamed(moved, a="rank"), "a keeper old_keeper", "old_keeper", "old_id")
        moved = with_id(rows, moved, "a keeper old_id", "keeper", "kept_id")
        changes = rows.joined("id fate", [moved], "a old_id kept_id", "a").each(
            lambda some: beside(some, kept_id=pc.if_else(has(some, "fate", FORGOTTEN), None, some["kept_id"]))
        )
        return cls(work.save("changes", changes, _CHANGES), state.id_type)

    def after(self, earlier: Self, rows: Table, work: Work) -> Self:
        """With the `earlier` ones, which no output is known to have."""
        if earlier.id_type != self.id_type:  # an emptied state has taken another type of id, and changed none
            return earlier
        kind, width = self.id_type, work.sizing.width(rows.rows + earlier.table.rows)

        def run(block: tuple[int, list[pa.Table]]) -> Columns:
            before, later, present = block[1]
            ids = (from_bytes(present, name, kind) for name in ("id_b", "kept_id"))
            return _as_bytes(merged(_typed(before, kind), _typed(later, kind), *ids))

        present = rows.scan("fate id keeper").each(lambda some: some.filter(~has(some, "fate", FORGOTTEN)))
        present = with_id(rows, renamed(present, id_b="id"), "id_b keeper", "keeper", "kept_id")
        sides = [Side(each.table.scan(_CHANGES), _CHANGES, by_hash("id", width)) for each in (earlier, self)]
        sides.append(Side(present, "id_b kept_id", by_hash("id_b", width)))
        return replace(self, table=work.save("changes", in_blocks(sides, width).each(run), _CHANGES))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """As a state stores them."""
        for batch in self.table.batches(_CHANGES):
            yield from _typed(batch, self.id_type).to_batches()

    def for_output(self, given: pa.DataType) -> Further:
        kind, schema = self.id_type, changes_schema(self.id_type)
        for place, name in enumerate(_IDS.split()):
            schema = schema.set(
                place, schema.field(place).with_type(shown_type(self.table, name, kind, given))
            )
        return Further(
            self.table.scan(_CHANGES).each(lambda some: _typed(some, kind).cast(schema)),
            schema,
            self.table.rows,
        )


def _typed(changes: Batch, kind: pa.DataType) -> pa.Table:
    ids = [from_bytes(changes, name, kind) for name in _IDS.split()]
    return pa.table([*ids, pa.array(CAUSES).take(changes["fate"])], schema=changes_schema(kind))


def _as_bytes(changes: Batch) -> Columns:
    *ids, causes = changes.columns
    return dict(zip(_IDS.split(), map(to_bytes, ids), strict=True)) | {
        "fate": pc.index_in(causes, pa.array(CAUSES))
    }
