import os
import shlex
import sys
from pathlib import Path

import pytest

from sts_encoder import InputError, dedup

pytest.importorskip("pyspark")


def test_a_dry_run_prints_the_command(sts):
    flags = [
        "--master",
        "yarn",
        "--conf",
        "spark.executor.memory=2g",
        "--environment",
        "env.tar.gz",
        "--dry-run",
    ]
    words = shlex.split(sts("submit", "dedup", *flags, "--", "--input", "a b").stdout)
    assert words[1:3] == ["--master", "yarn"]
    assert words[-2:] == ["--input", "a b"]
    assert {"env.tar.gz#environment", "spark.pyspark.python=./environment/bin/python"} < set(words)
    assert words[-4] == "spark.executor.memory=2g"
    for file in (words[0], words[words.index("--properties-file") + 1], words[-3]):
        assert Path(file).is_file()


def test_missing_java_says_what_to_install(sts, tmp_path):
    done = sts("submit", "embed", "--", "--help", status=2, env=os.environ | {"JAVA_HOME": str(tmp_path)})
    assert "Spark needs Java 17" in done.stderr


def test_missing_pyspark_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    with pytest.raises(InputError, match=r"needs pyspark.*\[spark\]"):
        dedup(["text"], engine="spark")
