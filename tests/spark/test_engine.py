"""The jobs, stores and failures, on real Spark."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sts_encoder import Index, InputError, RunError, dedup
from sts_encoder.cli import jobs
from sts_encoder.io import Location, open_source
from sts_encoder.progress import Progress
from tests.pipeline.cases import numbered
from tests.search.test_matching import OFFERS, SHOP
from tests.spark.same import TEXTS, assert_same
from tests.store.servers import put, started

pytest.importorskip("pyspark")

from sts_encoder import spark as api
from sts_encoder.spark.engine import outputs
from sts_encoder.spark.runtime.cluster import Sizing, numbered_tasks
from sts_encoder.spark.runtime.columns import schema_of
from sts_encoder.spark.runtime.session import spark_failures
from sts_encoder.spark.runtime.work import Work


@pytest.fixture
def job(spark, monkeypatch, tmp_path):
    """Runs one of jobs/ in the test's session, and gives its exit status."""

    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as exit:
            jobs.main(name)
        return exit.value.code

    return run


def test_from_bucket_to_bucket_without_a_hadoop_connector(both, tmp_path):
    with started("minio", tmp_path) as server:
        put(server.uri("in/day=1/a.parquet"), numbered(TEXTS))
        both(server.uri("in"), match="identical", output=server.uri("runs/out"))
        assert not any(
            each.base_name.startswith(".") for each in Location.of(server.uri("runs/out")).children()
        )


def test_a_rerun_reuses_only_whole_stages_and_publishes_only_whole_tables(spark, monkeypatch, tmp_path):
    pq.write_table(numbered(TEXTS * 2), tmp_path / "in.parquet")
    flags = {"match": "identical", "engine": "spark", "output": tmp_path / "out"}

    def lose(pattern):
        next(tmp_path.glob(f".out.sts-work/*/{pattern}/part-*")).unlink()

    def lose_once(names, pending=["output/kept.parquet"]):  # noqa: B006
        if pending:
            lose(pending.pop())
        return schema_of(names)

    with (
        monkeypatch.context() as patch,
        pytest.raises(RunError, match="parquet do not hold its rows"),
    ):
        patch.setattr(outputs, "schema_of", lose_once)
        dedup(tmp_path / "in.parquet", **flags)
    assert not (tmp_path / "out").exists()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(outputs, "warn_of_clashes", interrupt)
        patch.setattr(
            "sts_encoder.spark.runtime.cluster.Plan.gather", lambda *_: pytest.fail("a stage ran again")
        )
        dedup(tmp_path / "in.parquet", **flags)
    lose("decide-0")
    result = dedup(tmp_path / "in.parquet", **flags)
    assert_same(result, dedup(tmp_path / "in.parquet", match="identical"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.parquet", "out"]


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        ({"id": ["a", "b", "", "d"], "text": list("abcd")}, {}, "null or empty in row 2"),
        ({"body": ["a"]}, {}, "no column 'text'"),
        ({"text": ["a"]}, {"keep": "min:votes"}, "no column 'votes'"),
        ({"text": ["a"]}, {"memory": "1GB"}, "--memory"),
        ({"text": ["a", "a"]}, {"match": "identical", "max_removed": 0.1}, "--max-removed"),
    ],
)
def test_refusals_leave_nothing(spark, tmp_path, data, flags, message):
    with pytest.raises((InputError, RunError), match=message):
        dedup(data, engine="spark", output=tmp_path / "out", **flags)
    assert not list(tmp_path.iterdir())


def test_embed_writes_what_sts_embed_does(job, spark, sts, tmp_path):
    spark.conf.set("spark.sts.rowsPerTask", "3")
    pq.write_table(numbered(TEXTS), tmp_path / "in.parquet")
    sts("embed", "--input", "in.parquet", "--output", "local.parquet")
    arguments = ["--input", "in.parquet", "--output", "spark.parquet"]
    assert job("embed", *arguments) == 0
    assert pq.read_table(tmp_path / "spark.parquet") == pq.read_table(tmp_path / "local.parquet")
    assert job("embed", *arguments) == 2
    reused = dedup(tmp_path / "in.parquet", embeddings=tmp_path / "spark.parquet")
    assert reused.clusters == dedup(tmp_path / "in.parquet").clusters


def test_search_writes_what_sts_search_does(job, tmp_path):
    index = Index.build(numbered(TEXTS), tmp_path / "index")
    (tmp_path / "q.jsonl").write_text('{"text": "is it raining"}\n{"text": "my parcel"}\n')
    assert job("search", "--index", "index", "--queries", "q.jsonl", "--output", "best", "-k", 2) == 0
    assert open_source(tmp_path / "best").read() == index.search_many(["is it raining", "my parcel"], 2)
    assert job("search", "--index", "index", "one text") == 2


def test_two_tables_are_matched_as_on_one_machine(job, spark, tmp_path):
    spark.conf.set("spark.sts.rowsPerTask", "2")
    offers = numbered([*OFFERS, OFFERS[0]])
    pq.write_table(offers, tmp_path / "q.parquet", row_group_size=2)
    expected = Index.build(SHOP, tmp_path / "index").search_many(offers["text"], one_to_one=True)
    assert job("search", "--index", "index", "--queries", "q.parquet", "--output", "out", "--one-to-one") == 0
    assert open_source(tmp_path / "out").read() == expected and len(expected) == 3
    frame = spark.createDataFrame(offers.to_pylist()).repartition(3)
    found = api.search(frame, tmp_path / "index", one_to_one=True).orderBy("query_id")
    assert [row.asDict() for row in found.collect()] == expected.to_pylist()


def test_a_refusal_in_a_task_is_one_line(job, capsys, tmp_path):
    pq.write_table(pa.table({"id": [1, 1], "text": ["a", "b"]}), tmp_path / "in.parquet")
    assert job("dedup", "--input", "in.parquet", "--quiet") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "repeated id 1" in line
    assert [path.name for path in tmp_path.iterdir()] == ["in.parquet"]


def test_a_failing_task_is_named_by_its_cause(spark):
    with pytest.raises(RunError, match="a Spark task failed: ZeroDivisionError"), spark_failures():
        numbered_tasks(spark, 1).gather(lambda numbers: 1 / next(numbers))


def test_a_bad_task_size_is_refused(spark):
    spark.conf.set("spark.sts.rowsPerTask", "many")
    with pytest.raises(InputError, match="rowsPerTask"):
        Sizing.of(spark)


def test_embeddings_are_not_broadcast_through_the_driver(spark, tmp_path, capsys):
    vectors = pa.array(list(np.zeros((10_000, 320), np.float32)))
    work = Work(spark, Location.of(tmp_path), Progress())
    table = work.put("load", [{"row": np.arange(len(vectors)), "embedding": vectors}], "row embedding")
    spark.range(1 << 40).toDF("row").join(table.select("row embedding"), "row", "left").explain()
    assert "SortMergeJoin" in capsys.readouterr().out
