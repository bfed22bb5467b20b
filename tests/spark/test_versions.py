"""Whole runs on Spark Connect, and on each older Spark whose Python a variable names."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT

END_TO_END = Path(__file__).with_name("end_to_end.py")


def run(python, environment, *arguments):
    environment = environment | {"PYSPARK_PYTHON": python, "PYSPARK_DRIVER_PYTHON": python}
    done = subprocess.run([python, *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    return done.stdout


def older(version):
    variable = f"STS_TEST_SPARK_{version.replace('.', '')}"
    return os.environ.get(variable) or pytest.skip(f"{variable} names no Python with pyspark {version}")


@pytest.mark.parametrize(("version", "more"), [("3.5", ["state"]), ("4.0", [])])
def test_an_older_spark(spark_environment, tmp_path, version, more):
    printed = run(older(version), spark_environment, END_TO_END, tmp_path, *more)
    assert f"the same rows on Spark {version}." in printed


def test_spark_connect(spark_environment, tmp_path):
    pytest.importorskip("grpc")
    environment = {name: value for name, value in spark_environment.items() if name != "PYSPARK_SUBMIT_ARGS"}
    assert "the same rows" in run(sys.executable, environment, END_TO_END, tmp_path, "connect")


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
