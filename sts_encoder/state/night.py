"""`sts dedup --state`: decides what is new in an input, and writes the results for all of it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import numpy as np

from sts_encoder.encoder import Encoder
from sts_encoder.encoder.own_vectors import vector_length
from sts_encoder.errors import InputError, RunError
from sts_encoder.io import Corpus, Location, OutputFolder
from sts_encoder.pipeline.collapse import collapse
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.engine import Matched, Output, Sum, Summariser, Written
from sts_encoder.pipeline.job import Job
from sts_encoder.pipeline.memory import Budget
from sts_encoder.pipeline.outputs import Results, write_results
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.summary import describe_job
from sts_encoder.pipeline.verdicts_file import read_verdicts
from sts_encoder.pipeline.workers import Workers
from sts_encoder.progress import Progress
from sts_encoder.state.changes import request_of
from sts_encoder.state.delivery import note_delivery, with_undelivered
from sts_encoder.state.folder import StateFolder, writing
from sts_encoder.state.groups import stored_group_keys
from sts_encoder.state.intake import Intake, take_in, with_id_type
from sts_encoder.state.results import read_results
from sts_encoder.state.revision import Revision
from sts_encoder.state.rules import first_rules, refuse_unsupported, settings_of, under_rules
from sts_encoder.state.state import State, no_changes

DEFAULT_MAX_FORGET = 0.5
# Of memory: for a row of the input, beyond what any run needs; and for a stored row.
_FURTHER_ROW_BYTES, _STORED_ROW_BYTES = 250, 110


@contextmanager
def open_night(
    job: Job, progress: Progress, workers: Workers | None = None
) -> Iterator[tuple["Night", Output]]:
    """The state is committed before the output appears, so an output is never ahead of its state.

    Until the output has appeared, the state holds its changes for whichever run comes next.
    """
    refuse_unsupported(job)
    with ExitStack() as stack:
        with progress.stage("open state"):
            folder = stack.enter_context(writing(job.state or "", create=True))
            job, corpus, state = _open(job, folder)
        output = _output_folder(job, corpus, folder)
        with output.staged() as staged:
            budget = Budget(job.memory, staged.parent)
            context = state.context(job.settings, progress, budget, workers or Workers())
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
        keys_of = partial(stored_group_keys, stored=state.rows.numbers("group"))
        self._distinct = collapse(corpus, settings, context.budget.scratch, context.progress, keys_of)
        with context.progress.stage("recognise"):
            intake = take_in(state, corpus, self._distinct, job.vector_column)
        forgotten = _missing(state, intake, job, corpus, context.progress)
        super().__init__(
            context, state, intake.arrivals, forgotten, request_of("dedup", intake.serials), job.embeddings
        )
        self._corpus, self._folder, self._row_serials = corpus, folder, intake.serials
        self._counts = {"new": len(intake.new), "edited": len(intake.edited), "forgotten": len(forgotten)}

    def link(self, matched: Matched) -> Results:
        before, counts, progress = self.state, self._counts, self.context.progress
        is_news = any(counts.values()) or self.context.verdicts != before.verdicts
        if is_news:
            self.state = _with_run(
                with_undelivered(self.revised(matched), before, progress), self._corpus.source.name, counts
            )
        elif before.manifest.request != self._request:
            manifest = replace(before.manifest, request=self._request)
            self.state = with_undelivered(
                replace(before, manifest=manifest, changes=no_changes(before.id_type)), before, progress
            )
        state = self.state
        self.context.budget.tidy()
        with progress.stage("write state"):
            self.manifest = state.save(self._folder) if is_news or self._folder.manifest is None else None
        self._summary = {
            "run": len(state.manifest.runs),
            "known": self._corpus.num_rows - counts["new"] - counts["edited"],
            **counts,
            "encoded": matched.texts.count,
            "cluster_changes": len(state.changes),
            "retrained": state.cells is not None and state.cells is not before.cells,
            "rows": state.row_count,
        }
        self.context.budget.tidy()
        return read_results(state, self._corpus, self._row_serials, self._distinct, self.context)

    def write(self, linked: Results, output: Output, summariser: Summariser[Sum]) -> Written[Sum]:
        self.context.budget.tidy()
        written = write_results(linked, self.context, output, summariser)
        return replace(written, facts={"pairs_thinned": True, "state": self._summary})


def _open(job: Job, folder: StateFolder) -> tuple[Job, Corpus, State]:
    if folder.manifest is None:
        if problems := list(
            job.settings.problems({name: each for name, each in job.given.items() if name != "state"})
        ):
            raise InputError("; ".join(problems))
        corpus = job.open_corpus()
        encoder = job.load_model(partial(vector_length, corpus.source))
        state = State.begin(first_rules(job, corpus, encoder), encoder)
        job = replace(job, settings=settings_of(state.manifest.rules))
    else:
        named = None if job.model is None else Encoder.load(job.model)
        job = under_rules(job, folder.manifest, folder.label, named)
        optional = [*job.text_column, *job.settings.group_by, *job.settings.distinct]
        corpus = Corpus.open(
            job.data, text=job.text, id_column=job.id_column, options=job.reading, optional=optional
        )
        state = State.read(folder, named)
    if corpus.id_column is None and corpus.num_rows:
        raise InputError(
            f"{corpus.source.name} has no id column, and --state needs one to know a row again: "
            "add one, or name it with --id-column"
        )
    return job, corpus, with_id_type(state, corpus.ids)


def _further_memory(state: State, rows: int) -> int:
    # The rows' own vectors are not spilled, and are copied twice on their way into the state.
    vectors = 3 * 2 * state.encoder.metric.width if state.encoder and state.has_own_vectors else 0
    return rows * (_FURTHER_ROW_BYTES + vectors) + len(state.rows) * _STORED_ROW_BYTES + state.keepers.window


def _output_folder(job: Job, corpus: Corpus, folder: StateFolder) -> OutputFolder:
    output = job.destination.folder(corpus.source.stem, [corpus.source, *job.other_inputs()])
    if folder.place.holds(output.location):
        raise InputError(f"{output.location} lies in the state's folder: choose an --output outside it")
    return output


def _missing(state: State, intake: Intake, job: Job, corpus: Corpus, progress: Progress) -> np.ndarray:
    """The serials of the stored rows that a snapshot lacks."""
    if not job.snapshot:
        return np.zeros(0, np.int64)
    stored = state.rows.serial[state.live_rows]
    missing = stored[~state.mark(intake.serials[intake.serials < state.manifest.serials])[stored]]
    if len(missing) and (not corpus.num_rows or corpus.source.rejects.num_rows):
        flaw = "has broken rows, whose ids are unknown" if corpus.source.rejects.num_rows else "is empty"
        progress.warn(f"the snapshot {flaw}, so no row was forgotten: check the export")
        return missing[:0]
    limits = [
        ("--max-removed", job.destination.max_removed, RunError),
        ("--max-forget", DEFAULT_MAX_FORGET if job.max_forget is None else job.max_forget, InputError),
    ]
    for flag, limit, error in limits:
        if limit is not None and len(missing) > limit * len(stored):
            raise error(
                f"the snapshot lacks {len(missing):,} of the state's {len(stored):,} rows "
                f"({len(missing) / len(stored):.1%}), more than {flag} {limit:g} allows, so nothing was "
                "written: check the input, or raise the limit"
            )
    return missing


def _with_run(state: State, source: str, counts: dict[str, int]) -> State:
    runs = state.manifest.runs
    run = {
        "run": len(runs) + 1,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "input": source,
        **counts,
    }
    return replace(state, manifest=replace(state.manifest, runs=[*runs, run]))
