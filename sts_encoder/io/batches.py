"""What Arrow's own functions leave undone for record batches."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from sts_encoder.io.limits import BATCH_BYTES, BATCH_ROWS

_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def take_rows(batch: pa.RecordBatch, rows: np.ndarray) -> pa.RecordBatch:
    """`batch.take`, also for string views, which Polars writes and Arrow can only slice."""

    def take(column: pa.Array) -> pa.Array:
        try:
            return column.take(rows)
        except pa.ArrowNotImplementedError:
            if column.type in _VIEWS:
                return column.cast(_VIEWS[column.type]).take(rows).cast(column.type)
            return pa.concat_arrays([column[:0], *(column.slice(row, 1) for row in rows)])

    return pa.record_batch([take(column) for column in batch.columns], schema=batch.schema)


def gather(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Joins the small batches of tiny files and row groups, on which every later stage would be slow."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        if held and (rows + len(batch) > BATCH_ROWS or size + batch.nbytes > BATCH_BYTES):
            yield from _joined(held)
            held, rows, size = [], 0, 0
        if len(batch):
            held.append(batch)
            rows, size = rows + len(batch), size + batch.nbytes
    yield from _joined(held)


def _joined(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    try:
        return [pa.concat_batches(batches)] if len(batches) > 1 else batches
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        # Dictionaries with narrow indices may not fit into one.
        return batches
