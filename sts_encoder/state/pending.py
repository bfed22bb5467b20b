"""The rows that wait to be decided: new ones, edited ones, and those that have lost their keeper."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.machine import map_on_threads
from sts_encoder.pipeline.keys import combine_keys, copy_keys
from sts_encoder.pipeline.texts import TextStore
from sts_encoder.state.keepers import StoredVectors
from sts_encoder.state.log import ABSENT
from sts_encoder.state.state import State
from sts_encoder.text.exact import are_copies, exact_form
from sts_encoder.text.fields import END, plain_texts

BLANK_HASH = 0  # in place of the hash of a blank text

_STORED_TEXTS_AT_ONCE = 4096


@dataclass(frozen=True)
class Arrivals:
    """An input's new and edited `rows`, in the stored columns before the text; their texts in batches."""

    rows: pa.RecordBatch
    texts: Iterable[pa.Array]
    vectors: np.ndarray | None = None  # under --vector-column

    @classmethod
    def none(cls, state: State) -> Self:
        return cls(_identities(state, np.zeros(0, np.int64)), [])


@dataclass(frozen=True)
class Pending:
    """The arrivals, followed by the dependants. They are decided in the order of their serials."""

    rows: pa.RecordBatch
    texts: TextStore
    distinct: np.ndarray | None
    vectors: np.ndarray | None

    @classmethod
    def gather(cls, state: State, arrivals: Arrivals, dependants: np.ndarray, scratch: Path) -> Self:
        texts = itertools.chain(arrivals.texts, _stored_texts(state, dependants))
        rows = pa.concat_batches([arrivals.rows, _identities(state, dependants)])
        store, vectors = TextStore(texts, scratch, state.manifest.normaliser_version), None
        if state.has_own_vectors:
            stored = StoredVectors(state.keepers, state.keepers.position_of[dependants])[
                np.arange(len(dependants))
            ]
            vectors = stored if arrivals.vectors is None else np.concatenate([arrivals.vectors, stored])
        return cls(rows, store, _distinct_of(state, lambda name: np.asarray(rows[name])), vectors)

    @property
    def copy_keys(self) -> np.ndarray:
        return copy_keys(self.numbers("group"), self.distinct)

    def __len__(self) -> int:
        return len(self.rows)

    def numbers(self, column: str) -> np.ndarray:
        return np.asarray(self.rows[column])


def is_unedited(state: State, serials: np.ndarray, texts: TextStore, rows: np.ndarray) -> np.ndarray:
    """Whether each stored row's text is a copy of its row in `texts`."""

    def compare(span: slice) -> np.ndarray:
        return are_unedited(state.take("text", serials[span]), texts.take(rows[span]), texts.normaliser)

    return np.concatenate([np.zeros(0, bool), *map_on_threads(compare, texts.spans(rows))])


def are_unedited(stored: pa.Array, given: pa.Array, normaliser: int) -> np.ndarray:
    """As far as their structure was stored."""
    return are_copies(stored, pc.if_else(pc.ends_with(stored, END), given, plain_texts(given)), normaliser)


def stored_copies(state: State, stands: np.ndarray, pending: Pending, rows: np.ndarray) -> np.ndarray:
    """For each of these pending rows, the serial of a copy among the stored rows that stand, or ABSENT."""
    if not len(rows):
        return np.full(0, ABSENT)
    stored = copy_keys(state.rows.numbers("group"), _distinct_of(state, state.rows.numbers))
    stored = combine_keys(stored, state.rows.numbers("hash"))
    keys = combine_keys(pending.copy_keys, pending.numbers("hash"))[rows]
    entries = np.flatnonzero(pc.is_in(stored, value_set=pa.array(keys)))
    entries = entries[state.live_rows[entries] & stands[state.rows.serial[entries]]]
    serials = state.rows.serial[entries]
    found = copies_among(stored[entries], lambda some: state.texts(serials[some]), keys, pending.texts, rows)
    return np.append(serials, ABSENT)[found]


def copies_among(
    stored: np.ndarray,
    stored_texts: Callable[[np.ndarray], pa.Array],
    keys: np.ndarray,
    texts: TextStore,
    rows: np.ndarray,
) -> np.ndarray:
    """For each of the `rows`, which have these `keys`, the place of its first copy in `stored`, or ABSENT."""
    originals = np.array(pc.index_in(keys, value_set=pa.array(stored)).fill_null(ABSENT), np.int64)
    found, normaliser = np.flatnonzero(originals != ABSENT), texts.normaliser

    def differing(span: slice) -> np.ndarray:
        some = found[span]
        return some[~are_copies(stored_texts(originals[some]), texts.take(rows[some]), normaliser)]

    # Texts that differ only in case or structure share a hash.
    if len(left := np.concatenate([found[:0], *map_on_threads(differing, texts.spans(rows[found]))])):
        rivals = np.flatnonzero(np.isin(stored, keys[left]))[::-1]
        forms = zip(stored[rivals], exact_form(stored_texts(rivals), normaliser).to_pylist(), strict=True)
        held = dict(zip(forms, rivals, strict=True))
        own = exact_form(texts.take(rows[left]), normaliser).to_pylist()
        originals[left] = [held.get(each, ABSENT) for each in zip(keys[left], own, strict=True)]
    return originals


def _distinct_of(state: State, column: Callable[[str], np.ndarray]) -> np.ndarray | None:
    return np.stack(list(map(column, names)), axis=1) if (names := state.distinct_names) else None


def _identities(state: State, serials: np.ndarray) -> pa.RecordBatch:
    return pa.record_batch(
        {
            name: state.take(name, serials)
            for name in ("serial", "id", "first_run", "hash", "group", *state.distinct_names)
        }
    )


def _stored_texts(state: State, serials: np.ndarray) -> Iterator[pa.Array]:
    for start in range(0, len(serials), _STORED_TEXTS_AT_ONCE):
        yield state.texts(serials[start : start + _STORED_TEXTS_AT_ONCE])
