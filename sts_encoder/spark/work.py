"""The hidden folder beside an output, where tasks leave what later stages, or a rerun, will read."""

import hashlib
import json
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from sts_encoder.errors import InputError, RunError
from sts_encoder.io import Location
from sts_encoder.io.staging import upload_file
from sts_encoder.progress import Progress
from sts_encoder.spark.session import SparkError

WORK_FORMAT_VERSION = 1
# The first file to go, so that a half-erased folder is never taken for finished stages.
_INTACT = "intact"

Result = TypeVar("Result")


@dataclass(frozen=True)
class Work:
    """A task writes the same bytes on every attempt, and a file appears whole, so Spark may retry any."""

    root: Location
    prefix: str = ""

    def __truediv__(self, name: str) -> "Work":
        return Work(self.root, f"{self.prefix}{name}/")

    def place(self, name: str) -> Location:
        return self.root / f"{self.prefix}{name}"

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yields a local path, which becomes the file `name` if the block ends without an error."""
        target = self.place(name)
        if not target.is_local:
            with tempfile.TemporaryDirectory() as scratch:
                yield Path(scratch, target.name)
                upload_file(Path(scratch, target.name), target)
            return
        if not self.root.exists():
            raise InputError(
                f"an executor cannot see {self.root}: choose an --output on storage that all machines share"
            )
        with tempfile.TemporaryDirectory(dir=self.root.path) as scratch:
            yield Path(scratch, target.name)
            Path(target.path).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, target.name).replace(target.path)

    def save(self, name: str, part: int, rows: pa.Table) -> None:
        with (
            self.writing(f"{name}/{part}.arrow") as file,
            pa.ipc.new_stream(str(file), rows.schema) as writer,
        ):
            writer.write_table(rows)

    def load(self, name: str, part: int = 0) -> pa.Table:
        """On a disk, columns that go unused are never read."""
        place = self.place(f"{name}/{part}.arrow")
        with pa.memory_map(place.path) if place.is_local else place.open() as file:
            return pa.ipc.open_stream(file).read_all()

    def remember(self, name: str, compute: Callable[[], Result]) -> Result:
        """The JSON value that `compute` gives, or gave in an earlier run."""
        if not self.place(f"{name}.done").exists():
            result = compute()
            with self.writing(f"{name}.done") as file:
                file.write_text(json.dumps(result))
        with self.place(f"{name}.done").open() as stream:
            stored: Result = json.loads(stream.read())
        return stored

    def stage(self, name: str, progress: Progress, run: Callable[[], Result]) -> Result:
        """Runs a stage, unless an earlier run finished it."""
        if self.place(f"{name}.done").exists():
            progress.log(f"{name}: finished by an earlier run")
            return self.remember(name, run)
        with progress.stage(name):
            return self.remember(name, run)

    def forget(self, *names: str) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                self.root.filesystem.delete_file(self.place(f"{name}.done").path)


@contextmanager
def work_folder(output: Location, identity: Any = None) -> Iterator[Work]:
    """The work of runs with this `identity`, a JSON value. With None, nothing is reused or left for reuse.

    Work is erased when the run succeeds or is refused, and stays when it is stopped or Spark fails.
    """
    home = _home_of(output)
    described = json.dumps([WORK_FORMAT_VERSION, identity or uuid.uuid4().hex], sort_keys=True)
    root = home / hashlib.sha256(described.encode()).hexdigest()[:16]
    if not (root / _INTACT).exists():
        _erase(home)
    home.filesystem.create_dir(root.path)
    home.filesystem.open_output_stream((root / _INTACT).path).close()
    is_worth_keeping = False
    try:
        yield Work(root)
    except BaseException as error:
        is_refusal = isinstance(error, InputError | RunError) and not isinstance(error, SparkError)
        is_worth_keeping = identity is not None and not is_refusal
        if is_worth_keeping and isinstance(error, SparkError):
            raise SparkError(
                f"{error}; the same command resumes from {home}, unless you delete it"
            ) from error
        raise
    finally:
        if not is_worth_keeping:
            _erase(home)


def _home_of(output: Location) -> Location:
    if output.is_local:
        output = Location.of(Path(output.path).resolve())
        if Path(output.path).is_mount():
            raise InputError(f"Spark works beside {output}, a mount point: name a folder in it as --output")
    elif "/" not in output.path:
        raise InputError(f"Spark works beside {output}, a whole bucket: name a folder in it as --output")
    return output.sibling(f".{output.name}.sts-work")


def _erase(home: Location) -> None:
    for run in home.children():
        with suppress(OSError):
            home.filesystem.delete_file(f"{run.path}/{_INTACT}")
    with suppress(OSError):
        home.filesystem.delete_dir(home.path)
