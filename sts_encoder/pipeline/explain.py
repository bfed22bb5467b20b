"""Says in words why one row of a finished run went or stayed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.errors import InputError
from sts_encoder.io import Source, take_rows
from sts_encoder.match.guard import guard_tokens
from sts_encoder.pipeline.order import comparable, written_ids
from sts_encoder.pipeline.saved import SavedRun
from sts_encoder.pipeline.tables import free_name
from sts_encoder.progress import printable
from sts_encoder.text.normalise import normalise

_ROWS_SHOWN = 5
_CHARACTERS_SHOWN = 300

Record = dict[str, Any]


def explain(run: SavedRun, row_id: str) -> list[str]:
    """Lines that are safe to print."""
    position, row = _find_row(run, row_id)
    lines = _why_kept(run, row, position) if row["kept"] else _why_removed(run, row)
    return [printable(line) for line in lines]


def _why_removed(run: SavedRun, row: Record) -> Iterator[str]:
    ((text, removal),) = _removals(run, run.table("removed"), row["id"])
    score = f"{row['score']:.4f}, and the threshold is {run.summary['threshold']:g}"
    if row["reason"] == "reference":
        match, match_text = f"reference row {row['reference_id']}", removal["reference_text"]
        yield f"Row {row['id']} was removed: it matches {match}. They score {score}."
    else:
        match, match_text = f"row {row['kept_id']}", removal["kept_text"]
        if row["reason"] == "exact":
            yield f"Row {row['id']} was removed: it is a copy of {match}, but for any case and spacing."
        elif row.get("via_id", row["kept_id"]) != row["kept_id"]:
            yield (
                f"Row {row['id']} was removed by --linkage connected: it matches row {row['via_id']}, "
                f"which leads to {match}. Against that row it scores {score}."
            )
        else:
            yield f"Row {row['id']} was removed: it is a near duplicate of {match}. They score {score}."
        yield f"Row {row['kept_id']} stays because it comes first under --keep {run.settings.keep}."
    yield _quote(f"row {row['id']}", text)
    yield _quote(match, match_text)
    if run.settings.guard and row["reason"] != "exact" and (tokens := _tokens(text)):
        yield f"The guard let them match, as both hold {tokens}."


def _why_kept(run: SavedRun, row: Record, kept_before: int) -> Iterator[str]:
    if row["reason"] == "empty":
        yield f"Row {row['id']} was kept: its text is null or blank, and such rows are never removed."
        return
    kept = run.table("kept")
    found = kept.take([kept_before]) if run.id_column is None else _rows_where(kept, run.id_column, row["id"])
    text = run.text.of(found)[0].as_py()
    if row["reason"] == "keeper":
        yield f"Row {row['id']} was kept: it comes first in its group under --keep {run.settings.keep}."
    else:
        others = "reference row" if run.settings.only_against else "kept row"
        yield f"Row {row['id']} was kept: it matches no {others} at threshold {run.summary['threshold']:g}."
    yield _quote(f"row {row['id']}", text)
    yield from _members(run, row) if row["reason"] == "keeper" else _removed_matches(run, row)
    if run.settings.group_by:
        yield f"It was compared only with rows of the same {' and '.join(run.settings.group_by)}."
    if run.settings.guard and (tokens := _tokens(text)):
        yield f"The guard lets it match only texts that also hold {tokens}; --no-guard lifts that."
    elif run.settings.guard and row["reason"] == "unique":
        yield "The guard lets it match no text that holds a number or code; --no-guard lifts that."


def _members(run: SavedRun, row: Record) -> Iterator[str]:
    group = _rows_where(run.table("clusters"), "kept_id", row["id"])
    members = group.filter(pc.invert(group["kept"])).sort_by("score")
    if not len(members):
        return  # Under --state, they may all be rows of other nights.
    which = f", of which the {_ROWS_SHOWN} least like it are" if len(members) > _ROWS_SHOWN else ""
    yield f"It stands for {len(members):,} removed row{'s' * (len(members) != 1)}{which}:"
    shown = members[:_ROWS_SHOWN].to_pylist()
    for text, removal in _removals(run, run.table("removed"), *(member["id"] for member in shown)):
        yield _quote(f"row {removal['id']} ({removal['score']:.4f})", text)


def _removed_matches(run: SavedRun, row: Record) -> Iterator[str]:
    """A row can stay although it matches others, if all of those went in favour of someone else."""
    for own, other in [("id_a", "id_b"), ("id_b", "id_a")]:
        for pair in _rows_where(run.table("pairs"), own, row["id"])[:_ROWS_SHOWN].to_pylist():
            yield (
                f"It matches row {pair[other]} ({pair['score']:.4f}), but that row was removed in favour of "
                "another, and only a kept row can remove one."
            )


def _removals(run: SavedRun, removed: Source, *ids: object) -> list[tuple[str, Record]]:
    """The texts of these removed rows, each with the columns that the run added, lowest score first."""
    rows = _rows_where(removed, run.id_column or "id", *ids)
    inputs = run.table("kept").schema.names
    names = {free_name(name, inputs): name for name in ("kept_text", "reference_text", "score")}
    names = {stored: name for stored, name in names.items() if stored in rows.schema.names}
    ours = rows.select([run.id_column or "id", *names]).rename_columns(["id", *names.values()])
    found = zip(run.text.of(rows).to_pylist(), ours.to_pylist(), strict=True)
    return sorted(found, key=lambda each: each[1]["score"])


def _find_row(run: SavedRun, row_id: str) -> tuple[int, Record]:
    """The row of `clusters` whose id reads as `row_id`, after the number of kept rows before it."""
    kept_before = 0
    for batch in run.table("clusters").batches():
        place = pc.index(written_ids(batch["id"]), row_id).as_py()
        if place >= 0:
            return kept_before + batch["kept"][:place].true_count, batch.slice(place, 1).to_pylist()[0]
        kept_before += batch["kept"].true_count
    form = "DOCUMENT:START" if run.settings.unit == "sentence" else "as in clusters.parquet"
    raise InputError(f"{run.location} has no row with the id {row_id!r}: give an id, {form}")


def _rows_where(source: Source, column: str, *values: object) -> pa.Table:
    wanted = comparable(pa.array(values, source.schema.field(column).type))
    found = [
        take_rows(batch, np.flatnonzero(pc.is_in(comparable(batch[column]), wanted)))
        for batch in source.batches()
    ]
    return pa.Table.from_batches(found, source.schema)


def _tokens(text: str) -> str:
    return printable(", ".join(guard_tokens(normalise(pa.array([text]))[0].as_py())), _CHARACTERS_SHOWN)


def _quote(label: str, text: str) -> str:
    return f"  {label}: {printable(text, _CHARACTERS_SHOWN)}"
