"""A stage's result, in parts: Arrow files that tasks map, or Parquet where only Spark can open them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from sts_encoder.pipeline.texts import spans_of
from sts_encoder.spark.runtime.cluster import Batches, Plan, in_tables, numbered_tasks, stacked
from sts_encoder.spark.runtime.columns import Batch, beside, schema_of, values
from sts_encoder.spark.runtime.hadoop import is_hadoop, literal_path
from sts_encoder.spark.runtime.parts import Saved, read_part
from sts_encoder.spark.runtime.shuffle import Kinds, Side, by_range, shuffled
from sts_encoder.store.locations import Location

KEYS = ("rank", "node")
_MARK_BYTES, _JOINED_BYTES = 64 << 20, 8 << 20


@dataclass(frozen=True)
class Table:
    """A saved stage. `parts` holds the size of each file, by name, and `text_bytes` that of its `text`.

    If its first column is one of `KEYS`, and the parts hold rising ranges of that, `starts` are their lowest.
    """

    session: SparkSession
    place: Location
    schema: pa.Schema
    rows: int
    text_bytes: int
    parts: dict[str, int]
    starts: list[int]

    @property
    def size(self) -> int:
        return sum(self.parts.values())

    @property
    def files(self) -> list[Location]:
        return [self.place / name for name in self.parts]

    def select(self, names: str) -> DataFrame:
        if not is_hadoop(self.place):
            is_wide = {"text", "vector", "embedding"} & {*names.split()}
            return self.scan(names, self.size if is_wide else 16 * self.rows).to_frame(names)
        reader = self.session.read.schema(from_arrow_schema(self.schema))
        return reader.parquet(literal_path(self.place)).select(*names.split())

    def scan(self, names: str, planned_size: int = 0) -> Plan:
        """For rows that go straight to Python, which then reads them without a detour through the JVM."""
        if is_hadoop(self.place):
            return Plan(self.select(names))
        files = self.files
        return self._numbers(planned_size).map(
            lambda numbers: (each for number in numbers for each in read_part(files[number], names))
        )

    def side(self, names: str, keys: str, blocks: Callable[[Batch], np.ndarray]) -> Side:
        """For a shuffle that most rows are in order for. See `Saved`; the parts must be Arrow files."""
        return Side(self._numbers(), names, blocks, Saved(self.files, names, keys, blocks))

    def in_one_task(self, names: str) -> Plan:
        if is_hadoop(self.place):
            return Plan(self.select(names).repartition(1))
        files = self.files
        return numbered_tasks(self.session, 1).map(
            lambda task: (each for _ in task for file in files for each in read_part(file, names))
        )

    def batches(self, names: str) -> Batches:
        """On the driver, a part after the other."""
        return itertools.chain.from_iterable(read_part(file, names) for file in self.files)

    def read(self, names: str) -> pa.Table:
        return next(in_tables(self.batches(names)), schema_of(names).empty_table())

    def followed_by(self, other: "Table") -> "Table":
        """For reading the columns that both have. They lie in one work folder, which tasks can open."""
        parts = {
            f"{each.place.name}/{name}": size for each in (self, other) for name, size in each.parts.items()
        }
        names = [name for name in self.schema.names if name in other.schema.names]
        rows, text_bytes = self.rows + other.rows, self.text_bytes + other.text_bytes
        return Table(
            self.session, self.place.sibling(""), schema_of(" ".join(names)), rows, text_bytes, parts, []
        )

    def joined(
        self, names: str, marks: Sequence[Plan | Side], columns: str, on: str, *, keep_all: bool = False
    ) -> Plan:
        """The `columns` of each mark, beside the key and `names` of the row whose key is the mark's `on`.

        Where the keys rise, the marks go to the parts, which stay where they are. With `keep_all`, each row
        comes once, with any one of its marks or with nulls. Marks that are a `Side` name their parts.
        """
        key = self.schema.names[0]
        if not self.starts:
            plans = [each for each in marks if isinstance(each, Plan)]
            assert len(plans) == len(marks), "only a table whose keys rise has parts to name"
            keyed = stacked(plans, columns)
            keyed = (keyed.dropDuplicates([on]) if keep_all else keyed).withColumn(key, F.col(on))
            keyed = keyed if is_hadoop(self.place) else keyed.hint("merge")  # Spark cannot know their size
            return Plan(self.select(f"{key} {names}").join(keyed, key, "left" if keep_all else "inner"))
        files, no_marks = self.files, schema_of(columns).empty_table()

        def merge(blocks: Iterator[tuple[int, Kinds]]) -> Iterator[Batch]:
            for part, kinds in blocks:
                batches = (batch for _, some in kinds for batch in some)
                tables = [next(in_tables(batches), no_marks)] if keep_all else in_tables(batches, _MARK_BYTES)
                for some in (table.sort_by(on).combine_chunks() for table in tables):
                    for rows in read_part(files[part], f"{key} {names}"):
                        yield from _merged(rows, some, values(some, on), keep_all)

        by_part = by_range(on, np.array(self.starts))
        sides = {
            kind: each if isinstance(each, Side) else Side(each, columns, by_part)
            for kind, each in enumerate(marks)
        }
        merged = shuffled(sides, len(files), with_all=keep_all).map(merge)
        return merged.map(lambda batches: in_tables(batches, _JOINED_BYTES // 8))

    def among(
        self, names: str, marks: Sequence[Plan], columns: str, on: str, *, others: bool = False
    ) -> Plan:
        """Once, each row that has a mark, or else the `others`."""
        every = self.joined(names, marks, columns, on, keep_all=True)
        return every.each(lambda rows: rows.filter(rows[on].is_null() if others else rows[on].is_valid()))

    def _numbers(self, planned_size: int = 0) -> Plan:
        """A task for each part, which gets its number."""
        count = len(self.parts)
        return numbered_tasks(self.session, count or 1, planned_size).map(
            lambda some: (each for each in some if each < count)
        )


def _merged(rows: pa.RecordBatch, marks: pa.Table, wanted: np.ndarray, keep_all: bool) -> Iterator[Batch]:
    """The key comes first in `rows`. `wanted` are the marks' keys, which rise."""
    firsts, ends = (np.searchsorted(wanted, np.asarray(rows[0]), side) for side in ("left", "right"))
    if keep_all:
        yield pa.table(beside(marks.take(pa.array(firsts, mask=firsts == ends))) | beside(rows))
        return
    counts, sizes = ends - firsts, np.full(len(rows), marks.nbytes // len(marks))
    own = np.arange(len(rows)).repeat(counts)
    theirs = np.arange(len(own)) + (ends - counts.cumsum()).repeat(counts)
    for name in {"text", "vector"} & {*rows.schema.names}:
        sizes += np.asarray(pc.binary_length(rows[name]).fill_null(0))
    for span in spans_of(sizes[own], _JOINED_BYTES):
        yield pa.table(beside(marks.take(theirs[span])) | beside(rows.take(own[span])))
