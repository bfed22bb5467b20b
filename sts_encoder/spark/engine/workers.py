"""`--state` on Spark. The driver keeps the state and the order, and the cluster does the heavy steps."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.numpy
from pyspark.sql import SparkSession

from sts_encoder import state
from sts_encoder.errors import InputError
from sts_encoder.io import Location, open_source
from sts_encoder.match.verifier import TextPairs
from sts_encoder.native import string_buffers
from sts_encoder.neighbours import Join, Pairs, Rows, exact_nearest
from sts_encoder.neighbours.join import Passes
from sts_encoder.pipeline.engine import Engine, Output
from sts_encoder.pipeline.job import Job
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.workers import Arrays, Workers
from sts_encoder.progress import Progress
from sts_encoder.spark.engine.join import self_join
from sts_encoder.spark.io.corpus import Unread
from sts_encoder.spark.runtime.cluster import numbered_tasks
from sts_encoder.spark.runtime.columns import as_pairs, packed, values
from sts_encoder.spark.runtime.hadoop import needs_spark, spark_path
from sts_encoder.spark.runtime.shipping import ship
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work, require_shared, work_folder
from sts_encoder.state.rules import refuse_unsupported
from sts_encoder.store.remote import touch, writing_file


@contextmanager
def open_night(
    job: Job, session: Callable[[], SparkSession], progress: Progress
) -> Iterator[tuple[Engine, Output]]:
    """What Spark reads goes to Parquet first, from which the driver streams it like any file."""
    refuse_unsupported(job)
    names = [name for name in ("data", "embeddings") if needs_spark(getattr(job, name))]
    given = {name: Unread.of(getattr(job, name), job.reading, (), session) for name in names}
    if (path := job.destination.output) is None:
        data = given.get("data") or Unread.of(job.data, job.reading, (), session)
        # Stdin can be read only once.
        job = replace(job, data=data.files.source) if data.files and not data.files.files else job
        path = f"{data.stem}-dedup"
    if needs_spark(path):
        raise InputError(
            f"with --state the driver writes the output, and cannot open {path}: name a shared disk, "
            "or an s3, gs, abfs or hdfs URI"
        )
    job, output = replace(job, destination=replace(job.destination, output=path)), Location.of(path)
    for each in given.values():
        each.protected(output)
    with work_folder(session(), output, progress) as work:
        copies: dict[str, Any] = {}
        for name, each in given.items():
            # Spark names its parts in the order of the partitions.
            with progress.stage("read"):
                each.frame.write.parquet(spark_path(copy := work.new_place("copy")))
            source = copies[name] = open_source(copy)
            source.name, source.location, source.files = each.name, None, ()
        with state.open_night(replace(job, **copies), progress, SparkWorkers(work)) as opened:
            yield opened


@dataclass(frozen=True)
class SparkWorkers(Workers):
    """What they are given and what they give back pass through the work folder, a piece at a time."""

    work: Work

    def encode(
        self, texts: TextSet, work: Callable[[pa.Array], Arrays], store: Callable[[int, Arrays], None]
    ) -> Iterable[int]:
        shipped, start = ship(self.work.session, work), 0
        pieces = (_text_arrays(texts.texts(numbers)) for numbers in texts.batches())
        for made in self._map(lambda piece: shipped.get()(_texts(piece)), pieces):
            store(start, made)
            yield (count := len(next(iter(made.values()))))
            start += count

    def self_join(
        self,
        rows: Rows,
        threshold: float,
        exact: bool,
        most_pairs: int,
        passes: Passes | None,
        progress: Progress,
    ) -> Join:
        def parts() -> Iterator[dict[str, object]]:
            for numbers in np.array_split(np.arange(len(rows)), self.work.sizing.width(len(rows))):
                some = rows.take(numbers)
                yield {"node": numbers, "hash": some.hashes, "key": some.keys, "vector": packed(some.vectors)}

        def verified(proposed: Table) -> Pairs:
            pairs = as_pairs(proposed.read("a b score"))
            return pairs.take(passes(pairs)) if passes else pairs

        texts = self.work.put("join", parts(), "node hash key vector")
        found, plan = self_join(texts, threshold, exact, most_pairs, verified if passes else None, self.work)
        table = found.read("a b score")
        dense = np.sort(values(table.filter(table["b"].is_null()), "a"))
        return Join(as_pairs(table.drop_null()).undirected(), dense, plan)

    def nearest(self, pieces: Iterable[tuple[Rows, Rows]], threshold: float, k: int) -> Iterable[Pairs]:
        def arrays(piece: tuple[Rows, Rows]) -> Arrays:
            return {f"{name}{side}": each for side in (0, 1) for name, each in vars(piece[side]).items()}

        def run(piece: Arrays) -> Arrays:
            sides = (
                Rows(*(piece[f"{name}{side}"] for name in ("vectors", "keys", "hashes"))) for side in (0, 1)
            )
            return vars(exact_nearest(next(sides), next(sides), threshold, k))

        return (Pairs(**done) for done in self._map(run, map(arrays, pieces)))

    def ask(
        self,
        batches: Iterable[Pairs],
        with_texts: Callable[[Pairs], TextPairs],
        method: Callable[[TextPairs], np.ndarray],
    ) -> Iterable[np.ndarray]:
        shipped = ship(self.work.session, method)

        def run(piece: Arrays) -> Arrays:
            return {
                "strength": shipped.get()(TextPairs(_texts(piece), piece["a"], piece["b"], piece["score"]))
            }

        pieces = (
            _text_arrays(each.texts) | {"a": each.a, "b": each.b, "score": each.score}
            for each in map(with_texts, batches)
        )
        return (done["strength"] for done in self._map(run, pieces))

    def _map(self, run: Callable[[Arrays], Arrays], pieces: Iterable[Arrays]) -> Iterator[Arrays]:
        """A lone piece is not worth a job."""
        place, pieces = self.work.new_place("pieces"), iter(pieces)
        first, second = next(pieces, None), next(pieces, None)
        if first is None or second is None:
            yield from () if first is None else [run(first)]
            return
        touch(place / "_started")
        count = sum(_save(place / str(n), piece) for n, piece in enumerate(chain([first, second], pieces)))
        numbered_tasks(self.work.session, count).gather(partial(_run_pieces, run, place))
        yield from (_load(place / f"{number}.done") for number in range(count))


def _run_pieces(run: Callable[[Arrays], Arrays], place: Location, numbers: Iterable[int]) -> None:
    require_shared(place)
    for number in numbers:
        _save(place / f"{number}.done", run(_load(place / str(number))))


def _save(file: Location, arrays: Arrays) -> int:
    with writing_file(file) as path:
        safetensors.numpy.save_file({name: np.ascontiguousarray(each) for name, each in arrays.items()}, path)
    return 1


def _load(file: Location) -> Arrays:
    with file.open() as stream:
        return safetensors.numpy.load(stream.read())


def _text_arrays(texts: pa.Array) -> Arrays:
    data, offsets = string_buffers(texts)
    return {"data": data[offsets[0] : offsets[-1]], "offsets": offsets - offsets[0]}


def _texts(piece: Arrays) -> pa.Array:
    return pa.LargeStringArray.from_buffers(
        len(piece["offsets"]) - 1, *map(pa.py_buffer, (piece["offsets"], piece["data"]))
    )
