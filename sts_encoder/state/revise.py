"""How a state changes: rows arrive or are forgotten, and their dependants are judged again."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import xxhash

from sts_encoder.match.cross_encoder_cache import forget_texts
from sts_encoder.match.verdicts import Verdicts
from sts_encoder.pipeline.verdicts_file import VERDICTS
from sts_encoder.state.judge import Judgement, Means, judge
from sts_encoder.state.pending import Arrivals, Pending
from sts_encoder.state.retraining import with_fit_cells
from sts_encoder.state.state import State, without_files
from sts_encoder.state.tables import changes_schema, vectors_column

CAUSES = ("forgotten", "edited", "keeper_forgotten", "keeper_edited", "verdict")
FORGOTTEN, EDITED, KEEPER_FORGOTTEN, KEEPER_EDITED, VERDICT = range(len(CAUSES))


@dataclass(frozen=True)
class Revision:
    """The new `state`, not yet written. `judged` holds the serials that `judgement` is about."""

    state: State
    judged: np.ndarray
    judgement: Judgement


def revise(
    state: State,
    arrivals: Arrivals,
    forgotten: np.ndarray,
    request: str,
    means: Means,
    verdicts: Verdicts | None = None,
) -> Revision:
    """`forgotten` are serials. An arrival with a serial that the state knows is an edited row.

    `verdicts` take the place of the state's.
    """
    arrived = np.asarray(arrivals.rows["serial"])
    edited = arrived[arrived < state.manifest.serials]
    gone = state.mark(np.concatenate([edited, forgotten]))
    if gone.any() and state.manifest.rules.options.get("judge"):
        # First, so that a run that fails later has left nothing behind that its retry would not find.
        forget_texts(state.take("text", np.concatenate([edited, forgotten])))
    labelled = _labelled(state, verdicts or state.verdicts, np.asarray(arrivals.rows["hash"])) & ~gone
    dependants = np.union1d(_dependants(state, gone | labelled), np.flatnonzero(labelled))
    dependants = dependants[~gone[dependants]]
    if verdicts and verdicts != state.verdicts:
        state = replace(state, manifest=without_files(state.manifest, VERDICTS), verdicts=verdicts)
    pending = Pending.gather(state, arrivals, dependants, means.budget.scratch)
    judgement = judge(state, ~(gone | state.mark(dependants)), pending, means)

    serials = state.manifest.serials + len(arrived) - len(edited)
    rows = [*pending.rows.columns, pending.texts.mapped, *vars(judgement.fates).values()]
    fit = replace(state.manifest.fit, found=judgement.found)
    revised = replace(
        state,
        manifest=replace(state.manifest, serials=serials, request=request, fit=fit),
        rows=state.rows.extended(pa.record_batch(rows, schema=state.rows.schema), serials),
        keepers=state.keepers.extended(_keeper_entries(state, pending, judgement), serials),
        erased=forgotten,
        boilerplate=judgement.boilerplate,
    )
    changes = _changes(state, revised, forgotten, edited, dependants)
    revised = with_fit_cells(replace(revised, changes=changes), means.progress)
    return Revision(revised, pending.numbers("serial"), judgement)


def request_of(command: str, numbers: np.ndarray) -> str:
    """Tells whether a command is about the same rows as the one before it."""
    return f"{command} {xxhash.xxh3_64_hexdigest(np.sort(numbers).data)}"


def _labelled(state: State, verdicts: Verdicts, arriving: np.ndarray) -> np.ndarray:
    """Flags the stored rows that a new label names, or that a label binds to an arriving text."""
    if not verdicts:
        return state.mark(np.zeros(0, np.int64))
    classes, known = verdicts.classes, state.verdicts.labels
    hashes, is_live = state.rows.numbers("hash"), state.live_rows
    novel = np.setdiff1d(arriving[verdicts.names(arriving)], hashes[is_live]).tolist()
    named = {each for pair, same in verdicts.labels.items() if known.get(pair) != same for each in pair}
    touched = {classes[each] for each in (*named, *novel)}
    # A text that is bound to a removed row goes where that went, so its keeper is judged with them.
    bound = {each for pair, same in verdicts.labels.items() if same for each in pair}
    wanted = {each for each, own in classes.items() if own in touched and (each in named or each in bound)}

    def holding(some: set[int]) -> np.ndarray:
        return is_live & np.isin(hashes, np.fromiter(some, np.uint64))

    keepers = state.rows.numbers("keeper")[holding(wanted & bound)]
    return state.mark(np.concatenate([state.rows.serial[holding(wanted)], keepers]))


def _dependants(state: State, gone: np.ndarray) -> np.ndarray:
    if not gone.any():
        return np.zeros(0, np.int64)
    serials = state.rows.serial[state.live_rows & gone[state.rows.numbers("keeper")]]
    return serials[~gone[serials]]


def _keeper_entries(state: State, pending: Pending, judgement: Judgement) -> pa.RecordBatch:
    """All rows that were encoded, to spare a copy: those that were removed are dead, and never written."""
    if judgement.novel.vectors is None:
        return pa.RecordBatch.from_pylist([], state.keepers.schema)
    rows, serials = judgement.novel.for_join(), pending.numbers("serial")[judgement.novel.rows]
    homes = np.zeros(len(rows), np.int32) if state.cells is None else state.cells.route(rows.vectors, 1)[:, 0]
    columns = [serials, rows.keys, rows.hashes, homes, vectors_column(rows.vectors)]
    return pa.record_batch(columns, schema=state.keepers.schema)


def _changes(
    before: State, after: State, forgotten: np.ndarray, edited: np.ndarray, dependants: np.ndarray
) -> pa.RecordBatch:
    serials = np.sort(np.concatenate([forgotten, edited, dependants]))
    old, new = (np.asarray(state.take("keeper", serials)) for state in (before, after))
    is_forgotten, is_edited = before.mark(forgotten), before.mark(edited)
    tests = [is_forgotten[serials], is_edited[serials], is_forgotten[old], is_edited[old]]
    causes = np.select(tests, [FORGOTTEN, EDITED, KEEPER_FORGOTTEN, KEEPER_EDITED], VERDICT)
    ids = [after.take("id", each) for each in (serials, old, new)]
    ids[-1] = ids[-1].take(pa.array(np.arange(len(new)), mask=causes == FORGOTTEN))
    changes = pa.record_batch([*ids, pa.array(CAUSES).take(causes)], schema=changes_schema(before.id_type))
    return changes.filter((old != new) | (causes == FORGOTTEN))
