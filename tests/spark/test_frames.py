import datetime

import numpy as np
import pytest

from sts_encoder import Encoder, Index, InputError
from sts_encoder.spark import dedup, embed, search

TEXTS = ["Close my account", "It is raining", "close my  account", None]


@pytest.fixture
def frame(spark):
    spark.conf.set("spark.sql.adaptive.enabled", "true")  # as in a session of one's own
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


def test_dedup_keeps_every_value(frame, tmp_path):
    result = dedup(frame, tmp_path / "out", against=frame.where("id = 'r1'"), keep="max:at")
    assert result.kept.schema == frame.schema
    assert sorted(result.kept.collect()) == frame.collect()[2:]
    assert sorted(result.removed.select("id", "kept_id", "reason").collect()) == [
        ("r0", "r2", "exact"),
        ("r1", None, "reference"),
    ]
    with pytest.raises(InputError, match="destroy the input"):
        dedup(result.kept, tmp_path / "out", overwrite=True)


def test_a_type_that_would_change_is_refused_by_name(frame, tmp_path):
    with pytest.raises(InputError, match="column 'wait' holds interval"):
        dedup(frame.selectExpr("*", "interval 1 day as wait"), tmp_path / "out")
    assert not list(tmp_path.iterdir())
