"""The columns of the engine's DataFrames, and how vectors and ids get in and out of them."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from sts_encoder.neighbours import Pairs, Rows
from sts_encoder.pipeline.order import comparable

Batch: TypeAlias = pa.RecordBatch | pa.Table
Columns: TypeAlias = Mapping[str, Any] | Batch

# `row` is a unit's number in the input, and `rank` its place in keep order. A distinct text, a `node`, goes
# by the rank of its first copy, and `a`, `b` and `keeper` are nodes. All these are longs, as is any column
# that is not listed. NAME_b has the type of NAME.
_TYPES = {
    pa.binary(): "id kept_id via_id reference_id document value digest keys vector content old_id",
    pa.string(): "text given_text old_text match_text model_fingerprint",
    pa.float32(): "score strength",
    pa.int32(): "block format_version",
    pa.list_(pa.float32()): "embedding",
}
_TYPE_OF = {name: kind for kind, names in _TYPES.items() for name in names.split()}


def schema_of(names: str | pa.Schema) -> pa.Schema:
    if isinstance(names, pa.Schema):
        return names
    return pa.schema([(name, _TYPE_OF.get(name.removesuffix("_b"), pa.int64())) for name in names.split()])


def conformed(columns: Columns, schema: pa.Schema) -> pa.Table:
    """Columns that are missing are null, and a Python number stands for all rows."""
    given = columns if isinstance(columns, Mapping) else beside(columns)
    count = max((len(each) for each in given.values() if not isinstance(each, int)), default=0)

    def column(field: pa.Field) -> pa.Array:
        each = given.get(field.name)
        if each is None or isinstance(each, int):
            return pa.repeat(pa.scalar(each, field.type), count)
        if isinstance(each, np.ndarray):
            each = pa.array(each.view(np.int64) if each.dtype == np.uint64 else each)
        return each.cast(field.type)

    return pa.table(list(map(column, schema)), schema=schema)


def beside(batch: Batch, **more: Any) -> dict[str, Any]:
    return dict(zip(batch.schema.names, batch.columns, strict=True)) | more


def array(batch: Batch, name: str) -> pa.Array:
    """In one piece, and text in the type that the kernels take."""
    column = batch[name]
    large = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}.get(column.type)
    column = column if large is None else column.cast(large)
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def values(batch: Batch, name: str) -> np.ndarray:
    return np.asarray(array(batch, name))


def unsigned(batch: Batch, name: str) -> np.ndarray:
    return values(batch, name).view(np.uint64)


def packed(matrix: np.ndarray) -> pa.Array:
    """A row of bytes for each row, which Spark carries far faster than an array of numbers."""
    matrix = np.ascontiguousarray(matrix)
    width = matrix.itemsize * int(np.prod(matrix.shape[1:]))
    buffers = [None, pa.py_buffer(np.arange(len(matrix) + 1, dtype=np.int64) * width), pa.py_buffer(matrix)]
    return pa.Array.from_buffers(pa.large_binary(), len(matrix), buffers)


def unpacked(batch: Batch, name: str = "vector", kind: Any = np.float16) -> np.ndarray:
    column = array(batch, name)
    if not len(column):
        return np.zeros((0, 1), kind)
    _, offsets, data = column.buffers()
    start, end = np.frombuffer(offsets, np.int64)[[column.offset, column.offset + len(column)]]
    return np.frombuffer(data[start:end], kind).reshape(len(column), -1)


def scattered(numbers: np.ndarray) -> np.ndarray:
    """64-bit numbers as floats from 0 to 1, evenly."""
    return (numbers.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(11)) / 2**53


def as_rows(batch: Batch, key: str = "key") -> Rows:
    return Rows(unpacked(batch), unsigned(batch, key), unsigned(batch, "hash"))


def as_pairs(batch: Batch) -> Pairs:
    return Pairs(values(batch, "a"), values(batch, "b"), values(batch, "score"))


def to_bytes(column: pa.Array) -> pa.Array:
    """Values of any type that can be compared, as bytes that sort as they do. Spark lacks many such types."""
    column = comparable(column)
    if _is_bytes(column.type):
        return column.cast(pa.large_binary())
    column = column.cast(pa.uint8()) if pa.types.is_boolean(column.type) else column
    width = column.type.byte_width
    data = np.frombuffer(column.buffers()[1] or b"", np.uint8, len(column) * width, column.offset * width)
    digits = data.reshape(-1, width)[:, ::-1].copy()
    if pa.types.is_floating(column.type):
        digits[digits[:, 0] >= 0x80] ^= _below_sign(width)
    digits[:, 0] ^= _sign_bit(column.type)
    return packed(digits).take(pa.array(np.arange(len(column)), mask=np.asarray(column.is_null())))


def from_bytes(batch: Batch, name: str, kind: pa.DataType) -> pa.Array:
    """The inverse of `to_bytes`."""
    column, stored = array(batch, name), comparable(pa.nulls(0, kind)).type
    if _is_bytes(stored):
        return column.cast(stored).cast(kind)
    stored = pa.uint8() if pa.types.is_boolean(stored) else stored
    is_null = np.asarray(column.is_null())
    digits = unpacked(pa.table({name: column.drop_null()}), name, np.uint8).copy()
    digits = digits.reshape(-1, stored.byte_width)
    digits[:, 0] ^= _sign_bit(stored)
    if pa.types.is_floating(stored):
        digits[digits[:, 0] >= 0x80] ^= _below_sign(stored.byte_width)
    present = pa.Array.from_buffers(stored, len(digits), [None, pa.py_buffer(digits[:, ::-1].copy())])
    return present.take(pa.array((~is_null).cumsum() - 1, mask=is_null)).cast(kind)


def _is_bytes(kind: pa.DataType) -> bool:
    return "binary" in str(kind) or pa.types.is_large_string(kind)


def _below_sign(width: int) -> np.ndarray:
    return np.array([0x7F, *[0xFF] * (width - 1)], np.uint8)


def _sign_bit(kind: pa.DataType) -> int:
    return 0 if pa.types.is_unsigned_integer(kind) else 0x80
