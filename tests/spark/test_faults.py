"""`sts submit` on a standalone cluster whose driver and executor are killed."""

import json
import shutil
import sys
from contextlib import contextmanager

import pyarrow.parquet as pq
import pytest

from sts_encoder import dedup
from sts_encoder.encoder.shipped import shipped_models
from tests.conftest import ROOT
from tests.pipeline.cases import numbered
from tests.pipeline.oracle import word

pytest.importorskip("pyspark")

from tests.spark.standalone import PATIENCE, Standalone, process_group, wait_for

SETTINGS = ["spark.executor.cores=1", "spark.sts.rowsPerTask=1000", "spark.ui.enabled=false"]
SETTINGS += ["spark.sql.shuffle.partitions=4"]
# Hides the installed package from the executors, so that only the shipped one can work.
DECOY = "raise ImportError('the package was not shipped')"


@pytest.fixture(scope="module")
def cluster(spark_environment, tmp_path_factory):
    with Standalone(tmp_path_factory.mktemp("cluster"), spark_environment) as standalone:
        standalone.start()
        yield standalone


@pytest.fixture
def submit(cluster, spark_environment, tmp_path):
    (tmp_path / "decoy").mkdir()
    (tmp_path / "decoy" / "sts_encoder.py").write_text(DECOY)
    settings = [*SETTINGS, f"spark.executorEnv.PYTHONPATH={tmp_path / 'decoy'}", "spark.executorEnv.CC=false"]
    settings += [f"spark.executorEnv.STS_CACHE={tmp_path / 'decoy'}"]

    python = tmp_path / "packed" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\ntouch {tmp_path}/environment-used\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    archive = shutil.make_archive(tmp_path / "packed", "gztar", tmp_path / "packed")

    @contextmanager
    def run(*arguments):
        command = [sys.executable, ROOT / "cli.py", "submit", "dedup", "--master", cluster.url]
        command += ["--environment", archive, *(f"--conf={each}" for each in settings), "--", *arguments]
        with process_group(command, tmp_path / "log", env=spark_environment, cwd=tmp_path) as driver:
            try:
                yield driver
            finally:
                print((tmp_path / "log").read_text())

    return run


def test_a_killed_driver_resumes_and_a_killed_executor_changes_nothing(cluster, submit, tmp_path):
    texts = [f"{word(row % 700)} went to {word(row % 700 * 31)}{'.!'[: row % 3]}" for row in range(2000)]
    pq.write_table(numbered(texts), tmp_path / "in.parquet")
    model = max(shipped_models())
    arguments = ["--input", "in.parquet", "--output", "out", "--model", model, "--threshold", "0.5"]

    def finished(stage):
        return list(tmp_path.glob(f".out.sts-work/*/{stage}-0.done"))

    with submit(*arguments) as driver:
        wait_for(lambda: finished("encode"), driver)
    assert not (tmp_path / "out").exists()

    with submit(*arguments) as driver:
        wait_for(lambda: finished("recall"), driver)
        # All of them, since one may be left over from the killed driver.
        for executor in cluster.executors():
            executor.kill()
        assert driver.wait(PATIENCE) == 0
    assert (tmp_path / "environment-used").exists()
    assert "Lost executor" in (tmp_path / "log").read_text()
    stages = json.loads((tmp_path / "out" / "run.json").read_text())["seconds"]
    assert "join" in stages and "encode" not in stages
    local = dedup(tmp_path / "in.parquet", threshold=0.5, model=model)
    assert pq.read_table(tmp_path / "out" / "clusters.parquet") == local.clusters
    assert local.pairs.num_rows and not finished("encode")


def test_the_jobs_exit_status_is_passed_on(submit, tmp_path):
    with submit("--input", "missing.parquet") as driver:
        assert driver.wait(PATIENCE) == 2
    assert "missing.parquet does not exist" in (tmp_path / "log").read_text()
