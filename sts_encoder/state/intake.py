"""Sorts an input's rows into those that the state knows, those that were edited, and new ones."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.encoder.own_vectors import read_vectors
from sts_encoder.errors import InputError
from sts_encoder.io import Corpus
from sts_encoder.pipeline.collapse import BLANK, Distinct
from sts_encoder.pipeline.order import comparable
from sts_encoder.state.log import ABSENT, Log
from sts_encoder.state.pending import BLANK_HASH, Arrivals, is_unedited
from sts_encoder.state.state import State
from sts_encoder.state.tables import rows_schema


@dataclass(frozen=True)
class Intake:
    """`serials` has one per input row. `edited` and `new` are input rows, in the order of `arrivals`."""

    serials: np.ndarray
    edited: np.ndarray
    new: np.ndarray
    arrivals: Arrivals


def with_id_type(state: State, ids: pa.Array) -> State:
    """A state without rows takes the kind of id that comes, in its widest type."""
    if len(state.rows):
        return state
    kind = comparable(ids).type
    if pa.types.is_integer(kind) and kind != pa.uint64():
        kind = pa.int64()
    elif pa.types.is_binary(kind) or pa.types.is_binary_view(kind):
        kind = pa.large_binary()
    return replace(state, rows=Log(rows_schema(kind, len(state.distinct_names)), [], state.manifest.serials))


def take_in(state: State, corpus: Corpus, distinct: Distinct, vector_column: str | None) -> Intake:
    ids = stored_ids(corpus.ids, state.id_type, f"{corpus.id_column!r} of {corpus.source.name}")
    texts = distinct.texts
    serials = state.serials_at(pc.index_in(state.rows.column("id"), value_set=ids), len(ids))
    # BLANK, which is -1, picks the value appended.
    hashes = np.append(distinct.hashes, np.uint64(BLANK_HASH))[distinct.of_row]
    keys = {"group": np.append(distinct.groups, np.uint64(0))[distinct.of_row]}
    for place, name in enumerate(state.distinct_names):
        own = (
            distinct.groups if distinct.distinct is None else distinct.distinct[:, place]
        )  # None without rows
        keys[name] = np.append(own, np.uint64(0))[distinct.of_row]

    known = np.flatnonzero(serials != ABSENT)
    same = np.all(
        [np.asarray(state.take(name, serials[known])) == own[known] for name, own in keys.items()], axis=0
    )
    edited = known[~(same & is_unedited(state, serials[known], texts, known))]
    order = np.concatenate([distinct.order, np.flatnonzero(distinct.of_row == BLANK)])
    new = order[serials[order] == ABSENT]
    serials[new] = state.manifest.serials + np.arange(len(new))

    rows = np.concatenate([edited, new])
    this_run = np.full(len(new), len(state.manifest.runs) + 1, np.int32)
    first_runs = np.concatenate([state.take("first_run", serials[edited]), this_run])
    columns = {"serial": serials[rows], "id": ids.take(rows), "first_run": first_runs, "hash": hashes[rows]}
    identities, vectors = pa.record_batch(columns | {name: own[rows] for name, own in keys.items()}), None
    if vector_column and state.encoder and len(rows):
        vectors, has_text = (
            np.zeros((len(rows), state.encoder.metric.width), np.float16),
            hashes[rows] != BLANK_HASH,
        )
        vectors[has_text] = read_vectors(
            corpus, vector_column, rows[has_text], state.encoder, vectors[has_text]
        )
    arrivals = Arrivals(identities, (texts.take(rows[span]) for span in texts.spans(rows)), vectors)
    return Intake(serials, edited, new, arrivals)


def stored_ids(given: pa.Array, kind: pa.DataType, column: str) -> pa.Array:
    """Ids may widen or narrow, but 7 and "7" are not guessed to be one row."""
    ids = comparable(given)
    if not len(ids):
        return pa.array([], kind)
    if _family(ids.type) == _family(kind):
        try:
            return ids.cast(kind)
        except pa.ArrowInvalid:
            pass
    raise InputError(
        f"the id column {column} holds {given.type}, and the state's ids are "
        f"{str(kind).removeprefix('large_')}: convert the column (CSV has only strings)"
    )


def _family(kind: pa.DataType) -> str:
    if pa.types.is_integer(kind):
        return "integer"
    return "binary" if "binary" in str(kind) else str(kind)
