"""Changes an index in place. New files come first, then the manifest is replaced, and then old files go."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from sts_encoder.errors import InputError
from sts_encoder.search.files import FORMAT, MANIFEST, Manifest, generation_of
from sts_encoder.search.remote import copy_for, fetch_index
from sts_encoder.search.snapshot import Snapshot
from sts_encoder.store.disk import flush, naming, replace_file, write_bytes
from sts_encoder.store.locations import Location, PathLike
from sts_encoder.store.locks import locked
from sts_encoder.store.remote import delete_file, each_at_once, upload_file
from sts_encoder.store.staging import staging_area


class Writer:
    """Holds the lock of a local index. New files are written to `folder`."""

    def __init__(self, place: Location, index: Snapshot, folder: Path) -> None:
        self.place, self.index, self.folder = place, index, folder
        self._generation = index.manifest.generation + 1
        self._suffixes: list[str] = []

    def new_suffix(self) -> str:
        """Random, so that two racing runs on a store without locks never write the same file."""
        self._suffixes.append(f"-{self._generation:06}-{uuid.uuid4().hex[:8]}")
        return self._suffixes[-1]

    def commit(self, manifest: Manifest) -> Manifest:
        manifest = replace(manifest, generation=self._generation)
        self._publish(manifest, [file for each in self._suffixes for file in self.folder.glob(f"*{each}.*")])
        return manifest

    def sweep(self) -> None:
        """Erases the files that the manifest does not name: replaced ones, and those of killed runs."""
        named = Manifest.read(self.folder).files
        for file in self.folder.iterdir():
            if generation_of(file.name) is not None and file.name not in named:
                with naming(file, "delete"):
                    file.unlink()

    def _publish(self, manifest: Manifest, new: list[Path]) -> None:
        for file in new:
            flush(file)
        # `--overwrite` swaps the whole folder, lock and all.
        if Manifest.read(self.folder) != self.index.manifest:
            raise self._overtaken()
        replace_file(self.folder / MANIFEST, manifest.to_bytes())

    def _overtaken(self) -> InputError:
        return InputError(f"{self.place} was changed by another run while this one worked: run again")


class BucketWriter(Writer):
    """Nothing is locked on S3: a commit replaces the manifest only if it is still the one that was read."""

    def __init__(self, place: Location, index: Snapshot, folder: Path) -> None:
        super().__init__(place, index, folder)
        self._s3, self._manifest = place.s3(), (place / MANIFEST).path
        with naming(place):
            stored, self._etag = self._s3.read(self._manifest)
            if stored != FORMAT.load(index.folder):
                raise self._overtaken()
            self._check_conditional_writes()

    def sweep(self) -> None:
        """Files for a later commit than the last may be those of a run that is still at work."""
        with naming(self.place, "tidy"):
            names = self._s3.sizes(f"{self.place.path}/")
            last = Manifest.read(fetch_index(self.place))
            old = [name for name in names if 0 < (generation_of(name) or 0) <= last.generation]
            each_at_once(lambda name: delete_file(self.place / name), set(old) - last.files.keys())

    def _publish(self, manifest: Manifest, new: list[Path]) -> None:
        content = manifest.to_bytes()
        each_at_once(lambda name: upload_file(self.folder / name, self.place / name), [f.name for f in new])
        with naming(self.place / MANIFEST):
            is_written = self._s3.write_if(self._manifest, content, self._etag)
            # If the answer to our write was lost, it is its retry that was refused.
            if not is_written and self._s3.read(self._manifest)[0] != content:
                raise self._overtaken()
        # The cache gets what we uploaded, so that it need not come back.
        with suppress(OSError):
            write_bytes(self.folder / MANIFEST, content)
            shutil.move(self.folder, copy_for(self.place, content).with_suffix(".new"))

    def _check_conditional_writes(self) -> None:
        """Some stores take a condition and ignore it, so only trying tells."""
        probe = (self.place / f".probe-{uuid.uuid4().hex}").path
        self._s3.write(probe, b"probe")
        try:
            is_safe = not self._s3.write_if(probe, b"probe", f'"{0:032}"')
        except NotImplementedError:
            is_safe = False
        self._s3.delete(probe)
        if not is_safe:
            raise _no_commit(self.place, "lacks conditional writes (If-Match)")


@contextmanager
def writing(path: PathLike) -> Iterator[Writer]:
    with _writer(Location.of(path)) as writer:
        try:
            yield writer
        except BaseException:
            with suppress(OSError, InputError):
                writer.sweep()
            raise
        writer.sweep()


@contextmanager
def _writer(place: Location) -> Iterator[Writer]:
    if place.is_local:
        folder = Path(place.path)
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{place} holds no index: first build one there, without --add or --remove")
        Manifest.read(folder)  # before the lock's file is made in what may be someone else's folder
        with locked(folder, place.label):
            yield Writer(place, Snapshot.open(folder), folder)
    elif place.is_s3:
        index = Snapshot.open(fetch_index(place))
        with staging_area(Location.of(index.folder)) as area:
            (area / "new").mkdir()
            yield BucketWriter(place, index, area / "new")
    else:
        raise _no_commit(place, "cannot commit atomically")


def _no_commit(place: Location, cause: str) -> InputError:
    return InputError(f"the store of {place} {cause}: change a copy of the index on a disk, and upload that")
