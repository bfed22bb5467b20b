import datetime

import numpy as np
import pyarrow.parquet as pq
import pytest

from sts_encoder import Encoder, Index, InputError
from sts_encoder import dedup as dedup_files
from sts_encoder.io import open_source
from sts_encoder.spark import dedup, embed, search

TEXTS = ["Close my account", "It is raining", "close my  account", None]


@pytest.fixture
def frame(spark):
    rows = [(f"r{n}", text, datetime.datetime(2024, 1, n + 1), {"k": [n]}) for n, text in enumerate(TEXTS)]
    return spark.createDataFrame(rows, "id string, text string, at timestamp, `a.b` map<string, array<int>>")


def test_embed(frame, encoder):
    vectors = [row.embedding for row in embed(frame).collect()]
    np.testing.assert_array_equal(vectors[:3], encoder.encode(TEXTS[:3]))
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


@pytest.fixture
def dbfs(spark, tmp_path):
    """A scheme that only Hadoop knows, which leads to `tmp_path`."""
    settings = {
        "fs.dbfs.impl": "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme",
        "fs.dbfs.impl.disable.cache": "true",
        "fs.viewfs.overload.scheme.target.dbfs.impl": "org.apache.hadoop.fs.LocalFileSystem",
        "fs.viewfs.mounttable.default.link./data": tmp_path.as_uri(),
    }
    for name, value in settings.items():
        spark.conf.set(name, value)
    return "dbfs:/data"


def test_dedup_keeps_every_value_in_a_folder_whose_name_is_a_glob(frame, tmp_path):
    frame = frame.selectExpr("*", "interval 1 day as wait")
    frame.write.parquet(str(tmp_path / "run1" / "kept.parquet"))
    result = dedup(frame, tmp_path / "run[1]", against=frame.where("id = 'r1'"), keep="max:at")
    assert result.kept.schema.simpleString() == frame.schema.simpleString()
    assert sorted(result.kept.collect()) == frame.collect()[2:]
    assert sorted(result.removed.select("id", "kept_id", "reason").collect()) == [
        ("r0", "r2", "exact"),
        ("r1", None, "reference"),
    ]
    with pytest.raises(InputError, match="destroy the input"):
        dedup(result.kept, tmp_path / "run[1]", overwrite=True)


def test_nights_of_dataframes(frame, tmp_path):
    dedup(frame.where("id < 'r2'"), tmp_path / "one", state=tmp_path / "state")
    result = dedup(frame.where("id >= 'r2'"), tmp_path / "two", state=tmp_path / "state")
    assert result.removed.select("id", "kept_id").collect() == [("r2", "r0")]
    assert result.kept.collect() == frame.collect()[3:]
    assert result.changes.count() == 0


def test_sentences_of_a_table(spark, tmp_path):
    rows = [("It rained. We left.", 1), ("We left. Bye.", 2)]
    spark.createDataFrame(rows, "text string, start int").createOrReplaceTempView("mails")
    flags = {"unit": "sentence", "match": "identical", "output_format": "jsonl"}
    result = dedup_files("table://mails", engine="spark", output=tmp_path / "out", **flags)
    assert result.documents.to_pydict() == {"text": ["It rained. We left.", "Bye."], "start": [1, 2]}
    assert result.removed.select(["id", "input_start", "kept_id"]).to_pylist() == [
        {"id": "1:0", "input_start": 2, "kept_id": "0:11"}
    ]
    assert result.summary["input"] == "table://mails"
    assert len(open_source(tmp_path / "out" / "kept.jsonl").read()) == 3
    with pytest.raises(InputError, match="cannot read table://absent"):
        dedup_files("table://absent", engine="spark")


def test_a_scheme_that_arrow_cannot_open(spark, frame, dbfs, tmp_path):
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
