"""Counts a run's decisions and keeps those worth showing, batch by batch, whatever the size of the corpus."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from sts_encoder.match.verifier import BOUND
from sts_encoder.pipeline.borderline import Borderline
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.decisions import EXACT, NEAR, REASONS, REFERENCE, REMOVALS, has_reason
from sts_encoder.pipeline.order import comparable, written_ids
from sts_encoder.report.content import MAX_MEMBERS, MAX_OF_RULE, MAX_PAIRS, MAX_ROWS
from sts_encoder.text.normalise import hash_texts, normalise

_IDS = ("id", "kept_id", "via_id", "reference_id")
_BYTES_UNCHOSEN = 2_000_000
# Of texts. The page holds far less, but shows copies once.
_BYTES_OF_GROUP, _BYTES_OF_GROUPS = 4 << 20, 32 << 20


@dataclass
class Digest:
    """Rows by reason and by rule, groups by size, the kept ids of some watched rows, and the rows to show."""

    reasons: Counter[int] = field(default_factory=Counter)
    edits: Counter[str] = field(default_factory=Counter)
    group_sizes: Counter[int] = field(default_factory=Counter)
    kept_ids: dict[str, str | None] = field(default_factory=dict)
    shown: pa.Table | None = None

    def counts(self, rows: int, context: Context) -> dict[str, Any]:
        """For run.json. The commonest rule comes first."""
        reasons = {name: self.reasons[code] for code, name in enumerate(REASONS)}
        reasons["unique"] = rows - self.reasons.total()
        removed, edits = (
            sum(self.reasons[each] for each in REMOVALS),
            sorted(self.edits.items(), key=lambda each: (-each[1], each[0])),
        )
        return {
            "rows": rows,
            "kept": rows - removed,
            "removed": removed,
            "reasons": reasons,
            "groups": self.group_sizes.total(),
            "edits": dict(edits) if context.verifier.names_edits else None,
        }


@dataclass(frozen=True)
class Digester:
    """A `Summariser`. `closeness` is the column that the mode's limit is about."""

    closeness: str
    watched: pa.Array
    seed: int

    @classmethod
    def of_run(cls, context: Context, borderline: Borderline) -> Self:
        """Other settings or verdicts draw another sample, so no correction is measured by its own pairs."""
        ids = {each for pair in (*borderline.apart, *borderline.refused) for each in (pair.id_a, pair.id_b)}
        seed = xxhash.xxh3_64_intdigest(
            repr([context.settings.mode, sorted(context.verdicts.labels.items())]).encode()
        )
        return cls(
            "strength" if context.verifier.column else "score", pa.array(sorted(ids), pa.large_string()), seed
        )

    def start(self) -> Digest:
        return Digest()

    def of(self, decisions: pa.Table) -> Digest:
        removed = decisions.filter(has_reason(decisions, *REMOVALS))
        for name in _IDS:
            removed = removed.set_column(removed.column_names.index(name), name, comparable(removed[name]))
        draws, matched = (
            np.zeros(len(removed), np.uint64),
            np.flatnonzero(has_reason(removed, NEAR, REFERENCE)),
        )
        draws[matched] = _mixed(
            hash_texts(normalise(removed["text"].take(matched).combine_chunks())), self.seed
        )
        watched = (
            removed.filter(pc.is_in(written_ids(removed["id"]), self.watched))
            if len(self.watched)
            else removed[:0]
        )
        sizes = decisions["group_size"]
        return Digest(
            _counted(decisions["reason"]),
            _counted(pc.list_flatten(removed["edits"])),
            _counted(sizes.filter(pc.greater(sizes, 0))),
            dict(zip(*(written_ids(watched[name]).to_pylist() for name in ("id", "kept_id")), strict=True)),
            self._worth_showing(removed.append_column("draw", pa.array(draws))),
        )

    def merge(self, first: Digest, second: Digest) -> Digest:
        tables = [each.shown for each in (first, second) if each.shown is not None]
        return Digest(
            first.reasons + second.reasons,
            first.edits + second.edits,
            first.group_sizes + second.group_sizes,
            first.kept_ids | second.kept_ids,
            self._worth_showing(pa.concat_tables(tables).sort_by("row"))
            if len(tables) > 1
            else next(iter(tables), None),
        )

    def _worth_showing(self, removed: pa.Table) -> pa.Table:
        """A few more do no harm, and choosing costs the same for few as for thousands."""
        if removed.nbytes < _BYTES_UNCHOSEN:
            return removed
        lists = [
            sample(removed),
            weakest(removed),
            members(removed, self.closeness),
            *by_rule(removed).values(),
        ]
        return removed.take(np.unique(np.concatenate(lists)))


def sample(removed: pa.Table) -> np.ndarray:
    """Merges that no verdict decided, in an order of which any beginning is random too."""
    rows = _matched(removed)
    return rows[np.asarray(removed["strength"])[rows] != BOUND][:MAX_PAIRS]


def weakest(removed: pa.Table) -> np.ndarray:
    rows = _matched(removed)
    rows = rows[~is_indirect(removed)[rows]]
    return rows[np.argsort(np.asarray(removed["strength"])[rows], kind="stable")[:MAX_PAIRS]]


def by_rule(removed: pa.Table) -> dict[str, np.ndarray]:
    """A random few of the rows that each rule excused."""
    rows = np.flatnonzero(pc.list_value_length(removed["edits"]).fill_null(0))
    rows = rows[np.argsort(np.asarray(removed["draw"])[rows], kind="stable")]
    edits = removed["edits"].take(rows).combine_chunks()
    names, owners = pc.list_flatten(edits), rows[np.asarray(pc.list_parent_indices(edits))]
    return {
        name: owners[np.asarray(pc.equal(names, name))][:MAX_OF_RULE] for name in pc.unique(names).to_pylist()
    }


def members(removed: pa.Table, closeness: str) -> np.ndarray:
    """Those of the largest groups, by group, and the least alike first."""
    rows = np.flatnonzero(has_reason(removed, EXACT, NEAR))
    order = [("size", "descending"), *((name, "ascending") for name in ("kept_id", closeness, "id"))]
    rows = rows[pc.sort_indices(removed.select([name for name, _ in order]).take(rows), order)]
    groups = np.asarray(removed["kept_id"].take(rows).combine_chunks().dictionary_encode().indices)
    starts, sizes = np.searchsorted(groups, groups), np.asarray(pc.binary_length(removed["text"]))[rows]
    before = sizes.cumsum() - sizes
    fits = (np.arange(len(rows)) - starts < MAX_MEMBERS) & (before - before[starts] < _BYTES_OF_GROUP)
    return np.asarray(rows[fits][sizes[fits].cumsum() - sizes[fits] < _BYTES_OF_GROUPS][:MAX_ROWS])


def is_indirect(removed: pa.Table) -> np.ndarray:
    """Whether each row reaches its keeper only through others."""
    return np.asarray(pc.not_equal(removed["via_id"], removed["kept_id"]).fill_null(False))


def _matched(removed: pa.Table) -> np.ndarray:
    """One row of each text that matched another, by its draw: the same for any engine and order of rows."""
    rows = np.flatnonzero(has_reason(removed, NEAR, REFERENCE))
    return rows[np.unique(np.asarray(removed["draw"])[rows], return_index=True)[1]]


def _mixed(hashes: np.ndarray, seed: int) -> np.ndarray:
    mixed = (hashes ^ np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)


def _counted(values: pa.ChunkedArray) -> Counter[Any]:
    return Counter({each["values"]: each["counts"] for each in pc.value_counts(values).to_pylist()})
