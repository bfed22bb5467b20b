import os
import sys

import pytest

from sts_encoder import InputError, dedup, driver
from sts_encoder.spark.runtime import session

pytest.register_assert_rewrite("tests.spark.same")

from tests.spark.same import assert_same, assert_same_report  # noqa: E402

# These start a JVM in half the time.
JAVA_OPTIONS = (
    "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:MetaspaceSize=256m -XX:ReservedCodeCacheSize=256m"
)
JAVA_OPTIONS += " -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"


@pytest.fixture(scope="session")
def spark_environment(tmp_path_factory):
    """Keeps every Spark process on loopback."""
    try:
        session.require_spark()
    except InputError as error:
        pytest.skip(str(error))
    options = ["--master", "local[2]", "--conf", "spark.ui.enabled=false"]
    options += ["--conf", f"spark.sql.warehouse.dir={tmp_path_factory.mktemp('warehouse')}"]
    options += ["--conf", "spark.sql.shuffle.partitions=4"]
    # Compiling each query takes longer than running it on so few rows.
    options += ["--conf", "spark.sql.codegen.wholeStage=false"]
    options += ["--conf", "spark.sql.codegen.factoryMode=NO_CODEGEN"]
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


@pytest.fixture
def both(spark, monkeypatch):
    """Runs both engines, in tasks of so many rows, and gives Spark's result once it is the local one."""
    reports, write = [], driver.write_report
    monkeypatch.setattr(driver, "write_report", lambda path, each: reports.append(each) or write(path, each))

    def compare(data, rows_per_task=250_000, **flags):
        spark.conf.set("spark.sts.rowsPerTask", str(rows_per_task))
        ours = dedup(data, engine="spark", **flags)
        assert_same(ours, dedup(data, **flags | {"output": None}))
        assert_same_report(*reports[-2:])
        return ours

    return compare
