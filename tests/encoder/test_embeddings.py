import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sts_encoder.encoder.embeddings import embedding_batch, read_embeddings
from sts_encoder.errors import InputError

IDS = pa.array([10, 11, 12, 13, 14])
TEXTS = pa.array(["Where is my card?", None, "where is  my card?", " ", "Close my account"])


@pytest.fixture
def table(encoder):
    return pa.table(embedding_batch(encoder, IDS, TEXTS))


def test_a_row_per_text_with_null_for_a_blank_one(encoder, table):
    expected = [None if i in (1, 3) else row.tolist() for i, row in enumerate(encoder.encode(TEXTS))]
    assert table["embedding"].to_pylist() == expected
    assert embedding_batch(encoder, IDS[:0], TEXTS[:0]).schema == table.schema


def test_any_subset_is_read_from_parts_in_any_order(encoder, table, tmp_path):
    pq.write_table(table.take([4, 1]), tmp_path / "a.parquet", store_schema=False)
    pq.write_table(table.take([3, 0, 2]), tmp_path / "b.parquet", store_schema=False)
    for rows in [2, 1, 4], range(5), []:
        ids, texts = (each.take(np.array(rows, int)) for each in (IDS, TEXTS))
        vectors = read_embeddings(tmp_path, encoder, ids.cast(pa.string()), [texts[:1], texts[1:]])
        np.testing.assert_array_equal(vectors, encoder.encode(texts))


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("model_fingerprint", ["other"] * 5, "another model"),
        ("format_version", [1, 1, 1, 1, 2], "format version 2"),
        ("id", [10, 11, 12, 13, 99], "no embedding for id 14"),
        ("id", [14, 11, 12, 13, 10], "text of id 10 is not the one embedded"),
        ("embedding", [[0.5]] * 5, "damaged"),
        ("embedding", pa.nulls(5, pa.list_(pa.float32())), "damaged"),
        ("text_hash", None, "no column 'text_hash'"),
    ],
)
def test_a_mismatch_is_refused(encoder, table, tmp_path, column, values, message):
    table = table.drop_columns(column)
    pq.write_table(table if values is None else table.append_column(column, [values]), tmp_path / "e.parquet")
    with pytest.raises(InputError, match=message):
        read_embeddings(tmp_path / "e.parquet", encoder, IDS, [TEXTS])
