"""Lists, pandas, Polars and Arrow as an Arrow table, without importing any of those libraries."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from sts_encoder.errors import InputError
from sts_encoder.io.columns import DEFAULT_TEXT_COLUMN
from sts_encoder.io.locations import first_line


def to_table(data: object) -> pa.Table:
    """A plain sequence of texts becomes the column `text`."""
    try:
        return _to_table(data)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"cannot read this {type(data).__name__} as a table ({first_line(error)}): pass a path, a list "
            "of texts, or a pandas, Polars or Arrow table with one type in each column"
        ) from None


def _to_table(data: Any) -> pa.Table:
    library = type(data).__module__.partition(".")[0]
    if library == "polars":
        data = (data.collect() if hasattr(data, "collect") else data).to_arrow()
    elif hasattr(data, "iloc") and hasattr(data, "columns"):
        return pa.Table.from_pandas(data, preserve_index=any(data.index.names))
    elif hasattr(data, "iloc"):
        data = pa.array(data, from_pandas=True)
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return pa.table({DEFAULT_TEXT_COLUMN: data})
    if isinstance(data, Mapping):
        return pa.table(dict(data))
    if hasattr(data, "__arrow_c_stream__"):
        return pa.table(data)
    if not isinstance(data, Iterable) or isinstance(data, bytes | set | frozenset):
        raise TypeError("it is not a sequence of rows")
    return _from_rows(list(data))


def _from_rows(rows: list[Any]) -> pa.Table:
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return pa.table({name: [row.get(name) for row in rows] for name in names})
    return pa.table({DEFAULT_TEXT_COLUMN: pa.array(rows, pa.string(), from_pandas=True)})
