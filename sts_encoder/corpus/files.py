"""Reads one file, of whatever format, into parts."""

from sts_encoder.corpus.formats.options import Reading
from sts_encoder.corpus.formats.parquet import parquet_part
from sts_encoder.corpus.listing import InputFile
from sts_encoder.corpus.parts import Part, Spool


def file_parts(file: InputFile, reading: Reading, spool: Spool) -> list[Part]:
    return [parquet_part(reading.file, file.location.open)]


def stream_parts(path: str, reading: Reading, spool: Spool) -> list[Part]:
    raise NotImplementedError
