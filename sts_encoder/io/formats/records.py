"""Parsed JSON values as rows of a table."""

import json
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from sts_encoder.io import limits
from sts_encoder.io.columns import DEFAULT_TEXT_COLUMN, json_field
from sts_encoder.io.formats.decoding import has_undecoded, undecoded_reason
from sts_encoder.io.formats.options import Reading
from sts_encoder.io.schemas import as_json_text, is_storable

Record = dict[str, Any]

# Not strict, because exporters leave raw tabs in strings and their meaning is plain.
DECODER = json.JSONDecoder(strict=False)
TOO_DEEP = f"its JSON is nested deeper than the limit of {limits.MAX_JSON_DEPTH} levels"

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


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


def as_record(value: Record | str | None) -> Record:
    return value if isinstance(value, dict) else {DEFAULT_TEXT_COLUMN: value}


def records_batch(records: Sequence[Record], reading: Reading) -> pa.RecordBatch:
    """Every key is a column. Strings stay strings, whatever they look like."""
    names = dict.fromkeys(name for record in records for name in record)
    limits.check_column_count(len(names), reading.file)
    names = names or {DEFAULT_TEXT_COLUMN: None}
    columns = [_column(name, [record.get(name) for record in records], reading) for name in names]
    fields, arrays = zip(*columns, strict=True)
    return pa.record_batch(list(arrays), schema=pa.schema(fields))


def _column(name: str, values: list[Any], reading: Reading) -> tuple[pa.Field, pa.Array]:
    kinds = set(map(type, values)) - {type(None)}
    try:
        if (len(kinds) < 2 or kinds == {int, float}) and is_storable(kind := pa.infer_type(values)):
            return pa.field(name, kind), pa.array(values, kind)
    except (pa.ArrowException, OverflowError):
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
