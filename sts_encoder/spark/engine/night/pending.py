"""Which rows a night decides, against which others, and what becomes of them. See state/revision.py."""

import operator
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.match.verdicts import Verdicts
from sts_encoder.pipeline.keys import combine_keys, copy_keys
from sts_encoder.pipeline.texts import TextStore
from sts_encoder.spark.engine.collapse import TEXTS, UNITS, Distinct, digests_of
from sts_encoder.spark.engine.decisions import unit_links
from sts_encoder.spark.engine.night.logs import Logs
from sts_encoder.spark.engine.night.rows import (
    DEPENDANT,
    NEW,
    PENDING,
    STANDS,
    has,
    is_in,
    updated,
    with_fate,
)
from sts_encoder.spark.engine.texts import distinct_keys
from sts_encoder.spark.runtime.cluster import Plan, renamed
from sts_encoder.spark.runtime.columns import (
    Batch,
    Columns,
    array,
    beside,
    from_bytes,
    packed,
    to_bytes,
    unpacked,
    unsigned,
    values,
)
from sts_encoder.spark.runtime.shuffle import Side, by_hash, by_range, in_blocks
from sts_encoder.spark.runtime.stream import folded
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work
from sts_encoder.state.changes import (
    EDITED,
    FORGOTTEN,
    KEEPER_EDITED,
    KEEPER_FORGOTTEN,
    VERDICT,
    labelled_hashes,
)
from sts_encoder.state.log import ABSENT
from sts_encoder.state.pending import BLANK_HASH, copies_among
from sts_encoder.state.tables import BLANK_TEXT, EXACT_COPY, KEPT, NEAR_COPY, verdicts_of_copies

_DECIDED = "keeper score verdict strength"
_DECIDED_MARKS = "a keeper_b score_b verdict_b strength_b"


def with_labelled(rows: Table, verdicts: Verdicts, stored: Verdicts, work: Work) -> Table | None:
    """Unsettles the rows that new labels, or labelled arrivals, concern. None if there are none."""
    every = np.fromiter(verdicts.classes, np.uint64)

    def named(some: Batch) -> set[tuple[bool, int]]:
        arriving = some["hash"].filter(has(some, "fate", NEW, EDITED) & is_in(some, "hash", every))
        held = some["old_hash"].filter(is_in(some, "old_hash", every))
        return {(own is held, each) for own in (arriving, held) for each in own.unique().to_pylist()}

    found = folded(rows.scan("fate hash old_hash").each(named), len(rows.parts), set, operator.or_)
    novel = np.array([each for _, each in found if (True, each) not in found], np.int64).view(np.uint64)
    wanted, bound = labelled_hashes(verdicts, stored, novel)
    if not len(wanted):
        return None

    def labelled(some: Batch) -> Columns:
        own, keepers = (
            array(some, name).filter(is_in(some, "old_hash", hashes))
            for name, hashes in [("rank", wanted), ("old_keeper", bound)]
        )
        return {"a": pa.concat_arrays([own, keepers])}

    marked = rows.among("fate", [rows.scan("rank old_hash old_keeper").each(labelled)], "a", "a")
    marks = marked.each(lambda some: beside(some.filter(has(some, "fate", STANDS)), fate_b=VERDICT))
    return updated(rows, [marks], "fate", work)


def with_dependants(rows: Table, logs: Logs, has_own_vectors: bool, work: Work) -> Table:
    """Unsettles the rows whose keeper is gone or unsettled."""

    def dependants(some: Batch) -> Columns:
        some = some.filter(~has(some, "fate", STANDS))
        causes = [has(some, "fate", FORGOTTEN), has(some, "fate", EDITED)]
        return {"a": some["a"], "fate_b": np.select(causes, [KEEPER_FORGOTTEN, KEEPER_EDITED], VERDICT)}

    members = with_fate(rows, "rank keeper", STANDS, VERDICT).each(
        lambda some: some.filter(pc.not_equal(some["rank"], some["keeper"]))
    )
    marks = rows.joined("fate", [renamed(members, a="rank")], "a keeper", "keeper").each(dependants)
    rows = updated(rows, [marks], "fate", work)
    if not has_own_vectors:
        return rows
    places = renamed(with_fate(rows, "rank place", *DEPENDANT).each(lambda some: some.drop_null()), a="rank")
    vectors = logs.keepers.joined("vector", [places], "a place", "place")
    return updated(rows, [renamed(vectors, vector_b="vector")], "vector", work)


def stored_copies(rows: Table, has_standing: bool, normaliser: int, work: Work) -> Table:
    """`_DECIDED_MARKS` for each pending row that is a copy of one that stands."""
    if not has_standing:
        return work.put("copies", [], _DECIDED_MARKS)

    def keyed(*fates: int) -> Plan:
        def add(some: Batch) -> Columns:
            some = some.filter(values(some, "hash") != BLANK_HASH)
            keys = combine_keys(copy_keys(unsigned(some, "grp"), distinct_keys(some)), unsigned(some, "hash"))
            return beside(some, a=some["rank"], key=keys)

        return with_fate(rows, "rank hash grp keys", *fates).each(add)

    def rivals(block: tuple[int, list[pa.Table]]) -> Columns:
        pending, stored = block[1]
        return pa.concat_tables(
            one.filter(pc.is_in(one["key"], other["key"].combine_chunks()))
            for one, other in [(pending, stored), (stored, pending)]
        )

    def copies(block: tuple[int, list[pa.Table]]) -> Columns:
        (every,) = block[1]
        stands = has(every, "fate", STANDS)
        pending, stored = every.filter(~stands), every.filter(stands).sort_by("entry")
        texts = TextStore([array(pending, "text")], Path(tempfile.gettempdir()), normaliser)
        keys, numbers = values(pending, "key"), np.arange(len(pending))
        found = copies_among(values(stored, "key"), array(stored, "text").take, keys, texts, numbers)
        originals = stored.select(_DECIDED.split()).take(found[found != ABSENT])
        own = {f"{name}_b": originals[name] for name in _DECIDED.split()}
        own["verdict_b"] = verdicts_of_copies(values(originals, "verdict"))
        return own | {"a": pending["a"].filter(found != ABSENT)}

    width = work.sizing.width(rows.rows, rows.text_bytes)
    by_key, names = by_hash("key", width), f"fate entry text {_DECIDED}"
    thin = [Side(keyed(*fates), "a key", by_key) for fates in (PENDING, [STANDS])]
    whole = rows.joined(names, [in_blocks(thin, width).each(rivals)], "a key", "a")
    blocks = in_blocks([Side(whole, f"a key {names}", by_key)], width)
    return work.save("copies", blocks.each(copies), _DECIDED_MARKS)


def pending_units(rows: Table, copies: Table, normaliser: int, work: Work) -> Table:
    """Those that are neither blank nor such `copies`. The report samples none but arrivals, by their ids."""

    def units(some: Batch) -> Columns:
        some = some.filter(has(some, "fate", *PENDING) & (values(some, "hash") != BLANK_HASH))
        digests = digests_of(array(some, "text"), keys := distinct_keys(some), normaliser)
        # A stand-in such as "N/A" was a text like any other to an earlier release, and stays one.
        hashes = np.stack([copy_keys(unsigned(some, "hash"), keys)] * 2, axis=1)
        digests = pc.coalesce(digests, packed(hashes).cast(pa.binary()))
        return beside(some, digest=digests, id=pc.if_else(has(some, "fate", *DEPENDANT), None, some["id"]))

    names = "fate id text hash grp keys vector"
    others = rows.among(names, [copies.scan("a")], "a", "a", others=True) if copies.rows else None
    return work.save("recognise", (others or rows.scan(f"rank {names}")).each(units), UNITS)


def kept_texts(rows: Table, logs: Logs, has_keys: bool, work: Work) -> Table:
    """The standing keepers, oldest first, with their clusters' `--distinct` keys. An `id` is a serial."""

    def cluster_keys(block: tuple[int, list[pa.Table]]) -> Columns:
        (members,) = block[1]
        keepers, places = np.unique(values(members, "keeper"), return_inverse=True)
        own = unpacked(members, "keys", np.uint64)
        np.maximum.at(keys := np.zeros((len(keepers), own.shape[1]), np.uint64), places, own)
        return {"a": keepers, "keys": packed(keys)}

    def is_kept(some: Batch) -> np.ndarray:
        return has(some, "fate", STANDS) & has(some, "verdict", KEPT)

    def by_part(some: Batch) -> np.ndarray:
        return np.where(is_kept(some), by_range("place", starts)(some), -1)

    names, starts = "fate verdict place text hash grp", np.array(logs.keepers.starts)
    if has_keys:
        width = work.sizing.width(rows.rows)
        members = Side(with_fate(rows, "keeper keys", STANDS), "keeper keys", by_hash("keeper", width))
        keyed = rows.among(names, [in_blocks([members], width).each(cluster_keys)], "a keys", "a")
        rows = work.save("recognise", keyed, f"rank {names} keys")
    names = f"rank {names} keys"
    if logs.keepers.rows:
        plan = logs.keepers.joined(
            "key home vector", [rows.side(names, "fate verdict place", by_part)], names, "place"
        )
    else:
        plan = rows.scan(names).each(
            lambda some: some.append_column("node", some["rank"]).filter(is_kept(some))
        )
    plan = plan.each(lambda some: beside(some, id=to_bytes(array(some, "rank")), copies=1))
    return work.save("recognise", plan, f"{TEXTS} home")


def decided(rows: Table, copies: Table, links: Table, distinct: Distinct, work: Work) -> Table:
    """With each pending row's keeper."""

    def alone(some: Batch) -> Batch:
        is_pending = has(some, "fate", *PENDING)
        verdicts, one = np.where(values(some, "hash") == BLANK_HASH, BLANK_TEXT, KEPT), np.float32(1)
        own = {"keeper": some["rank"], "verdict": verdicts, "score": one, "strength": one}
        own = {name: pc.if_else(is_pending, each, some[name]) for name, each in own.items()}
        return pa.table(beside(some, **own))

    def linked(some: Batch) -> Columns:
        keepers = pc.coalesce(from_bytes(some, "reference_id", pa.int64()), array(some, "keeper"))
        is_own = [np.asarray(keepers) == values(some, name) for name in ("rank", "node")]
        own = {"keeper_b": keepers, "verdict_b": np.select(is_own, [KEPT, EXACT_COPY], NEAR_COPY)}
        return own | {"a": some["rank"], "score_b": some["score"], "strength_b": some["strength"]}

    marks = [unit_links(links, distinct, work).each(linked), copies.scan(_DECIDED_MARKS)]
    return updated(rows, marks, _DECIDED, work, alone)
