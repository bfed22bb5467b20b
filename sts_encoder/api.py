"""`dedup`: the main job as a Python function."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.io import Location, open_source
from sts_encoder.io.locations import PathLike
from sts_encoder.pipeline.job import Job
from sts_encoder.pipeline.local import run_local
from sts_encoder.pipeline.saved import SavedRun
from sts_encoder.progress import Progress
from sts_encoder.report import Report


@dataclass(frozen=True, repr=False)
class DedupResult:
    """The tables that `sts dedup` writes, and as `summary` the content of its run.json."""

    kept: pa.Table
    removed: pa.Table
    clusters: pa.Table
    pairs: pa.Table
    summary: dict[str, Any]
    changes: pa.Table | None = None  # with a state: the cluster ids that changed

    def __repr__(self) -> str:
        return f"DedupResult({self.kept.num_rows:,} rows kept, {self.removed.num_rows:,} removed)"


def dedup(
    data: object,
    *,
    text_column: str | Sequence[str] | None = None,
    id_column: str | None = None,
    model: Encoder | PathLike | None = None,
    threshold: float | None = None,
    keep: str | None = None,
    linkage: str | None = None,
    unit: str | None = None,
    exact: bool | None = None,
    guard: bool | None = None,
    group_by: str | Sequence[str] | None = None,
    against: object = None,
    output: PathLike | None = None,
    quiet: bool = True,
    **flags: Any,
) -> DedupResult:
    """Finds the duplicates in a list of texts, a pandas, Polars or Arrow table, or files.

    Every flag of `sts dedup` is a keyword, with underscores for hyphens, and None leaves it at its default.
    `guard=False` is `--no-guard`. Files are left behind only if `output` names a folder.
    """
    if flags.pop("no_guard", False):
        guard = False
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run") if output is None else output
        job = Job.from_flags(
            data,
            text_column=text_column,
            id_column=id_column,
            model=model.folder if isinstance(model, Encoder) else model,
            threshold=threshold,
            keep=keep,
            linkage=linkage,
            unit=unit,
            exact=exact,
            guard=guard,
            group_by=group_by,
            against=against,
            output=folder,
            **flags,
        )
        summary = dict(run_job(job, Progress(quiet=quiet)).run)
        run = SavedRun(Location.of(folder), summary)
        kept, removed, clusters, pairs = (
            run.table(name).read() for name in ("kept", "removed", "clusters", "pairs")
        )
        changes = None if job.state is None else open_source(run.location / "changes.parquet").read()
    summary |= {"output": None} if output is None else {}
    return DedupResult(kept, removed, clusters, pairs, summary, changes)


def run_job(job: Job, progress: Progress) -> Report:
    """Chooses the engine, and writes the job's output folder. The result's `run` is its run.json."""
    # Imported on demand: Spark is an optional extra, and a plain run need not wait for either.
    if job.engine == "spark":
        from sts_encoder import spark

        return spark.run_job(job, progress)
    if job.state is not None:
        from sts_encoder import state

        return state.run_job(job, progress)
    return run_local(job, progress)
