"""Labelled pairs: SICK, STS, MRPC and Quora files as published, and any table of two texts and a label."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.errors import InputError
from sts_encoder.evaluation.layouts import Layout, PairColumns, open_pairs
from sts_encoder.io import ReadOptions, join_texts, resolve_text_columns
from sts_encoder.progress import printable

DUPLICATE_AT = 0.8
"""Graded pairs from here up count as duplicates: 4 of 5 in STS, "mostly equivalent"."""

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?$"
_YES, _NO = "^(true|yes|y)$", "^(false|no|n)$"


@dataclass(frozen=True)
class Pairs:
    """`labels` run from 0 to 1; in the file they ran from `scale[0]` to `scale[1]`."""

    name: str
    a: pa.Array
    b: pa.Array
    labels: np.ndarray
    scale: tuple[float, float] = (0.0, 1.0)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_binary(self) -> bool:
        return bool(np.isin(self.labels, (0, 1)).all())

    def duplicates(self) -> np.ndarray:
        # The slack keeps a label of 0.8 that was stored as float32, or rescaled, on the right side.
        return self.labels >= DUPLICATE_AT - 1e-6


def read_pairs(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    columns: PairColumns | None = None,
    warn: Callable[[str], object] = lambda message: None,
) -> Pairs:
    """Stops at a row whose label is missing or out of range, and names its line."""
    options, columns = options or ReadOptions(), columns or PairColumns()
    layout = open_pairs(path, options, columns)
    for warning in layout.source.warnings:
        warn(warning)
    low, high = columns.scale or layout.scale
    a, b = _texts(layout.table, 0, "--a-column"), _texts(layout.table, 1, "--b-column")
    cells = _label_cells(layout.table)
    values = _label_values(cells)

    rows = _Rows(layout, options, warn)
    if layout.has_unscored_rows:
        rows.pass_over(_is_blank(cells), "that the publisher left unscored")
    rows.refuse(_is_blank(cells), lambda row: "the label is missing", "add it")
    rows.refuse(np.isnan(values), lambda row: f"the label {_shown(cells, row)} is not a number", "repair it")
    rows.refuse(
        (values < low) | (values > high),
        lambda row: f"the label {_shown(cells, row)} lies outside {low:g} to {high:g}",
        "repair it, give the labels' range with --scale LOW HIGH (scale in a recipe)",
    )
    rows.pass_over(_is_blank(a) | _is_blank(b), "with a blank text")
    if not rows.kept.any():
        raise InputError(f"no row of {layout.source.name} has both two texts and a label: fill them in")
    labels = (values[rows.kept] - low) / (high - low)
    return Pairs(layout.source.name, a.filter(rows.kept), b.filter(rows.kept), labels, (low, high))


class _Rows:
    """The rows still in play. Each one that leaves is counted, and the first is named."""

    def __init__(self, layout: Layout, options: ReadOptions, warn: Callable[[str], object]) -> None:
        self._locate, self._skip, self._warn = layout.source.locate, options.on_error == "skip", warn
        self.kept = np.ones(len(layout.table), bool)
        self.refuse(layout.broken, lambda row: "it has too few tab-separated fields", "repair it")

    def pass_over(self, mask: np.ndarray, why: str) -> None:
        rows = np.flatnonzero(mask & self.kept)
        if len(rows):
            count = f"{len(rows):,} row{'s' * (len(rows) > 1)}"
            self._warn(f"left out {count} {why}; the first is {self._locate(rows[0])}")
            self.kept[rows] = False

    def refuse(self, mask: np.ndarray, describe: Callable[[int], str], fix: str) -> None:
        rows = np.flatnonzero(mask & self.kept)
        if len(rows) and not self._skip:
            raise InputError(f"{self._locate(rows[0])}: {describe(rows[0])}; {fix}, or pass --on-error skip")
        if len(rows):
            self.pass_over(mask, f"that could not be used ({describe(rows[0])})")


def _texts(table: pa.Table, place: int, flag: str) -> pa.Array:
    return join_texts(table, resolve_text_columns(table.schema, table.column_names[place], flag)).fill_null(
        ""
    )


def _label_cells(table: pa.Table) -> pa.Array:
    try:
        return table.column(2).cast(pa.large_string()).combine_chunks().fill_null("")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        field = table.field(2)
        raise InputError(
            f"column {field.name!r} holds {field.type}, not labels: name another with --label-column"
        ) from None


def _label_values(cells: pa.Array) -> np.ndarray:
    """NaN where a cell is no label. A comma can only be a decimal one: no label reaches a thousand."""
    cells = pc.replace_substring(
        pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC"))), ",", "."
    )
    cells = pc.replace_substring_regex(pc.replace_substring_regex(cells, _YES, "1"), _NO, "0")
    numbers = pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, None)
    values: np.ndarray = numbers.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values


def _is_blank(cells: pa.Array) -> np.ndarray:
    blank: np.ndarray = pc.equal(pc.utf8_trim_whitespace(cells), "").to_numpy(zero_copy_only=False)
    return blank


def _shown(cells: pa.Array, row: int) -> str:
    return repr(printable(cells[row].as_py(), 40))
