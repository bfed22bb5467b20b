"""The jobs that answer each row by itself: `embed` and `search`."""

import functools
from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.encoder.embeddings import embedding_batch, embedding_schema
from sts_encoder.errors import InputError
from sts_encoder.io import Corpus, Location, ReadOptions, format_of
from sts_encoder.io.columns import DEFAULT_ID_COLUMN, wanted_text_columns
from sts_encoder.progress import Progress
from sts_encoder.search import Index
from sts_encoder.search.index import check_limits
from sts_encoder.search.queries import open_queries
from sts_encoder.spark.cluster import Cluster
from sts_encoder.spark.corpus import SplitCorpus, check_ids
from sts_encoder.spark.inputs import Input, open_input
from sts_encoder.spark.parts import TableFolder, warn_of_escapes
from sts_encoder.spark.shipping import ShippedModel
from sts_encoder.spark.work import work_folder
from sts_encoder.text.normalise import normalise


def embed_files(
    data: str,
    output: str,
    progress: Progress,
    *,
    text_column: Sequence[str],
    id_column: str | None,
    model: str | None,
    overwrite: bool,
    reading: ReadOptions,
) -> str:
    """`sts embed`, into a folder of parts. Returns the line to print."""
    if format_of(output) not in (None, "parquet"):
        raise InputError(f"embeddings are written as Parquet: end --output with .parquet, not {output}")
    table = TableFolder(output, "parquet", overwrite=overwrite, inputs=[data, model])
    encoder, cluster = Encoder.load(model), Cluster()
    given = Input.of(data, reading, [*wanted_text_columns(text_column), id_column or DEFAULT_ID_COLUMN])
    with work_folder(table.location) as work:
        opened = open_input(given, cluster, work, progress)
        columns = Corpus.open(opened.without_rows(), text_column=text_column, id_column=id_column)
        corpus = SplitCorpus.of(opened, columns, cluster.sizing())
        check_ids(corpus, cluster, work, progress)
        for texts, _ in corpus.texts(0):
            if warning := encoder.language_warning(normalise(texts)):
                progress.warn(warning)
            break
        with progress.stage("encode"):
            answer = partial(embed_batch, cluster.ship(encoder))
            table.write(corpus, answer, embedding_schema(corpus.id_type), cluster, work)
        table.publish(opened.source, work, progress)
    rows = opened.source.num_rows
    return f"Wrote {rows:,} embeddings of {encoder.dimensions} dimensions to {table.location}"


def search_files(
    queries: str,
    output: str,
    progress: Progress,
    *,
    index_path: str,
    model: str | None,
    k: int,
    min_score: float,
    exact: bool,
    text_column: Sequence[str],
    id_column: str | None,
    output_format: str | None,
    raw_csv: bool,
    overwrite: bool,
    reading: ReadOptions,
) -> str:
    """`sts search --queries`, into a folder of parts. Returns the line to print."""
    check_limits(k, min_score)
    kind, inputs = output_format or format_of(output) or "parquet", [queries, index_path, model]
    table = TableFolder(output, kind, raw_csv=raw_csv, overwrite=overwrite, inputs=inputs)
    index, cluster = Index.open(index_path, model=model), Cluster()
    given = Input.of(queries, reading, [*(text_column or ("text", *index.manifest.text_columns)), "id"])
    with work_folder(table.location) as work:
        opened = open_input(given, cluster, work, progress)
        columns = open_queries(index, opened.without_rows(), text_column, id_column, reading)
        corpus = SplitCorpus.of(opened, columns, cluster.sizing())
        check_ids(corpus, cluster, work, progress)
        with progress.stage("search"):
            answer = search_batch(index, index_path, k=k, min_score=min_score, exact=exact)
            escaped = table.write(corpus, answer, index.result_schema(corpus.id_type), cluster, work)
        warn_of_escapes(escaped, progress)
        table.publish(opened.source, work, progress)
    return f"Wrote the best rows for {opened.source.num_rows:,} queries to {table.location}"


def embed_batch(model: ShippedModel, texts: pa.Array, ids: pa.Array) -> pa.RecordBatch:
    return embedding_batch(model.load(), ids, texts)


def search_batch(index: Index, path: str, *, k: int, min_score: float, exact: bool) -> partial[pa.Table]:
    """A function of texts and ids for executors, which open the index at `path` like any other input."""
    where = path if "://" in path else Location.of(path).path
    return partial(_search, where, repr(index.manifest), k, min_score, exact)


def _search(
    path: str, manifest: str, k: int, min_score: float, exact: bool, texts: pa.Array, ids: pa.Array
) -> pa.Table:
    return _open_index(path, manifest).search_many(texts, k, min_score=min_score, exact=exact, query_ids=ids)


@functools.lru_cache(maxsize=1)
def _open_index(path: str, manifest: str) -> Index:
    """Once per worker, and again if the index was rebuilt."""
    index = Index.open(path)
    if repr(index.manifest) != manifest:
        raise InputError(
            f"an executor sees another index at {path}: put it on storage that all machines share"
        )
    return index
