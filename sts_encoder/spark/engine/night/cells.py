"""Keeps a state's cells fit, for the nights that the local engine runs. See state/retraining.py."""

import numpy as np

from sts_encoder.neighbours import Cells
from sts_encoder.spark.engine.night.logs import Logs
from sts_encoder.spark.engine.night.rows import with_fate
from sts_encoder.spark.engine.routing import fit_routing, home_counts
from sts_encoder.spark.runtime.columns import unpacked, values
from sts_encoder.spark.runtime.shipping import ship
from sts_encoder.spark.runtime.stream import histogram
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work
from sts_encoder.state.changes import FORGOTTEN
from sts_encoder.state.retraining import betray, need_training, with_cells
from sts_encoder.state.state import State


def with_fit_cells(state: State, old: Table, new: Table, logs: Logs, outdated: Table, work: Work) -> State:
    """`old` and `new` are its keepers now, and `outdated` the entries of their log."""
    cells, sizes = state.cells, np.array([old.rows + new.rows])
    if cells is not None:
        sizes = home_counts(old, cells) + _sizes(new, cells, work)
    if not need_training(state, sizes) and not (cells is not None and _betray(cells, logs, outdated, work)):
        return state
    with work.progress.stage("retrain"):
        keepers = old.followed_by(new)
        # These cells serve all keys, and `copies` is 1 for every keeper.
        cells = fit_routing(keepers, "copies", False, work).layout.cells
        return with_cells(state, cells, sizes if cells is None else _sizes(keepers, cells, work))


def _sizes(keepers: Table, cells: Cells, work: Work) -> np.ndarray:
    if not keepers.rows:
        return np.zeros(len(cells), np.int64)
    shipped = ship(work.session, cells)
    homes = keepers.scan("vector").each(lambda some: shipped.get().route(unpacked(some), 1)[:, 0])
    return histogram(homes, len(keepers.parts), len(cells))


def _betray(cells: Cells, logs: Logs, outdated: Table, work: Work) -> bool:
    if not outdated.rows:
        return False
    shipped = ship(work.session, cells)
    erased = with_fate(outdated, "node", FORGOTTEN).each(lambda some: {"a": some["node"]})
    found = logs.keepers.joined("home vector", [erased], "a", "a")
    return any(
        found.each(lambda some: betray(shipped.get(), unpacked(some), values(some, "home"))).gather(any)
    )
