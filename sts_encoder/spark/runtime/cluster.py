"""Arrow UDFs over DataFrames, in the calls that Spark 3.5, Spark 4 and Spark Connect all have."""

import itertools
import math
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import itemgetter
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from sts_encoder.errors import InputError
from sts_encoder.spark.runtime.columns import Batch, Columns, beside, conformed, schema_of, values
from sts_encoder.spark.runtime.shipping import is_classic, on_executors

ROWS_PER_TASK = 250_000
_BATCH_BYTES = 16 << 20

Result = TypeVar("Result")
Batches = Iterator[pa.RecordBatch]
Step = Callable[[Iterator[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Sizing:
    """How work is cut into tasks. The limits on bytes and pairs follow the limit on rows."""

    cores: int
    rows_per_task: int

    @classmethod
    def of(cls, session: SparkSession) -> Self:
        rows = str(session.conf.get("spark.sts.rowsPerTask", str(ROWS_PER_TASK)))
        if not rows.isdecimal() or not int(rows):
            raise InputError(f"spark.sts.rowsPerTask is {rows!r}: give a whole number above 0")
        if is_classic(session):
            return cls(session.sparkContext.defaultParallelism, int(rows))
        # A range is cut into as many partitions as the cluster has cores.
        parts = session.range(1 << 16).selectExpr("spark_partition_id()").distinct().count()
        return cls(parts, int(rows))

    @property
    def pairs_per_task(self) -> int:
        return 8 * self.rows_per_task

    @property
    def bytes_per_task(self) -> int:
        return 512 * self.rows_per_task

    def width(self, rows: int, size: float = 0) -> int:
        """Tasks for so many rows, which hold `size` bytes: enough to fit, and to keep all cores busy."""
        load = max(rows / self.rows_per_task, size / self.bytes_per_task)
        if load <= self.cores:
            return max(1, min(self.cores, math.ceil(16 * load)))
        return self.cores * math.ceil(load / self.cores)


@dataclass(frozen=True)
class Plan:
    """A DataFrame, and what Python does to each partition. Steps that follow each other share a UDF."""

    frame: DataFrame
    step: Step = iter

    def map(self, step: Step) -> "Plan":
        first = self.step
        return Plan(self.frame, lambda batches: step(iter(first(batches))))

    def each(self, work: Callable[[Any], Any]) -> "Plan":
        return self.map(lambda batches: map(work, batches))

    def to_frame(self, names: str | pa.Schema) -> DataFrame:
        schema, step = schema_of(names), self.step

        def run(batches: Batches) -> Batches:
            for columns in step(batches):
                table = conformed(columns, schema)
                yield from table.to_batches(max(1, len(table) * _BATCH_BYTES // max(table.nbytes, 1)))

        kind = from_arrow_schema(schema, prefer_timestamp_ntz=True)
        return self.frame.mapInArrow(on_executors(self.frame.sparkSession, run), kind)

    def gather(self, task: Callable[[Iterator[Any]], Result]) -> list[Result]:
        """What `task` gives for each partition, in order. An InputError in any is raised here."""
        step = self.step

        def run(batches: Batches) -> Iterator[Columns]:
            try:
                result: Result | InputError = task(iter(step(batches)))
            except InputError as error:
                # Spark would run the task again, and then bury the message in a stack trace.
                result = error
            yield {"content": pa.array([pickle.dumps(result)])}

        results = [pickle.loads(row[0]) for row in Plan(self.frame, run).to_frame("content").collect()]
        for result in results:
            if isinstance(result, InputError):
                raise result
        return results


def numbered_tasks(session: SparkSession, count: int, size: int = 0) -> Plan:
    """Tasks that each get their number, and read `size` bytes in all, which the planner should know."""
    # It goes by the length of the range. Taking what the tasks read for small, it would broadcast it.
    step = max(1, size // (8 * count))
    frame = session.range(0, count * step, 1, count).where(f"id % {step} = 0")
    return Plan(
        frame, lambda batches: (number // step for each in batches for number in each["id"].to_pylist())
    )


def stacked(plans: Iterable[Plan], names: str) -> DataFrame:
    """These columns of all the plans' rows."""
    return reduce(lambda one, other: one.union(other), (each.to_frame(names) for each in plans))


def renamed(plan: Plan, **names: str) -> Plan:
    """Each keyword is a further name for a column."""
    return plan.each(lambda rows: beside(rows, **{new: rows[old] for new, old in names.items()}))


def runs(batches: Iterable[Batch], column: str) -> Iterator[tuple[int, Iterator[Batch]]]:
    """Each value of a sorted column, with a stream of its rows."""

    def pieces() -> Iterator[tuple[int, Batch]]:
        for batch in batches:
            keys = values(batch, column)
            starts = np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))
            for start, end in itertools.pairwise([*starts, len(keys)]):
                yield int(keys[start]), batch[start:end]

    return ((key, map(itemgetter(1), run)) for key, run in itertools.groupby(pieces(), itemgetter(0)))


def in_tables(batches: Iterable[Batch], size: float = math.inf) -> Iterator[pa.Table]:
    """Joins batches into tables of about `size` bytes, none of them empty."""
    held, total = [], 0
    for batch in filter(len, batches):
        held.append(pa.table(batch))
        total += batch.nbytes
        if total >= size:
            yield pa.concat_tables(held)
            held, total = [], 0
    if held:
        yield pa.concat_tables(held)


def task_number() -> int:
    from pyspark import TaskContext

    context = TaskContext.get()
    return context.partitionId() if context else 0
