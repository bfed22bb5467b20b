"""One whole run on the oldest Spark, and one through Connect on the next. Variables name their Pythons."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.conftest import ROOT


def run(python, environment, *arguments):
    environment = environment | {"PYSPARK_PYTHON": python, "PYSPARK_DRIVER_PYTHON": python}
    done = subprocess.run([python, *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    return done.stdout


def older(version):
    variable = f"STS_TEST_SPARK_{version.replace('.', '')}"
    return os.environ.get(variable) or pytest.skip(f"{variable} names no Python with pyspark {version}")


@pytest.mark.parametrize(("version", "kind"), [("3.5", "classic"), ("4.0", "connect")])
def test_an_older_spark(spark_environment, tmp_path, version, kind):
    environment = dict(spark_environment)
    if kind == "connect":
        del environment["PYSPARK_SUBMIT_ARGS"]
    printed = run(older(version), environment, Path(__file__).with_name("end_to_end.py"), tmp_path, kind)
    assert f"the same rows on Spark {version}." in printed


def test_sts_submit_on_spark_3(spark_environment, tmp_path):
    (tmp_path / "in.txt").write_text("Close my account\n")
    flags = [
        "--conf",
        "spark.ui.enabled=false",
        "--",
        "--input",
        tmp_path / "in.txt",
        "--output",
        tmp_path / "out",
    ]
    assert "Wrote 1 embeddings" in run(
        older("3.5"), spark_environment, ROOT / "cli.py", "submit", "embed", *flags
    )
