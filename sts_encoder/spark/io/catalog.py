"""Inputs that Spark reads: DataFrames, tables and other schemes. Columns not compared stay in the JVM."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import DataType, NullType

from sts_encoder.errors import InputError
from sts_encoder.io import Location, ReadOptions, Source, TextColumns
from sts_encoder.io.parts import table_part
from sts_encoder.spark.io.parts import PartedTable, Rewrite, Written
from sts_encoder.spark.io.reader import read_with_spark
from sts_encoder.spark.runtime.cluster import Batches, Plan
from sts_encoder.spark.runtime.columns import Batch, beside, schema_of, values
from sts_encoder.spark.runtime.hadoop import canonical, literal_path, spark_path
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work

_ROW = "_sts_row"
_PARTITION_BITS = 33  # of monotonically_increasing_id


def refuse_overwriting(frame: DataFrame, output: Location) -> None:
    """Compares names alone, each in one spelling: the driver may have no keys for the files' store."""
    folder = canonical(output.uri)
    for file in frame.inputFiles():
        if f"{canonical(file)}/".startswith(f"{folder}/"):
            raise InputError(f"writing {output} would destroy the input {file}: choose another --output")


def collected(session: SparkSession, data: Any) -> pa.Table:
    """On the driver, for a small table."""
    frame, _ = read_with_spark(session, data, ReadOptions())
    parts = to_python(frame, frame.columns).gather(list)
    return pa.Table.from_batches(chain(*parts), arrow_schema(frame))


def arrow_schema(frame: DataFrame) -> pa.Schema:
    """A column that Arrow cannot carry has a stand-in type, which shows in any message about it."""
    return pa.schema(
        (each.name, _arrow_type(number, each.dataType)) for number, each in enumerate(frame.schema)
    )


def to_python(frame: DataFrame, columns: Sequence[str], more: Sequence[str] = ()) -> Plan:
    """Batches of these columns, whatever their names, and after them those that `more` names."""
    whole, names = arrow_schema(frame), list(dict.fromkeys([*columns, *more]))
    schema = pa.schema(map(whole.field, names))
    # mapInArrow trips over a dot in a name.
    chosen = _numbered(frame).select(*(f"c{frame.columns.index(name)}" for name in names))
    return Plan(chosen).each(lambda batch: batch.rename_columns(names).cast(schema))


@dataclass(frozen=True)
class FrameRows:
    """See `corpus.Rows`. `frame` is read from a copy, since a DataFrame may give other rows each time."""

    source: Source
    work: Work
    frame: DataFrame
    num_rows: int

    @classmethod
    def of(cls, frame: DataFrame, name: str, work: Work) -> Self:
        for each in frame.schema:
            if isinstance(each.dataType, NullType):
                raise InputError(f"column {each.name!r} holds void, which Parquet cannot: cast or drop it")
        place, names = work.new_place("copy"), frame.columns
        with work.progress.stage("read"):
            _numbered(frame).withColumn(_ROW, F.monotonically_increasing_id()).write.parquet(
                spark_path(place)
            )
            copy = work.session.read.parquet(literal_path(place)).toDF(*names, _ROW)
            partition = F.shiftright(_ROW, _PARTITION_BITS).cast("int")
            counts = {row[0]: row[1] for row in copy.groupBy(partition).count().collect()}
            starts = np.cumsum([0, *(counts.get(each, 0) for each in range(max(counts, default=0) + 1))])
            start = F.expr(f"array({', '.join(f'{each}L' for each in starts)})")[partition]
            copy = copy.withColumn(_ROW, start + F.col(_ROW) % (1 << _PARTITION_BITS))
        blank = table_part(name, arrow_schema(copy.drop(_ROW)).empty_table())
        return cls(Source(name, [blank]), work, copy, int(starts[-1]))

    def scan(self, columns: Sequence[str]) -> Plan:
        width = self.work.sizing.width(self.num_rows)
        frame = self.frame.repartitionByRange(width, _ROW)
        return to_python(frame, columns, [_ROW]).each(
            lambda rows: (rows.drop_columns(_ROW), values(rows, _ROW))
        )

    def check(self, text: TextColumns) -> None:
        """Each task finds a row that has each path and role, if it can, and those rows are checked."""
        if not self.num_rows or not (text.roles or set(text.columns) - set(self.frame.columns)):
            return
        sought = {
            replace(text, columns=(path,), roles=roles)
            for path in text.columns
            for roles in [(), *zip(text.roles)]
        }

        def examples(batches: Batches) -> list[pa.RecordBatch]:
            found, missing = list[pa.RecordBatch](), set(sought)
            for batch in filter(len, batches):
                found = found or [batch.take([0])]
                for each in list(missing):
                    if len(rows := pc.indices_nonzero(pc.binary_length(each.raw(batch)))):
                        found.append(batch.take(rows[:1]))
                        missing.remove(each)
            return found

        found = chain(*to_python(self.frame, text.stored(self.source.schema)).gather(examples))
        source = Source(self.source.name, [table_part(self.source.name, pa.Table.from_batches(found))])
        text.check(source)
        self.source.warnings += source.warnings

    def derive(self, stage: str, rewrite: Rewrite) -> "FrameRows":
        return FrameRows.of(self._rewritten(rewrite, stage, None), self.source.name, self.work)

    def write(self, rewrite: Rewrite, tables: dict[str, PartedTable], marks: Table | None = None) -> Written:
        written = Written()
        for name, table in tables.items():
            frame, folders = self._rewritten(rewrite, name, marks), dict(table.folders)
            if parquet := folders.pop("parquet", None):
                frame.write.parquet(spark_path(parquet))
            if folders:
                for field in filter(_is_stand_in, schema := arrow_schema(frame)):
                    raise InputError(f"column {field.name!r} can be written only as Parquet: cast or drop it")
                written += replace(table, folders=folders).write(to_python(frame, frame.columns), schema)
        return written

    def _rewritten(self, rewrite: Rewrite, name: str, marks: Table | None) -> DataFrame:
        """Python sees stand-ins for the columns that it does not read, and those are joined back by row."""
        read, mark_names = set(rewrite.columns), rewrite.marks.split()
        schema = pa.schema(
            each if each.name in read else each.with_type(_stand_in(number, "a column of the input"))
            for number, each in enumerate(self.source.schema)
        ).append(pa.field(_ROW, pa.int64()))
        made = rewrite.of_nothing(schema)[name].schema
        sent = [each for each in made if not _is_stand_in(each) and each.name != _ROW]

        def apply(batch: pa.RecordBatch) -> dict[str, Batch]:
            rows, given = values(batch, _ROW), beside(batch)
            columns = [given.get(each.name, pa.nulls(len(rows), each.type)) for each in schema]
            marked = schema_of(f"row {rewrite.marks}").empty_table()
            if marks_given:
                marked = pa.Table.from_struct_array(batch[_ROW + "_marks"].flatten()).sort_by("row")
            order = np.argsort(rows)
            in_order = pa.record_batch(columns, schema=schema).take(order)
            result = rewrite.apply(in_order, rows[order], marked)[name]
            # A table without the input's columns has a row for each of the input's, or follows its batch.
            numbers = rows[order] if len(result) == len(rows) else int(rows.min())
            numbers = result[_ROW] if _ROW in made.names else numbers
            return {f"made{number}": result[each.name] for number, each in enumerate(sent)} | {_ROW: numbers}

        frame, marks_given = self.frame, marks is not None
        if marks is not None:
            listed = F.collect_list(F.struct("row", *mark_names)).alias(_ROW + "_marks")
            by_row = marks.select(f"row {rewrite.marks}").groupBy(F.col("row").alias(_ROW)).agg(listed)
            frame = frame.join(by_row, _ROW, "left")
        plan = to_python(frame, rewrite.columns, [_ROW, _ROW + "_marks"][: 1 + marks_given]).each(apply)
        fields = [(f"made{number}", _plain(each.type)) for number, each in enumerate(sent)]
        result = plan.to_frame(pa.schema([*fields, (_ROW, pa.int64())]))
        result = result.withColumn("place", F.monotonically_increasing_id())
        if any(map(_is_stand_in, made)):
            result = result.join(_numbered(self.frame).withColumnRenamed(f"c{len(schema) - 1}", _ROW), _ROW)
        kept = [each for each in made if each.name != _ROW]
        columns = [
            each.type.field(0).name.partition(":")[0] if _is_stand_in(each) else f"made{sent.index(each)}"
            for each in kept
        ]
        return result.orderBy(_ROW, "place").select(*columns).toDF(*(each.name for each in kept))


def _numbered(frame: DataFrame) -> DataFrame:
    return frame.toDF(*(f"c{number}" for number in range(len(frame.columns))))


def _arrow_type(number: int, kind: DataType) -> pa.DataType:
    with suppress(PySparkException, TypeError, ValueError):
        if "interval" not in kind.simpleString():
            return to_arrow_type(kind, timezone="UTC") if _TAKES_TIMEZONE else to_arrow_type(kind)
    return _stand_in(number, kind.simpleString())


def _stand_in(number: int, what: str) -> pa.DataType:
    return pa.struct([(f"c{number}: in Spark, {what}", pa.bool_())])


def _is_stand_in(field: pa.Field) -> bool:
    return pa.types.is_struct(field.type) and ": in Spark, " in str(field.type)


def _plain(kind: pa.DataType) -> pa.DataType:
    return {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}.get(kind, kind)


_TAKES_TIMEZONE = "timezone" in (to_arrow_type.__kwdefaults__ or {})
