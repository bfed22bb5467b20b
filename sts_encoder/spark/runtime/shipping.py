"""Gets this package, models and cells to executors that cannot see the driver's disk."""

import functools
import hashlib
import mmap
import pickle
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pyspark import cloudpickle
from pyspark.sql import SparkSession

from sts_encoder.machine import cache_folder
from sts_encoder.native import compiler
from sts_encoder.spark.runtime.session import PACKAGE

Value = TypeVar("Value")

_sent: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Shipped(Generic[Value]):
    """A value that executors fetch once. Its arrays are mapped, so a machine's workers share them."""

    place: str
    own: Value | None = None  # on the driver

    def get(self) -> Value:
        value: Value = self.own if self.own is not None else _load(self.place)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Shipped, (self.place,)


def ship(session: SparkSession, value: Value) -> Shipped[Value]:
    buffers: list[pickle.PickleBuffer] = []
    contents = [cloudpickle.dumps(value, 5, buffers.append), *(each.raw() for each in buffers)]
    digest = hashlib.sha256()
    for content in contents:
        digest.update(content)
    folder = Path(_served_folder().name, f"sts-{digest.hexdigest()[:24]}")
    if not folder.exists():
        folder.mkdir()
        for number, content in enumerate(contents):
            (folder / str(number)).write_bytes(content)
    return Shipped(
        _send(session, folder.name, folder, lambda: {each.name: each for each in folder.iterdir()}), value
    )


def on_executors(session: SparkSession, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`function` for a worker that may lack this package, or have another release of it.

    The copy that it gets is whole, since the user's own UDFs in that worker will import it too.
    """
    place, payload = (
        _send(session, f"sts-{code_digest()}", PACKAGE, _package_files),
        cloudpickle.dumps(function),
    )

    def run(argument: Any) -> Any:
        # Pickled by value, so it must name nothing of the package.
        import gc
        import importlib.util
        import sys

        from pyspark import SparkFiles

        folder = Path(SparkFiles.get(place))
        if getattr(sys.modules.get("sts_encoder"), "__path__", None) != [str(folder)]:
            for name in [name for name in sys.modules if name.partition(".")[0] == "sts_encoder"]:
                del sys.modules[name]
            spec: Any = importlib.util.spec_from_file_location("sts_encoder", folder / "__init__.py")
            sys.modules["sts_encoder"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules["sts_encoder"])
        known, function = len(sys.modules), pickle.loads(payload)
        if len(sys.modules) > known:
            gc.freeze()  # Spark collects garbage after each task, and would go through all that was imported.
        return function(argument)

    return run


def is_classic(session: SparkSession) -> bool:
    """Whether this process holds the driver's JVM, which a Spark Connect client does not."""
    return "connect" not in type(session).__module__


@functools.cache
def code_digest() -> str:
    """Of code and word lists. Weights are summed in their model.json, and libraries follow from the code."""
    derived = (".pyc", ".so", ".safetensors", ".onnx")
    files = [file for file in sorted(PACKAGE.rglob("*")) if file.is_file() and file.suffix not in derived]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:24]


def _send(session: SparkSession, name: str, folder: Path, files: Callable[[], dict[str, Path]]) -> str:
    """Returns what `SparkFiles.get` turns into the folder. It leaves an absolute path as it is."""
    if is_classic(session) and str(session.sparkContext.master).partition("[")[0] == "local":
        return str(folder)
    sent = _sent.setdefault(session.sparkContext if is_classic(session) else session, set())
    if name not in sent:
        archive = Path(_served_folder().name, f"{name}.zip")
        if not archive.exists():
            with zipfile.ZipFile(archive.with_suffix(".part"), "w", strict_timestamps=False) as zipped:
                for inner, file in files().items():
                    zipped.write(file, inner)
            shutil.move(archive.with_suffix(".part"), archive)
        if is_classic(session):
            session.sparkContext.addArchive(f"{archive}#{name}")
        else:
            session.addArtifacts(f"{archive}#{name}", archive=True)
        sent.add(name)
    return name


@functools.cache
def _served_folder() -> tempfile.TemporaryDirectory[str]:
    """Spark serves files from where they lie, so this lasts as long as the process."""
    return tempfile.TemporaryDirectory(prefix="sts-spark-")


def _package_files() -> dict[str, Path]:
    """With the compiled kernels, so that executors need no compiler."""
    files = (file for file in PACKAGE.rglob("*") if file.is_file() and file.parent.name != "__pycache__")
    return {file.relative_to(PACKAGE).as_posix(): file for file in files} | {
        f"native/lib/{library.name}": library for library in _built_libraries()
    }


def _built_libraries() -> Iterator[Path]:
    """An installed package has them all; a checkout builds them into the cache."""
    if not (PACKAGE / "_bundled").exists():
        yield from compiler.compile_all(PACKAGE, cache_folder() / "kernels")


@functools.lru_cache(maxsize=4)
def _load(place: str) -> Any:
    from pyspark import SparkFiles

    def mapped(file: Path) -> Any:
        with file.open("rb") as stream:
            return (
                mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY) if file.stat().st_size else bytearray()
            )

    pickled, *buffers = sorted(Path(SparkFiles.get(place)).iterdir(), key=lambda file: int(file.name))
    return pickle.loads(pickled.read_bytes(), buffers=map(mapped, buffers))
