"""Which stored rows a change unsettles, and which cluster ids it then moved."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import xxhash

from sts_encoder.match.verdicts import Verdicts
from sts_encoder.state.state import State
from sts_encoder.state.tables import changes_schema

CAUSES = ("forgotten", "edited", "keeper_forgotten", "keeper_edited", "verdict")
FORGOTTEN, EDITED, KEEPER_FORGOTTEN, KEEPER_EDITED, VERDICT = range(len(CAUSES))


def request_of(command: str, rising: Iterable[np.ndarray]) -> str:
    """Tells whether a command is about the same rows as the one before it, from their sorted numbers."""
    digest = xxhash.xxh3_64()
    for numbers in rising:
        digest.update(numbers.data)
    return f"{command} {digest.hexdigest()}"


def unsettled_rows(state: State, is_gone: np.ndarray, verdicts: Verdicts, arriving: np.ndarray) -> np.ndarray:
    """The serials to decide again: rows that lose their keeper, or that new labels or `arriving` concern."""
    labelled = _labelled(state, verdicts, arriving) & ~is_gone
    serials = np.union1d(_dependants(state, is_gone | labelled), np.flatnonzero(labelled))
    return serials[~is_gone[serials]]


def _labelled(state: State, verdicts: Verdicts, arriving: np.ndarray) -> np.ndarray:
    """Flags the stored rows that a new label names, or that a label binds to an arriving text."""
    if not verdicts:
        return state.mark(np.zeros(0, np.int64))
    hashes, is_live = state.rows.numbers("hash"), state.live_rows
    novel = np.setdiff1d(arriving[verdicts.names(arriving)], hashes[is_live])
    wanted, bound = (
        is_live & np.isin(hashes, each) for each in labelled_hashes(verdicts, state.verdicts, novel)
    )
    return state.mark(np.concatenate([state.rows.serial[wanted], state.rows.numbers("keeper")[bound]]))


def labelled_hashes(verdicts: Verdicts, stored: Verdicts, novel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The texts to decide again, and those of them whose keepers are too. The `novel` ones are arriving."""
    classes, known = verdicts.classes, stored.labels
    named = {each for pair, same in verdicts.labels.items() if known.get(pair) != same for each in pair}
    touched = {classes[each] for each in (*named, *novel.tolist())}
    # A text that is bound to a removed row goes where that went, so its keeper is decided with them.
    bound = {each for pair, same in verdicts.labels.items() if same for each in pair}
    wanted = {each for each, own in classes.items() if own in touched and (each in named or each in bound)}
    return np.fromiter(wanted, np.uint64), np.fromiter(wanted & bound, np.uint64)


def _dependants(state: State, gone: np.ndarray) -> np.ndarray:
    if not gone.any():
        return np.zeros(0, np.int64)
    serials = state.rows.serial[state.live_rows & gone[state.rows.numbers("keeper")]]
    return serials[~gone[serials]]


def changed_clusters(
    before: State, after: State, forgotten: np.ndarray, edited: np.ndarray, dependants: np.ndarray
) -> pa.Table:
    serials = np.sort(np.concatenate([forgotten, edited, dependants]))
    old, new = (np.asarray(state.take("keeper", serials)) for state in (before, after))
    is_forgotten, is_edited = before.mark(forgotten), before.mark(edited)
    tests = [is_forgotten[serials], is_edited[serials], is_forgotten[old], is_edited[old]]
    causes = np.select(tests, [FORGOTTEN, EDITED, KEEPER_FORGOTTEN, KEEPER_EDITED], VERDICT)
    ids = [after.take("id", each) for each in (serials, old, new)]
    ids[-1] = ids[-1].take(pa.array(np.arange(len(new)), mask=causes == FORGOTTEN))
    changes = pa.table([*ids, pa.array(CAUSES).take(causes)], schema=changes_schema(before.id_type))
    return changes.filter((old != new) | (causes == FORGOTTEN))
