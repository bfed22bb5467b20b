import json
import random

import pyarrow as pa
import pytest

from sts_encoder.errors import InputError
from sts_encoder.io import ReadOptions
from sts_encoder.io.formats import json_lines, packing
from sts_encoder.io.formats.json_document import read_json_document
from sts_encoder.io.formats.options import Reading

ROWS = [
    {"id": "007", "text": "Café\u2028open", "at": "2024-01-02 03:04:05", "tags": ["a"], "user": {"n": 1}},
    {"id": "8", "text": None, "at": "2024-01-03", "tags": [], "user": None},
]


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


AS_SAVED = {
    "a.jsonl": lines(ROWS),
    "a.NDJSON": ("\n" + lines(ROWS) + "\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "utf16.jsonl": lines(ROWS).encode("utf-16"),
    "lines.json": lines(ROWS),
    "array.json": json.dumps(ROWS),
    "indented.json": json.dumps(ROWS, indent=2),
    "array.jsonl": json.dumps(ROWS),
    "spread.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped.json": json.dumps({"count": 2, "data": ROWS}),
    "no-extension": lines(ROWS),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_every_shape_gives_the_same_rows_and_retypes_nothing(rows, name):
    assert rows(name, AS_SAVED[name]) == ROWS


def test_an_array_of_strings_is_the_text_column(rows):
    assert rows("a.json", '["a", null]') == [{"text": "a"}, {"text": None}]


@pytest.mark.parametrize("chunk", [16, 1 << 20])
def test_types_may_widen_and_keys_appear_late(rows, monkeypatch, chunk):
    monkeypatch.setattr(packing, "CHUNK_BYTES", chunk)
    content = lines([{"id": 1, "n": 1, "x": None}, {"id": "b", "n": 1.5, "x": {"y": 1}, "late": True}])
    assert rows("a.jsonl", content) == [
        {"id": "1", "n": 1.0, "x": None, "late": None},
        {"id": "b", "n": 1.5, "x": {"y": 1}, "late": True},
    ]


@pytest.mark.parametrize("value", [2**70, {}, [1, "a"], {str(key): 1 for key in range(600)}])
def test_a_value_that_parquet_cannot_hold_is_kept_as_its_json(rows, value):
    assert json.loads(rows("a.jsonl", lines([{"text": "a", "v": value}]))[0]["v"]) == value


@pytest.mark.parametrize("chunk", [16, 1 << 20])
@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        ('{"text": "cut', "not valid JSON"),
        ('{"text": "a"}{"text": "b"}', "not valid JSON"),
        ("null", "not a JSON object"),
        ('{"text": "\\ud83d"}', "surrogate"),
        ('{"text": "\\udc00"}', "surrogate"),
        ('{"x": ' + "[" * 101 + "]" * 101 + "}", "limit of 100 levels"),
        ('{"x": ' + "[" * 5000 + "]" * 5000 + "}", "limit of 100 levels"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_line_stops_the_run_or_is_rejected(source, monkeypatch, chunk, broken, reason):
    monkeypatch.setattr(packing, "CHUNK_BYTES", chunk)
    content = f'{{"text": "one"}}\n{broken}\n{{"text": "three"}}\n'
    with pytest.raises(InputError, match=rf"a\.jsonl, line 2: .*{reason}"):
        source("a.jsonl", content)
    skipped = source("a.jsonl", content, on_error="skip")
    assert skipped.read()["text"].to_pylist() == ["one", "three"]
    assert skipped.rejects["content"].to_pylist() == [broken]


@pytest.mark.parametrize(
    "content", ['[{"a": 1},\n{"a": ', '[{"a": 1}\n{"a": 2}]', '[{"a": 1}]\nx', '[\n{"a": 1}']
)
def test_a_broken_array_names_its_line_even_under_skip(source, content):
    with pytest.raises(InputError, match=r"a\.json, line 2"):
        source("a.json", content, on_error="skip")


def random_rows(rng):
    def text():
        return "".join(
            rng.choices(['"', "\\", "]", "}", ",", "\n", "é", "😀", "2024-01-01", " "], k=rng.randint(0, 4))
        )

    def maybe(value):
        return value if rng.random() < 0.8 else None

    return [
        {
            "id": rng.getrandbits(62),
            "text": maybe(text()),
            "x": maybe(rng.random()),
            "m": maybe({"t": [text()]}),
        }
        for _ in range(40)
    ]


@pytest.mark.parametrize("seed", range(20))
def test_an_array_is_read_back_wherever_the_chunks_are_cut(seed):
    rng = random.Random(seed)
    rows = random_rows(rng)
    text, size = json.dumps(rows, indent=rng.choice([None, 1]), ensure_ascii=seed % 2), rng.randint(1, 40)
    chunks = (text[start : start + size] for start in range(0, len(text), size))
    parsed = read_json_document(chunks, Reading("a.json", ReadOptions(), ()))
    assert pa.Table.from_batches(each.batch for each in parsed).to_pylist() == rows


@pytest.mark.parametrize("seed", range(20))
def test_arrow_and_python_parse_lines_alike(rows, monkeypatch, seed):
    expected, parse, by_arrow = random_rows(random.Random(seed)), json_lines._parse_with_arrow, []
    monkeypatch.setattr(packing, "CHUNK_BYTES", 301)
    monkeypatch.setattr(
        json_lines, "_parse_with_arrow", lambda *a: by_arrow.append(parse(*a)) or by_arrow[-1]
    )
    assert rows("a.jsonl", lines(expected)) == expected
    assert any(by_arrow)
