"""The input's results: its clusters go to blocks by their keepers, and state/results.py reads each block."""

import tempfile
from collections.abc import Iterator
from itertools import chain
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
from sts_encoder.spark.runtime.cluster import renamed
from sts_encoder.spark.runtime.columns import Batch, Columns, array, beside, from_bytes, unsigned, values
from sts_encoder.spark.runtime.shipping import Shipped
from sts_encoder.spark.runtime.shuffle import Side, by_hash, in_blocks
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work
from sts_encoder.state.log import ABSENT
from sts_encoder.state.results import Standing, typed_like
from sts_encoder.state.tables import BLANK_TEXT

_GIVEN = "id row unit first_run hash grp keys text keeper score verdict strength"


def read_results(
    rows: Table, stored: pa.DataType, given: pa.DataType, shipped: Shipped[Context], work: Work
) -> Decided:
    """For the rows of the input. Ids have the type `stored`, and are `given` in another."""

    def not_unique(some: Batch) -> Columns:
        """With the keepers that the input names but lacks."""
        is_blank = np.asarray(some["row"].is_valid()) & has(some, "verdict", BLANK_TEXT)
        some = some.filter(np.asarray(some["a"].is_valid()) | _is_removed_here(some) | is_blank)
        return beside(some, text=pc.coalesce(some["given_text"], some["text"]))

    def run(block: tuple[int, list[pa.Table]]) -> Iterator[Columns]:
        (some,) = block[1]
        return _results(
            shipped.get(), some.filter(some["row"].is_valid()), some.filter(some["row"].is_null())
        )

    named = rows.scan("rank row keeper").each(
        lambda some: {"a": some["keeper"].filter(_is_removed_here(some)).unique()}
    )
    every = rows.joined(f"{_GIVEN} given_text", [named], "a", "a", keep_all=True)
    shared = work.save("decide", every.each(not_unique), columns := f"rank {_GIVEN}")
    width, names = work.sizing.width(shared.rows, shared.text_bytes), f"{DECISIONS} first_run"
    blocks = in_blocks([Side(shared.scan(columns), columns, by_hash("keeper", width))], width)
    results = work.save("decide", blocks.each(run).map(chain.from_iterable), f"kind node {names}")
    decisions = results.scan(f"kind {names}").each(lambda some: some.filter(has(some, "kind", NODE)))
    alone = rows.among("row first_run", [renamed(shared.scan("rank"), a="rank")], "a", "a", others=True)
    unique = alone.each(lambda some: beside(some.filter(some["row"].is_valid()), reason=UNIQUE))
    kept = stored, shown_type(shared, "id", stored, given)
    types = {"id": (stored, given), "kept_id": kept, "via_id": kept, "reference_id": (stored, given)}
    saved, rest = (work.save("decide", each, names) for each in (decisions, unique))
    return Decided(saved.followed_by(rest), results, types, more={"first_run": pa.int32()})


def shown_type(table: Table, name: str, stored: pa.DataType, given: pa.DataType) -> pa.DataType:
    """That of the input's ids, unless one in this column, from another run, does not fit it."""
    if stored == given or not table.rows:
        return given
    fits = table.scan(name).each(lambda some: typed_like(from_bytes(some, name, stored), given).type == given)
    return given if all(fits.gather(all)) else stored


def _is_removed_here(rows: Batch) -> np.ndarray:
    return np.asarray(pc.and_(rows["row"].is_valid(), pc.not_equal(rows["rank"], rows["keeper"])))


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
    for some in (every[span] for span in texts.spans(every)):
        yield as_saved(standing.decisions(some)) | beside(of_rows(some), kind=NODE)
    kept_ids, ids, matches = standing.pairs()
    yield {"kind": PAIR, "kept_id": kept_ids, "id": ids, "score": matches.score, "strength": matches.strength}
    returning = standing.returning()
    yield {"kind": RETURNING, "node": np.arange(len(returning)), "size": returning}
