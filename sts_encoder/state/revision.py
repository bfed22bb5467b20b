"""How a state changes. Pending rows are decided as one run would, had it met the state's other rows first."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from sts_encoder.encoder.embeddings import usable_embeddings
from sts_encoder.match.proposer import Search
from sts_encoder.neighbours import Pairs, Rows, spill
from sts_encoder.neighbours.join import Truth
from sts_encoder.pipeline.collapse import first_copies
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.engine import Matched
from sts_encoder.pipeline.keys import combine_keys
from sts_encoder.pipeline.links import NONE
from sts_encoder.pipeline.local import LocalEngine
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.vectors import given_vectors, with_vectors
from sts_encoder.state.changes import changed_clusters, unsettled_rows
from sts_encoder.state.keepers import Keepers, KeeperSearch, kept_texts
from sts_encoder.state.log import ABSENT
from sts_encoder.state.pending import BLANK_HASH, Arrivals, Pending, stored_copies
from sts_encoder.state.retraining import with_fit_cells
from sts_encoder.state.state import State
from sts_encoder.state.tables import (
    BLANK_TEXT,
    KEPT,
    NEAR_COPY,
    vectors_column,
    verdicts_of_copies,
)
from sts_encoder.store.locations import PathLike


@dataclass(frozen=True)
class _Decided:
    """One value per pending row, as in the `rows` table."""

    keeper: np.ndarray
    score: np.ndarray
    verdict: np.ndarray
    strength: np.ndarray

    def set_copies(self, rows: np.ndarray, originals: dict[str, np.ndarray]) -> None:
        """Copies go where their originals went."""
        for name, values in originals.items():
            getattr(self, name)[rows] = verdicts_of_copies(values) if name == "verdict" else values


class Revision(LocalEngine):
    """Rows arrive or are `forgotten`, by serial. An arrival with a known serial is an edited row.

    The context's verdicts take the place of the state's. `embeddings` holds the vectors of the new rows.
    """

    def __init__(
        self,
        context: Context,
        state: State,
        arrivals: Arrivals,
        forgotten: np.ndarray,
        request: str,
        embeddings: PathLike | None = None,
    ) -> None:
        super().__init__(context)
        self.state, self._forgotten, self._request, self._embeddings = state, forgotten, request, embeddings
        arrived = np.asarray(arrivals.rows["serial"])
        self._edited = arrived[arrived < state.manifest.serials]
        self._serials = state.manifest.serials + len(arrived) - len(self._edited)
        gone = np.concatenate([self._edited, forgotten])
        # First, so that a run that fails later has left nothing behind that its retry would not find.
        context.verifier.forget(state.take("text", gone))
        self._dependants = unsettled_rows(
            state, state.mark(gone), context.verdicts, np.asarray(arrivals.rows["hash"])
        )
        self._stands = ~state.mark(np.concatenate([gone, self._dependants]))
        self.pending = Pending.gather(state, arrivals, self._dependants, context.budget.scratch)
        self._search: KeeperSearch | None = None

    def read(self) -> tuple[TextSet, TextSet | None]:
        """The texts that the state has not met, and its keepers."""
        context, state, pending = self.context, self.state, self.pending
        serials, hashes, ones = (
            pending.numbers("serial"),
            pending.numbers("hash"),
            np.ones(len(pending), np.float32),
        )
        self._decided = _Decided(
            serials.copy(), ones, np.full(len(pending), BLANK_TEXT, np.uint8), ones.copy()
        )
        with context.progress.stage("copies"):
            order = np.argsort(serials, kind="stable")
            self._order = order = order[hashes[order] != BLANK_HASH]
            self._originals = first_copies(order, combine_keys(pending.copy_keys, hashes), pending.texts)
            firsts = order[self._originals == order]
            stored = stored_copies(state, self._stands, pending, firsts)
            known = {
                name: np.asarray(state.take(name, stored[stored != ABSENT])) for name in vars(self._decided)
            }
            self._decided.set_copies(firsts[stored != ABSENT], known)
        novel = firsts[stored == ABSENT]
        copies = np.bincount(self._originals, minlength=len(pending))[novel]
        distinct = None if pending.distinct is None else pending.distinct[novel]
        texts = TextSet(
            pending.texts,
            novel,
            hashes[novel],
            pending.numbers("group")[novel],
            copies,
            distinct,
            pending.rows["id"],
        )
        context.budget.tidy()
        if context.proposer.needs_vectors:
            texts = with_vectors(replace(texts, vectors=self._given_vectors(texts)), context)
        # The report samples the input's own rows alone.
        is_arrival = np.arange(len(pending)) < len(pending) - len(self._dependants)
        texts = replace(
            texts, ids=pending.rows["id"].take(pa.array(np.arange(len(pending)), mask=~is_arrival))
        )
        return texts, self._kept() if len(texts) else None

    def nearest(
        self, queries: Rows, base: TextSet, threshold: float, k: int, truth: Truth | None
    ) -> tuple[Pairs, Search]:
        if self._search is None or base.source is self.pending.texts:
            return super().nearest(queries, base, threshold, k, truth)
        self.context.budget.tidy()
        return self._search.nearest(queries, threshold, k, truth)

    def revised(self, matched: Matched) -> State:
        """The new state, not yet written."""
        context, state, pending, decided = self.context, self.state, self.pending, self._decided
        texts, kept, linked = matched.texts, matched.kept, self.link_all(matched)
        assert isinstance(texts, TextSet)
        own = pending.numbers("serial")[texts.rows]
        keeper, outside = own[linked.keeper], np.flatnonzero(linked.kept != NONE)
        if isinstance(kept, TextSet):
            keeper[outside] = kept.rows[linked.kept[outside]]
        decided.keeper[texts.rows], decided.verdict[texts.rows] = (
            keeper,
            np.where(keeper == own, KEPT, NEAR_COPY),
        )
        decided.score[texts.rows], decided.strength[texts.rows] = linked.score, linked.strength
        is_copy = self._originals != self._order
        decided.set_copies(
            self._order[is_copy],
            {name: each[self._originals[is_copy]] for name, each in vars(decided).items()},
        )

        columns = dict(zip(pending.rows.schema.names, pending.rows.columns, strict=True))
        rows = pa.record_batch(
            columns | {"text": pending.texts.mapped} | vars(decided), schema=state.rows.schema
        )
        state = state.with_verifier(context)
        manifest = state.manifest
        fit = replace(manifest.fit, found=self._search.found) if self._search else manifest.fit
        self._search = None  # to make room for new cells
        release_vectors = partial(spill.release, np.zeros(0) if texts.vectors is None else texts.vectors)
        revised = replace(
            state,
            manifest=replace(manifest, serials=self._serials, request=self._request, fit=fit),
            rows=state.rows.extended(rows, pending.texts.release, self._serials),
            keepers=state.keepers.extended(self._vector_entries(texts), release_vectors, self._serials),
            erased=self._forgotten,
        )
        changes = changed_clusters(state, revised, self._forgotten, self._edited, self._dependants)
        context.budget.tidy()
        return with_fit_cells(replace(revised, changes=changes), context.progress)

    def _kept(self) -> TextSet | None:
        state, keepers = self.state, None
        if self.context.proposer.needs_vectors:
            keepers = Keepers.at(
                state.keepers, np.flatnonzero(state.live_keepers & self._stands[state.keepers.serial])
            )
            self._search = KeeperSearch(self.context, state, keepers)
        kept = kept_texts(state, self._stands, keepers, self.context.budget.scratch)
        return kept if len(kept) else None

    def _given_vectors(self, texts: TextSet) -> np.ndarray | None:
        """The rows' own, or from any `--embeddings`. Stored rows come first, and need not be in those."""
        context = self.context
        if self.pending.vectors is not None:
            return self.pending.vectors[texts.rows]
        if not (path := usable_embeddings(self._embeddings, context.model, context.progress.warn)):
            return None
        is_stored = self.pending.numbers("serial")[texts.rows] < self.state.manifest.serials
        return given_vectors(path, texts, int(is_stored.sum()), context)

    def _vector_entries(self, texts: TextSet) -> pa.RecordBatch:
        """All rows that have a vector, to spare a copy: those that the state does not need go unwritten."""
        state, pending = self.state, self.pending
        if texts.vectors is None:
            return pa.RecordBatch.from_pylist([], state.keepers.schema)
        rows, serials = texts.for_join(), pending.numbers("serial")[texts.rows]
        if pending.vectors is not None:
            keys = np.zeros(len(pending), np.uint64)
            keys[texts.rows] = rows.keys
            rows, serials = Rows(pending.vectors, keys, pending.numbers("hash")), pending.numbers("serial")
            rows, serials = rows.take(self._order), serials[self._order]
        homes = (
            np.zeros(len(rows), np.int32) if state.cells is None else state.cells.route(rows.vectors, 1)[:, 0]
        )
        return pa.record_batch(
            [serials, rows.keys, rows.hashes, homes, vectors_column(rows.vectors)],
            schema=state.keepers.schema,
        )
