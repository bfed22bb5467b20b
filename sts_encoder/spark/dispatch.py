"""Where `--engine spark` leads."""

from sts_encoder.io import Location
from sts_encoder.pipeline.job import Job
from sts_encoder.progress import Progress
from sts_encoder.report import Report
from sts_encoder.spark.cluster import Cluster
from sts_encoder.spark.engine import run_spark
from sts_encoder.spark.nightly import NightEngine
from sts_encoder.spark.session import require_spark
from sts_encoder.spark.work import work_folder


def run_job(job: Job, progress: Progress) -> Report:
    """Runs a dedup job on the active Spark session, or on a new one."""
    require_spark()
    if job.state is None:
        return run_spark(job, progress, Cluster())
    from sts_encoder import state

    with work_folder(Location.of(job.destination.output or "night")) as work:
        return state.run_job(job, progress, engine=NightEngine(Cluster(), work))
