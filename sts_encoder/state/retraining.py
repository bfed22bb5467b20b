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
    homes, fit = state.keepers.numbers("home")[state.live_keepers], state.manifest.fit
    if state.cells is None:
        return retrained(state, progress) if len(homes) > SMALL_PARTITION else state
    is_crowded = _crowding(homes) > CROWDING_GROWTH * max(fit.crowding, CELL_ROWS)
    is_leaky = (
        not 0 < pooled_plan(fit.found).probes <= WIDE_PROBES and len(homes) > LEAST_GROWTH * fit.keepers
    )
    return (
        retrained(state, progress) if is_crowded or is_leaky or _betrays_erased(state, state.cells) else state
    )


def retrained(state: State, progress: Progress) -> State:
    keepers = Keepers.at(state.keepers, np.flatnonzero(state.live_keepers))
    manifest = replace(without_files(state.manifest, "cells"), fit=Fit())
    if len(keepers.rows) <= SMALL_PARTITION:
        return replace(state, manifest=manifest, cells=None)
    with progress.stage("retrain"):
        cells = Cells.fit(keepers.rows)
        homes = np.zeros(len(state.keepers), np.int32)
        homes[keepers.positions] = cells.route(keepers.rows.vectors, 1)[:, 0]
    manifest = replace(manifest, fit=Fit(len(keepers.rows), _crowding(homes[keepers.positions])))
    return replace(state, manifest=manifest, cells=cells, keepers=state.keepers.with_column("home", homes))


def _crowding(homes: np.ndarray) -> float:
    """The size of the cell that the average keeper lives in. Growth raises it, and so does drift."""
    return round(float(np.square(np.bincount(homes)).sum() / max(len(homes), 1)), 1)


def _betrays_erased(state: State, cells: Cells) -> bool:
    """Whether a centroid was made from a forgotten vector alone, and so is a rounded copy of it."""
    erased = Keepers.at(state.keepers, np.flatnonzero(state.mark(state.erased)[state.keepers.serial]))
    for start in range(0, len(erased.rows), 1 << 14):
        rows = np.arange(start, min(start + (1 << 14), len(erased.rows)))
        gaps = erased.rows.vectors[rows].astype(np.float32) - cells.centroids[erased.homes[rows]]
        if (np.abs(gaps).mean(axis=1) * cells.scale < 1).any():
            return True
    return False
