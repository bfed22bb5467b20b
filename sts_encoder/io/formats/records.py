"""Parsed JSON values as rows of a table."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from sts_encoder.io import limits
from sts_encoder.io.columns import DEFAULT_TEXT_COLUMN, RECORD, json_field
from sts_encoder.io.formats.decoding import has_undecoded, undecoded_reason
from sts_encoder.io.formats.options import Parsed, Reading
from sts_encoder.io.schemas import as_json_text, is_storable

# Not strict, because exporters leave raw tabs in strings and their meaning is plain.
DECODER = json.JSONDecoder(strict=False)
TOO_DEEP = f"its JSON is nested deeper than the limit of {limits.MAX_JSON_DEPTH} levels"

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_CONTROL = re.compile(r"[\x00-\x1f]")
_STRING_OR_SPACE = re.compile(r'("(?:[^"\\]++|\\.)*+")|\s+', re.DOTALL)


class Row(NamedTuple):
    """A parsed value, the text that it was parsed from, and the line on which that starts."""

    value: Any
    source: str
    line: int


def problem_with(value: object, source: str, reading: Reading) -> str | None:
    """Why the value parsed from `source` cannot be a row, if it cannot."""
    if source.count("{") + source.count("[") > limits.MAX_JSON_DEPTH and _is_too_deep(value):
        return TOO_DEEP
    if not isinstance(value, dict | str):
        return "it is not a JSON object"
    if has_undecoded(source):
        return undecoded_reason(reading)
    if _ESCAPED_SURROGATE.search(source) and has_undecoded(json.dumps(value, ensure_ascii=False)):
        return "it holds half of a surrogate pair, which is not text"
    return None


def record_batches(rows: Sequence[Row], reading: Reading) -> Iterator[Parsed]:
    """Every key is a column. Strings stay strings, whatever they look like."""
    records = [row.value if isinstance(row.value, dict) else {DEFAULT_TEXT_COLUMN: row.value} for row in rows]
    names = dict.fromkeys(name for record in records for name in record) or {DEFAULT_TEXT_COLUMN: None}
    reading.keys.update(names)
    reading.most_keys = max(reading.most_keys, *map(len, records))
    limits.check_key_count(len(reading.keys), reading.most_keys, reading.file)
    step = limits.BATCH_CELLS // len(names)
    for start in range(0, len(rows), step):
        some, sources = records[start : start + step], rows[start : start + step]
        columns = [_column(name, [record.get(name) for record in some], reading) for name in names]
        fields, arrays = zip(*columns, strict=True)
        batch = pa.record_batch(list(arrays), schema=pa.schema(fields))
        texts = (row.source if isinstance(row.value, dict) else None for row in sources)
        yield Parsed(with_records(batch, texts, reading), [row.line for row in sources])


def with_records(batch: pa.RecordBatch, sources: Iterable[str | None], reading: Reading) -> pa.RecordBatch:
    if not reading.options.keep_records:
        return batch
    lines = [source and _on_one_line(source.strip()) for source in sources]
    return batch.append_column(RECORD, pa.array(lines, RECORD.type))


def _on_one_line(source: str) -> str:
    def compact(token: re.Match[str]) -> str:
        return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", token[1] or "")

    return _STRING_OR_SPACE.sub(compact, source) if _CONTROL.search(source) else source


def _column(name: str, values: list[Any], reading: Reading) -> tuple[pa.Field, pa.Array]:
    kinds = set(map(type, values)) - {type(None)}
    try:
        if (len(kinds) < 2 or kinds == {int, float}) and is_storable(kind := pa.infer_type(values)):
            return pa.field(name, kind), pa.array(values, kind)
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    reading.warn(f"column {name!r} fits no one type, so it is read as text")
    return json_field(name) if kinds & {dict, list} else pa.field(name, pa.string()), as_json_text(values)


def _is_too_deep(value: object) -> bool:
    level: list[Any] = [value]
    for _ in range(limits.MAX_JSON_DEPTH):
        containers = (each.values() if isinstance(each, dict) else each for each in level if _nests(each))
        level = [child for children in containers for child in children]
    return any(map(_nests, level))


def _nests(value: Any) -> bool:
    return isinstance(value, dict | list)
