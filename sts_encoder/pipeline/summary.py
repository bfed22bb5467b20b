"""run.json: the counts, settings and measurements of a run."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from sts_encoder.encoder import Encoder
from sts_encoder.errors import RunError
from sts_encoder.io import Corpus, Location
from sts_encoder.native.kernel import variant
from sts_encoder.pipeline.decisions import REASONS
from sts_encoder.pipeline.job import RUN_FILE, Job
from sts_encoder.pipeline.outcome import Search
from sts_encoder.progress import Progress
from sts_encoder.report import Report, write_report
from sts_encoder.store.locations import PathLike

RUN_FORMAT = "sts-encoder/run"
RUN_FORMAT_VERSION = 1
REMOVED_REASONS = ("exact", "near", "reference")


def describe_job(job: Job, corpus: Corpus, encoder: Encoder | None, output: str) -> dict[str, Any]:
    """The part of run.json that is known before the run. The job's settings have their defaults filled in."""
    settings = asdict(job.settings) | {
        "group_by": list(job.settings.group_by),
        **corpus.text.flags,
        "id_column": corpus.id_column,
        "engine": job.engine,
        "output_format": job.destination.output_format,
        **{name: place_label(getattr(job, name)) for name in ("embeddings", "against", "state", "verdicts")},
        "model": _model_label(job.model),
    }
    return {
        "format": RUN_FORMAT,
        "format_version": RUN_FORMAT_VERSION,
        "input": place_label(job.data),
        "output": output,
        "threshold": job.settings.floor,
        "model_fingerprint": encoder and encoder.fingerprint,
        "kernel": variant(),
        "settings": settings,
        "rejected_rows": corpus.source.rejects.num_rows,
    }


def count_rows(reasons: Mapping[str, int], pairs: int, search: Search) -> dict[str, Any]:
    """The part of run.json that the decisions give. `reasons` counts the rows by reason."""
    rows = sum(reasons.values())
    removed = sum(reasons.get(reason, 0) for reason in REMOVED_REASONS)
    return {
        "rows": rows,
        "kept": rows - removed,
        "removed": removed,
        "reasons": {reason: reasons.get(reason, 0) for reason in REASONS},
        "pairs": pairs,
        **asdict(search),
    }


def check_removed_share(counts: Mapping[str, Any], limit: float | None) -> None:
    """Enforces `--max-removed`, before anything is written."""
    removed, rows = counts["removed"], counts["rows"]
    if limit is not None and rows and removed / rows > limit:
        raise RunError(
            f"{removed:,} of {rows:,} rows ({removed / rows:.1%}) would be removed, more than --max-removed "
            f"{limit:g} allows, so nothing was written: check the input, or raise the limit"
        )


def finish_run(folder: Path, report: Report, progress: Progress) -> Report:
    """Adds the timings and warnings, and writes report.html and then run.json."""
    seconds = {stage: round(each, 3) for stage, each in progress.seconds.items()}
    report = replace(report, run={**report.run, "seconds": seconds, "warnings": list(progress.warnings)})
    write_report(folder / "report.html", report)
    (folder / RUN_FILE).write_text(json.dumps(report.run, indent=2) + "\n")
    return report


def _model_label(model: PathLike | None) -> str | None:
    return place_label(model) if model is None or Path(model).exists() else os.fspath(model)


def place_label(data: object) -> str | None:
    """A place, without any credentials in it."""
    if isinstance(data, str | os.PathLike):
        return "stdin" if data == "-" else Location.of(data).label
    return None if data is None else "data in memory"
