"""Gets this package and a model to executors that cannot see the driver's disk."""

import functools
import hashlib
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sts_encoder.encoder import Encoder
from sts_encoder.errors import InputError
from sts_encoder.machine import cache_folder
from sts_encoder.native import compiler
from sts_encoder.spark.session import PACKAGE

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_LEFT_OUT = {"__pycache__", "_bundled", "lib", "model", "training"}
_shipped: set[tuple[str, str]] = set()


@dataclass(frozen=True)
class ShippedModel:
    name: str

    def load(self) -> Encoder:
        """On an executor. Spark reuses its Python workers, and each loads a model once."""
        return _load_model(self.name)


def ship_code(session: "SparkSession") -> None:
    """The package with its compiled kernels, so executors need its dependencies but no compiler."""
    if not hasattr(session, "_jsc"):
        raise InputError("Spark Connect is not supported: use a classic session, or sts submit")
    _ship_once(session, "sts-encoder-code.zip", _zip_package, session.sparkContext.addPyFile)


def ship_model(session: "SparkSession", encoder: Encoder) -> ShippedModel:
    def zip_model(archive: zipfile.ZipFile) -> None:
        with tempfile.TemporaryDirectory() as folder:
            encoder.save(folder)
            for file in Path(folder).iterdir():
                archive.write(file, file.name)

    name = f"sts-encoder-model-{encoder.fingerprint}.zip"
    _ship_once(session, name, zip_model, session.sparkContext.addArchive)
    return ShippedModel(name)


def _ship_once(
    session: "SparkSession", name: str, fill: Callable[[zipfile.ZipFile], None], add: Callable[[str], None]
) -> None:
    application = session.sparkContext.applicationId
    if (application, name) not in _shipped:
        file = Path(_outbox().name, name)
        if not file.exists():
            with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
                fill(archive)
        add(str(file))
        _shipped.add((application, name))


@functools.cache
def _outbox() -> tempfile.TemporaryDirectory[str]:
    """Spark serves files from where they lie, so this lasts as long as the process."""
    return tempfile.TemporaryDirectory(prefix="sts-spark-")


@functools.cache
def code_digest() -> str:
    return hashlib.sha256(
        b"".join(file.read_bytes() for file in _package_files() if file.is_file())
    ).hexdigest()


def _package_files() -> list[Path]:
    return [
        file for file in sorted(PACKAGE.rglob("*")) if not _LEFT_OUT & set(file.relative_to(PACKAGE).parts)
    ]


def _zip_package(archive: zipfile.ZipFile) -> None:
    for file in _package_files():
        archive.write(file, file.relative_to(PACKAGE.parent))
    for library in _libraries():
        archive.write(library, f"{PACKAGE.name}/native/lib/{library.name}")


def _libraries() -> Iterator[Path]:
    """An installed package has them all; a checkout builds them into the cache."""
    if (PACKAGE / "_bundled").exists():
        return (PACKAGE / "native" / "lib").glob("*.so")
    return iter(compiler.compile_all(PACKAGE, cache_folder() / "kernels"))


@functools.lru_cache(maxsize=2)
def _load_model(name: str) -> Encoder:
    from pyspark import SparkFiles

    return Encoder.load(SparkFiles.get(name))
