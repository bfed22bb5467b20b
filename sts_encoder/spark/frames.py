"""The DataFrame API, for notebooks and for people's own jobs."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.encoder.embeddings import embedding_schema
from sts_encoder.errors import InputError
from sts_encoder.io import (
    Location,
    ReadOptions,
    check_text_lengths,
    join_texts,
    resolve_id_column,
    resolve_text_columns,
)
from sts_encoder.io.locations import PathLike
from sts_encoder.pipeline.job import Job
from sts_encoder.progress import Progress
from sts_encoder.search import Index
from sts_encoder.search.index import check_limits
from sts_encoder.search.queries import query_columns
from sts_encoder.spark.cluster import Cluster, map_batches
from sts_encoder.spark.engine import Run
from sts_encoder.spark.inputs import Input, Opened, open_input, open_written
from sts_encoder.spark.mail import Mail, note
from sts_encoder.spark.parts import PartedTable, in_steps
from sts_encoder.spark.tables import embed_batch, search_batch
from sts_encoder.spark.work import Work, work_folder

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Columns = str | Sequence[str] | None
Answer = Callable[[pa.Array, pa.Array], pa.RecordBatch | pa.Table]


@dataclass(frozen=True)
class DedupFrames:
    """The tables that `sts dedup` writes, read from the output folder, and as `summary` its run.json."""

    kept: "DataFrame"
    removed: "DataFrame"
    clusters: "DataFrame"
    pairs: "DataFrame"
    summary: dict[str, Any]


def embed(
    frame: "DataFrame",
    *,
    text_column: Columns = None,
    id_column: str | None = None,
    model: Encoder | PathLike | None = None,
) -> "DataFrame":
    """The columns of `sts embed` for each row. Lazy, like any transformation."""
    encoder = model if isinstance(model, Encoder) else Encoder.load(model)
    answer = partial(embed_batch, Cluster(frame.sparkSession).ship(encoder))
    return _answer_rows(frame, text_column, id_column, answer, embedding_schema)


def search(
    queries: "DataFrame",
    index: PathLike,
    k: int = 10,
    *,
    min_score: float = 0,
    exact: bool = False,
    text_column: Columns = None,
    id_column: str | None = None,
) -> "DataFrame":
    """`query_id`, `rank`, `id` and `score` of each query's best rows in an index that executors can see."""
    check_limits(k, min_score)
    opened = Index.open(index)
    columns = query_columns(opened, queries.columns, text_column or (), id_column)
    answer = search_batch(opened, os.fspath(index), k=k, min_score=min_score, exact=exact)
    return _answer_rows(queries, *columns, answer, opened.result_schema)


def dedup(
    frame: "DataFrame",
    output: PathLike,
    *,
    against: "DataFrame | PathLike | None" = None,
    quiet: bool = True,
    **flags: Any,
) -> DedupFrames:
    """Runs at once, and writes the folder `output`. Keywords are those of `sts_encoder.dedup`.

    `frame` is computed once, and its order is that of its partitions.
    """
    if isinstance(flags.get("model"), Encoder):
        flags["model"] = flags["model"].folder
    if flags.pop("no_guard", False):
        flags["guard"] = False
    job = Job.from_flags(frame, output=output, against=against, engine="spark", **flags)
    if job.state is not None:
        raise InputError("state= takes files: write the DataFrame, and use sts_encoder.dedup(engine='spark')")
    cluster, progress, encoder = Cluster(frame.sparkSession), Progress(quiet=quiet), Encoder.load(job.model)
    given = {"input": frame, "reference": against, "embeddings": job.embeddings}
    files = [file for each in (frame, against) for file in _files_under(each, Location.of(output))]
    folder = job.destination.folder("", [*job.other_inputs(), *files])
    with work_folder(folder.location) as work:
        opened = {
            name: _open(data, job, cluster, work / name, progress)
            for name, data in given.items()
            if data is not None
        }
        summary = dict(Run(job, encoder, cluster, work, progress).finish(opened, folder).run)
    tables = (
        _spark_path(folder.location / f"{name}.parquet") for name in ("kept", "removed", "clusters", "pairs")
    )
    kept, removed, clusters, pairs = map(frame.sparkSession.read.parquet, tables)
    return DedupFrames(kept, removed, clusters, pairs, summary)


def _answer_rows(
    frame: "DataFrame",
    text_column: Columns,
    id_column: str | None,
    answer: Answer,
    schema_of: Callable[[pa.DataType], pa.Schema],
) -> "DataFrame":
    schema = _arrow_schema(
        frame.drop(*(each.name for each in frame.schema if not _is_carried(each.dataType)))
    )
    text_columns, id_column = resolve_text_columns(schema, text_column), resolve_id_column(schema, id_column)
    if id_column is None:
        raise InputError("a DataFrame's rows have no numbers: name its column of ids with id_column")
    result = frame.sparkSession.createDataFrame(schema_of(schema.field(id_column).type).empty_table())
    needed = frame.select(*(_quoted(name) for name in dict.fromkeys([id_column, *text_columns])))
    work = partial(_answer_batches, text_columns, id_column, answer, _arrow_schema(result))
    return map_batches(needed, work, result.schema)


def _answer_batches(
    text_columns: Sequence[str],
    id_column: str,
    answer: Answer,
    schema: pa.Schema,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for texts, ids in in_steps(join_texts(batch, text_columns), batch[id_column]):
            check_text_lengths(texts, ids)
            yield from pa.table(answer(texts, ids)).cast(schema).to_batches()


def _open(data: Any, job: Job, cluster: Cluster, work: Work, progress: Progress) -> Opened:
    if not hasattr(data, "mapInArrow"):
        expected = job.against_text_column or job.text_column or ["text"]
        given = Input.of(data, ReadOptions(on_error=job.reading.on_error), [*expected, "id"])
        return open_input(given, cluster, work, progress)
    _check_types(data)
    table = PartedTable(work, {"parquet": "frame"})
    table.write(0, _arrow_schema(data), [])  # A DataFrame may have no partitions at all.
    with progress.stage("read"):
        cluster.run_on(data, partial(_write_partition, table))
    return open_written(work.place("frame"), "the DataFrame")


def _write_partition(table: PartedTable, number: int, batches: Iterator[pa.RecordBatch]) -> Mail:
    if (first := next(batches, None)) is not None:
        table.write(number, first.schema, chain([first], batches))
    return note()


def _arrow_schema(frame: "DataFrame") -> pa.Schema:
    return frame.limit(0).toArrow().schema


def _check_types(frame: "DataFrame") -> None:
    for field in frame.schema:
        if not _is_carried(field.dataType):
            raise InputError(
                f"column {field.name!r} holds {field.dataType.simpleString()}, which would not come back "
                "from Parquet unchanged: cast or drop it, and join it back by id"
            )


def _is_carried(kind: Any) -> bool:
    from pyspark.sql import types

    if isinstance(kind, types.StructType):
        return bool(kind.fields) and all(_is_carried(field.dataType) for field in kind)
    if isinstance(kind, types.ArrayType):
        return _is_carried(kind.elementType)
    if isinstance(kind, types.MapType):
        return _is_carried(kind.keyType) and _is_carried(kind.valueType)
    plain = (types.NumericType, types.StringType, types.BinaryType, types.BooleanType, types.DateType)
    return isinstance(kind, (*plain, types.TimestampType, types.TimestampNTZType))


def _files_under(data: Any, output: Location) -> list[str]:
    """A DataFrame's files that the output could replace. Arrow may be unable to open any other store."""
    files = data.inputFiles() if hasattr(data, "inputFiles") else []
    prefix = "file:" if output.is_local else _spark_path(output)
    return [file for file in files if file.startswith(prefix)]


def _quoted(name: str) -> str:
    return "`{}`".format(name.replace("`", "``"))


def _spark_path(place: Location) -> str:
    return f"file://{place.path}" if place.is_local else place.label.replace("s3://", "s3a://", 1)
