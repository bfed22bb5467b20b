"""The table that a night works on: a row for each id of the state or the input, in the order of serials."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.spark.runtime.cluster import Plan, renamed
from sts_encoder.spark.runtime.columns import Batch, beside, values
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work
from sts_encoder.state.changes import CAUSES, EDITED, FORGOTTEN, KEEPER_EDITED, KEEPER_FORGOTTEN, VERDICT

STORED = "id first_run hash grp keys text keeper score verdict strength"
# `rank` is the serial. `entry` and `place` say where the row and its vector are stored, and `row` and `unit`
# where it stands in the input and its keep order. `given_text` is the input's, if that is spelt otherwise,
# and `old_text` one that is erased tonight. `vector` is a pending row's own, under --vector-column.
ROWS = f"rank {STORED} fate entry place row unit old_hash old_keeper old_text given_text vector"

# A `fate` is one of these, or why the row's cluster may change.
NEW, STANDS = len(CAUSES), len(CAUSES) + 1
GONE = (FORGOTTEN, EDITED)
DEPENDANT = (KEEPER_FORGOTTEN, KEEPER_EDITED, VERDICT)
PENDING = (NEW, EDITED, *DEPENDANT)


def has(rows: Batch, name: str, *wanted: int) -> np.ndarray:
    return np.asarray(pc.is_in(rows[name], pa.array(wanted, pa.int64())))


def with_fate(rows: Table, names: str, *fates: int) -> Plan:
    return rows.scan(f"fate {names}").each(lambda some: some.filter(has(some, "fate", *fates)))


def updated(
    rows: Table, marks: list[Plan], names: str, work: Work, first: Callable[[Batch], Batch] = pa.table
) -> Table:
    """Where a mark has a row's serial as `a`, its columns NAME_b replace what `first` has left in NAME."""
    given = " ".join(["a", *(f"{name}_b" for name in names.split())])
    every = rows.joined(ROWS.removeprefix("rank "), marks, given, "a", keep_all=True)
    changed = every.each(first).each(
        lambda some: beside(
            some, **{name: pc.coalesce(some[f"{name}_b"], some[name]) for name in names.split()}
        )
    )
    return work.save("recognise", changed, ROWS)


def with_id(rows: Table, plan: Plan, names: str, serial: str, name: str) -> Plan:
    """Adds the id of the row with that `serial` under this `name`."""
    return renamed(rows.joined("id", [plan], names, serial), **{name: "id"})


def is_in(rows: Batch, name: str, hashes: np.ndarray) -> np.ndarray:
    return np.asarray(pc.is_in(rows[name], pa.array(hashes.view(np.int64))))


def last_entries(entries: pa.Table) -> pa.Table:
    """Of a log's entries, those that count, by serial."""
    order = np.lexsort((values(entries, "node"), values(entries, "serial")))
    return entries.take(order[np.diff(values(entries, "serial")[order], append=-1) != 0])
