"""A state's files. None ever changes: a commit writes new ones, swaps the manifest and erases the rest."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash

from sts_encoder.encoder import Encoder
from sts_encoder.errors import InputError
from sts_encoder.machine import map_on_threads
from sts_encoder.state.bucket import Bucket, OvertakenError
from sts_encoder.state.manifest import (
    DATA_FILE,
    FORMAT,
    MANIFEST,
    MODEL,
    MODEL_FOLDER,
    Manifest,
    check_names,
    damaged,
)
from sts_encoder.store.disk import NEXT_SUFFIX, flush, naming, replace_file
from sts_encoder.store.locations import Location, PathLike
from sts_encoder.store.locks import WAY_OUT, locked
from sts_encoder.store.manifest import ALTERED, size_of
from sts_encoder.store.markers import UNFINISHED


class StateFolder:
    """Opens a folder by checking every byte of it. `manifest` is None until the first commit.

    With a `bucket`, the state lives there, and `path` holds copies of its files.
    """

    def __init__(self, path: Path, bucket: Bucket | None = None) -> None:
        self.path, self._bucket = path, bucket
        self.place = bucket.place if bucket else Location.of(path)
        self.label = self.place.label
        self.manifest = self._committed()
        self._entries = dict(self.manifest.files) if self.manifest else {}
        self._written, self._mark = 0, bucket.mark if bucket else ""
        self._batches = dict(zip(self._entries, map_on_threads(self._open, list(self._entries)), strict=True))

    @property
    def model_path(self) -> Path:
        return (self.path / next(name for name in self._entries if name.startswith(MODEL))).parent

    def read(self, name: str) -> pa.RecordBatch:
        return self._batches[name]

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
        flush(folder)
        return names

    def with_files(self, manifest: Manifest, names: Iterable[str]) -> Manifest:
        """The manifest that would commit these files."""
        files = {name: self._entries[name] for name in names}
        return replace(manifest, generation=self._next_generation, files=files)

    def commit(self, manifest: Manifest) -> None:
        if self._bucket:
            self._bucket.commit(manifest, self.path)
            self._bucket.sweep()
        else:
            replace_file(self.path / MANIFEST, manifest.to_bytes())
        self.manifest = manifest
        self.sweep()

    def sweep(self) -> None:
        """Erases what the manifest does not name: files replaced, or left by a run that did not commit."""
        # Read afresh, because an interrupt may have come between a commit and our noting it.
        manifest = self._committed()
        named = {name.partition("/")[0] for name in manifest.files} if manifest else set()
        if self.manifest and not manifest and not self._bucket:
            raise damaged(self.path / MANIFEST, "it is missing")
        if strays := [file for file in self.path.iterdir() if _is_ours(file.name) and file.name not in named]:
            # After a power cut, an older manifest must not come back to find its files gone.
            flush(self.path)
            for file in strays:
                shutil.rmtree(file) if file.is_dir() else file.unlink()
            flush(self.path)
        (self.path / UNFINISHED).unlink(missing_ok=True)

    @property
    def _next_generation(self) -> int:
        return self.manifest.generation + 1 if self.manifest else 1

    def _committed(self) -> Manifest | None:
        if self._bucket:
            return self._bucket.manifest
        return Manifest.read(self.path) if (self.path / MANIFEST).exists() else None

    def _register(self, name: str) -> None:
        flush(self.path / name)
        self._entries[name] = _entry_of(_mapped(self.path / name))

    def _open(self, name: str) -> pa.RecordBatch | None:
        if self._bucket:
            self._bucket.check_listed(name, self._entries[name]["bytes"])
            with suppress(InputError):
                return self._checked(name)
            self._bucket.fetch(name, self.path / name)
        return self._checked(name)

    def _checked(self, name: str) -> pa.RecordBatch | None:
        place, expected = self.place / name, self._entries[name]
        FORMAT.check_size(place, size_of(self.path / name), expected["bytes"])
        content = _mapped(self.path / name)
        if _entry_of(content) != expected:
            raise damaged(place, ALTERED)
        if not DATA_FILE.fullmatch(name):
            return None
        try:
            batch = pa.ipc.open_file(content).get_batch(0)
            batch.validate(full=True)
        except (pa.ArrowException, OSError, ValueError):
            raise damaged(place, "it is not an Arrow file") from None
        return batch


@contextmanager
def writing(place: PathLike, *, create: bool = False) -> Iterator[StateFolder]:
    """The folder, locked. Whatever the block writes and does not commit is erased."""
    found = _find(place, create)
    path, bucket = (found.cache, found) if isinstance(found, Bucket) else (found, None)
    missing = [each for each in (path, *path.parents) if not each.exists()]
    try:
        with naming(f"{path}, the cache of {bucket.place} (STS_CACHE moves it)" if bucket else path):
            # The cache holds users' texts, which the store shows only to those with its keys.
            path.mkdir(0o700 if bucket else 0o777, parents=True, exist_ok=True)
        with locked(path, bucket.place.label if bucket else None), _opened(path, bucket) as folder:
            yield folder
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
        yield _read_whole(place, Path(scratch))


def read_manifest(place: PathLike) -> Manifest:
    found = _find(place, create=False)
    manifest = found.manifest if isinstance(found, Bucket) else Manifest.read(found)
    assert manifest is not None
    return manifest


def _read_whole(place: PathLike, scratch: Path) -> StateFolder:
    """Begins again whenever a commit takes a file away."""
    while True:
        found = _find(place, create=False)
        if isinstance(found, Bucket):
            with suppress(OvertakenError):
                return StateFolder(scratch, found)
            continue
        before = (found / MANIFEST).read_bytes()
        try:
            return StateFolder(found)
        except (InputError, FileNotFoundError):
            if (found / MANIFEST).read_bytes() == before:
                raise


@contextmanager
def _opened(path: Path, bucket: Bucket | None) -> Iterator[StateFolder]:
    if bucket:
        bucket.check_conditional_writes()
    folder = StateFolder(path, bucket)
    folder.sweep()
    try:
        if bucket:
            bucket.sweep()
        elif folder.manifest is None:
            # Tells the leavings of a killed first run from a state that has lost its manifest.
            with naming(path / UNFINISHED):
                (path / UNFINISHED).touch()
            flush(path)
        yield folder
    finally:
        with suppress(OSError):
            folder.sweep()


def _find(place: PathLike, create: bool) -> Path | Bucket:
    """Refuses a store that cannot commit atomically, and a folder that holds something else."""
    scheme, is_uri, _ = os.fspath(place).partition("://")
    if is_uri and scheme not in ("file", "s3", "s3a", "s3n"):
        raise InputError(f"a state cannot be committed atomically on {scheme}://: {WAY_OUT}")
    location = Location.of(place)
    if location.is_s3:
        return Bucket(location, create=create)
    path = Path(location.path)
    nearest = next(each for each in (path, *path.parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, and a state is a folder: name another place")
    check_names(path, {each.name for each in path.iterdir()} if path.exists() else set(), create)
    return path


def _is_ours(name: str) -> bool:
    return bool(DATA_FILE.fullmatch(name) or MODEL_FOLDER.fullmatch(name) or name == MANIFEST + NEXT_SUFFIX)


def _mapped(path: Path) -> pa.Buffer:
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


def _entry_of(content: pa.Buffer) -> dict[str, Any]:
    return {"bytes": content.size, "xxh3": xxhash.xxh3_64_hexdigest(content)}
