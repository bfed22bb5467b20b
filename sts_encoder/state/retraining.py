"""Keeps the cells fit for the keepers, as these grow in number or drift to new subjects."""

from dataclasses import replace

import numpy as np

from sts_encoder.neighbours import SMALL_PARTITION, Cells
from sts_encoder.neighbours.cells import CELL_ROWS
from sts_encoder.progress import Progress
from sts_encoder.state.keepers import Keepers, pooled_plan
from sts_encoder.state.manifest import Fit
from sts_encoder.state.state import State, without_files

CROWDING_GROWTH = 3
WIDE_PROBES = 64
# Where matches lie too far apart for any cells, this keeps every run from trying new ones.
LEAST_GROWTH = 1.25


def with_fit_cells(state: State, progress: Progress) -> State:
    """The state itself, or with new cells if it needs them."""
    erased = Keepers.at(state.keepers, np.flatnonzero(state.mark(state.erased)[state.keepers.serial]))
    batches = np.array_split(np.arange(len(erased.rows)), 1 + (len(erased.rows) >> 14))
    is_due = need_training(state, np.bincount(state.keepers.numbers("home")[state.live_keepers])) or (
        state.cells is not None
        and any(betray(state.cells, erased.rows.vectors[rows], erased.homes[rows]) for rows in batches)
    )
    return retrained(state, progress) if is_due else state


def need_training(state: State, sizes: np.ndarray) -> bool:
    """Whether the cells are unfit, now that they hold so many keepers each."""
    fit, keepers = state.manifest.fit, int(sizes.sum())
    if state.cells is None:
        return keepers > SMALL_PARTITION
    is_leaky = not 0 < pooled_plan(fit.found).probes <= WIDE_PROBES and keepers > LEAST_GROWTH * fit.keepers
    return is_leaky or _crowding(sizes) > CROWDING_GROWTH * max(fit.crowding, CELL_ROWS)


def betray(cells: Cells, erased: np.ndarray, homes: np.ndarray) -> bool:
    """Whether a centroid was made from a forgotten vector alone, and so is a rounded copy of it."""
    gaps = erased.astype(np.float32) - cells.centroids[homes]
    return bool((np.abs(gaps).mean(axis=1) * cells.scale < 1).any())


def with_cells(state: State, cells: Cells | None, sizes: np.ndarray) -> State:
    """Its keepers have yet to move to their new homes, where they will be so many."""
    fit = Fit() if cells is None else Fit(int(sizes.sum()), _crowding(sizes))
    return replace(state, manifest=replace(without_files(state.manifest, "cells"), fit=fit), cells=cells)


def retrained(state: State, progress: Progress) -> State:
    keepers = Keepers.at(state.keepers, np.flatnonzero(state.live_keepers))
    if len(keepers.rows) <= SMALL_PARTITION:
        return with_cells(state, None, np.zeros(0))
    with progress.stage("retrain"):
        cells = Cells.fit(keepers.rows)
        homes = np.zeros(len(state.keepers), np.int32)
        homes[keepers.positions] = cells.route(keepers.rows.vectors, 1)[:, 0]
    state = with_cells(state, cells, np.bincount(homes[keepers.positions]))
    return replace(state, keepers=state.keepers.with_column("home", homes))


def _crowding(sizes: np.ndarray) -> float:
    """The size of the cell that the average keeper lives in. Growth raises it, and so does drift."""
    return round(float(np.square(sizes).sum() / max(sizes.sum(), 1)), 1)
