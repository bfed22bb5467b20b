"""A corpus as tasks see it: numbered rows that each have one text and one id, whoever reads them."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from sts_encoder.errors import InputError
from sts_encoder.io import Corpus, Location, ReadOptions, Source, TextColumns, no_rows
from sts_encoder.io.parts import table_part
from sts_encoder.io.paths import columns_of, values_of
from sts_encoder.pipeline.order import comparable
from sts_encoder.spark.io.catalog import FrameRows, refuse_overwriting
from sts_encoder.spark.io.inputs import Input, copy_rows
from sts_encoder.spark.io.parts import PartedTable, Rewrite, Written
from sts_encoder.spark.io.reader import read_with_spark
from sts_encoder.spark.runtime.cluster import Plan
from sts_encoder.spark.runtime.columns import Batch, array, from_bytes, to_bytes
from sts_encoder.spark.runtime.hadoop import is_hadoop, literal_path, needs_spark
from sts_encoder.spark.runtime.stream import SparkStream
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work
from sts_encoder.text.normalise import hash_texts

_HASH = np.dtype([("hash", np.uint64)])


class Rows(Protocol):
    """An input's rows, numbered from 0. `source` has their schema and warnings, and is for the driver."""

    @property
    def source(self) -> Source: ...

    @property
    def num_rows(self) -> int: ...

    def scan(self, columns: Sequence[str]) -> Plan:
        """Gives batches of these columns, each with its row numbers."""

    def check(self, text: TextColumns) -> None:
        """Refuses a path or a role that no row has."""

    def write(self, rewrite: Rewrite, tables: dict[str, PartedTable], marks: Table | None = None) -> Written:
        """Writes what `rewrite` makes of the rows, in their order."""

    def derive(self, stage: str, rewrite: Rewrite) -> "Rows":
        """The rows that `rewrite` makes under the name `stage`."""


@dataclass(frozen=True)
class Unread:
    """An input that is not read yet. Spark reads a `frame`, and Arrow the `files`."""

    name: str
    frame: Any = None
    files: Input | None = None
    parsed: Source | None = None  # what there is to say of the files that became the frame

    @classmethod
    def of(
        cls, data: Any, options: ReadOptions, expected: Sequence[str], session: Callable[[], SparkSession]
    ) -> Self:
        if needs_spark(data):
            frame, parsed = read_with_spark(session(), data, options, expected)
            return cls(data if isinstance(data, str) else "the DataFrame", frame, parsed=parsed)
        files = Input.of(data, options, expected)
        return cls(files.source.name, files=files)

    @property
    def stem(self) -> str:
        return self.files.source.stem if self.files else self.name.rstrip("/").rpartition("/")[2]

    def protected(self, output: Location) -> Source | None:
        """For `OutputFolder`, which must not replace it. A DataFrame's files are checked here."""
        if self.files is not None:
            return self.files.source
        refuse_overwriting(self.frame, output)
        return None

    def open(self, work: Work) -> Rows:
        if self.files is None:
            return self._as_frame(self.frame, self.parsed, work)
        if not is_hadoop(work.root):
            return self.files.open(work)
        # Only Spark's writer reaches the output, so the rows become a DataFrame.
        if rows := self.files.in_place(work):
            source, schema = rows.source, rows.source.schema
            frame = rows.scan(schema.names).each(lambda numbered: numbered[0]).to_frame(schema)
        else:
            source, copy = self.files.on_driver(), work.new_place("copy") / "rows.parquet"
            copy_rows(source, copy)
            frame = work.session.read.parquet(literal_path(copy))
        return self._as_frame(frame, source, work)

    def _as_frame(self, frame: Any, source: Source | None, work: Work) -> Rows:
        opened = FrameRows.of(frame, self.name, work)
        if source is not None:
            opened.source.warnings, opened.source._rejects = source.warnings, source._rejects
        return opened


@dataclass(frozen=True)
class Fields:
    """How a batch of rows gives its texts and ids."""

    text: TextColumns
    id_column: str | None
    id_type: pa.DataType
    columns: tuple[str, ...]

    @classmethod
    def of(cls, rows: Rows, columns: Corpus) -> Self:
        """`columns` is the corpus that `without_rows(rows)` opens as."""
        stored = columns.stored_text_columns
        ids = columns_of(columns.source.schema, [columns.id_column] if columns.id_column else [])
        rows.source.require(stored, any_key=True)
        rows.source.require(ids)
        return cls(columns.text, columns.id_column, columns.ids.type, (*stored, *ids))

    def ids(self, batch: Batch, numbers: np.ndarray) -> pa.Array:
        return (
            pa.array(numbers)
            if self.id_column is None
            else pa.chunked_array(values_of(batch, self.id_column)).combine_chunks().cast(self.id_type)
        )

    def checked_ids(self, batch: Batch, numbers: np.ndarray) -> pa.Array:
        """As bytes. Refuses a null or empty one."""
        ids = comparable(self.ids(batch, numbers))
        missing = pc.is_null(ids, nan_is_null=True)
        if pa.types.is_large_string(ids.type):
            missing = pc.or_kleene(missing, pc.equal(ids, ""))
        if missing.true_count:
            raise self._bad_ids(f"is null or empty in row {numbers[np.asarray(missing)].min()}")
        return to_bytes(ids)

    def refuse_repeats(self, ids: Table, work: Work) -> None:
        """`ids` has each `row` and its `id`."""

        def hashes(batch: Batch) -> np.ndarray:
            return hash_texts(array(batch, "id").view(pa.large_string())).view(_HASH)

        def repeats(part: list[np.ndarray]) -> list[int]:
            return [int((np.diff(np.sort(part[0]["hash"])) == 0).sum())]

        def run(_: Location) -> None:
            # Their hashes are far cheaper to regroup, and seldom repeat.
            parts = SparkStream(ids.scan("id").each(hashes), work, len(ids.parts)).regroup(
                "hash", _HASH, ids.rows
            )
            if not parts.map(repeats).fold(int, operator.add):
                return
            counts = ids.select("id").groupBy("id").count()
            for first in counts.where("count > 1").orderBy("id").take(1):
                rows = ids.select("id row").where(F.col("id") == F.lit(first.id)).orderBy("row").take(2)
                repeated = from_bytes(pa.table({"id": [bytes(first.id)]}), "id", self.id_type)[0].as_py()
                raise self._bad_ids(
                    f"has the repeated id {repeated!r}, in rows {rows[0].row} and {rows[1].row}"
                )

        if self.id_column is not None:
            work.remember("ids", run)

    def save_ids(self, rows: Rows, work: Work) -> Table:
        """Each `row` and its `id`, checked."""
        plan = rows.scan(self.columns[-1:]).each(lambda each: {"row": each[1], "id": self.checked_ids(*each)})
        self.refuse_repeats(ids := work.save("ids", plan, "row id"), work)
        return ids

    def _bad_ids(self, problem: str) -> InputError:
        return InputError(
            f"the id column {self.id_column!r} {problem}, counted from 0; give every row an id of its own, "
            "name another column with --id-column, or number the rows with --row-ids"
        )


def without_rows(rows: Rows) -> Source:
    """For the functions that choose columns, which would otherwise read every id on the driver."""
    return Source(rows.source.name, [table_part(rows.source.name, pa.table(no_rows(rows.source.schema)))])
