"""An input's results, read from the state that holds its rows, so that a repeated input repeats them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sts_encoder.io import Corpus
from sts_encoder.machine import map_on_threads
from sts_encoder.match.verifier import Matches, TextPairs
from sts_encoder.pipeline.collapse import Distinct
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.decisions import decide
from sts_encoder.pipeline.links import Graph
from sts_encoder.pipeline.outputs import Results
from sts_encoder.pipeline.stricter import returning_rows
from sts_encoder.pipeline.tables import Tables
from sts_encoder.state.log import ABSENT
from sts_encoder.state.state import State
from sts_encoder.state.tables import BLANK_TEXT, EXACT_COPY, NEAR_COPY

_PAIRS_AT_ONCE = 256


@dataclass
class Standing:
    """How rows of an input stand in a state. They are all of its rows, or all that have certain keepers.

    `keeper` numbers the clusters. `kept_row` is the keeper's place among these rows, or else ABSENT, and then
    `stored_texts` gives its text from that number.
    """

    context: Context
    distinct: Distinct
    ids: pa.Array
    kept_ids: pa.Array
    keeper: np.ndarray
    kept_row: np.ndarray
    score: np.ndarray
    verdict: np.ndarray
    strength: np.ndarray
    stored_texts: Callable[[np.ndarray], pa.Array]

    def __post_init__(self) -> None:
        # Only this input's rows count, or a later run would change this output. A group counts its keeper.
        kept_row, self._size = self.kept_row, np.bincount(self.keeper)[self.keeper]
        firsts = np.unique(self.keeper, return_index=True)[1]
        leaders = np.where(kept_row[firsts] == ABSENT, firsts, kept_row[firsts])
        self._group_size = np.zeros(len(kept_row), np.int64)
        self._group_size[leaders] = self._size[leaders] + (kept_row[leaders] == ABSENT)
        self._group_size[self._group_size < 2] = 0
        self.is_unique = (self._size == 1) & (kept_row != ABSENT) & (self.verdict != BLANK_TEXT)
        self._fill_strengths()

    def decisions(self, rows: np.ndarray) -> pa.Table:
        """Of those among the rows that are not simply unique."""
        return decide(self.facts(rows[~self.is_unique[rows]]), self.context)

    def facts(self, rows: np.ndarray) -> dict[str, Any]:
        return {
            "row": rows,
            "id": self.ids.take(rows),
            "kept_id": self.kept_ids.take(rows),
            "via_id": self.kept_ids.take(rows),
            "reference_id": pa.nulls(len(rows)),
            "text": self.distinct.texts.take(rows),
            "match_text": self._match_texts(rows),
            "score": self.score[rows],
            "strength": self.strength[rows],
            "size": self._size[rows],
            "group_size": self._group_size[rows],
            "is_blank": self.verdict[rows] == BLANK_TEXT,
            "is_keeper": self.kept_row[rows] == rows,
            "is_copy": self.verdict[rows] == EXACT_COPY,
        }

    def pairs(self) -> tuple[pa.Array, pa.Array, Matches]:
        """Each removed text with its keeper: their ids, and how they match."""
        near = self.distinct.rows[self.verdict[self.distinct.rows] == NEAR_COPY]
        matches = Matches(near, near, self.score[near], self.strength[near])
        return self.kept_ids.take(near), self.ids.take(near), matches

    def returning(self) -> np.ndarray:
        """As `recluster --saved-pairs-only` finds: from `pairs`, with the state as a reference."""
        distinct, rows = self.distinct, self.distinct.rows
        keepers = self.kept_row[rows]
        each = Matches(np.arange(len(rows)), distinct.of_row[keepers], self.score[rows], self.strength[rows])
        among, outside = each.take((keepers != ABSENT) & (each.a != each.b)), each.take(keepers == ABSENT)
        graph = Graph.of(
            distinct.as_set(self.ids), among.undirected(), None, replace(outside, b=outside.a), True
        )
        # A keeper of an earlier night may come after the rows that it removed.
        rows = np.flatnonzero(np.isin(distinct.of_row, graph.texts))
        return returning_rows(self.context, graph, gone=int((self.kept_row[rows] != rows).sum()))

    def _match_texts(self, rows: np.ndarray) -> pa.Array:
        here = self.kept_row[rows] != ABSENT
        own = self.distinct.texts.take(self.kept_row[rows][here])
        texts = pa.concat_arrays([own, self.stored_texts(self.keeper[rows][~here])])
        return texts.take(np.argsort(np.argsort(~here, kind="stable")))

    def _fill_strengths(self) -> None:
        """An earlier release stored none. Its verdicts stand, so they are at least the limit."""
        verifier, unknown = self.context.verifier, np.flatnonzero(np.isnan(self.strength))

        def verified(rows: np.ndarray) -> np.ndarray:
            pairs = TextPairs.of(self._match_texts(rows), self.distinct.texts.take(rows), self.score[rows])
            return np.maximum(verifier.strengths(pairs), np.float32(verifier.limit))

        self.strength[unknown] = self.score[unknown]
        if verifier.column and len(unknown := unknown[self.verdict[unknown] == NEAR_COPY]):
            parts = np.array_split(unknown, 1 + len(unknown) // _PAIRS_AT_ONCE)
            self.strength[unknown] = np.concatenate(list(map_on_threads(verified, parts)))


def read_results(
    state: State, corpus: Corpus, serials: np.ndarray, distinct: Distinct, context: Context
) -> Results:
    names = ("keeper", "score", "verdict", "strength", "first_run")
    keeper, score, verdict, strength, first_run = (np.array(state.take(name, serials)) for name in names)
    ids, kept_ids = corpus.ids, typed_like(state.take("id", keeper), corpus.ids.type)
    input_row = np.full(state.rows.serials, ABSENT)
    input_row[serials] = np.arange(len(serials))
    rows = Standing(
        context, distinct, ids, kept_ids, keeper, input_row[keeper], score, verdict, strength, state.texts
    )
    *changed, causes = state.changes.columns
    changes = [*(typed_like(each, ids.type) for each in changed), causes]
    tables = {
        "pairs": Tables(context, True).pairs(*rows.pairs()),
        "changes": pa.table(changes, state.changes.schema.names),
    }
    more = {"first_run": first_run}
    return Results(
        corpus, rows.decisions, lambda some: pa.table(rows.facts(some)), tables, rows.returning(), more
    )


def typed_like(stored: pa.Array, kind: pa.DataType) -> pa.Array:
    """Stored ids in the input's type, unless one from another run does not fit it."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return stored.cast(kind)
    return stored
