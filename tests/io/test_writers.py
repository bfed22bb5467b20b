import csv
import datetime
import decimal
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sts_encoder.errors import InputError
from sts_encoder.io import TableWriter, open_source


@pytest.fixture
def written(tmp_path):
    def write(columns, format, **options):
        table, path = pa.table(columns), tmp_path / f"out.{format}"
        with TableWriter(path, table.schema, format, **options) as writer:
            writer.write(table.slice(0, 1))
            writer.write(table.slice(1))
        return path, writer.escaped_cells

    return write


def cells(path):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream))


def test_formulas_are_escaped_and_counted_and_numbers_are_not(written):
    texts = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", " =1", "-5", "+1.5e3", "a=b"]
    columns = {"=name": pa.array(texts).dictionary_encode(), "n": [-1] * 9}
    path, escaped = written(columns, "csv")
    assert cells(path) == [
        ["'=name", "n"],
        *([("'" if i < 6 else "") + x, "-1"] for i, x in enumerate(texts)),
    ]
    assert escaped == 7
    path, escaped = written(columns, "csv", raw_csv=True)
    assert ([row[0] for row in cells(path)], escaped) == (["=name", *texts], 0)


def test_a_formula_cannot_hide_behind_another_delimiter_or_type(written):
    path, escaped = written({"a": ["x;=1+1"], "b": [b"\xf9\xcc\xdd"]}, "csv")
    assert (path.read_text(), escaped) == ('a,b\n"x;=1+1",\'+czd\n', 1)


def test_every_type_has_a_text_form(written):
    columns = {
        "at": [datetime.datetime(2024, 1, 2, 3, 4, 5), None],
        "price": [decimal.Decimal("1.10"), None],
        "x": [1.0, float("nan")],
        "ok": [True, None],
        "blob": [b"\xff", None],
        "nested": [{"day": datetime.date(2024, 1, 2), "v": [float("inf")]}, None],
    }
    first, second = map(json.loads, written(columns, "jsonl")[0].read_text().splitlines())
    nested = {"day": "2024-01-02", "v": [None]}
    assert list(first.values()) == ["2024-01-02 03:04:05.000000", 1.1, 1.0, True, "/w==", nested]
    assert set(second.values()) == {None}
    row = cells(written(columns, "csv")[0])[1]
    assert (row[1:5], json.loads(row[5])) == (["1.10", "1", "true", "/w=="], nested)


def test_nested_times_keep_their_nanoseconds(written):
    times = pa.array([[("at", [1])]], pa.map_(pa.string(), pa.list_(pa.timestamp("ns"), 1)))
    assert (
        written({"m": times}, "jsonl")[0].read_text() == '{"m":[["at",["1970-01-01 00:00:00.000000001"]]]}\n'
    )


def test_small_batches_share_a_row_group_and_no_rows_keep_the_schema(written):
    assert pq.read_metadata(written({"n": [1, 2, 3]}, "parquet")[0]).num_row_groups == 1
    nothing = {"n": pa.array([], pa.int8())}
    assert pq.read_table(written(nothing, "parquet")[0]) == pa.table(nothing)
    assert written(nothing, "csv")[0].read_text() == "n\n"


@pytest.mark.parametrize("format", ["csv", "tsv", "jsonl"])
@pytest.mark.parametrize("seed", range(10))
def test_any_text_survives_writing_and_reading(written, format, seed):
    rng = random.Random(seed)
    alphabet = ["a", "é", "😀", " ", ",", ";", "|", "\t", '"', "\n", "\r", "\\", "\u2028", "="] + ["\x1b"] * (
        seed % 2
    )
    texts = ["".join(rng.choices(alphabet, k=rng.randint(0, 5))) for _ in range(40)]
    columns = {"id": list(map(str, range(40))), "text": texts}
    assert open_source(written(columns, format, raw_csv=True)[0]).read().to_pydict() == columns


@pytest.mark.parametrize("format", ["parquet", "csv", "jsonl"])
def test_a_failed_write_names_its_file(written, tmp_path, format):
    (tmp_path / f"out.{format}").symlink_to("/dev/full")
    with pytest.raises(OSError, match=f"out.{format}: No space left on device"):
        written({"text": ["a"]}, format)


def test_a_type_that_parquet_lacks_is_refused_by_name(written):
    with pytest.raises(InputError, match=r"cannot write out\.parquet.*month_day_nano"):
        written({"gap": [pa.MonthDayNano([1, 2, 3])]}, "parquet")
