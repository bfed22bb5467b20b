import datetime

import numpy as np
import pyarrow.parquet as pq
import pytest

from sts_encoder import Encoder, Index, InputError
from sts_encoder import dedup as dedup_files
from sts_encoder.encoder.shipped import shipped_models
from sts_encoder.io import open_source
from sts_encoder.spark import dedup, embed, search
from tests.store.servers import started

TEXTS = ["Close my account", "It is raining", "close my  account", None]


@pytest.fixture
def frame(spark):
    rows = [(f"r{n}", text, datetime.datetime(2024, 1, n + 1), {"k": [n]}) for n, text in enumerate(TEXTS)]
    return spark.createDataFrame(rows, "id string, text string, at timestamp, `a.b` map<string, array<int>>")


@pytest.mark.parametrize("model", shipped_models())
def test_embed(frame, model):
    vectors = [row.embedding for row in embed(frame, model=model).collect()]
    np.testing.assert_array_equal(vectors[:3], Encoder.load(model).encode(TEXTS[:3]))
    assert vectors[3] is None
    with pytest.raises(InputError, match="id_column"):
        embed(frame.drop("id"))


def test_embed_with_a_model_that_needs_torch(frame, tmp_path):
    pytest.importorskip("torch")
    from tests.encoder.test_siamese import VARIANTS, save

    model = Encoder.load(save(tmp_path, VARIANTS[0]))
    first = embed(frame.coalesce(1), model=model).first()
    np.testing.assert_allclose(first.embedding, model.encode(TEXTS[:1])[0], atol=1e-3)


def test_search(frame, tmp_path):
    index = Index.build(["It rains", "Delete my account"], tmp_path / "index")
    expected = index.search_many(TEXTS, 1, query_ids=["r0", "r1", "r2", "r3"])
    assert [row.asDict() for row in search(frame, tmp_path / "index", 1).collect()] == expected.to_pylist()


def mount(spark, scheme, folder, authority="default"):
    """Makes `/data` under a scheme lead Hadoop, and only Hadoop, to a local folder."""
    spark.conf.set(f"fs.{scheme}.impl", "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme")
    spark.conf.set(f"fs.viewfs.overload.scheme.target.{scheme}.impl", "org.apache.hadoop.fs.LocalFileSystem")
    spark.conf.set(f"fs.viewfs.mounttable.{authority}.link./data", folder.as_uri())


def test_an_input_is_protected_under_any_spelling_of_its_store(spark, frame, tmp_path):
    frame.write.parquet(str(tmp_path / "run" / "kept.parquet"))
    for scheme in ("s3", "s3a"):
        mount(spark, scheme, tmp_path, "bucket")
    read = spark.read.parquet("s3://bucket/data/run/kept.parquet")
    with started("minio", tmp_path) as server, pytest.raises(InputError, match="destroy the input s3://"):
        dedup(read, server.uri("data/run"), overwrite=True)


def test_dedup_keeps_every_value_in_a_folder_whose_name_is_a_glob(frame, tmp_path):
    frame = frame.selectExpr("*", "interval 1 day as wait")
    frame.write.parquet(str(tmp_path / "run1" / "kept.parquet"))
    flags = {"against": frame.where("id = 'r1'"), "keep": "max:at", "embeddings": embed(frame)}
    result = dedup(frame, tmp_path / "run[1]", **flags)
    assert result.kept.schema.simpleString() == frame.schema.simpleString()
    assert sorted(result.kept.collect()) == frame.collect()[2:]
    assert sorted(result.removed.select("id", "kept_id", "reason").collect()) == [
        ("r0", "r2", "exact"),
        ("r1", None, "reference"),
    ]
    assert result.removed.where("id = 'r0'").first().edits == ["case"]
    with pytest.raises(InputError, match="destroy the input"):
        dedup(result.kept, tmp_path / "run[1]", overwrite=True)


def test_dataframes_with_a_state(spark, frame, tmp_path):
    verdicts = spark.createDataFrame([(*TEXTS[:2], 1)], "a string, b string, score int")
    flags = {"state": tmp_path / "state", "embeddings": embed(frame), "verdicts": verdicts}
    assert dedup(frame.where("id < 'r2'"), tmp_path / "one", **flags).summary["removed"] == 1
    with pytest.raises(InputError, match="cannot open dbfs:/two"):
        dedup(frame, "dbfs:/two", state=tmp_path / "state")
    result = dedup(frame.where("id >= 'r2'"), tmp_path / "two", state=tmp_path / "state")
    assert result.removed.select("id", "kept_id").collect() == [("r2", "r0")]
    assert result.kept.collect() == frame.collect()[3:]
    assert result.changes.count() == 0


def test_sentences_of_a_table_of_chats(spark, tmp_path):
    said = ["It rained. We left.", "We left. Bye."]
    rows = [([("system", "Be brief."), ("user", text)], start) for start, text in enumerate(said, 1)]
    kinds = "chat array<struct<role: string, content: string>>, start int"
    spark.createDataFrame(rows, kinds).createOrReplaceTempView("mails")
    flags = {"unit": "sentence", "match": "identical", "output_format": "jsonl", "text_column": "chat"}
    with pytest.raises(InputError, match="no chat turn has --role 'critic': choose from 'system', 'user'"):
        dedup_files("table://mails", engine="spark", role="critic", **flags)
    result = dedup_files("table://mails", engine="spark", output=tmp_path / "out", role="user", **flags)
    contents = [[turn["content"] for turn in chat] for chat in result.documents["chat"].to_pylist()]
    assert contents == [["Be brief.", said[0]], ["Be brief.", "Bye."]]
    assert result.removed.select(["id", "input_start", "kept_id"]).to_pylist() == [
        {"id": "1:0", "input_start": 2, "kept_id": "0:11"}
    ]
    assert result.summary["input"] == "table://mails"
    assert len(open_source(tmp_path / "out" / "kept.jsonl").read()) == 3
    with pytest.raises(InputError, match="cannot read table://absent"):
        dedup_files("table://absent", engine="spark")


def test_a_scheme_that_arrow_cannot_open(spark, frame, tmp_path):
    mount(spark, "dbfs", tmp_path)
    dbfs = "dbfs:/data"
    (tmp_path / "in.csv").write_text('id,text\n007,"Close my\naccount"\n8,It is raining\n')
    result = dedup(frame, f"{dbfs}/out", against=f"{dbfs}/in.csv")
    assert sorted(result.removed.select("id", "reference_id").collect()) == [
        ("r0", "007"),
        ("r1", "8"),
        ("r2", "007"),
    ]
    assert pq.read_table(tmp_path / "out" / "kept.parquet")["id"].to_pylist() == ["r3"]
    assert not list((tmp_path / "out").glob("*staging"))
    with pytest.raises(InputError, match="already exists"):
        dedup(frame, f"{dbfs}/out")
    with pytest.raises(InputError, match="destroy the input"):
        dedup(result.kept, "dbfs:///data/out/", overwrite=True)
