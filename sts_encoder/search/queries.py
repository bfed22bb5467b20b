"""A table of queries, answered batch by batch."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.io import Corpus, ReadOptions, open_source
from sts_encoder.progress import Progress
from sts_encoder.search.index import BATCH_QUERIES, Index
from sts_encoder.text.normalise import normalise


def query_columns(
    index: Index, names: Sequence[str], text_column: Sequence[str], id_column: str | None
) -> tuple[Sequence[str], str | None]:
    """The columns named by flags, or else the index's own if the queries have them, or else the defaults."""
    stored = index.manifest
    if not text_column and set(stored.text_columns) <= set(names):
        text_column = stored.text_columns
    if id_column is None and stored.id_column in names:
        id_column = stored.id_column
    return text_column, id_column


def open_queries(
    index: Index, data: object, text_column: Sequence[str], id_column: str | None, options: ReadOptions
) -> Corpus:
    source = open_source(data, options, [*(text_column or ("text", *index.manifest.text_columns)), "id"])
    text_column, id_column = query_columns(index, source.schema.names, text_column, id_column)
    return Corpus.open(source, text_column=text_column, id_column=id_column)


def answer_queries(
    index: Index, queries: Corpus, k: int, min_score: float, exact: bool, progress: Progress
) -> Iterator[pa.Table]:
    done = blank = 0
    with progress.stage("search", queries.num_rows, "queries") as advance:
        for texts in queries.texts():
            blank += pc.equal(normalise(texts), "").true_count
            for start in range(0, len(texts), BATCH_QUERIES):
                batch = texts.slice(start, BATCH_QUERIES)
                ids = queries.ids.slice(done, len(batch))
                yield index.search_many(batch, k, min_score=min_score, exact=exact, query_ids=ids)
                done += len(batch)
                advance(len(batch))
    if blank:
        progress.warn(f"{blank:,} of the queries are blank, and have no results")
