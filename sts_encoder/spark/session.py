"""Finding Java and Spark, starting a session, and saying in one line why a job failed."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sts_encoder.errors import InputError, RunError, require_extra

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

PACKAGE = Path(__file__).parent.parent


class SparkError(RunError):
    """Spark, or a task, gave up."""


def bundled(name: str) -> Path:
    """A file of jobs/ or conf/, which a wheel carries inside the package and a checkout beside it."""
    inside = PACKAGE / "_bundled" / name
    return inside if inside.exists() else PACKAGE.parent / name


def require_spark() -> None:
    require_extra("spark", "Spark", "pyspark", "pandas")
    home = os.environ.get("JAVA_HOME")
    java, where = (Path(home, "bin", "java"), f"in JAVA_HOME ({home})") if home else (Path("java"), "on PATH")
    # Under spark-submit the JVM is there already.
    if "PYSPARK_GATEWAY_PORT" not in os.environ and not shutil.which(java):
        raise InputError(
            f"Spark needs Java 17 or later, and there is none {where}: "
            "install it, as with apt install openjdk-17-jre-headless or brew install openjdk@17, "
            "or point JAVA_HOME at it"
        )


def active_session() -> "SparkSession":
    """The caller's session, or spark-submit's, or else a new one. Their settings win over conf/spark.conf."""
    require_spark()
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import DataFrame, SparkSession

    if not hasattr(DataFrame, "repartitionById"):
        raise InputError("this Spark is too old: install pyspark 4.1 or later")
    if session := SparkSession.getActiveSession():
        return session
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    # Until the JVM runs, a SparkConf cannot see what spark-submit or spark-defaults.conf has set.
    SparkContext._ensure_initialized(conf=SparkConf().set("spark.ui.showConsoleProgress", "false"))
    settings = SparkConf()
    for key, value in _default_settings():
        settings.setIfMissing(key, value)
    with spark_failures():
        return SparkSession.builder.config(conf=settings).getOrCreate()


@contextmanager
def spark_failures() -> Iterator[None]:
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException, PythonException

    try:
        yield
    except PythonException as error:
        cause = next(line for line in reversed(str(error).splitlines()) if line[:1].isalpha())
        raise SparkError(f"a Spark task failed: {cause[:300]}") from error
    except (Py4JError, PySparkException) as error:
        cause = str(getattr(error, "java_exception", error)).strip().partition("\n")[0]
        raise SparkError(f"Spark failed: {cause[:500]}") from error


def _default_settings() -> Iterator[tuple[str, str]]:
    for line in bundled("conf/spark.conf").read_text().splitlines():
        if line.strip() and not line.startswith("#"):
            key, value = line.split(maxsplit=1)
            yield key, value
