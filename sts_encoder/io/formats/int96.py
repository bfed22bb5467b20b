"""Parquet's old INT96 timestamps, which Spark still writes. As nanoseconds they wrap round after 2262."""

import pyarrow as pa
import pyarrow.parquet as pq

from sts_encoder.io.columns import children, with_children

_SPARK = b"org.apache.spark."


def int96_columns(file: pq.ParquetFile) -> list[str]:
    return [column.path for column in file.schema if column.physical_type == "INT96"]


def is_from_spark(file: pq.ParquetFile) -> bool:
    return any(key.startswith(_SPARK) for key in file.metadata.metadata or {})


def wraps_round(nanos: pq.ParquetFile, micros: pq.ParquetFile) -> bool:
    """Whether some timestamp does not fit into nanoseconds, given the file opened with each unit."""
    columns = int96_columns(nanos)
    batches = (file.iter_batches(columns=columns) for file in (nanos, micros))
    for fine, coarse in zip(*batches, strict=True):
        try:
            coarse.cast(fine.schema)
        except pa.ArrowInvalid:
            return True
    return False


def as_instants(micros: pa.Schema, nanos: pa.Schema) -> pa.Schema:
    """To Spark an INT96 is an instant. Written without a zone, it would come back as a local time."""
    return pa.schema(map(_zoned, micros, nanos), micros.metadata)


def _zoned(micros: pa.Field, nanos: pa.Field) -> pa.Field:
    """The INT96 fields are those whose type depends on the unit asked for."""
    kind = micros.type
    if kind == nanos.type:
        return micros
    if pa.types.is_timestamp(kind):
        return micros.with_type(pa.timestamp("us", "UTC"))
    return micros.with_type(with_children(kind, map(_zoned, children(kind), children(nanos.type))))
