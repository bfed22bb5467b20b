"""What Arrow's own functions leave undone for record batches."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from sts_encoder.io.limits import BATCH_BYTES, BATCH_ROWS

_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def no_rows(schema: pa.Schema) -> pa.RecordBatch:
    """`schema.empty_table` fails on nested extension types, such as a dataset's list of JSON."""
    return pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema)


def take_rows(batch: pa.RecordBatch, rows: np.ndarray) -> pa.RecordBatch:
    """`batch.take`, also for string views, which Polars writes and Arrow can only slice."""

    def take(column: pa.Array) -> pa.Array:
        try:
            return column.take(rows)
        except pa.ArrowNotImplementedError:
            if column.type in _VIEWS:
                return column.cast(_VIEWS[column.type]).take(rows).cast(column.type)
            return pa.concat_arrays([column[:0], *(column.slice(row, 1) for row in rows)])

    if not batch.num_columns:
        return batch.take(rows)
    return pa.record_batch([take(column) for column in batch.columns], schema=batch.schema)


def bounded(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Cuts up a batch that is too large, as one is where the long texts of a file lie together."""
    if len(batch) > 1 and (len(batch) > BATCH_ROWS or size_of(batch) > 2 * BATCH_BYTES):
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        # The slices of some types count all the bytes that they share.
        if len(batch) > BATCH_ROWS or min(map(size_of, halves)) < 0.9 * size_of(batch):
            for half in halves:
                yield from bounded(half)
            return
    yield batch


def size_of(batch: pa.RecordBatch) -> float:
    """The bytes of these rows, with a dictionary's values counted as often as they are used."""
    return sum(
        len(column) * (1 + column.dictionary.nbytes / max(len(column.dictionary), 1))
        if pa.types.is_dictionary(column.type)
        else column.nbytes
        for column in batch.columns
    )


def gather(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Joins the small batches of tiny files and row groups, on which every later stage would be slow."""
    held: list[pa.RecordBatch] = []
    rows, size = 0, 0.0
    for batch in batches:
        added = size_of(batch)
        if held and (rows + len(batch) > BATCH_ROWS or size + added > BATCH_BYTES):
            yield from _joined(held)
            held, rows, size = [], 0, 0
        if len(batch):
            held.append(batch)
            rows, size = rows + len(batch), size + added
    yield from _joined(held)


def _joined(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    try:
        return [pa.concat_batches(batches)] if len(batches) > 1 else batches
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        # Dictionaries with narrow indices may not fit into one.
        return batches
