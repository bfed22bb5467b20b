"""A dedup job on Spark: opens its inputs for the engine, and publishes the output."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any, cast

import numpy as np
import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.encoder.embeddings import usable_embeddings
from sts_encoder.encoder.own_vectors import FLAG, first_length
from sts_encoder.errors import InputError
from sts_encoder.io import Corpus, Location, ReadOptions
from sts_encoder.io.columns import DEFAULT_ID_COLUMN
from sts_encoder.io.paths import columns_of, values_of
from sts_encoder.match.verdicts import Verdicts
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.engine import Engine, Output
from sts_encoder.pipeline.job import Job
from sts_encoder.pipeline.reference import open_reference
from sts_encoder.pipeline.sentences import sentence_rows, sentence_settings, sentence_text
from sts_encoder.pipeline.summary import describe_job
from sts_encoder.pipeline.verdicts_file import read_verdicts
from sts_encoder.progress import Progress
from sts_encoder.spark.engine.engine import SparkEngine
from sts_encoder.spark.engine.night.night import SparkNight
from sts_encoder.spark.io.catalog import collected
from sts_encoder.spark.io.corpus import Fields, Rows, Unread, without_rows
from sts_encoder.spark.io.inputs import FileRows
from sts_encoder.spark.io.parts import Rewrite, save_rejects
from sts_encoder.spark.runtime.columns import Batch
from sts_encoder.spark.runtime.hadoop import is_frame, needs_spark, output_place
from sts_encoder.spark.runtime.session import active_session, spark_failures
from sts_encoder.spark.runtime.shipping import code_digest
from sts_encoder.spark.runtime.work import Work, work_folder
from sts_encoder.state.delivery import note_delivery
from sts_encoder.state.folder import StateFolder, writing
from sts_encoder.state.opening import continued, later_corpus, optional_columns, refuse_output_in
from sts_encoder.state.rules import refuse_unsupported
from sts_encoder.store.locations import PathLike
from sts_encoder.store.remote import erase

_INPUTS = ("data", "against", "embeddings")


@contextmanager
def open_spark(job: Job, progress: Progress) -> Iterator[tuple[Engine, Output]]:
    """A DataFrame brings its session; Spark starts only when it is needed."""
    frames: list[Any] = [each for each in (job.data, job.against) if is_frame(each)]
    session = cache(lambda: frames[0].sparkSession if frames else active_session())
    with ExitStack() as stack:
        with spark_failures():
            verdict_tables = [
                collected(session(), each) if needs_spark(each) else each for each in job.verdicts
            ]
            job, folder, state = replace(job, verdicts=tuple(verdict_tables)), None, None
            if job.state is not None:
                refuse_unsupported(job)
                with progress.stage("open state"):
                    job, state = continued(
                        job, folder := stack.enter_context(writing(job.state, create=True))
                    )
            given, plain = _inputs_of(job, session), _without_spark_inputs(job)
            path = job.destination.output or f"{given['data'].stem}-dedup"
            place = _place_of(path, session, folder, by_spark=given["data"].files is None)
            inputs = [each.protected(place) for each in given.values()]
            job = replace(job, destination=replace(job.destination, output=place))
            output = job.destination.folder("", [*inputs, *plain.other_inputs()])
            if needs_spark(job.embeddings):
                # One row tells which shipped model made them.
                first = collected(session(), given["embeddings"].frame.limit(1))
                plain = replace(plain, embeddings=cast(Any, first))
        # The length of the rows' own vectors is known only once they are read.
        encoder = state.encoder if state else plain.load_model(lambda _: 1)
        if folder and not (encoder and usable_embeddings(plain.embeddings, encoder, progress.warn)):
            given.pop("embeddings", None)
        verdicts = read_verdicts(
            job.verdicts, job.text, job.settings.normaliser, state.verdicts if state else None
        )
        identity = None if folder else _identity(job, given, encoder, verdicts)
        with work_folder(session(), place, progress, identity) as work:
            erase(built := work.root / "output")
            engine, corpus, description = _open(job, given, encoder, verdicts, state is not None, work, built)
            night = folder and SparkNight.of(engine, job, corpus, state, folder)
            yield night or engine, Output(built, job.destination, description | {"output": place.label})
            # The state comes first, so that an output is never ahead of it.
            if night and night.manifest:
                night.folder.commit(night.manifest)
            output.publish(built)
        if night:
            note_delivery(night.folder, night.request, progress)


def _place_of(path: PathLike | Location, session: Any, state: StateFolder | None, by_spark: bool) -> Location:
    if state is None:
        return output_place(session, path, by_spark)
    if needs_spark(path):
        raise InputError(
            f"with --state the driver and the tasks share files beside the output, and cannot open {path}: "
            "name a shared disk, or an s3, gs or abfs URI"
        )
    refuse_output_in(state, place := Location.of(path))
    return place


def _open(
    job: Job,
    given: dict[str, Unread],
    encoder: Encoder | None,
    verdicts: Verdicts,
    is_continued: bool,
    work: Work,
    built: Location,
) -> tuple[SparkEngine, Corpus, dict[str, Any]]:
    """With the input's columns and the start of run.json. A wrong flag is refused here, before any stage.

    If a state `is_continued`, its flags were chosen for other rows, and these need not fit them.
    """
    opened = {name: each.open(work) for name, each in given.items()}
    if is_continued and isinstance(rows := opened["data"], FileRows):
        opened["data"] = rows.with_keys(optional_columns(job), job.text.columns)
    rows = opened["data"]
    columns = {
        "data": (later_corpus if is_continued else Job.open_corpus)(replace(job, data=without_rows(rows)))
    }
    if "against" in opened:
        columns["against"] = open_reference(replace(job, against=without_rows(opened["against"])))
    fields = {name: Fields.of(opened[name], each) for name, each in columns.items()}
    if not is_continued:
        if files := given["data"].files:
            job.reading.refuse_idle(rows.source.formats or ({"parquet"} if files.files else set()))
        rows.check(fields["data"].text)
        encoder = job.load_model(partial(_vector_length, rows)) if job.vector_column else encoder
    settings = job.settings.with_defaults(encoder)
    if settings.unit == "sentence":
        settings = sentence_settings(settings, columns["data"])

    run = describe_job(replace(_without_spark_inputs(job), settings=settings), columns["data"], encoder, "")
    names = {
        "input" if name == "data" else name: each.name for name, each in given.items() if each.files is None
    }
    run["flags"] |= names
    run |= {"input": names.pop("input", run["input"]), "settings": run["settings"] | names}

    context = Context(settings, encoder, verdicts, "against" in opened, work.progress)
    engine = SparkEngine(context, [], work, opened.get("embeddings"), job.vector_column)
    for name, each in fields.items():
        units = opened[name]
        for warning in units.source.warnings:
            work.progress.warn(warning)
        save_rejects(units.source, built / f"{'reference-' * (name == 'against')}rejects.csv")
        if settings.unit == "sentence":
            ids = each.save_ids(units, work)
            engine.documents = engine.documents or (units, each, ids)
            units, each = _sentences(units, each)
        engine.sides.append((units, each))
    return engine, columns["data"], run | {"rejected_rows": rows.source.rejects.num_rows}


def _vector_length(rows: Rows, name: str) -> int:
    path = rows.source.find(name, FLAG)
    lengths = rows.scan(columns_of(rows.source.schema, [path])).each(
        lambda each: first_length(values_of(each[0], path), path)
    )
    return next(filter(None, lengths.gather(lambda found: next(filter(None, found), None))), 1)


def _without_spark_inputs(job: Job) -> Job:
    """For the functions that would open its inputs with Arrow."""
    cleared: dict[str, Any] = {name: None for name in _INPUTS if needs_spark(getattr(job, name))}
    return replace(job, **cleared)


def _inputs_of(job: Job, session: Any) -> dict[str, Unread]:
    """By the job's names for them."""
    id_column = job.id_column or DEFAULT_ID_COLUMN
    wanted = {
        "data": (job.reading, [*job.text.columns, id_column]),
        "against": (
            ReadOptions(on_error=job.reading.on_error),
            [*(job.against_text_column or job.text.columns), id_column],
        ),
        "embeddings": (ReadOptions(format="parquet"), ["id"]),
    }
    names = [name for name in wanted if getattr(job, name) is not None]
    return {name: Unread.of(getattr(job, name), *wanted[name], session) for name in names}


def _identity(job: Job, given: dict[str, Unread], encoder: Encoder | None, verdicts: Verdicts) -> Any:
    """All that the stages depend on, or None if an input could have changed unseen."""
    files = {name: each.files and each.files.identity() for name, each in given.items()}
    columns = [
        job.text.flags,
        job.id_column,
        job.row_ids,
        job.vector_column,
        job.against_text_column,
        repr(verdicts),
    ]
    identity = [code_digest(), encoder and encoder.fingerprint, files, columns, asdict(job.reading)]
    return [*identity, repr(job.settings.with_defaults(encoder))] if all(files.values()) else None


def _sentences(documents: Rows, fields: Fields) -> tuple[Rows, Fields]:
    def split(batch: pa.RecordBatch, numbers: np.ndarray, _: pa.Table) -> dict[str, Batch]:
        return {"split": sentence_rows(batch, fields.ids(batch, numbers), fields.text, fields.id_column)}

    rows = documents.derive("split", Rewrite(split, fields.columns))
    return rows, Fields.of(rows, Corpus.open(without_rows(rows), text=sentence_text(fields.text)))
