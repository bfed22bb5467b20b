"""A state's files, on a disk or in a bucket."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
import xxhash

from sts_encoder.encoder import Encoder
from sts_encoder.errors import InputError
from sts_encoder.machine import map_on_threads, release_buffer
from sts_encoder.state.manifest import DATA_FILE, FORMAT, KIND, MODEL, Manifest, check_names, damaged
from sts_encoder.store.commit import OvertakenError
from sts_encoder.store.disk import naming
from sts_encoder.store.ledger import BucketLedger, Ledger, open_ledger
from sts_encoder.store.locations import Location, PathLike
from sts_encoder.store.locks import WAY_OUT, locked
from sts_encoder.store.manifest import ALTERED, size_of


class StateFolder:
    """Opens a folder by checking every byte of it. `manifest` is None until the first commit.

    Where the state lives in a bucket, `path` holds copies of its files.
    """

    def __init__(self, ledger: Ledger, path: Path) -> None:
        self._ledger, self.path, self.place, self.label = ledger, path, ledger.place, ledger.place.label
        self.manifest = _manifest_of(ledger)
        self._entries = dict(self.manifest.files) if self.manifest else {}
        self._written, self._mark = 0, ledger.mark
        with ledger.unless_overtaken():
            self._files = dict(
                zip(self._entries, map_on_threads(self._open, list(self._entries)), strict=True)
            )

    @property
    def model_path(self) -> Path:
        return (self.path / next(name for name in self._entries if name.startswith(MODEL))).parent

    def read(self, name: str) -> pa.RecordBatch:
        return self._files[name][0]

    def release(self, name: str) -> None:
        release_buffer(self._files[name][1])

    def write(self, kind: str, batch: pa.RecordBatch) -> str:
        """Writes a file that is no part of the state until a committed manifest names it."""
        self._written += 1
        name = f"{kind}-{self._next_generation:06}-{self._written:03}{self._mark}.arrow"
        path = self.path / name
        with naming(path), pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
            writer.write_batch(batch)
        self._register(name)
        return name

    def write_model(self, encoder: Encoder) -> list[str]:
        folder = self.path / (f"{MODEL}-{self._next_generation:06}{self._mark}" if self._mark else MODEL)
        with naming(folder):
            encoder.save(folder)
        names = [f"{folder.name}/{file.name}" for file in sorted(folder.iterdir())]
        for name in names:
            self._register(name)
        return names

    def with_files(self, manifest: Manifest, names: Iterable[str]) -> Manifest:
        """The manifest that would commit these files."""
        files = {name: self._entries[name] for name in names}
        return replace(manifest, generation=self._next_generation, files=files)

    def commit(self, manifest: Manifest) -> None:
        self._ledger.commit(Location.of(self.path), manifest.to_bytes())
        self.manifest = manifest
        if not self.place.is_local:
            self.sweep_locally()

    def sweep_locally(self) -> None:
        """Erases from `path` what was written and not committed."""
        if self.place.is_local:
            self._ledger.sweep()
        else:
            self._ledger.erase_strays(self.path, self._ledger.stored)

    @property
    def _next_generation(self) -> int:
        return self.manifest.generation + 1 if self.manifest else 1

    def _register(self, name: str) -> None:
        self._entries[name] = _entry_of(self.path / name)

    def _open(self, name: str) -> tuple[pa.RecordBatch | None, pa.Buffer]:
        if isinstance(self._ledger, BucketLedger):
            self._ledger.check_listed(name, self._entries[name]["bytes"])
            with suppress(InputError):
                return self._checked(name)
            self._ledger.fetch(name, self.path / name)
        return self._checked(name)

    def _checked(self, name: str) -> tuple[pa.RecordBatch | None, pa.Buffer]:
        place, expected = self.place / name, self._entries[name]
        FORMAT.check_size(place, size_of(self.path / name), expected["bytes"])
        with pa.memory_map(str(self.path / name)) as file:
            content = file.read_buffer()
        if _entry_of(self.path / name) != expected:
            raise damaged(place, ALTERED)
        if not DATA_FILE.fullmatch(name):
            return None, content
        try:
            batch = pa.ipc.open_file(content).get_batch(0)
            batch.validate(full=True)
        except (pa.ArrowException, OSError, ValueError):
            raise damaged(place, "it is not an Arrow file") from None
        release_buffer(content)
        return batch, content


@contextmanager
def writing(place: PathLike, *, create: bool = False) -> Iterator[StateFolder]:
    """The folder, locked. Whatever the block writes and does not commit is erased."""
    ledger = _find(place, create)
    is_remote, path = (
        not ledger.place.is_local,
        ledger.cache if isinstance(ledger, BucketLedger) else Path(ledger.place.path),
    )
    missing = [each for each in (path, *path.parents) if not each.exists()]
    try:
        with naming(f"{path}, the cache of {ledger.place} (STS_CACHE moves it)" if is_remote else path):
            # The cache holds users' texts, which the store shows only to those with its keys.
            path.mkdir(0o700 if is_remote else 0o777, parents=True, exist_ok=True)
        with locked(path, ledger.place.label):
            # On a disk, another run may have committed just before we got the lock.
            folder = StateFolder(ledger := ledger if is_remote else open_ledger(ledger.place, KIND), path)
            try:
                ledger.begin()
                yield folder
            finally:
                with suppress(OSError):
                    folder.sweep_locally()
    finally:
        with suppress(OSError):
            for each in missing:
                each.rmdir()


@contextmanager
def reading(place: PathLike) -> Iterator[StateFolder]:
    """The folder as last committed. Takes no lock, so it neither waits for a run nor stops one.

    It passes the cache by, so that it is the store's own bytes that are checked.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = None
        while folder is None:
            ledger = _find(place, create=False)
            with suppress(OvertakenError):
                folder = StateFolder(ledger, Path(ledger.place.path if ledger.place.is_local else scratch))
        yield folder


def read_manifest(place: PathLike) -> Manifest:
    manifest = _manifest_of(_find(place, create=False))
    assert manifest is not None
    return manifest


def _manifest_of(ledger: Ledger) -> Manifest | None:
    return None if ledger.stored is None else Manifest.parse(ledger.stored, ledger.place)


def _find(place: PathLike, create: bool) -> Ledger:
    """Refuses a store that cannot commit atomically, and a folder that holds something else."""
    scheme, is_uri, _ = os.fspath(place).partition("://")
    if is_uri and scheme not in ("file", "s3", "s3a", "s3n"):
        raise InputError(f"a state cannot be committed atomically on {scheme}://: {WAY_OUT}")
    if (location := Location.of(place)).is_local:
        nearest = next(each for each in (Path(location.path), *Path(location.path).parents) if each.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, and a state is a folder: name another place")
    ledger = open_ledger(location, KIND)
    check_names(location, ledger.names, create)
    return ledger


def _entry_of(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return {
            "xxh3": hashlib.file_digest(file, cast(Any, xxhash.xxh3_64)).hexdigest(),
            "bytes": file.tell(),
        }
