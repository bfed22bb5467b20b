"""Finding Java and Spark, starting a session, and saying in one line why a job failed."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sts_encoder.errors import InputError, RunError, require_extra

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

PACKAGE = Path(__file__).parents[2]
# The driver's JVM plans small jobs and copies bytes, on which its second compiler spends more than it saves.
DRIVER_JVM = {
    "SPARK_SUBMIT_OPTS": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m -XX:MetaspaceSize=256m"
}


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
            f"Spark needs Java 17, and there is none {where}: "
            "install it, as with apt install openjdk-17-jre-headless or brew install openjdk@17, "
            "or point JAVA_HOME at it"
        )


def active_session() -> "SparkSession":
    """The caller's session, or spark-submit's, or else a new one. Their settings win over conf/spark.conf."""
    require_extra("spark", "Spark", "pyspark", "pandas")
    from pyspark.sql import SparkSession

    if session := SparkSession.getActiveSession():
        return session
    if "SPARK_REMOTE" in os.environ:
        return SparkSession.builder.getOrCreate()
    require_spark()
    from pyspark import SparkConf, SparkContext

    for name, value in (DRIVER_JVM | {"PYSPARK_PYTHON": sys.executable}).items():
        os.environ.setdefault(name, value)
    # Until the JVM runs, a SparkConf cannot see what spark-submit or spark-defaults.conf has set.
    SparkContext._ensure_initialized(conf=SparkConf().set("spark.ui.showConsoleProgress", "false"))
    settings = SparkConf()
    for key, value in settings_in(bundled("conf/spark.conf")):
        settings.setIfMissing(key, value)
    with spark_failures():
        return SparkSession.builder.config(conf=settings).getOrCreate()


@contextmanager
def spark_failures() -> Iterator[None]:
    """Turns Spark's stack traces into one line."""
    try:
        yield
    except Exception as error:
        # By name, since a Spark Connect client need not have py4j, nor a classic one gRPC.
        if type(error).__module__.partition(".")[0] not in ("pyspark", "py4j"):
            raise
        trace = str(error)
        if refusal := re.search(r"^\s*sts_encoder\.errors\.InputError: (.*)", trace, re.MULTILINE):
            raise InputError(refusal[1]) from None
        python_trace = trace.partition("Traceback (most recent call last)")[2].partition("\tat ")[0]
        if causes := re.findall(r"^(?:\w+\.)*[A-Z]\w*(?::.*)?$", python_trace, re.MULTILINE):
            raise SparkError(f"a Spark task failed: {causes[-1][:300]}") from error
        raise SparkError(f"Spark failed: {cause_of(error)}") from error


def cause_of(error: Exception) -> str:
    return str(getattr(error, "java_exception", error)).strip().partition("\n")[0][:500]


def settings_in(file: Path) -> list[tuple[str, str]]:
    """Of a file like spark-defaults.conf."""
    found = re.findall(r"^[ \t]*([^#!\s=:][^\s=:]*)[ \t=:]+(.*?)\s*$", file.read_text(), re.MULTILINE)
    return [each for each in found if sys.platform != "win32" or ".unix." not in each[0]]
