"""Writes a table batch by batch as Parquet, CSV, TSV or JSON Lines."""

from contextlib import ExitStack, suppress
from pathlib import Path
from types import TracebackType

import pyarrow as pa
import pyarrow.parquet as pq

from sts_encoder.errors import InputError
from sts_encoder.io.limits import BATCH_BYTES, BATCH_ROWS
from sts_encoder.io.values import csv_lines, json_lines

_DELIMITERS = {"csv": ",", "tsv": "\t"}
WRITTEN_FORMATS = ("parquet", "jsonl", *_DELIMITERS)


class TableWriter:
    """A context manager. `escaped_cells` counts the CSV cells that were kept from running as formulas."""

    def __init__(
        self, path: Path, schema: pa.Schema, format: str | None = "parquet", *, raw_csv: bool = False
    ) -> None:
        self.escaped_cells = 0
        self._schema, self._format, self._raw_csv = schema, format or "parquet", raw_csv
        if self._format not in WRITTEN_FORMATS:
            raise InputError(f"cannot write {path.name} as {format}: use parquet, csv or jsonl")
        self._held: list[pa.RecordBatch] = []
        self._held_rows = self._held_bytes = 0
        self._open = ExitStack()
        self._sink = self._open.enter_context(pa.output_stream(path))
        if self._format == "parquet":
            self._parquet = pq.ParquetWriter(self._sink, schema, write_page_checksum=True)
            self._open.enter_context(self._parquet)
        elif self._format in _DELIMITERS:
            self._write_csv(pa.record_batch([[name] for name in schema.names], schema.names))

    def __enter__(self) -> "TableWriter":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error is not None:
            # On a full disk closing fails too, and would hide the first error.
            with suppress(OSError, pa.ArrowException):
                self._open.close()
            return
        with self._open:
            self._flush()

    def write(self, rows: pa.RecordBatch | pa.Table) -> None:
        for batch in rows.to_batches(BATCH_ROWS) if isinstance(rows, pa.Table) else [rows]:
            if self._format == "parquet":
                self._hold(batch)
            elif self._format == "jsonl":
                self._sink.write(json_lines(batch))
            else:
                self._write_csv(batch)

    def _hold(self, batch: pa.RecordBatch) -> None:
        """Gathers small batches, each of which would otherwise be a row group."""
        self._held.append(batch)
        self._held_rows += len(batch)
        self._held_bytes += batch.nbytes
        if self._held_rows >= BATCH_ROWS or self._held_bytes >= BATCH_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._held_rows:
            self._parquet.write_table(pa.Table.from_batches(self._held, self._schema))
        self._held, self._held_rows, self._held_bytes = [], 0, 0

    def _write_csv(self, batch: pa.RecordBatch) -> None:
        lines, escaped = csv_lines(batch, _DELIMITERS[self._format], escape_formulas=not self._raw_csv)
        self._sink.write(lines)
        self.escaped_cells += escaped
