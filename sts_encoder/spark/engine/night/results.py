"""The input's results: its rows go to blocks by their keepers, and state/results.py reads each block."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.pipeline.collapse import distinct_texts
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.decisions import UNIQUE
from sts_encoder.pipeline.texts import TextStore
from sts_encoder.spark.engine.decisions import DECISIONS, Decided, as_saved
from sts_encoder.spark.engine.linkage import NODE, PAIR, RETURNING
from sts_encoder.spark.engine.night.rows import has
from sts_encoder.spark.engine.texts import distinct_keys
from sts_encoder.spark.runtime.columns import Batch, Columns, array, beside, from_bytes, unsigned, values
from sts_encoder.spark.runtime.shipping import Shipped
from sts_encoder.spark.runtime.shuffle import Side, by_hash, in_blocks
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work
from sts_encoder.state.log import ABSENT
from sts_encoder.state.results import Standing, typed_like
from sts_encoder.state.tables import BLANK_TEXT

_GIVEN = "rank id row unit first_run hash grp keys text keeper score verdict strength"
_KEEPERS = "rank id text"


def read_results(
    rows: Table, count: int, stored: pa.DataType, given: pa.DataType, shipped: Shipped[Context], work: Work
) -> Decided:
    """For the `count` rows of the input. Ids have the type `stored`, and are `given` in another."""

    def of_input(some: Batch) -> Columns:
        some = some.filter(some["row"].is_valid())
        return beside(some, text=pc.coalesce(some["given_text"], some["text"]))

    absent = work.put("decide", [], _KEEPERS)
    if rows.rows > count:
        named = rows.scan("rank row keeper").each(
            lambda some: {"a": some["keeper"].filter(_is_removed_here(some)).unique()}
        )
        keepers = rows.among("id text row", [named], "a", "a")
        absent = work.save("decide", keepers.each(lambda some: some.filter(some["row"].is_null())), _KEEPERS)
    width = work.sizing.width(count, rows.text_bytes * count / max(rows.rows, 1) + absent.size)
    sides = [Side(rows.scan(f"{_GIVEN} given_text").each(of_input), _GIVEN, by_hash("keeper", width))]
    sides.append(Side(absent.scan(_KEEPERS), _KEEPERS, by_hash("rank", width)))
    blocks = in_blocks(sides, width).map(
        lambda blocks: (each for _, tables in blocks for each in _results(shipped.get(), *tables))
    )
    names = f"{DECISIONS} first_run"
    results = work.save("decide", blocks, f"kind node {names}")
    decisions = results.scan(f"kind {names}").each(lambda some: some.filter(has(some, "kind", NODE)))
    kept = stored, shown_type(absent, "id", stored, given)
    types = {"id": (stored, given), "kept_id": kept, "via_id": kept, "reference_id": (stored, given)}
    return Decided(work.save("decide", decisions, names), results, types, more={"first_run": pa.int32()})


def shown_type(table: Table, name: str, stored: pa.DataType, given: pa.DataType) -> pa.DataType:
    """That of the input's ids, unless one in this column, from another run, does not fit it."""
    if stored == given or not table.rows:
        return given
    fits = table.scan(name).each(lambda some: typed_like(from_bytes(some, name, stored), given).type == given)
    return given if all(fits.gather(all)) else stored


def _is_removed_here(rows: Batch) -> pa.Array:
    return pc.and_(rows["row"].is_valid(), pc.not_equal(rows["rank"], rows["keeper"]))


def _results(context: Context, rows: pa.Table, absent: pa.Table) -> Iterator[Columns]:
    rows = rows.sort_by("row")
    texts = TextStore([array(rows, "text")], Path(tempfile.gettempdir()), context.settings.normaliser)
    order, verdicts, ids = np.argsort(values(rows, "unit")), values(rows, "verdict"), array(rows, "id")
    own = unsigned(rows, "hash"), unsigned(rows, "grp"), distinct_keys(rows)
    distinct = distinct_texts(texts, order[verdicts[order] != BLANK_TEXT], *own)
    # A cluster's number is its keeper's place among the absent keepers and then these rows.
    serials = pa.concat_arrays([array(absent, "rank"), array(rows, "rank")])
    keepers = np.asarray(pc.index_in(rows["keeper"], serials), np.int64)
    standing = Standing(
        context,
        distinct,
        ids,
        pa.concat_arrays([array(absent, "id"), ids]).take(keepers),
        keepers,
        np.where(keepers < len(absent), ABSENT, keepers - len(absent)),
        values(rows, "score"),
        verdicts,
        values(rows, "strength").copy(),
        array(absent, "text").take,
    )
    of_rows, every = rows.select(["row", "first_run"]).take, np.arange(len(rows))
    yield beside(of_rows(every[standing.is_unique]), kind=NODE, reason=UNIQUE)
    others = every[~standing.is_unique]
    for some in (others[span] for span in texts.spans(others)):
        yield as_saved(standing.decisions(some)) | beside(of_rows(some), kind=NODE)
    kept_ids, ids, matches = standing.pairs()
    yield {"kind": PAIR, "kept_id": kept_ids, "id": ids, "score": matches.score, "strength": matches.strength}
    returning = standing.returning()
    yield {"kind": RETURNING, "node": np.arange(len(returning)), "size": returning}
