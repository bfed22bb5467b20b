"""Hands a job to the code that runs it."""

import importlib

from sts_encoder.dedup.job import Job
from sts_encoder.dedup.local import run_local
from sts_encoder.progress import Progress
from sts_encoder.report import Report


def run_job(job: Job, progress: Progress) -> Report:
    """Writes the job's output folder. The result's `run` is the content of run.json."""
    if job.engine == "local" and job.state is None:
        return run_local(job, progress)
    # These packages are built on this one, and Spark is an optional extra, so they are loaded on demand.
    package = importlib.import_module("sts_encoder.spark" if job.engine == "spark" else "sts_encoder.state")
    report: Report = package.run_job(job, progress)
    return report
