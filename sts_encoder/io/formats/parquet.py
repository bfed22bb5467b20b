"""Parquet, streamed from where it lies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from sts_encoder.errors import InputError
from sts_encoder.io.formats import int96
from sts_encoder.io.formats.packing import Opener
from sts_encoder.io.limits import BATCH_BYTES, check_column_count, rows_per_batch
from sts_encoder.io.parts import Part, Spool
from sts_encoder.store.disk import WriteError
from sts_encoder.store.locations import first_line

_READ_BUFFER = 1 << 20
_PROBE_ROWS = 4
_ROWS_PER_PAGE = 1024
_HUGE_PAGE_BYTES = 64_000_000


def parquet_part(name: str, open_file: Opener, local_path: str | None = None) -> Part:
    unit = None
    with _opened(name, open_file) as file:
        schema, num_rows = file.schema_arrow, file.metadata.num_rows
        check_column_count(len(schema), name)
        huge = {
            group for group in range(file.num_row_groups) if _has_huge_pages(file.metadata.row_group(group))
        }
        if int96.int96_columns(file):
            with _opened(name, open_file, "us") as micros:
                if int96.is_from_spark(file):
                    unit, schema = "us", int96.as_instants(micros.schema_arrow, schema)
                elif int96.wraps_round(file, micros):
                    unit, schema = "us", micros.schema_arrow

    def scan(columns: Sequence[str], rows: range) -> Iterator[pa.RecordBatch]:
        wanted = pa.schema(map(schema.field, columns))
        with _opened(name, open_file, unit, local_path if huge else None) as file:
            end = 0
            for group in range(file.num_row_groups):
                start, end = end, end + file.metadata.row_group(group).num_rows
                if max(start, rows.start) < min(end, rows.stop):
                    own = range(rows.start - start, rows.stop - start)
                    batches = (_by_way_of_disk if group in huge else _batches)(file, group, columns)
                    for batch in _rows_among(batches, columns, own):
                        yield batch.cast(wanted) if unit and columns else batch

    return Part(name, schema, num_rows, scan)


def _rows_among(
    batches: Iterator[pa.RecordBatch], columns: Sequence[str], rows: range
) -> Iterator[pa.RecordBatch]:
    """`rows` count from the group's first, and may reach beyond it on either side."""
    end = 0
    for batch in batches:
        start, end = end, end + len(batch)
        if end > rows.start:
            first = max(start, rows.start)
            # Arrow takes a name as a prefix, so `a.b` may bring a struct `a` along.
            yield batch.select(columns).slice(first - start, min(end, rows.stop) - first)
        if end >= rows.stop:
            return


def _batches(file: pq.ParquetFile, group: int, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    yield from file.iter_batches(rows_per_batch(_bytes_per_row(file, group, columns)), [group], columns)


def _by_way_of_disk(file: pq.ParquetFile, group: int, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Arrow holds a page twice over. This way it has let go of it before the rows are worked on."""
    pool, spool = pa.default_memory_pool(), Spool()
    pool.release_unused()
    batches = file.iter_batches(
        rows_per_batch(_stored_per_row(file, group)), [group], columns, use_threads=False
    )
    parts = [spool.add("", batch, (), inferred=False) for batch in batches]
    pool.release_unused()
    for part in parts:
        yield from part.read(part.schema.names)


def _has_huge_pages(group: pq.RowGroupMetaData) -> bool:
    """Arrow's writer, which pandas uses, asks whether a page is full only once in so many rows."""
    return bool(
        group.total_byte_size * _ROWS_PER_PAGE / max(group.num_rows, _ROWS_PER_PAGE) > _HUGE_PAGE_BYTES
    )


def _stored_per_row(file: pq.ParquetFile, group: int) -> float:
    metadata = file.metadata.row_group(group)
    return float(metadata.total_byte_size / metadata.num_rows)


def _bytes_per_row(file: pq.ParquetFile, group: int, columns: Sequence[str]) -> float:
    metadata, stored = file.metadata.row_group(group), _stored_per_row(file, group)
    if metadata.total_byte_size * metadata.num_rows < BATCH_BYTES:
        return stored
    # A long value that repeats is stored once, so the stored size alone can be far too low.
    probe = next(file.iter_batches(_PROBE_ROWS, [group], columns))
    plain = [column for column in probe.columns if not pa.types.is_dictionary(column.type)]
    return max(stored, sum(column.nbytes for column in plain) / len(probe))


@contextmanager
def _opened(
    name: str, open_file: Opener, int96_unit: str | None = None, mapped: str | None = None
) -> Iterator[pq.ParquetFile]:
    """To map the file at `mapped` spares its pages a third copy, the compressed one."""
    try:
        with open_file() as stream:
            yield pq.ParquetFile(
                pa.memory_map(mapped) if mapped else stream,
                buffer_size=0 if mapped else _READ_BUFFER,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=int96_unit,
            )
    except (MemoryError, WriteError):
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{name} is not readable Parquet ({first_line(error)}): export it again, "
            "or name its real format with --format"
        ) from None
