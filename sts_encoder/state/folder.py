"""A state's files. None ever changes: a commit writes new ones, swaps the manifest and erases the rest."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash

from sts_encoder.encoder import Encoder
from sts_encoder.errors import InputError, RunError
from sts_encoder.io.locations import PathLike
from sts_encoder.io.markers import UNFINISHED
from sts_encoder.machine import map_on_threads
from sts_encoder.state.lock import LOCK, local_path, locked
from sts_encoder.state.manifest import DATA_FILE, MANIFEST, MODEL, Manifest, damaged

_NEXT_MANIFEST = f"{MANIFEST}.next"


class StateFolder:
    """Opens a folder by checking every byte of it. `manifest` is None until the first commit."""

    def __init__(self, path: Path) -> None:
        self.path, self.label = path, str(path)
        self.manifest = Manifest.read(path) if (path / MANIFEST).exists() else None
        self._entries = dict(self.manifest.files) if self.manifest else {}
        self._written = 0
        self._batches = dict(zip(self._entries, map_on_threads(self._open, list(self._entries)), strict=True))

    @property
    def model_path(self) -> Path:
        return self.path / MODEL

    def read(self, name: str) -> pa.RecordBatch:
        return self._batches[name]

    def write(self, kind: str, batch: pa.RecordBatch) -> str:
        """Writes a file that is no part of the state until a committed manifest names it."""
        self._written += 1
        name = f"{kind}-{self._next_generation:06}-{self._written:03}.arrow"
        with pa.OSFile(str(self.path / name), "wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
            writer.write_batch(batch)
        self._register(name)
        return name

    def write_model(self, encoder: Encoder) -> list[str]:
        encoder.save(self.path / MODEL)
        names = [f"{MODEL}/{file.name}" for file in sorted((self.path / MODEL).iterdir())]
        for name in names:
            self._register(name)
        _flush(self.path / MODEL)
        return names

    def with_files(self, manifest: Manifest, names: Iterable[str]) -> Manifest:
        """The manifest that would commit these files."""
        files = {name: self._entries[name] for name in names}
        return replace(manifest, generation=self._next_generation, files=files)

    def commit(self, manifest: Manifest) -> None:
        (self.path / _NEXT_MANIFEST).write_text(manifest.to_json())
        _flush(self.path / _NEXT_MANIFEST)
        _flush(self.path)
        (self.path / _NEXT_MANIFEST).replace(self.path / MANIFEST)
        _flush(self.path)
        self.manifest = manifest
        self.sweep()

    def sweep(self) -> None:
        """Erases what the manifest does not name: files replaced, or left by a run that did not commit."""
        # Read afresh, because an interrupt may have come between a commit and our noting it.
        named = Manifest.read(self.path).files if self.manifest or (self.path / MANIFEST).exists() else {}
        ours = [
            file
            for file in self.path.iterdir()
            if DATA_FILE.fullmatch(file.name) or file.name == _NEXT_MANIFEST
        ]
        strays = [file for file in ours if file.name not in named]
        if strays:
            # After a power cut, an older manifest must not come back to find its files gone.
            _flush(self.path)
            for file in strays:
                file.unlink()
            _flush(self.path)
        if not named and (self.path / MODEL).exists():
            shutil.rmtree(self.path / MODEL)
        (self.path / UNFINISHED).unlink(missing_ok=True)

    @property
    def _next_generation(self) -> int:
        return self.manifest.generation + 1 if self.manifest else 1

    def _register(self, name: str) -> None:
        _flush(self.path / name)
        self._entries[name] = _entry_of(_mapped(self.path / name))

    def _open(self, name: str) -> pa.RecordBatch | None:
        path, expected = self.path / name, self._entries[name]
        if not path.is_file():
            raise damaged(path, "it is missing")
        content = _mapped(path)
        if content.size != expected["bytes"]:
            raise damaged(path, f"it has {content.size:,} bytes instead of {expected['bytes']:,}")
        if _entry_of(content) != expected:
            raise damaged(path, "its checksum differs, so it was altered")
        if not DATA_FILE.fullmatch(name):
            return None
        try:
            batch = pa.ipc.open_file(content).get_batch(0)
            batch.validate(full=True)
        except (pa.ArrowException, OSError, ValueError):
            raise damaged(path, "it is not an Arrow file") from None
        return batch


@contextmanager
def writing(place: PathLike, *, create: bool = False) -> Iterator[StateFolder]:
    """The folder, locked. Whatever the block writes and does not commit is erased."""
    path = local_path(place)
    _check_place(path, create)
    missing = [each for each in (path, *path.parents) if not each.exists()]
    try:
        path.mkdir(parents=True, exist_ok=True)
        with locked(path), _opened(path) as folder:
            yield folder
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise RunError(
            f"the disk is full; the state in {path} is whole: free some space and run again"
        ) from None
    finally:
        with suppress(OSError):
            for each in missing:
                each.rmdir()


def existing(place: PathLike) -> Path:
    path = local_path(place)
    _check_place(path, create=False)
    return path


def reading(place: PathLike) -> StateFolder:
    """The folder as last committed. Takes no lock, so it neither waits for a run nor stops one."""
    path = existing(place)
    while True:
        before = (path / MANIFEST).read_bytes()
        try:
            return StateFolder(path)
        except (InputError, FileNotFoundError):
            if (path / MANIFEST).read_bytes() == before:
                raise


@contextmanager
def _opened(path: Path) -> Iterator[StateFolder]:
    folder = StateFolder(path)
    folder.sweep()
    try:
        if folder.manifest is None:
            # Tells the leavings of a killed first run from a state that has lost its manifest.
            (path / UNFINISHED).touch()
            _flush(path)
        yield folder
    finally:
        with suppress(OSError):
            folder.sweep()


def _check_place(path: Path, create: bool) -> None:
    nearest = next(each for each in (path, *path.parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, and a state is a folder: name another place")
    names = {each.name for each in path.iterdir()} - {LOCK, "lost+found"} if path.exists() else set()
    if MANIFEST in names:
        return
    if UNFINISHED not in names and any(map(DATA_FILE.fullmatch, names)):
        raise damaged(path / MANIFEST, "it is missing")
    if not create:
        raise InputError(f"there is no state in {path}: name a folder that sts dedup --state wrote")
    if names and UNFINISHED not in names:
        raise InputError(f"{path} holds other files and no state: name a new or empty folder as --state")


def _mapped(path: Path) -> pa.Buffer:
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


def _entry_of(content: pa.Buffer) -> dict[str, Any]:
    return {"bytes": content.size, "xxh3": xxhash.xxh3_64_hexdigest(content)}


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
