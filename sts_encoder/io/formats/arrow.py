"""Arrow IPC, as a file (Feather) or as a stream, which is how Hugging Face saves a dataset."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from sts_encoder.errors import InputError
from sts_encoder.io.formats.packing import Opener
from sts_encoder.io.limits import check_column_count
from sts_encoder.io.parts import Part
from sts_encoder.store.locations import first_line

FILE_MAGIC = b"ARROW1\x00"
STREAM_MAGIC = b"\xff\xff\xff\xff"


def arrow_part(name: str, open_file: Opener) -> Part:
    with _opened(name, open_file) as (schema, batches):
        check_column_count(len(schema.names), name)
        num_rows = 0
        for batch in batches:
            # The format has no checksums, and a damaged offset would crash whatever followed it.
            batch.validate(full=True)
            num_rows += len(batch)

    def scan(columns: Sequence[str], rows: range) -> Iterator[pa.RecordBatch]:
        with _opened(name, open_file) as (_, batches):
            end = 0
            for batch in batches:
                start, end = end, end + len(batch)
                if end > rows.start:
                    chosen = batch.select(columns)[max(rows.start - start, 0) : rows.stop - start]
                    # A copy lets go of the other columns, which share one buffer with these.
                    yield chosen if len(columns) == len(schema) else pa.concat_batches([chosen, chosen[:0]])
                if end >= rows.stop:
                    return

    return Part(name, schema, num_rows, scan)


@contextmanager
def _opened(name: str, open_file: Opener) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    try:
        with open_file() as stream:
            if stream.read_at(len(FILE_MAGIC), 0) == FILE_MAGIC:
                file = pa.ipc.open_file(stream)
                yield file.schema, map(file.get_batch, range(file.num_record_batches))
            else:
                stream.seek(0)
                reader = pa.ipc.open_stream(stream)
                yield reader.schema, iter(reader)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{name} is not a readable Arrow file ({first_line(error)}): export it again"
        ) from None
