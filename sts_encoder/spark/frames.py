"""The DataFrame API, for notebooks and for people's own jobs. Importing it needs no pyspark."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from sts_encoder.encoder import Encoder
from sts_encoder.io import Corpus, ReadOptions
from sts_encoder.io.texts import Names
from sts_encoder.pipeline.job import Job
from sts_encoder.progress import Progress
from sts_encoder.search import Index
from sts_encoder.search.queries import open_queries
from sts_encoder.store.locations import PathLike

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class DedupFrames:
    """The tables that `sts dedup` writes, read from the output folder, and as `summary` its run.json."""

    kept: "DataFrame"
    removed: "DataFrame"
    clusters: "DataFrame"
    pairs: "DataFrame"
    summary: dict[str, Any]
    changes: "DataFrame | None" = None  # with a state: the cluster ids that changed
    documents: "DataFrame | None" = None  # with sentences: the input's rows without the removed ones


def dedup(
    frame: "DataFrame",
    output: PathLike,
    *,
    text_column: Names = None,
    role: Names = None,
    clean: Names = None,
    mask: Names = None,
    id_column: str | None = None,
    row_ids: bool | None = None,
    match: str | None = None,
    model: Encoder | PathLike | None = None,
    threshold: float | None = None,
    confidence: float | None = None,
    judge: PathLike | None = None,
    overlap: float | None = None,
    verdicts: object = None,
    keep: str | None = None,
    linkage: str | None = None,
    unit: str | None = None,
    min_count: int | None = None,
    exact: bool | None = None,
    guard: bool | None = None,
    no_guard: bool = False,
    group_by: Names = None,
    against: "DataFrame | PathLike | None" = None,
    against_text_column: Names = None,
    only_against: bool | None = None,
    state: PathLike | None = None,
    snapshot: bool | None = None,
    embeddings: "DataFrame | PathLike | None" = None,
    max_removed: float | None = None,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header_line: int | None = None,
    sheet: str | None = None,
    on_error: str | None = None,
    output_format: str | None = None,
    raw_csv: bool | None = None,
    overwrite: bool | None = None,
    quiet: bool = True,
) -> DedupFrames:
    """Finds the duplicates among a DataFrame's rows. It runs at once, and writes a folder.

    Args:
        frame: Computed once. The order of its partitions is the order of its rows.
        output: A folder that every machine sees: a shared disk, or any URI that Spark can write.
        against: A DataFrame, `table://NAME` or a path. Rows that match it are removed too.
        embeddings: What `embed` gave for this frame, or where it was saved.
        state: A folder or s3:// URI that remembers the rows of earlier runs.

    The other keywords are those of `sts_encoder.dedup`, and None leaves one at its default.

    Example:
        >>> result = dedup(tickets, "/shared/clean", text_column="body", keep="max:updated")
        >>> result.kept.write.saveAsTable("tickets_clean")
    """
    flags = {name: value for name, value in locals().items() if name not in ("frame", "no_guard", "quiet")}
    flags |= {
        "guard": False if no_guard else guard,
        "model": model.folder if isinstance(model, Encoder) else model,
    }
    from sts_encoder.spark.hadoop import literal_path
    from sts_encoder.spark.run import run_on_spark

    report, place = run_on_spark(Job.from_flags(frame, engine="spark", **flags), Progress(quiet=quiet))
    names = [
        "kept",
        "removed",
        "clusters",
        "pairs",
        *["changes"] * bool(state),
        *["documents"] * (unit == "sentence"),
    ]
    tables = {
        name: frame.sparkSession.read.parquet(literal_path(place / f"{name}.parquet")) for name in names
    }
    return DedupFrames(**tables, summary=dict(report.run))


def embed(
    frame: "DataFrame",
    *,
    text_column: Names = None,
    role: Names = None,
    clean: Names = None,
    mask: Names = None,
    id_column: str | None = None,
    model: Encoder | PathLike | None = None,
) -> "DataFrame":
    """The columns of `sts embed` for each row. Lazy, like any transformation.

    Args:
        frame: Rows with a text and an id.
        text_column: The column, nested path or chat to encode, "text" by default. Several are joined.
        role: Encode only the chat turns of these roles.
        clean: Kinds of noise to leave out, as in `sts_encoder.dedup`.
        mask: Regular expressions whose matches are left out.
        id_column: The column of ids, "id" by default.
        model: An `Encoder`, a shipped model's name, or a folder on the driver.

    Example:
        >>> embed(tickets, text_column="body").write.parquet("/shared/vectors")
    """
    from sts_encoder.spark.shipping import ship
    from sts_encoder.spark.tables import answer_frame, embedder

    encoder = model if isinstance(model, Encoder) else Encoder.load(model)
    columns = partial(
        Corpus.open, text_column=text_column, role=role, clean=clean, mask=mask, id_column=id_column
    )
    return answer_frame(frame, columns, embedder(ship(frame.sparkSession, encoder)))


def search(
    queries: "DataFrame",
    index: PathLike,
    k: int = 10,
    *,
    min_score: float = 0,
    exact: bool = False,
    where: Mapping[str, object] | None = None,
    text_column: Names = None,
    id_column: str | None = None,
) -> "DataFrame":
    """`query_id`, `rank`, `id` and `score` of each query's best rows. Lazy, like any transformation.

    Args:
        queries: Rows with a text and an id.
        index: A folder that `sts index` wrote, where every executor sees it.
        k: The most rows for a query.
        min_score: Give only rows that score at least this.
        exact: Compare with every row, so that none is missed.
        where: Search only the rows with these values in the columns that the index keeps.
        text_column: By default the index's own if the queries have it, or else "text".
        id_column: Likewise, or else "id".

    Example:
        >>> search(questions, "/shared/tickets-index", k=5).show()
    """
    from sts_encoder.spark.tables import answer_frame, searcher

    opened, names = Index.open(index), [text_column] if isinstance(text_column, str) else text_column or ()
    answer = searcher(opened, os.fspath(index), k=k, min_score=min_score, exact=exact, where=where)
    return answer_frame(
        queries, lambda source: open_queries(opened, source, names, id_column, ReadOptions()), answer
    )
