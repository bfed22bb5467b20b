"""Joins the input to the state: which rows are known, edited, new or missing. See state/intake.py."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.io.paths import values_of
from sts_encoder.pipeline.collapse import GroupKeys
from sts_encoder.spark.engine.night.logs import Logs
from sts_encoder.spark.engine.night.rows import NEW, ROWS, STANDS, STORED, last_entries
from sts_encoder.spark.io.corpus import Fields
from sts_encoder.spark.runtime.cluster import in_tables
from sts_encoder.spark.runtime.columns import Batch, Columns, array, beside, packed, unsigned, values
from sts_encoder.spark.runtime.parts import read_part
from sts_encoder.spark.runtime.shuffle import Side, by_hash, in_blocks
from sts_encoder.spark.runtime.stream import histogram
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work
from sts_encoder.state.changes import EDITED, FORGOTTEN
from sts_encoder.state.groups import stored_group_keys
from sts_encoder.state.intake import stored_ids
from sts_encoder.state.manifest import Manifest
from sts_encoder.state.pending import BLANK_HASH, are_unedited
from sts_encoder.state.state import as_written_today
from sts_encoder.text.normalise import hash_texts

_GIVEN = "row id text hash grp keys digest vector"
_MET = "a serial text_hash"


@dataclass(frozen=True)
class StoredFields(Fields):
    """Gives the input's ids in the state's type, which is its `id_type`."""

    source: str

    def ids(self, batch: Batch, numbers: np.ndarray) -> pa.Array:
        return stored_ids(
            values_of(batch, self.id_column or ""), self.id_type, f"{self.id_column!r} of {self.source}"
        )


def group_keys_of(logs: Logs, work: Work) -> GroupKeys:
    """Each task reads the state's groups, 8 bytes each, to know a value whose type has drifted."""
    each_once = logs.rows.in_one_task("grp").each(lambda rows: pa.table({"grp": rows["grp"].unique()}))
    table = each_once.map(in_tables).each(lambda rows: {"grp": np.unique(unsigned(rows, "grp"))})
    files, known = work.save("recognise", table, "grp").files, list[np.ndarray]()

    def keys_of(rows: Batch, columns: Sequence[str]) -> np.ndarray:
        if not known:
            parts = [unsigned(batch, "grp") for file in files for batch in read_part(file, "grp")]
            known.append(np.concatenate([np.zeros(0, np.uint64), *parts]))
        return stored_group_keys(pa.table({name: values_of(rows, name) for name in columns}), columns, *known)

    return keys_of


def take_in(units: Table, logs: Logs, manifest: Manifest, forgets: bool, work: Work) -> Table:
    """The `ROWS`. With `forgets`, the stored rows that the input lacks are forgotten."""
    first, starts = manifest.serials, np.array(units.starts)
    # Stored rows go to blocks by serial. New ones follow in keep order, then blank ones in input order.
    old = work.sizing.width(logs.rows.rows, logs.rows.size) if logs.rows.rows else 0
    step, count, total = -(-first // max(old, 1)) or 1, old + 2 * len(starts), units.rows

    def block_of(rows: Batch) -> np.ndarray:
        ranked = np.searchsorted(starts[1:], values(rows, "rank"), "right")
        blank = len(starts) + values(rows, "row") * len(starts) // total
        new = old + np.where(rows["digest"].is_null(), blank, ranked)
        if not old:
            return new
        return np.where(rows["serial"].is_null(), new, np.asarray(rows["serial"].fill_null(0)) // step)

    arrivals, own = (_with_serials(units, logs, work), "rank serial") if old else (units, "rank")
    sizes = histogram(arrivals.scan(f"{own} row digest").each(block_of), len(arrivals.parts), count)
    is_used = np.append(np.ones(old, bool), sizes[old:] > 0)
    if not is_used.any():
        return work.put("recognise", [], ROWS)
    numbers, new_sizes = is_used.cumsum() - 1, sizes[is_used][old:]
    firsts = first + new_sizes.cumsum() - new_sizes

    def run(block: tuple[int, list[pa.Table]]) -> Columns:
        number, (given, *stored) = block
        given = _as_stored(given)
        if number < old:
            return _known(given, stored[0], stored[1], manifest, forgets)
        serials = firsts[number - old] + np.arange(len(given))
        given = given.sort_by("row" if given["digest"].null_count else "rank")
        own = {"rank": serials, "unit": given["rank"], "text": given["text"].fill_null("")}
        return beside(given, **own, fate=NEW, first_run=len(manifest.runs) + 1)

    sides = [arrivals.side(f"{own} {_GIVEN}", f"{own} row digest", lambda rows: numbers[block_of(rows)])]
    stored = [(logs.rows, f"node serial {STORED}"), (logs.keepers, "node serial")] if old else []
    for table, names in stored:
        sides.append(table.side(names, "serial", lambda rows: values(rows, "serial") // step))
    return work.save("recognise", in_blocks(sides, int(is_used.sum())).each(run), ROWS)


def _with_serials(units: Table, logs: Logs, work: Work) -> Table:
    """With the `serial` of each unit that the state knows, and no `text` if that is stored to the byte."""

    def known(block: tuple[int, list[pa.Table]]) -> Columns:
        given, stored = block[1]
        stored = last_entries(stored.filter(pc.is_in(stored["id"], given["id"].combine_chunks())))
        return beside(stored, a=given["rank"].take(pc.index_in(stored["id"], given["id"].combine_chunks())))

    def with_news(rows: Batch) -> Columns:
        texts = array(rows, "text").fill_null("")
        is_stored = pc.equal(rows["text_hash"], hash_texts(texts).view(np.int64)).fill_null(False)
        return beside(rows, text=pc.if_else(is_stored, None, texts))

    stored = logs.rows.scan("node serial id text").each(
        lambda rows: beside(rows, text_hash=hash_texts(array(rows, "text")))
    )
    width = work.sizing.width(units.rows + logs.rows.rows)
    plans = [(units.scan("rank id"), "rank id"), (stored, "node serial id text_hash")]
    marks = in_blocks([Side(plan, names, by_hash("id", width)) for plan, names in plans], width).each(known)
    met = units.joined(_GIVEN, [marks], _MET, "a", keep_all=True).each(with_news)
    names = f"rank serial {_GIVEN}"
    return work.save("recognise", met, names) if units.rows else work.put("recognise", [], names)


def _as_stored(given: pa.Table) -> pa.Table:
    """A blank row is in no group."""
    is_blank = given["digest"].is_null()
    own = {
        "hash": pc.if_else(is_blank, BLANK_HASH, given["hash"]),
        "grp": pc.if_else(is_blank, 0, given["grp"]),
    }
    if len(given) and not given["keys"].null_count:
        zeros = packed(np.zeros((1, len(given["keys"][0].as_py())), np.uint8)).cast(pa.binary())[0]
        own["keys"] = pc.if_else(is_blank, zeros, given["keys"])
    return pa.table(beside(given, **own))


def _known(
    given: pa.Table, entries: pa.Table, vectors: pa.Table, manifest: Manifest, forgets: bool
) -> Columns:
    stored, vectors = last_entries(entries), last_entries(vectors)
    given, vectors = (
        each.take(pc.index_in(stored["serial"], each["serial"].combine_chunks())) for each in (given, vectors)
    )
    is_given, old = np.asarray(given["row"].is_valid()), array(stored, "text")
    new = pc.coalesce(array(given, "text"), pc.if_else(is_given, old, None))
    is_same = np.ones(len(stored), bool)
    is_same[is_given] = are_unedited(old.filter(is_given), new.drop_null(), manifest.normaliser_version)
    for name in ("grp", "keys"):
        is_same &= np.asarray(pc.equal(stored[name], given[name]).fill_null(True))
    fates = np.select([~is_same, ~is_given & forgets], [EDITED, FORGOTTEN], STANDS)
    own = {name: pc.if_else(is_same, stored[name], given[name]) for name in ("hash", "grp", "keys")}
    texts = pc.if_else(is_same, as_written_today(old, manifest.rules), new)
    own |= {"text": texts, "given_text": pc.if_else(pc.equal(texts, new), None, new), "fate": fates}
    own |= {"old_text": pc.if_else(fates == STANDS, None, old), "old_hash": stored["hash"]}
    own |= {"old_keeper": stored["keeper"], "vector": pc.if_else(is_same, None, given["vector"])}
    own |= {"rank": stored["serial"], "entry": stored["node"], "place": vectors["node"]}
    return beside(stored, **own, row=given["row"], unit=given["rank"])
