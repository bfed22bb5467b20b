"""One schema for parts that differ in their columns, in the case of their names or in their types."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from sts_encoder.errors import InputError
from sts_encoder.io.batches import bounded
from sts_encoder.io.columns import RECORD, fold_name, is_json, is_string, json_field, list_names, plain_type
from sts_encoder.io.footers import with_notes_of
from sts_encoder.io.limits import BATCH_CELLS, check_column_count, check_key_count
from sts_encoder.io.parts import Part

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,8}")
# Objects that use their keys as data would become thousands of empty columns.
_MOST_NESTED_FIELDS = 500
_DEEPEST_TYPE = 16


def unify(parts: Sequence[Part], warn: Callable[[str], object]) -> pa.Schema:
    """Every column of any part that has rows, in order of appearance, and then the partition keys."""
    parts = [part for part in parts if part.num_rows] or parts[:1]
    fields: dict[str, pa.Field] = {}
    previous, inferred = None, any(part.inferred for part in parts)
    widest = max(len(part.schema) for part in parts)
    for part in parts:
        if previous is None or not part.schema.equals(previous, check_metadata=part.inferred):
            _merge_part(fields, replace(part, inferred=inferred), warn)
            if part.keyed:
                check_key_count(len(fields), widest, part.file)
        previous = part.schema
    # What stands after the records is not in them, and is added to them when they are written.
    if RECORD.name in fields:
        fields[RECORD.name] = fields.pop(RECORD.name)
    for field in _partition_fields(parts):
        fields.setdefault(field.name, field)
    return with_notes_of(parts[0].schema, pa.schema(fields.values()))


def own_names(part: Part, schema: pa.Schema) -> dict[str, str]:
    """For each column of `schema` that the part has, the part's name for it."""
    return _pair_names(schema.names, part.schema.names)


def read_part(part: Part, whole: pa.Schema, wanted: pa.Schema) -> Iterator[pa.RecordBatch]:
    """A part's rows in the `wanted` columns of the `whole` schema, in batches of bounded size."""
    names = own_names(part, whole)
    step = BATCH_CELLS // max(len(wanted), 1)
    for batch in part.read([names[name] for name in wanted.names if name in names]):
        for start in range(0, len(batch), step):
            yield from bounded(conform(batch.slice(start, step), part, names, wanted))


def conform(batch: pa.RecordBatch, part: Part, names: dict[str, str], schema: pa.Schema) -> pa.RecordBatch:
    """A part's batch under the common `schema`."""
    if batch.schema == schema:
        return pa.record_batch(batch.columns, schema=schema) if len(schema) else batch
    partition = dict(part.partition)
    columns = []
    for field in schema:
        if field.name in names:
            columns.append(_convert(batch.column(names[field.name]), field, part))
        elif partition.get(field.name) is not None:
            columns.append(pa.repeat(pa.scalar(partition[field.name]).cast(field.type), len(batch)))
        else:
            columns.append(pa.nulls(len(batch), field.type))
    return pa.record_batch(columns, schema=schema)


def as_json_text(values: Iterable[object]) -> pa.StringArray:
    """Values of mixed types as text: strings as they are, anything else as its JSON."""
    return pa.array([_json_text(value) for value in values], pa.string())


def is_storable(kind: pa.DataType) -> bool:
    """Whether an inferred type suits Parquet: no empty object, and neither very wide nor very deep."""
    level, fields = [kind], 0
    for _ in range(_DEEPEST_TYPE):
        if any(pa.types.is_struct(each) and not each.num_fields for each in level):
            return False
        level = [each.field(i).type for each in level for i in range(each.num_fields)]
        fields += len(level)
    return not level and fields <= _MOST_NESTED_FIELDS


def _json_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)


def _pair_names(common: Sequence[str], own: Sequence[str]) -> dict[str, str]:
    pairs = {name: name for name in set(common) & set(own)}
    spare = {fold_name(name): name for name in own if name not in pairs}
    for name in common if spare else ():
        if name not in pairs and fold_name(name) in spare:
            pairs[name] = spare.pop(fold_name(name))
    return pairs


def _merge_part(fields: dict[str, pa.Field], part: Part, warn: Callable[[str], object]) -> None:
    if len(set(part.schema.names)) < len(part.schema):
        repeated = [
            name for name in set(part.schema.names) if len(part.schema.get_all_field_indices(name)) > 1
        ]
        raise InputError(f"{part.file} has more than one column named {list_names(repeated)}: rename them")
    is_first = not fields
    common = {own: name for name, own in _pair_names(list(fields), part.schema.names).items()}
    for name in fields.keys() - common.values():
        fields[name] = fields[name].with_nullable(True)
    for field in part.schema:
        if field.name in common:
            name = common[field.name]
            fields[name] = _merge_field(fields[name], field.with_name(name), part, warn)
        else:
            fields[field.name] = field if is_first else field.with_nullable(True)
    check_column_count(len(fields), part.file)


def _merge_field(known: pa.Field, new: pa.Field, part: Part, warn: Callable[[str], object]) -> pa.Field:
    if known.type == new.type:
        return (new if is_json(new) else known).with_nullable(known.nullable or new.nullable)
    schemas = [pa.schema([field.with_type(plain_type(field.type))]) for field in (known, new)]
    try:
        merged = pa.unify_schemas(schemas, promote_options="permissive").field(0)
        if not part.inferred or is_storable(merged.type):
            return merged.with_metadata(new.metadata) if is_json(new) else merged
    except pa.ArrowException:
        if not part.inferred:
            raise InputError(
                f"column {known.name!r} holds {new.type} in {part.file} but {known.type} in the files "
                "before it: give it one type"
            ) from None
    warn(f"column {known.name!r} holds values of several types, so it is read as text")
    nests = any(is_json(field) or pa.types.is_nested(field.type) for field in (known, new))
    return json_field(known.name) if nests else pa.field(known.name, pa.string())


def _partition_fields(parts: Sequence[Part]) -> list[pa.Field]:
    """Keys are integers, as in Spark and Arrow, only if that changes no value: `07` stays text."""
    is_integer: dict[str, bool] = {}
    for part in parts:
        for key, value in part.partition:
            plain = value is None or _PLAIN_INTEGER.fullmatch(value) is not None
            is_integer[key] = is_integer.get(key, True) and plain
    return [pa.field(key, pa.int32() if plain else pa.string()) for key, plain in is_integer.items()]


def _convert(column: pa.Array, field: pa.Field, part: Part) -> pa.Array:
    if column.type == field.type:
        return column
    if part.inferred and is_string(field.type):
        return as_json_text(column.to_pylist()).cast(field.type)
    try:
        return column.cast(field.type)
    except pa.ArrowException:
        raise InputError(
            f"column {field.name!r} of {part.file} holds {column.type} values that do not fit the "
            f"{field.type} of other rows: give it one type"
        ) from None
