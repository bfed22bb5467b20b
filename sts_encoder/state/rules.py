"""Which flags a state takes, and how they must agree with those of its first run."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from sts_encoder.encoder import Encoder
from sts_encoder.errors import InputError
from sts_encoder.io import Corpus
from sts_encoder.io.columns import DEFAULT_ID_COLUMN, fold_name
from sts_encoder.pipeline.job import Job
from sts_encoder.state.manifest import Manifest, Rules


def refuse_unsupported(job: Job) -> None:
    if problems := list(_unsupported(job)):
        raise InputError("; ".join(problems))


def first_rules(job: Job, corpus: Corpus, encoder: Encoder) -> Rules:
    settings = job.settings
    return Rules(
        threshold=settings.threshold_or(encoder.threshold),
        keep=settings.keep,
        exact=settings.exact,
        guard=settings.guard,
        group_by=list(settings.group_by),
        text_column=list(corpus.text_columns),
        id_column=corpus.id_column or DEFAULT_ID_COLUMN,
    )


def under_rules(job: Job, manifest: Manifest, path: Path) -> Job:
    """The job with the stored settings. `--exact` only says how to find matches, so any run may set it."""
    if conflicts := list(_conflicts(job, manifest)):
        raise InputError(
            f"the state in {path} was begun with {', and with '.join(conflicts)}: leave that out to use what "
            "is stored, or begin a new state in another folder"
        )
    rules = manifest.rules
    settings = replace(
        job.settings,
        threshold=rules.threshold,
        keep=rules.keep,
        exact=job.settings.exact if "exact" in job.given else rules.exact,
        guard=rules.guard,
        group_by=tuple(rules.group_by),
    )
    return replace(job, settings=settings, text_column=tuple(rules.text_column), id_column=rules.id_column)


def _unsupported(job: Job) -> Iterator[str]:
    if job.settings.linkage != "keeper":
        yield "--linkage connected would merge stored clusters and move their ids: leave it out with --state"
    if job.settings.unit != "row":
        yield "--unit sentence has no ids that outlast an edit: leave it out with --state"
    if job.against is not None:
        yield "--against cannot be used with --state: run it first, with --only-against, and pass on the rest"


def _conflicts(job: Job, manifest: Manifest) -> Iterator[str]:
    if job.model is not None and (other := Encoder.load(job.model).fingerprint) != manifest.model_fingerprint:
        yield f"the model {manifest.model_fingerprint}, not --model {job.model} ({other})"
    flags = vars(job.settings) | {"text_column": job.text_column, "id_column": job.id_column}
    for name, stored in vars(manifest.rules).items():
        if name != "exact" and name in job.given and _plain(flags[name]) != _plain(stored):
            yield f"{_as_flags(name, stored)}, not {_as_flags(name, flags[name])}"


def _plain(value: Any) -> Any:
    """Column names are the same in any case and spacing."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return fold_name(value) if isinstance(value, str) else value


def _as_flags(name: str, value: Any) -> str:
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    values = value if isinstance(value, list | tuple) else [value]
    return " ".join(f"--{flag} {each}" for each in values) or f"no --{flag}"
