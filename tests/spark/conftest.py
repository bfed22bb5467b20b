import os
import sys

import pytest

from sts_encoder import InputError, dedup
from sts_encoder.spark import dispatch, session

pytest.register_assert_rewrite("tests.spark.serial")

# The quick compiler alone starts a JVM in half the time.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@pytest.fixture(scope="session")
def spark_environment():
    """Keeps every Spark process on loopback."""
    try:
        session.require_spark()
    except InputError as error:
        pytest.skip(str(error))
    options = ["--master", "local[2]", "--conf", "spark.ui.enabled=false"]
    options += ["--conf", "spark.driver.maxResultSize=32m", "pyspark-shell"]
    variables = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "PYSPARK_SUBMIT_ARGS": " ".join(options),
        "JAVA_TOOL_OPTIONS": JAVA_OPTIONS,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        yield dict(os.environ)


@pytest.fixture(scope="session")
def spark_session(spark_environment):
    started = session.active_session()
    yield started
    started.stop()


@pytest.fixture
def spark(spark_session):
    yield spark_session
    spark_session.conf.unset("spark.sts.rowsPerTask")
    spark_session.conf.set("spark.sql.adaptive.enabled", "false")


@pytest.fixture
def serially(monkeypatch):
    """`dedup` by the Spark engine's own tasks, run in this process, so that many cases cost little."""

    from tests.spark.serial import SerialCluster

    def run(data, rows_per_task=25, **flags):
        monkeypatch.setattr(dispatch, "Cluster", lambda: SerialCluster(rows_per_task))
        monkeypatch.setattr(dispatch, "require_spark", lambda: None)
        return dedup(data, engine="spark", **flags)

    return run
