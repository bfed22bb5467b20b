import datetime
import decimal
import random
import uuid

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sts_encoder.errors import InputError
from sts_encoder.io import Corpus, ReadOptions, TableWriter, limits, open_source


@pytest.fixture
def part(tmp_path):
    def write(name, table, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(table), path, **options)
        return path

    return write


def texts(corpus):
    return [text for batch in corpus.texts() for text in batch.to_pylist()]


def test_parquet_passes_through_unchanged(part, tmp_path):
    table = pa.table(
        {
            "id": pa.array([2**63, 1, 2], pa.uint64()),
            "text": pa.array(["a", None, "a"]).dictionary_encode(),
            "large": pa.array(["x", "y", "z"], pa.large_string()),
            "at": pa.array([1, 2, None], pa.timestamp("ns", "Europe/Oslo")),
            "price": [decimal.Decimal("1.10")] * 3,
            "a": [{"b": [1]}, None, {"b": []}],
            "a.b": [1.5, 2.5, 3.5],
            "map": pa.array([[("k", 1)]] * 3, pa.map_(pa.string(), pa.int8())),
        },
        metadata={"origin": "test"},
    )
    path = part("a.parquet", table, row_group_size=2)
    corpus = Corpus.open(path)
    with TableWriter(tmp_path / "copy.parquet", corpus.source.schema) as writer:
        for batch in corpus.source.batches():
            writer.write(batch)
    copy = pq.read_table(tmp_path / "copy.parquet")
    assert copy.schema.equals(pq.read_table(path).schema, check_metadata=True)
    assert copy.to_pylist() == table.to_pylist()
    assert texts(corpus) == ["a", None, "a"]
    assert corpus.source.read(["a.b"]).to_pydict() == {"a.b": [1.5, 2.5, 3.5]}


def test_a_folder_is_read_in_path_order_with_its_partitions(part, save, tmp_path):
    part("in/day=2/shop=07/b.parquet", {"text": ["c"]})
    part("in/day=1/shop=a%2Fb/b.parquet", {"text": ["b"]})
    part("in/day=1/shop=a%2Fb/a.parquet", {"text": ["a"]})
    part("in/day=__HIVE_DEFAULT_PARTITION__/shop=x/a.parquet", {"text": ["d"]})
    part("in/day=3/shop=x/none.parquet", {"text": pa.array([], pa.int8())})
    for name in "_SUCCESS", ".a.parquet.crc", "_temporary/0/a.parquet", "README.txt", "notes.txt", "~$a.xlsx":
        save(f"in/{name}", "not data")
    found = open_source(tmp_path / "in")
    assert found.read().to_pydict() == {
        "text": list("abcd"),
        "day": [1, 1, 2, None],
        "shop": ["a/b", "a/b", "07", "x"],
    }
    assert found.read(["day"])["day"].to_pylist() == [1, 1, 2, None]
    assert "'notes.txt'" in found.warnings[0]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("*.csv", "ab"), ("[b-z].csv", "b"), ("**/*.csv", "abc"), ("s?b/*", "c"), ("s*", "c"), ("*", "abc")],
)
def test_globs(save, tmp_path, pattern, expected):
    for name in "a", "b", "sub/c", ".hidden":
        save(f"in/{name}.csv", f"text\n{name[-1]}\n")
    corpus = Corpus.open(f"{tmp_path}/in/{pattern}")
    assert texts(corpus) == list(expected)
    assert corpus.source.stem == "in"


def test_a_name_that_looks_like_a_glob_or_is_a_uri_is_a_name(save):
    path = save("my data [1]/tickets.2024.csv", "text\na\n")
    for place in path, path.parent, path.as_uri():
        assert texts(Corpus.open(place)) == ["a"]
    assert open_source(path).stem == "tickets.2024"


def test_files_may_differ_in_spelling_width_and_columns(part, save, tmp_path):
    part("in/a.parquet", {"id": pa.array([1], pa.int32()), "text": pa.array(["a"]).dictionary_encode()})
    part("in/b.parquet", {"Text": pa.array(["b"], pa.large_string()), "id": [2**40], "new": [True]})
    assert open_source(tmp_path / "in").read().to_pydict() == {
        "id": [1, 2**40],
        "text": ["a", "b"],
        "new": [None, True],
    }
    part("in/c.parquet", {"id": [3], "body": ["c"]})
    with pytest.raises(InputError, match=r"c\.parquet has no column 'text'"):
        Corpus.open(tmp_path / "in")
    part("in/c.parquet", {"id": ["3"], "text": ["c"]})
    with pytest.raises(InputError, match=r"'id' holds string in .*c\.parquet but int64"):
        Corpus.open(tmp_path / "in")


def test_unknown_extensions_need_the_format(save, tmp_path):
    save("in/a.log", '{"text": "a"}\n')
    with pytest.raises(InputError, match="--format"):
        open_source(tmp_path / "in")
    assert open_source(tmp_path / "in", ReadOptions(format="jsonl")).num_rows == 1


def test_a_folder_may_mix_formats(save, tmp_path):
    save("in/a.jsonl", '{"id": 1, "text": "a"}\n')
    save("in/b.csv", "id,text\n02,b\n")
    assert Corpus.open(tmp_path / "in").ids.to_pylist() == ["1", "02"]


def test_missing_and_misleading_places_are_refused(save, tmp_path):
    save("delta/_delta_log/0.json", "{}")
    (tmp_path / "empty").mkdir()
    for name, message in [
        ("no.csv", "does not exist"),
        ("empty", "no data"),
        ("*.no", "no data"),
        ("delta", "Delta"),
    ]:
        with pytest.raises(InputError, match=message):
            open_source(tmp_path / name)


def test_a_file_that_changes_between_scans_is_noticed(part):
    found = open_source(part("a.parquet", {"text": ["a"]}))
    part("a.parquet", {"text": ["b", "c"]})
    with pytest.raises(InputError, match="changed while"):
        found.read()


def test_string_views_can_be_taken():
    found = open_source({"n": pa.array(["a", "b"], pa.string_view())})
    assert found.take([1, 0, 1]) == pa.table({"n": pa.array(["b", "a", "b"], pa.string_view())})


@pytest.mark.parametrize("seed", range(5))
def test_take_gives_any_rows_in_any_order(part, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(limits, "BATCH_ROWS", 3)
    rng = random.Random(seed)
    for start in range(0, 60, 20):
        part(
            f"in/{start:02}.parquet",
            {"n": pa.array(map(str, range(start, start + 20)), pa.string_view())},
            row_group_size=7,
        )
    (tmp_path / "in" / "60.csv").write_text("n\n" + "\n".join(map(str, range(60, 80))))
    wanted = rng.choices(range(80), k=seed * 4)
    assert open_source(tmp_path / "in").take(wanted)["n"].to_pylist() == list(map(str, wanted))


@pytest.mark.parametrize(
    "data",
    [
        ["a", None],
        ("a", float("nan")),
        [{"text": "a"}, {"other": 1}],
        {"text": ["a", None]},
        pd.Series(["a", None], name="body"),
        pd.DataFrame({"text": pd.Categorical(["a", None])}, index=[7, 3]),
        pl.DataFrame({"text": ["a", None]}),
        pl.LazyFrame({"text": ["a", None]}),
        pl.Series(["a", None]),
        pa.array(["a", None], pa.string_view()),
        pa.record_batch({"text": [b"a", None]}),
    ],
    ids=lambda data: type(data).__name__,
)
def test_data_in_memory(data):
    corpus = Corpus.open(data)
    assert (texts(corpus), corpus.ids.to_pylist(), corpus.id_column) == (["a", None], [0, 1], None)


def test_text_columns_are_joined_by_a_newline():
    data = {"Ticket Title": ["a", None], "body": [None, "b"], "year": [2024, None]}
    assert texts(Corpus.open(data, text_column=["ticket_title", "body", "year"])) == ["a\n\n2024", "\nb\n"]


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([2, 1], pa.int16()),
        pa.array([datetime.date(2024, 1, 2), datetime.date(2024, 1, 1)]),
        pa.array([uuid.UUID(int=2).bytes, uuid.UUID(int=1).bytes], pa.uuid()),
    ],
    ids=lambda ids: str(ids.type),
)
def test_ids_keep_their_type(ids):
    assert Corpus.open({"id": ids, "text": ["a", "b"]}).ids.equals(ids)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"id": [5, 6, 5], "text": list("abc")}, "repeated id 5, at the data, row 0 and the data, row 2"),
        ({"id": [1, None], "text": list("ab")}, "null or empty in 1 .*row 1"),
        ({"id": [1, float("nan")], "text": list("ab")}, "null or empty"),
        ({"id": ["1", ""], "text": list("ab")}, "null or empty"),
        ({"id": [[1]], "text": ["a"]}, "cannot be an id"),
        (
            {"n": [1], "title": ["a"], "body": ["b"]},
            "no column 'text': choose from 'title', 'body' with --text-column",
        ),
        ({"Text": ["a"], "TEXT": ["b"]}, "'Text', 'TEXT': name one with --text-column"),
        ({"text": [1], "body": ["a"]}, "holds int64, not text: choose from 'body'"),
        ({"text": [b"\xff"]}, "not UTF-8"),
        (["a", 1], "cannot read this list"),
        (42, "cannot read this int"),
    ],
)
def test_bad_columns_are_refused_with_the_fix(data, message):
    with pytest.raises(InputError, match=message):
        texts(Corpus.open(data))
