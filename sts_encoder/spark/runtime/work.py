"""The hidden folder beside an output, where each stage leaves a table for later stages, or for a rerun."""

import hashlib
import itertools
import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from sts_encoder.errors import InputError, RunError
from sts_encoder.progress import Progress
from sts_encoder.spark.runtime.cluster import Plan, Sizing, in_tables, task_number
from sts_encoder.spark.runtime.columns import Columns, conformed, schema_of
from sts_encoder.spark.runtime.hadoop import is_hadoop, literal_path, spark_path
from sts_encoder.spark.runtime.parts import part_writer
from sts_encoder.spark.runtime.session import SparkError, spark_failures
from sts_encoder.spark.runtime.table import KEYS, Table
from sts_encoder.store.disk import WriteError
from sts_encoder.store.locations import Location
from sts_encoder.store.markers import STAGING_SUFFIX
from sts_encoder.store.remote import delete_file, erase, touch, writing_file

WORK_FORMAT_VERSION = 4
# The first file to go, so that a half-erased folder is never taken for finished stages.
_INTACT = "intact"
_BATCH_BYTES = 8 << 20

Result = TypeVar("Result")


@dataclass
class Work:
    """Stages come in a fixed order, so a rerun knows each by its name and how often that came before."""

    session: SparkSession
    root: Location
    progress: Progress
    samples: dict[tuple[str, int], Table] = field(default_factory=dict)
    _names: dict[str, Iterator[int]] = field(default_factory=dict)

    @cached_property
    def sizing(self) -> Sizing:
        """A rerun keeps the first run's, whatever cluster it gets."""
        return Sizing(**self.remember("sizing", lambda _: asdict(Sizing.of(self.session)), timed=False))

    def new_place(self, stage: str) -> Location:
        return self.root / f"{stage}-{next(self._names.setdefault(stage, itertools.count()))}"

    def remember(self, stage: str, run: Callable[[Location], Result], timed: bool = True) -> Result:
        """The JSON value that `run` gives, or gave in an earlier run. It may fill the folder that it gets."""
        return self._remember(stage, self.new_place(stage), run, timed)

    def save(self, stage: str, rows: Plan | DataFrame, names: str) -> Table:
        place, schema = self.new_place(stage), schema_of(names)
        plan = rows if isinstance(rows, Plan) else Plan(rows.select(*names.split()))

        def run(place: Location) -> dict[str, Any]:
            if is_hadoop(place):
                (plan.to_frame(schema) if rows is plan else plan.frame).write.parquet(spark_path(place))
                size = "sum(octet_length(text))" if "text" in schema.names else "NULL"
                saved = self.session.read.parquet(literal_path(place))
                sizes = [_Part(*saved.selectExpr("count(*)", f"coalesce({size}, 0)").collect()[0])]
            else:
                touch(place / "_started")
                sizes = plan.gather(partial(_write_part, place, schema))
            return _described(place, sizes)

        return Table(self.session, place, schema, **self._remember(stage, place, run, True))

    def put(self, stage: str, parts: Iterable[Columns], names: str) -> Table:
        """Saves rows that the driver has."""
        place, schema = self.new_place(stage), schema_of(names)
        erase(place)
        touch(place / "_started")
        sizes = [_write_part(place, schema, iter([part]), number) for number, part in enumerate(parts)]
        return Table(self.session, place, schema, **_described(place, sizes))

    def _remember(
        self, stage: str, place: Location, run: Callable[[Location], Result], timed: bool
    ) -> Result:
        note = place.sibling(f"{place.name}.done")
        if note.exists():
            if timed:
                self.progress.log(f"{stage}: finished by an earlier run")
        else:
            erase(place)
            with self.progress.stage(stage) if timed else nullcontext():
                content = {"result": run(place), "parts": parts_of(place)}
            with writing_file(note) as file:
                file.write_text(json.dumps(content))
        result: Result = _read_note(note)["result"]
        return result


@contextmanager
def work_folder(
    session: SparkSession, output: Location, progress: Progress, identity: Any = None
) -> Iterator[Work]:
    """The work of runs with this `identity`, a JSON value. With None, nothing is reused or left for reuse.

    Work is erased when the run succeeds or is refused, and stays when it is stopped or Spark fails.
    """
    home = _home_of(output)
    described = json.dumps([WORK_FORMAT_VERSION, identity or uuid.uuid4().hex], sort_keys=True)
    root = home / hashlib.sha256(described.encode()).hexdigest()[:16]
    if not _is_intact(root):
        _erase(home)
    touch(root / _INTACT)
    is_worth_keeping = False
    try:
        with spark_failures():
            yield Work(session, root, progress)
    except BaseException as error:
        is_refusal = isinstance(error, InputError | RunError) and not isinstance(
            error, SparkError | WriteError
        )
        is_worth_keeping = identity is not None and not is_refusal
        if is_worth_keeping and isinstance(error, SparkError):
            raise SparkError(
                f"{error}; the same command resumes from {home}, unless you delete it"
            ) from error
        raise
    finally:
        if not is_worth_keeping:
            _erase(home)


def parts_of(folder: Location) -> dict[str, int]:
    """The size of each data file, in the order of the names."""
    files = (each for each in folder.children() if each.is_file and each.base_name[0] not in "._")
    return dict(sorted((each.base_name, each.size) for each in files))


def require_shared(folder: Location) -> None:
    """In a task, which would otherwise write to a disk of its own."""
    if folder.is_local and not folder.exists():
        raise InputError(
            f"an executor cannot see {folder}: choose an --output on storage that all machines share"
        )


class _Part(NamedTuple):
    """`bounds` are its lowest and its highest key, if it has any."""

    rows: int
    text_bytes: int
    bounds: tuple[int, ...] = ()


def _described(place: Location, parts: Sequence[_Part]) -> dict[str, Any]:
    bounds = [bound for part in parts for bound in part.bounds]
    is_ordered = all(high < low for high, low in zip(bounds[1::2], bounds[2::2], strict=False))
    return {
        "rows": sum(part.rows for part in parts),
        "text_bytes": sum(part.text_bytes for part in parts),
        "parts": parts_of(place),
        "starts": bounds[::2] if is_ordered and not is_hadoop(place) else [],
    }


def _write_part(
    place: Location, schema: pa.Schema, batches: Iterator[Columns], number: int | None = None
) -> _Part:
    """The file appears whole, so Spark may retry any task."""
    tables = in_tables((conformed(each, schema) for each in batches), _BATCH_BYTES)
    count, text_bytes, keys = 0, 0, list[int]()
    if (first := next(tables, None)) is not None:
        require_shared(place)
        name = f"part-{task_number() if number is None else number:06}"
        with writing_file(place / name) as file, part_writer(place, file, schema) as writer:
            for table in itertools.chain([first], tables):
                writer.write_table(
                    table.combine_chunks(), max(1, 2 * len(table) * _BATCH_BYTES // max(table.nbytes, 1))
                )
                count += len(table)
                if "text" in schema.names:
                    text_bytes += pc.sum(pc.binary_length(table["text"]), min_count=0).as_py()
                if schema.names[0] in KEYS:
                    keys += pc.min_max(table[0]).as_py().values()
    return _Part(count, text_bytes, (min(keys), max(keys)) if keys else ())


def _read_note(note: Location) -> Any:
    with note.open() as stream:
        return json.loads(stream.read())


def _is_intact(root: Location) -> bool:
    """Whether an earlier run left this folder, and every stage that it finished still has all its parts."""
    notes = (each.base_name for each in root.children() if each.base_name.endswith(".done"))
    try:
        return (root / _INTACT).exists() and all(
            _read_note(root / name)["parts"] == parts_of(root / name.removesuffix(".done")) for name in notes
        )
    except (ValueError, LookupError, TypeError):
        return False


def _home_of(output: Location) -> Location:
    if not output.is_local:
        # Inside it, since keys may be good for the output alone. Publishing passes over such a name.
        return output / f".work{STAGING_SUFFIX}"
    output = Location.of(Path(output.path).resolve())
    if Path(output.path).is_mount():
        raise InputError(f"Spark works beside {output}, a mount point: name a folder in it as --output")
    return output.sibling(f".{output.name}.sts-work")


def _erase(home: Location) -> None:
    with suppress(OSError):
        for run in home.children():
            delete_file(home / run.base_name / _INTACT)
        erase(home)
