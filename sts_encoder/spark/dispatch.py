"""Where `--engine spark` leads."""

from sts_encoder.errors import require_extra
from sts_encoder.pipeline.job import Job
from sts_encoder.progress import Progress
from sts_encoder.report import Report


def run_job(job: Job, progress: Progress) -> Report:
    """Runs a dedup job on the active Spark session, or on a new one."""
    require_extra("spark", "Spark", "pyspark", "pandas")
    from sts_encoder.spark.run import run_on_spark

    return run_on_spark(job, progress)[0]
