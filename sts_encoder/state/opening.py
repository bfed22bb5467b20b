"""What a night checks and notes, on either engine: its flags against the state's, its snapshot, its run."""

from dataclasses import replace
from datetime import UTC, datetime

from sts_encoder.encoder import Encoder
from sts_encoder.errors import InputError, RunError
from sts_encoder.io import Corpus, Location
from sts_encoder.pipeline.job import Job
from sts_encoder.progress import Progress
from sts_encoder.state.folder import StateFolder
from sts_encoder.state.intake import with_id_type
from sts_encoder.state.manifest import Manifest
from sts_encoder.state.rules import first_rules, under_rules
from sts_encoder.state.state import State

DEFAULT_MAX_FORGET = 0.5


def continued(job: Job, folder: StateFolder) -> tuple[Job, State | None]:
    """The job with the stored settings, and the state; None before its first night."""
    if folder.manifest is None:
        given = {name: each for name, each in job.given.items() if name != "state"}
        if problems := list(job.settings.problems(given)):
            raise InputError("; ".join(problems))
        return job, None
    named = None if job.model is None else Encoder.load(job.model)
    return under_rules(job, folder.manifest, folder.label, named), State.read(folder, named)


def optional_columns(job: Job) -> list[str]:
    """They were chosen for the first night's records, and a later night's may all lack the key."""
    return [*job.text_column, *job.settings.group_by, *job.settings.distinct]


def later_corpus(job: Job) -> Corpus:
    return Corpus.open(
        job.data, text=job.text, id_column=job.id_column, options=job.reading, optional=optional_columns(job)
    )


def state_for(job: Job, corpus: Corpus, rows: int, state: State | None, encoder: Encoder | None) -> State:
    """Ready for this corpus, which has so many `rows`."""
    if corpus.id_column is None and rows:
        raise InputError(
            f"{corpus.source.name} has no id column, and --state needs one to know a row again: "
            "add one, or name it with --id-column"
        )
    return with_id_type(state or State.begin(first_rules(job, corpus, encoder), encoder), corpus.ids)


def refuse_output_in(folder: StateFolder, output: Location) -> None:
    if folder.place.holds(output):
        raise InputError(f"{output} lies in the state's folder: choose an --output outside it")


def snapshot_flaw(rows: int, rejected: int) -> str | None:
    """Why an input does not show which rows are gone."""
    return "has broken rows, whose ids are unknown" if rejected else None if rows else "is empty"


def check_snapshot(job: Job, missing: int, stored: int, flaw: str | None, progress: Progress) -> None:
    if flaw:
        if missing:
            progress.warn(f"the snapshot {flaw}, so no row was forgotten: check the export")
        return
    limits = [
        ("--max-removed", job.destination.max_removed, RunError),
        ("--max-forget", DEFAULT_MAX_FORGET if job.max_forget is None else job.max_forget, InputError),
    ]
    for flag, limit, error in limits:
        if limit is not None and missing > limit * stored:
            raise error(
                f"the snapshot lacks {missing:,} of the state's {stored:,} rows ({missing / stored:.1%}), "
                f"more than {flag} {limit:g} allows, so nothing was written: check the input, or raise the "
                "limit"
            )


def with_run(manifest: Manifest, source: str, counts: dict[str, int]) -> Manifest:
    time = datetime.now(UTC).isoformat(timespec="seconds")
    run = {"run": len(manifest.runs) + 1, "time": time, "input": source, **counts}
    return replace(manifest, runs=[*manifest.runs, run])


def night_facts(
    manifest: Manifest, given: int, counts: dict[str, int], **figures: int | bool
) -> dict[str, object]:
    """For run.json, after a night that was `given` so many rows."""
    known = given - counts["new"] - counts["edited"]
    return {"pairs_thinned": True, "state": {"run": len(manifest.runs), "known": known, **counts, **figures}}
