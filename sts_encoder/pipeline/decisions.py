"""What happens to each input row, and the `clusters` and `pairs` tables that say so."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.match.verifier import TextPairs, Verifier
from sts_encoder.neighbours import Pairs
from sts_encoder.pipeline.collapse import BLANK
from sts_encoder.pipeline.links import Links
from sts_encoder.pipeline.verify import Matches

REASONS = ("unique", "keeper", "exact", "near", "empty", "reference")
UNIQUE, KEEPER, EXACT, NEAR, EMPTY, REFERENCE = range(len(REASONS))
NO_ROW = -1


@dataclass(frozen=True)
class Decisions:
    """One value per input row. `keeper`, `via` and `reference` are row numbers, or NO_ROW."""

    reason: np.ndarray
    keeper: np.ndarray
    score: np.ndarray
    via: np.ndarray
    reference: np.ndarray


def decide(rows: np.ndarray, of_row: np.ndarray, links: Links, leaks: Pairs | None = None) -> Decisions:
    """Spreads the links between distinct texts to all input rows.

    `rows` holds the input row that stands for each distinct text, and `of_row` each input row's distinct
    text, or BLANK. `leaks` pairs distinct texts (a) with the reference rows that they match (b).
    """
    own = np.arange(len(of_row))

    def spread(values: np.ndarray, blank: float | np.ndarray) -> np.ndarray:
        return np.where(of_row == BLANK, blank, values[of_row] if len(values) else values.dtype.type(0))

    references, scores = np.full(len(rows), NO_ROW), links.score.copy()
    if leaks is not None:
        references[leaks.a], scores[leaks.a] = leaks.b, leaks.score
    reference = spread(references, NO_ROW)
    keeper = np.where(reference == NO_ROW, spread(rows[links.keeper], own), NO_ROW)
    is_removed = (keeper != own) & (keeper != NO_ROW)

    reason = np.where(of_row == BLANK, EMPTY, UNIQUE).astype(np.int8)
    reason[keeper[is_removed]] = KEEPER
    reason[is_removed] = np.where(of_row[keeper[is_removed]] == of_row[is_removed], EXACT, NEAR)
    reason[reference != NO_ROW] = REFERENCE
    via = np.where(is_removed, spread(rows[links.via], NO_ROW), NO_ROW)
    return Decisions(reason, keeper, spread(scores, 1), via, reference)


def spare_copies(decisions: Decisions, among: np.ndarray | bool = True) -> Decisions:
    """For `--only-against` and `--min-count`: these rows stay, even copies, unless they leaked."""
    stays = (decisions.reason != REFERENCE) & among
    reason = np.where(stays & (decisions.reason != EMPTY), UNIQUE, decisions.reason).astype(np.int8)
    keeper = np.where(stays, np.arange(len(stays)), decisions.keeper)
    score, via = np.where(stays, np.float32(1), decisions.score), np.where(stays, NO_ROW, decisions.via)
    return Decisions(reason, keeper, score, via, decisions.reference)


def clusters_table(
    ids: pa.Array, decisions: Decisions, linkage: str, reference_ids: pa.Array | None = None
) -> pa.Table:
    kept_ids = _ids_of(ids, decisions.keeper)
    columns = {
        "id": ids,
        "cluster_id": kept_ids,
        "kept": np.isin(decisions.reason, (UNIQUE, KEEPER, EMPTY)),
        "kept_id": kept_ids,
        "score": decisions.score,
        "reason": pa.array(REASONS).take(decisions.reason),
    }
    if linkage == "connected":
        columns["via_id"] = _ids_of(ids, decisions.via)
    if reference_ids is not None:
        columns["reference_id"] = _ids_of(reference_ids, decisions.reference)
    return pa.table(columns)


def cluster_sizes(keeper: np.ndarray) -> pa.Array:
    """For each row, the number of rows with its keeper; null for one that a reference removed."""
    return pa.array(np.bincount(keeper + 1)[keeper + 1], mask=keeper == NO_ROW)


def verifier_columns(
    clusters: pa.RecordBatch | pa.Table, texts: pa.Array, match_texts: pa.Array, verifier: Verifier
) -> dict[str, pa.Array]:
    """What the verifier adds to these rows of `clusters`. Only those that matched something need texts.

    The others get nulls, but for a strength of 1, as their score is.
    """
    reasons, scores = clusters["reason"], np.asarray(clusters["score"])
    places, found, done = np.full(len(clusters), NO_ROW), [], 0
    for reason, judge in [("near", verifier), ("reference", verifier.for_reference())]:
        rows = np.flatnonzero(pc.equal(reasons, reason))
        both = pa.concat_arrays([each.take(rows).cast(pa.large_string()) for each in (match_texts, texts)])
        numbers = np.arange(len(rows))
        found.append(pa.table(judge.columns(TextPairs(both, numbers, len(rows) + numbers, scores[rows]))))
        places[rows], done = done + numbers, done + len(rows)
    table = pa.concat_tables(found, promote_options="default")
    columns = {name: _ids_of(table[name].combine_chunks(), places) for name in table.schema.names}
    return {name: each.fill_null(1) if name == verifier.column else each for name, each in columns.items()}


def strength_column(verifier: Verifier) -> str | None:
    """The column of `pairs` that holds the verifier's strength, if that can differ from the score."""
    return verifier.column or ("weakest" if verifier.can_refuse else None)


def pairs_table(ids: pa.Array, pairs: Matches, verifier: Verifier) -> pa.Table:
    """`ids` are those of the rows that the pairs number."""
    table = pa.table({"id_a": ids.take(pairs.a), "id_b": ids.take(pairs.b), "score": pairs.score})
    name = strength_column(verifier)
    return table.append_column(name, pa.array(np.minimum(pairs.strength, 1))) if name else table


def _ids_of(ids: pa.Array, rows: np.ndarray) -> pa.Array:
    return ids.take(pa.array(rows, mask=rows == NO_ROW))
