"""The engine on real PySpark."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.fs import FileSelector

from sts_encoder import Index, InputError, RunError, dedup
from sts_encoder.cli import jobs
from sts_encoder.io import Location, open_source
from sts_encoder.spark.cluster import Cluster, Step
from tests.io import test_s3
from tests.pipeline.cases import Cases, numbered
from tests.pipeline.oracle import random_corpus, threshold_for, write_embeddings
from tests.spark.serial import assert_same

TEXTS = [
    "Close my account",
    "It is raining",
    "close my  account",
    None,
    "Where is my parcel?",
    "It is raining.",
]

uri = test_s3.uri


class TestCasesOnSpark(Cases):
    @pytest.fixture
    def engine(self, spark):
        return lambda data, **flags: dedup(data, engine="spark", **flags)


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


def test_many_parts_give_the_local_result(spark, encoder, tmp_path):
    spark.conf.set("spark.sts.rowsPerTask", "60")
    table, points = random_corpus(0)
    flags = {"threshold": threshold_for(2), "keep": "max:votes", "linkage": "connected"}
    flags["embeddings"] = write_embeddings(tmp_path / "v.parquet", encoder, table, points)
    assert_same(dedup(table, engine="spark", **flags), dedup(table, **flags))


def test_a_real_corpus_under_a_small_result_limit(spark, data_dir):
    questions = data_dir / "corpora" / "questions.parquet"
    assert spark.conf.get("spark.driver.maxResultSize") == "32m"
    assert_same(dedup(questions, engine="spark"), dedup(questions))


def test_one_text_a_million_times(spark):
    result = dedup(pa.table({"text": pa.repeat("Close my account", 1_000_000)}), engine="spark")
    assert result.kept.num_rows == 1
    assert result.removed["kept_id"].unique().to_pylist() == [0]


def test_sentences_of_a_csv_against_a_reference(spark, tmp_path):
    (tmp_path / "in.csv").write_text("id;text\n007;It rained. We left.\n8;We left. Close my account\n")
    flags = {"unit": "sentence", "against": TEXTS}
    assert_same(dedup(tmp_path / "in.csv", engine="spark", **flags), dedup(tmp_path / "in.csv", **flags))


def test_a_night_on_spark_continues_a_local_state(spark, tmp_path):
    results = []
    for engine in ("spark", "local"):
        dedup(numbered(TEXTS)[:3], state=tmp_path / engine, threshold=0.3)
        results.append(dedup(numbered(TEXTS)[3:], state=tmp_path / engine, engine=engine))
    assert results[0].clusters == results[1].clusters
    assert results[0].clusters["kept_id"].to_pylist()[-1] == 1


def test_from_bucket_to_bucket(spark, uri):
    test_s3.put(uri("in/day=1/a.parquet"), numbered(TEXTS))
    assert_same(dedup(uri("in"), engine="spark", output=uri("runs/out")), dedup(uri("in")))
    runs = Location.of(uri("runs"))
    left = runs.filesystem.get_file_info(FileSelector(runs.path, recursive=True))
    assert {each.path.split("/")[2] for each in left if each.is_file} == {"out"}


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


def test_a_refusal_in_a_task_is_one_line(job, capsys, tmp_path):
    pq.write_table(pa.table({"id": [1, 1], "text": ["a", "b"]}), tmp_path / "in.parquet")
    assert job("dedup", "--input", "in.parquet", "--quiet") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "repeated id 1" in line
    assert [path.name for path in tmp_path.iterdir()] == ["in.parquet"]


def test_a_failing_task_is_named_by_its_cause(spark):
    with pytest.raises(RunError, match="a Spark task failed: ZeroDivisionError"):
        Cluster().run(Step(1, lambda task, inbox: 1 / task))


def test_a_bad_task_size_is_refused(spark):
    spark.conf.set("spark.sts.rowsPerTask", "many")
    with pytest.raises(InputError, match="rowsPerTask"):
        Cluster().sizing()
