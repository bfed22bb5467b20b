"""Corpora in, tables out: readers, writers, atomic outputs and the embeddings file."""

from sts_encoder.corpus.batches import take_rows
from sts_encoder.corpus.columns import find_column, join_texts, resolve_id_column, resolve_text_columns
from sts_encoder.corpus.corpus import Corpus
from sts_encoder.corpus.embeddings import (
    EMBEDDING_FIELDS,
    embedding_batch,
    embedding_schema,
    read_embeddings,
    text_hashes,
)
from sts_encoder.corpus.formats.names import format_of
from sts_encoder.corpus.formats.options import ReadOptions
from sts_encoder.corpus.limits import check_text_lengths
from sts_encoder.corpus.listing import list_files
from sts_encoder.corpus.locations import Location
from sts_encoder.corpus.outputs import OutputFile, OutputFolder
from sts_encoder.corpus.source import Source, open_source
from sts_encoder.corpus.table_file import TableFile
from sts_encoder.corpus.writers import TableWriter

__all__ = [
    "EMBEDDING_FIELDS",
    "Corpus",
    "Location",
    "OutputFile",
    "OutputFolder",
    "ReadOptions",
    "Source",
    "TableFile",
    "TableWriter",
    "check_text_lengths",
    "embedding_batch",
    "embedding_schema",
    "find_column",
    "format_of",
    "join_texts",
    "list_files",
    "open_source",
    "read_embeddings",
    "resolve_id_column",
    "resolve_text_columns",
    "take_rows",
    "text_hashes",
]
