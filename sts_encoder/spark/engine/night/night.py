"""The Spark engine with a state. The driver locks and commits, and holds one part of a table at a time."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from sts_encoder.io import Corpus
from sts_encoder.pipeline.engine import Matched, Output, Sum, Summariser, Written
from sts_encoder.pipeline.job import Job
from sts_encoder.pipeline.keys import group_keys
from sts_encoder.pipeline.settings import Settings
from sts_encoder.spark.engine.collapse import TEXTS, collapse, read_units
from sts_encoder.spark.engine.decisions import Decided
from sts_encoder.spark.engine.engine import SparkEngine
from sts_encoder.spark.engine.linkage import link_components
from sts_encoder.spark.engine.night import pending
from sts_encoder.spark.engine.night.cells import with_fit_cells
from sts_encoder.spark.engine.night.changes import Changes
from sts_encoder.spark.engine.night.intake import StoredFields, group_keys_of, take_in
from sts_encoder.spark.engine.night.logs import (
    Logs,
    housed,
    marked_parts,
    outdated_entries,
    row_entries,
    vector_entries,
)
from sts_encoder.spark.engine.night.results import read_results
from sts_encoder.spark.engine.night.rows import NEW, PENDING, STANDS, has, with_fate
from sts_encoder.spark.engine.outputs import write_tables
from sts_encoder.spark.engine.texts import SparkTexts
from sts_encoder.spark.runtime.columns import array, beside, values
from sts_encoder.spark.runtime.stream import histogram
from sts_encoder.spark.runtime.table import Table
from sts_encoder.state.changes import EDITED, FORGOTTEN, request_of
from sts_encoder.state.delivery import CUT_SHORT
from sts_encoder.state.folder import StateFolder
from sts_encoder.state.manifest import Manifest
from sts_encoder.state.opening import check_snapshot, night_facts, snapshot_flaw, state_for, with_run
from sts_encoder.state.state import State
from sts_encoder.state.tables import EXACT_COPY, KEPT, NEAR_COPY


@dataclass(kw_only=True)
class SparkNight(SparkEngine):
    """After `link`, `manifest` would commit the new state, unless nothing has changed."""

    job: Job
    name: str
    state: State
    folder: StateFolder
    request: str = field(init=False)
    manifest: Manifest | None = field(init=False, default=None)

    @classmethod
    def of(
        cls, plain: SparkEngine, job: Job, corpus: Corpus, stored: State | None, folder: StateFolder
    ) -> Self:
        """`corpus` has the input's columns, but not its rows."""
        context, (rows, _) = plain.context, plain.sides[0]
        state = state_for(job, corpus, rows.num_rows, stored, context.encoder)
        if state.learnt is not None:
            context.verifier.restore(state.learnt)
        return cls(**vars(plain), job=job, name=rows.source.name, state=state, folder=folder)

    def read(self) -> tuple[SparkTexts, SparkTexts | None]:
        """The texts that the state has not met, and its keepers."""
        state, work, fields = self.state, self.work, self.sides[0][1]
        fields = StoredFields(**vars(fields) | {"id_type": state.id_type}, source=self.name)
        self._logs, normaliser = Logs.of(state, work), self.context.settings.normaliser
        self._rows = self._unsettled(self._take_in(fields))
        is_pending = self._rows.rows > self._fates[[STANDS, FORGOTTEN]].sum()
        self._copies = pending.stored_copies(
            self._rows, is_pending and self._fates[STANDS] > 0, normaliser, work
        )
        units = pending.pending_units(self._rows, self._copies, normaliser, work)
        texts = self.encoded(collapse(units, fields, work), False, state.manifest.serials)
        has_kept = texts.count and self._kept.rows
        return texts, SparkTexts(self._kept, texts.distinct, True, work, state.cells) if has_kept else None

    def link(self, matched: Matched) -> Decided:
        texts = matched.texts
        assert isinstance(texts, SparkTexts)
        before, rows, work, (given, fields) = self.state, self._rows, self.work, self.sides[0]
        named = {"new": NEW, "edited": EDITED, "forgotten": FORGOTTEN}
        counts = {name: int(self._fates[fate]) for name, fate in named.items()}
        serials = (
            values(each, "rank")[np.asarray(each["row"].is_valid())] for each in rows.batches("rank row")
        )
        self.request = request_of("dedup", serials)
        is_news = any(counts.values()) or self.context.verdicts != before.verdicts
        if self._fates[[*PENDING]].any():
            links = link_components(matched, self._shipped(), work)
            rows = pending.decided(rows, self._copies, links, texts.distinct, work)
        changes = self._changes(rows, is_news)
        if is_news:
            state = before.with_verifier(self.context)
            manifest = replace(
                with_run(state.manifest, self.name, counts),
                serials=before.manifest.serials + counts["new"],
                request=self.request,
                undelivered=changes.table.rows > 0,
            )
            self.state = replace(state, manifest=manifest)
        elif self.folder.manifest is None:
            self.state = replace(before, manifest=replace(before.manifest, request=self.request))
        if is_news or self.folder.manifest is None:
            self._save(rows, texts, changes)
        state = self.state
        self._further = {"changes": changes.for_output(fields.id_type)}
        self._facts = night_facts(
            state.manifest,
            given.num_rows,
            counts,
            encoded=texts.count,
            cluster_changes=changes.table.rows,
            retrained=state.cells is not None and state.cells is not before.cells,
            rows=rows.rows - counts["forgotten"],
        )
        return read_results(rows, state.id_type, fields.id_type, self._shipped(), work)

    def write(self, linked: Decided, output: Output, summariser: Summariser[Sum]) -> Written[Sum]:
        written = write_tables(
            linked, self.sides[0], None, self._shipped(), output, summariser, self.work, self._further
        )
        return replace(written, facts=self._facts)

    def _take_in(self, fields: StoredFields) -> Table:
        context, work, job, (given, _) = self.context, self.work, self.job, self.sides[0]
        # An empty file lacks the columns that the settings name.
        settings = context.settings if given.num_rows else Settings(context.settings.mode)
        own = (self.vector_column, context.model) if self.vector_column and given.num_rows else None
        keys_of = group_keys_of(self._logs, work) if settings.group_by else group_keys
        units = read_units(given, fields, settings, own, False, work, keys_of)
        flaw = snapshot_flaw(given.num_rows, given.source.rejects.num_rows)
        rows = take_in(units, self._logs, self.state.manifest, job.snapshot and not flaw, work)
        self._count_fates(rows)
        if job.snapshot:
            stored = rows.rows - int(self._fates[NEW])
            check_snapshot(job, rows.rows - given.num_rows, stored, flaw, context.progress)
        return rows

    def _unsettled(self, rows: Table) -> Table:
        """With the rows that must be decided again, though they have not changed."""
        context, state, has_gone = self.context, self.state, self._fates[[EDITED, FORGOTTEN]].any()
        # First, so that a run that fails later has left nothing behind that its retry would not find.
        for batch in rows.batches("old_text") if has_gone else ():
            context.verifier.forget(array(batch, "old_text").drop_null())
        labelled = None
        if context.verdicts and self._fates[STANDS]:
            labelled = pending.with_labelled(rows, context.verdicts, state.verdicts, self.work)
        if has_gone or labelled:
            rows = pending.with_dependants(labelled or rows, self._logs, state.has_own_vectors, self.work)
            self._count_fates(rows)
        return rows

    def _count_fates(self, rows: Table) -> None:
        fates = rows.scan("fate").each(partial(values, name="fate"))
        self._fates = histogram(fates, len(rows.parts), STANDS + 1)

    @cached_property
    def _kept(self) -> Table:
        if not self._fates[STANDS]:
            return self.work.put("recognise", [], f"{TEXTS} home")
        return pending.kept_texts(self._rows, self._logs, bool(self.state.distinct_names), self.work)

    def _changes(self, rows: Table, is_news: bool) -> Changes:
        """A repeated input lists its changes again."""
        state, work = self.state, self.work
        if not is_news and state.manifest.request == self.request:
            return Changes.stored(state, self.folder, work)
        has_moved = rows.rows > self._fates[[STANDS, NEW]].sum()
        changes = Changes.of(rows, state, work) if has_moved else Changes.none(state, work)
        if state.manifest.undelivered:
            work.progress.warn(CUT_SHORT)
            changes = changes.after(Changes.stored(state, self.folder, work), rows, work)
        return changes

    def _save(self, rows: Table, texts: SparkTexts, changes: Changes) -> None:
        state, logs, work, cells = self.state, self._logs, self.work, self.state.cells
        old_rows = outdated_entries(logs.rows, rows, "entry", work)
        old_keepers, vectors = outdated_entries(logs.keepers, rows, "place", work), list[Table]()
        if self.context.proposer.needs_vectors:
            vectors = self._new_vectors(rows, texts)
            self.state = state = with_fit_cells(state, self._kept, vectors[0], logs, old_keepers, work)
        keepers = marked_parts(state.keepers, old_keepers, vector_entries(vectors, state))
        with work.progress.stage("write state"):
            self.manifest = state.save_parts(
                self.folder,
                marked_parts(state.rows, old_rows, row_entries(rows, state)),
                housed(keepers, state.cells, state.cells is not cells),
                changes.batches(),
            )

    def _new_vectors(self, rows: Table, texts: SparkTexts) -> list[Table]:
        """Of the new keepers, oldest first, and then any others that cannot be made again."""
        names, work = "node copies key hash vector", self.work
        if not texts.count:
            tables = [work.put("write state", [], names)]
        else:
            kept = with_fate(rows, "rank verdict", *PENDING).each(
                lambda some: {"a": some["rank"].filter(has(some, "verdict", KEPT))}
            )
            keepers = texts.table.among("key hash vector", [kept], "a", "a").each(partial(beside, copies=1))
            # The join with --embeddings has mixed them.
            in_order = keepers.to_frame(names).orderBy("node") if self.embeddings else keepers
            tables = [work.save("write state", in_order, names)]
        if self.state.has_own_vectors:
            removed = with_fate(rows, "rank verdict hash vector", *PENDING).each(
                lambda some: some.filter(has(some, "verdict", EXACT_COPY, NEAR_COPY))
            )
            others = removed.each(lambda some: beside(some, node=some["rank"], key=0))
            tables.append(work.save("write state", others, names))
        return tables
