"""A table of queries, answered batch by batch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.io import Corpus, ReadOptions, TextColumns, open_source
from sts_encoder.io.nested import split_path
from sts_encoder.io.texts import Names
from sts_encoder.progress import Progress
from sts_encoder.search.files import Manifest
from sts_encoder.search.index import BATCH_QUERIES, Index
from sts_encoder.text.normalise import normalise


def stored_text(stored: Manifest) -> TextColumns:
    return TextColumns.from_flags(stored.text_columns, stored.role, stored.clean, stored.mask)


def query_text(index: Index, role: Names = None, clean: Names = None, mask: Names = None) -> TextColumns:
    """The index's own, with other roles if some are given, and with more cleaners."""
    own, given = stored_text(index.manifest), TextColumns.from_flags(None, role, clean, mask)
    masks = list(dict.fromkeys(own.masks + given.masks))
    return TextColumns.from_flags(own.columns, given.roles or own.roles, own.clean + given.clean, masks)


def query_columns(
    index: Index, names: Sequence[str], text_column: Sequence[str], id_column: str | None
) -> tuple[Sequence[str], str | None]:
    """The columns named by flags, or else the index's own if the queries have them, or else the defaults."""
    stored = index.manifest
    if not text_column and all(split_path(names, path) for path in stored.text_columns):
        text_column = stored.text_columns
    if id_column is None and stored.id_column in names:
        id_column = stored.id_column
    return text_column, id_column


def open_queries(
    index: Index,
    data: object,
    text_column: Sequence[str],
    id_column: str | None,
    options: ReadOptions,
    *,
    row_ids: bool = False,
    role: Names = None,
    clean: Names = None,
    mask: Names = None,
) -> Corpus:
    """Its texts come out cleaned, as the index's were."""
    source = open_source(data, options, [*(text_column or ("text", *index.manifest.text_columns)), "id"])
    text_column, default_id = query_columns(index, source.schema.names, text_column, id_column)
    text = replace(query_text(index, role, clean, mask), columns=TextColumns.from_flags(text_column).columns)
    corpus = Corpus.open(source, text=text, id_column=id_column if row_ids else default_id, row_ids=row_ids)
    # Plain queries may search an index of chats, so only roles that were given have to be found.
    (corpus.text if role else replace(corpus.text, roles=())).check(corpus.source)
    return corpus


def answer_queries(index: Index, queries: Corpus, progress: Progress, **asked: Any) -> Iterator[pa.Table]:
    """`asked` are keywords of `search_many`."""
    done = blank = 0
    with progress.stage("search", queries.num_rows, "queries") as advance:
        for texts in queries.texts():
            blank += pc.equal(normalise(texts), "").true_count
            for start in range(0, len(texts), BATCH_QUERIES):
                batch = texts.slice(start, BATCH_QUERIES)
                ids = queries.ids.slice(done, len(batch))
                yield index.search_many(batch, query_ids=ids, cleaned=True, **asked)
                done += len(batch)
                advance(len(batch))
    if blank:
        progress.warn(f"{blank:,} of the queries are blank, and have no results")
