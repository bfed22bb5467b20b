"""Chooses what the report shows. Its size is bounded, whatever the corpus's."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.neighbours import Pairs
from sts_encoder.pipeline.order import comparable
from sts_encoder.pipeline.outcome import Outcome, TextsOf
from sts_encoder.report import MAX_GROUPS, MAX_MEMBERS, MAX_PAIRS, Group, Member, Pair, Report, Row


def gather_report(run: dict[str, Any], outcome: Outcome) -> Report:
    """`run` is the content of run.json."""
    clusters = outcome.clusters
    scores = clusters["score"].to_numpy()
    matched, members = _rows_with(clusters, "near", "reference"), _rows_with(clusters, "exact", "near")
    group_of = comparable(clusters["kept_id"].take(members)).dictionary_encode().indices.to_numpy()
    sizes = np.bincount(group_of) + 1
    singles = run["reasons"]["unique"] + run["reasons"]["empty"]
    largest = np.argsort(-sizes, kind="stable")[:MAX_GROUPS]
    shown = np.isin(group_of, largest)
    members, group_of = members[shown], group_of[shown]
    return Report(
        run=run,
        source=run["input"],
        reasons=run["reasons"],
        removed_scores=_histogram(np.floor(scores[matched].astype(np.float64) * 1000).astype(np.int64)),
        cluster_sizes=({1: singles} if singles else {}) | _histogram(sizes),
        groups=[group_from(outcome, members[group_of == group], scores) for group in largest],
        merged=merged_pairs(outcome, matched, scores),
        apart=list(outcome.apart),
        refused=list(outcome.refused),
        guard_refusals=outcome.search.guard_refusals,
    )


def group_from(outcome: Outcome, rows: np.ndarray, scores: np.ndarray) -> Group:
    """The group whose removed rows are `rows`, shown by those least like the keeper."""
    shown = _one_per_score(rows, scores)[:MAX_MEMBERS]
    records = outcome.clusters.take(shown).to_pylist()
    members = [
        Member(record["id"], text, record["score"], record["reason"])
        for record, text in zip(records, outcome.texts(shown).to_pylist(), strict=True)
    ]
    keeper = Row(records[0]["kept_id"], outcome.match_texts(shown[:1])[0].as_py())
    return Group(keeper=keeper, size=len(rows) + 1, members=members)


def merged_pairs(outcome: Outcome, rows: np.ndarray, scores: np.ndarray) -> list[Pair]:
    """Of these removed rows, the lowest-scoring and an even spread of the others, each with its match."""
    rows, half = _one_per_score(rows, scores), MAX_PAIRS // 2
    if len(rows) > MAX_PAIRS:
        rows = np.concatenate([rows[:half], rows[np.linspace(half, len(rows) - 1, half).astype(np.int64)]])
    texts, matches = outcome.texts(rows).to_pylist(), outcome.match_texts(rows).to_pylist()
    return [
        Pair(Row(_match_id(record), match), Row(record["id"], text), record["score"])
        for record, text, match in zip(outcome.clusters.take(rows).to_pylist(), texts, matches, strict=True)
    ]


def shown_pairs(pairs: Pairs, ids: pa.Array, texts: TextsOf) -> list[Pair]:
    """A few pairs of row numbers, with their ids and texts."""
    first, second = (
        list(map(Row, ids.take(rows).to_pylist(), texts(rows).to_pylist())) for rows in (pairs.a, pairs.b)
    )
    return list(map(Pair, first, second, pairs.score.tolist()))


def _match_id(record: dict[str, Any]) -> object:
    return record["reference_id" if record["reason"] == "reference" else "kept_id"]


def _one_per_score(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Lowest score first. Copies of one text share a score, so this shows each text once."""
    return rows[np.unique(scores[rows], return_index=True)[1]]


def _rows_with(clusters: pa.Table, *reasons: str) -> np.ndarray:
    return np.flatnonzero(pc.is_in(clusters["reason"], pa.array(reasons)).to_numpy())


def _histogram(values: np.ndarray) -> dict[int, int]:
    return dict(zip(*(each.tolist() for each in np.unique(values, return_counts=True)), strict=True))
