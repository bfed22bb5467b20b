"""Counts the decisions and chooses what the report shows, in a space that no corpus makes grow."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.pipeline.outcome import Outcome
from sts_encoder.pipeline.report_data import group_from, merged_pairs
from sts_encoder.report import MAX_GROUPS, MAX_MEMBERS, MAX_PAIRS, Group, Pair
from sts_encoder.spark.mail import Inbox, Mail, array, beside, note, values
from sts_encoder.spark.work import Work

SHOWN_CHARACTERS = 20_000


class Evidence:
    """What one task has seen."""

    def __init__(self) -> None:
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._rows: list[pa.Table] = []

    def add(self, decided: pa.RecordBatch, texts: pa.Array) -> None:
        table = beside(pa.table(decided), text=texts)
        scores = values(table, "score")[_has_reason(table, "near", "reference")].astype(np.float64)
        self._count("reasons", array(table, "reason"))
        self._count("scores", pa.array(np.floor(scores * 1000).astype(np.int64)))
        self._count("sizes", array(table, "size").filter(_has_reason(table, "keeper")))
        shown = _worth_showing(table)
        self._rows.append(beside(shown, **{name: shortened(shown[name]) for name in ("text", "match_text")}))

    def send(self, escaped: int) -> Iterator[Mail]:
        yield Mail(0, "evidence", _worth_showing(pa.concat_tables(self._rows)))
        yield note(**self._counts, cells={"escaped": escaped})

    def _count(self, name: str, column: pa.Array) -> None:
        counted = pc.value_counts(column)
        self._counts[name].update(dict(zip(*(each.to_pylist() for each in counted.flatten()), strict=True)))


def gather_evidence(work: Work, _: int, inbox: Inbox) -> Iterator[Mail]:
    """Saves the rows to show, and notes the totals: `reasons`, `scores`, `sizes` and `cells`."""
    shown: list[pa.Table] = []
    for table in inbox.stream("evidence"):
        shown = [_worth_showing(pa.concat_tables([*shown, table]))]
    work.save("evidence", 0, shown[0])
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for each in inbox.notes():
        for name, counts in each.items():
            totals[name].update(counts)
    yield note(**totals)


def report_content(work: Work, totals: dict[str, dict[str, int]]) -> dict[str, Any]:
    """The fields of a `Report` that come from the removed rows."""
    table = work.load("evidence")
    outcome = Outcome(table, table, array(table, "text").take, array(table, "match_text").take)
    scores, groups = values(table, "score"), list[Group]()
    for rows in _largest_groups(table):
        group = group_from(outcome, rows, scores)
        groups.append(Group(group.keeper, table["size"][rows[0]].as_py(), group.members))
    merged: list[Pair] = merged_pairs(
        outcome, np.flatnonzero(_has_reason(table, "near", "reference")), scores
    )
    singles = sum(totals["reasons"].get(reason, 0) for reason in ("unique", "empty"))
    return {
        "removed_scores": _histogram(totals["scores"]),
        "cluster_sizes": ({1: singles} if singles else {}) | _histogram(totals["sizes"]),
        "groups": groups,
        "merged": merged,
    }


def shortened(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_slice_codeunits(texts, 0, SHOWN_CHARACTERS)


def _worth_showing(table: pa.Table) -> pa.Table:
    """Members of the largest groups, the lowest-scoring removals, and an even spread of the others."""
    scores = values(table, "score")

    def by_score(rows: np.ndarray) -> np.ndarray:
        return rows[np.unique(scores[rows], return_index=True)[1]]

    matched = by_score(np.flatnonzero(_has_reason(table, "near", "reference")))
    spread = matched[:: len(matched) // MAX_PAIRS + 1]
    members = [by_score(rows)[:MAX_MEMBERS] for rows in _largest_groups(table)]
    return table.take(np.unique(np.concatenate([matched[: MAX_PAIRS // 2], spread, *members])))


def _largest_groups(table: pa.Table) -> list[np.ndarray]:
    members = np.flatnonzero(_has_reason(table, "exact", "near"))
    keepers, sizes = (table[name].take(members).to_numpy() for name in ("kept_row", "size"))
    distinct, firsts = np.unique(keepers, return_index=True)
    return [
        members[keepers == keeper]
        for keeper in distinct[np.argsort(-sizes[firsts], kind="stable")][:MAX_GROUPS]
    ]


def _has_reason(table: pa.Table, *reasons: str) -> np.ndarray:
    chosen: np.ndarray = pc.is_in(table["reason"], pa.array(reasons)).to_numpy()
    return chosen


def _histogram(counts: dict[str, int]) -> dict[int, int]:
    return dict(sorted((int(value), count) for value, count in counts.items()))
