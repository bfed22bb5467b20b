"""`sts dedup --state`: decides what is new in an input, and writes the results for all of it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from sts_encoder.encoder.own_vectors import vector_length
from sts_encoder.io import Corpus, Location
from sts_encoder.pipeline.collapse import collapse
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.engine import Matched, Output, Sum, Summariser, Written
from sts_encoder.pipeline.job import Job
from sts_encoder.pipeline.memory import Budget
from sts_encoder.pipeline.outputs import Results, write_results
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.summary import describe_job
from sts_encoder.pipeline.verdicts_file import read_verdicts
from sts_encoder.progress import Progress
from sts_encoder.state.changes import request_of
from sts_encoder.state.delivery import note_delivery, with_undelivered
from sts_encoder.state.folder import StateFolder, writing
from sts_encoder.state.groups import stored_group_keys
from sts_encoder.state.intake import Intake, take_in
from sts_encoder.state.opening import (
    check_snapshot,
    continued,
    later_corpus,
    night_facts,
    refuse_output_in,
    snapshot_flaw,
    state_for,
    with_run,
)
from sts_encoder.state.results import read_results
from sts_encoder.state.revision import Revision
from sts_encoder.state.rules import refuse_unsupported, settings_of
from sts_encoder.state.state import State, no_changes

# Of memory: for a row of the input, beyond what any run needs; and for a stored row.
_FURTHER_ROW_BYTES, _STORED_ROW_BYTES = 250, 110


@contextmanager
def open_night(job: Job, progress: Progress) -> Iterator[tuple["Night", Output]]:
    """The state is committed before the output appears, so an output is never ahead of its state.

    Until the output has appeared, the state holds its changes for whichever run comes next.
    """
    refuse_unsupported(job)
    with ExitStack() as stack:
        with progress.stage("open state"):
            folder = stack.enter_context(writing(job.state or "", create=True))
            job, corpus, state = _open(job, folder)
        output = job.destination.folder(corpus.source.stem, [corpus.source, *job.other_inputs()])
        refuse_output_in(folder, output.location)
        with output.staged() as staged:
            budget = Budget(job.memory, staged.parent)
            context = state.context(job.settings, progress, budget)
            context.admit(corpus.num_rows, _further_memory(state, corpus.num_rows))
            for warning in corpus.source.warnings:
                progress.warn(warning)
            corpus.source.save_rejects(staged / "rejects.csv")
            context.verdicts = read_verdicts(
                job.verdicts, corpus.text, job.settings.normaliser, state.verdicts
            )
            night = Night(context, state, job, corpus, folder)
            description = describe_job(job, corpus, state.encoder, output.location.label)
            yield night, Output(Location.of(staged), job.destination, description)
            if night.manifest is not None:
                folder.commit(night.manifest)
        note_delivery(folder, night.state.manifest.request, progress)


class Night(Revision):
    """After `link`, `state` is the new one, and `manifest` would commit it, unless nothing has changed."""

    def __init__(self, context: Context, state: State, job: Job, corpus: Corpus, folder: StateFolder) -> None:
        # An empty file lacks the columns that the settings name.
        settings = job.settings if corpus.num_rows else Settings(job.settings.mode)
        groups = state.rows.numbers("group") if settings.group_by else np.zeros(0, np.uint64)
        keys_of = partial(stored_group_keys, stored=np.unique(groups))
        self._distinct = collapse(corpus, settings, context.budget.scratch, context.progress, keys_of)
        with context.progress.stage("recognise"):
            intake = take_in(state, corpus, self._distinct, job.vector_column)
        forgotten = _missing(state, intake, job, corpus, context.progress)
        request = request_of("dedup", [np.sort(intake.serials)])
        super().__init__(context, state, intake.arrivals, forgotten, request, job.embeddings)
        self._corpus, self._folder, self._row_serials = corpus, folder, intake.serials
        self._counts = {"new": len(intake.new), "edited": len(intake.edited), "forgotten": len(forgotten)}

    def link(self, matched: Matched) -> Results:
        before, counts, progress = self.state, self._counts, self.context.progress
        is_news = any(counts.values()) or self.context.verdicts != before.verdicts
        if is_news:
            state = with_undelivered(self.revised(matched), before, progress)
            self.state = replace(state, manifest=with_run(state.manifest, self._corpus.source.name, counts))
        elif before.manifest.request != self._request:
            manifest = replace(before.manifest, request=self._request)
            self.state = with_undelivered(
                replace(before, manifest=manifest, changes=no_changes(before.id_type)), before, progress
            )
        state = self.state
        self.context.budget.tidy()
        with progress.stage("write state"):
            self.manifest = state.save(self._folder) if is_news or self._folder.manifest is None else None
        self._facts = night_facts(
            state.manifest,
            self._corpus.num_rows,
            counts,
            encoded=matched.texts.count,
            cluster_changes=len(state.changes),
            retrained=state.cells is not None and state.cells is not before.cells,
            rows=state.row_count,
        )
        self.context.budget.tidy()
        return read_results(state, self._corpus, self._row_serials, self._distinct, self.context)

    def write(self, linked: Results, output: Output, summariser: Summariser[Sum]) -> Written[Sum]:
        self.context.budget.tidy()
        written = write_results(linked, self.context, output, summariser)
        return replace(written, facts=self._facts)


def _open(job: Job, folder: StateFolder) -> tuple[Job, Corpus, State]:
    job, stored = continued(job, folder)
    corpus = later_corpus(job) if stored else job.open_corpus()
    encoder = None if stored else job.load_model(partial(vector_length, corpus.source))
    state = state_for(job, corpus, corpus.num_rows, stored, encoder)
    return job if stored else replace(job, settings=settings_of(state.manifest.rules)), corpus, state


def _further_memory(state: State, rows: int) -> int:
    # The rows' own vectors are not spilled, and are copied twice on their way into the state.
    vectors = 3 * 2 * state.encoder.metric.width if state.encoder and state.has_own_vectors else 0
    return rows * (_FURTHER_ROW_BYTES + vectors) + len(state.rows) * _STORED_ROW_BYTES + state.keepers.window


def _missing(state: State, intake: Intake, job: Job, corpus: Corpus, progress: Progress) -> np.ndarray:
    """The serials of the stored rows that a snapshot lacks."""
    if not job.snapshot:
        return np.zeros(0, np.int64)
    stored = state.rows.serial[state.live_rows]
    missing = stored[~state.mark(intake.serials[intake.serials < state.manifest.serials])[stored]]
    flaw = snapshot_flaw(corpus.num_rows, corpus.source.rejects.num_rows)
    check_snapshot(job, len(missing), len(stored), flaw, progress)
    return missing[:0] if flaw else missing
