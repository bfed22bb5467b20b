"""Tables as tasks write them: folders with one part per task."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from sts_encoder.errors import InputError
from sts_encoder.io import Location, OutputFolder, Source, TableWriter
from sts_encoder.io.listing import would_read
from sts_encoder.io.locations import PathLike
from sts_encoder.progress import Progress
from sts_encoder.spark.cluster import Cluster, Step
from sts_encoder.spark.corpus import SplitCorpus
from sts_encoder.spark.mail import Inbox, Mail, note
from sts_encoder.spark.work import Work

# Every reader passes over a name that starts with an underscore.
TABLE_MARKER = "_table.json"


@dataclass(frozen=True)
class PartedTable:
    """`folders` maps each format in which the table is written to its folder in `work`."""

    work: Work
    folders: dict[str, str]
    raw_csv: bool = False

    @contextmanager
    def part(self, number: int, schema: pa.Schema) -> Iterator["PartWriter"]:
        with ExitStack() as stack:
            writers = []
            for kind, folder in self.folders.items():
                file = stack.enter_context(self.work.writing(f"{folder}/part-{number:06}.{kind}"))
                writers.append(stack.enter_context(TableWriter(file, schema, kind, raw_csv=self.raw_csv)))
            yield PartWriter(writers)

    def write(self, number: int, schema: pa.Schema, batches: Iterable[pa.Table | pa.RecordBatch]) -> int:
        """Returns the number of CSV cells that were escaped."""
        with self.part(number, schema) as writer:
            for batch in batches:
                writer.write(batch)
        return writer.escaped_cells


@dataclass(frozen=True)
class PartWriter:
    writers: Sequence[TableWriter]

    def write(self, rows: pa.Table | pa.RecordBatch) -> None:
        for writer in self.writers:
            writer.write(rows)

    @property
    def escaped_cells(self) -> int:
        return sum(writer.escaped_cells for writer in self.writers)


class TableFolder:
    """The output of a job whose result is one table: Spark's counterpart of `TableFile`."""

    def __init__(
        self,
        path: PathLike,
        kind: str,
        *,
        raw_csv: bool = False,
        overwrite: bool,
        inputs: Sequence[PathLike | None],
    ) -> None:
        self._folder = OutputFolder(path, marker=TABLE_MARKER, overwrite=overwrite, inputs=inputs)
        self.location, self._kind, self._raw_csv = self._folder.location, kind, raw_csv
        for place in map(Location.of, filter(None, inputs)):
            if would_read(place, self.location / f"part-0.{kind}"):
                raise InputError(
                    f"{self.location} lies in the input {place}, where the next run would read it: "
                    "choose an --output outside it"
                )

    def write(
        self,
        corpus: SplitCorpus,
        answer: Callable[[pa.Array, pa.Array], pa.RecordBatch | pa.Table],
        schema: pa.Schema,
        cluster: Cluster,
        work: Work,
    ) -> int:
        """Stages what `answer` gives for each batch of texts and ids. Returns the CSV cells escaped."""
        table = PartedTable(work, {self._kind: "output"}, self._raw_csv)
        step = Step(len(corpus), partial(_write_answers, corpus, answer, schema, table))
        return sum(each["escaped"] for each in cluster.run(step).notes())

    def publish(self, source: Source, work: Work, progress: Progress) -> None:
        save_rejects(source, work, "output/_rejects.csv")
        if source.rejects.num_rows:
            progress.warn(f"the skipped rows are in {self.location / '_rejects.csv'}")
        with work.writing(f"output/{TABLE_MARKER}") as file:
            file.write_text(json.dumps({"format": "sts-encoder/table", "format_version": 1}))
        self._folder.publish(work.place("output"))


def warn_of_escapes(cells: int, progress: Progress) -> None:
    if cells:
        progress.warn(f"{cells:,} CSV cells got a leading ' so that no spreadsheet runs them; see --raw-csv")


def save_rejects(source: Source, work: Work, name: str) -> None:
    if source.rejects.num_rows:
        with work.writing(name) as file:
            source.save_rejects(file)


def _write_answers(
    corpus: SplitCorpus,
    answer: Callable[[pa.Array, pa.Array], pa.RecordBatch | pa.Table],
    schema: pa.Schema,
    table: PartedTable,
    split: int,
    _: Inbox,
) -> Iterator[Mail]:
    steps = (step for texts, ids in corpus.texts(split) for step in in_steps(texts, ids))
    yield note(escaped=table.write(split, schema, (answer(*step) for step in steps)))


def in_steps(texts: pa.Array, ids: pa.Array, rows: int = 8192) -> Iterator[tuple[pa.Array, pa.Array]]:
    """A vector or a list of results is far larger than its text."""
    for start in range(0, len(texts), rows):
        yield texts.slice(start, rows), ids.slice(start, rows)
