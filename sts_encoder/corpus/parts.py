"""A run of rows that can be read again and again: a Parquet file, a table in memory or a spooled batch."""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from sts_encoder.corpus.limits import rows_per_batch


@dataclass(frozen=True)
class Part:
    """`read` takes column names. `inferred` types are our guess from JSON or cells, not the file's word."""

    file: str
    schema: pa.Schema
    num_rows: int
    read: Callable[[Sequence[str]], Iterator[pa.RecordBatch]]
    inferred: bool = False
    partition: tuple[tuple[str, str | None], ...] = ()


def table_part(name: str, table: pa.Table) -> Part:
    def read(columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        chosen = table.select(columns)
        return iter(chosen.to_batches(rows_per_batch(chosen.get_total_buffer_size() / max(len(table), 1))))

    return Part(name, table.schema, len(table), read)


class Spool:
    """Holds parsed batches on disk, in a file without a name, which even a killed run leaves no trace of."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, name: str, batch: pa.RecordBatch, *, inferred: bool) -> Part:
        schema, start = batch.schema, self._file.tell()
        size = self._file.write(batch.serialize())
        self._file.flush()

        def read(columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
            message = pa.py_buffer(os.pread(self._file.fileno(), size, start))
            whole = pa.ipc.read_record_batch(message, schema)
            chosen = whole.select(columns)
            # A copy lets go of the other columns, which share the message's buffer.
            yield chosen if len(columns) == len(schema) else pa.concat_batches([chosen, chosen[:0]])

        return Part(name, schema, len(batch), read, inferred)
