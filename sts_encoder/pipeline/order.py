"""The keep order: of two matching rows, the earlier one in it stays."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.errors import InputError
from sts_encoder.io.columns import is_string, value_type

# Text columns compare as the first of these that every value matches, so that a CSV's 10 beats its 9.
INTEGER = r"^-?[0-9]{1,18}$"
DECIMAL = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
ISO_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"


def keep_order(rule: str, ids: pa.Array, values: pa.Array | None = None) -> np.ndarray:
    """The row numbers, best first: by `values` with nulls last, then by id.

    `values` are lengths for the rule `longest`, and the column's `keep_values` for `min` and `max`.
    """
    if rule == "first":
        return np.arange(len(ids))
    table = pa.table({"value": values, "id": comparable(ids)})
    direction = "ascending" if rule == "min" else "descending"
    order: np.ndarray = pc.sort_indices(table, [("value", direction), ("id", "ascending")]).to_numpy()
    return order.astype(np.int64)


def keep_values(column: pa.Array | pa.ChunkedArray, name: str, warn: Callable[[str], object]) -> pa.Array:
    """A whole column as `min:` and `max:` compare it. Blank text and NaN become null."""
    if pa.types.is_nested(column.type):
        raise InputError(f"column {name!r} holds {column.type}, which has no order: name another in --keep")
    values = comparable(column)
    if pa.types.is_floating(values.type):
        values = values.cast(pa.float64())
        return pc.if_else(pc.is_nan(values), None, values)
    if not is_string(values.type):
        return values
    values = pc.utf8_trim_whitespace(values)
    values = pc.if_else(pc.equal(values, ""), None, values)
    for pattern, kind in [(INTEGER, pa.int64()), (DECIMAL, pa.float64()), (ISO_DATE, values.type)]:
        if pc.match_substring_regex(values, pattern).false_count == 0:
            return values.cast(kind)
    warn(compared_as_text(name))
    return values


def compared_as_text(name: str) -> str:
    return f"--keep compares column {name!r} as text, since its values are not all numbers or all ISO dates"


def comparable(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The same values in one array of a type that Arrow can sort and hash."""
    kind = value_type(column.type)
    values = column.cast(pa.large_string() if is_string(kind) or pa.types.is_null(kind) else kind)
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    return getattr(values, "storage", values)


def written_ids(ids: pa.Array) -> pa.Array:
    """Ids as people type them: binary ones in hex, UUIDs with their hyphens."""
    if "binary" not in str(comparable(ids).type):
        return comparable(ids).cast(pa.large_string())
    return pa.array(
        [each.hex() if isinstance(each, bytes) else str(each) for each in ids.to_pylist()], pa.large_string()
    )
