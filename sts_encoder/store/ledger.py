"""Folders that change in place, and whose manifest lists their files: an index or a state.

No name is used twice, so a reader sees one whole version or the next. On a disk the writer holds a lock.
On S3 the manifest is replaced by a conditional write, and each run marks its files' names.
"""

import re
import shutil
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sts_encoder.errors import InputError, RunError
from sts_encoder.machine import cache_folder
from sts_encoder.store.commit import Folder
from sts_encoder.store.disk import NEXT_SUFFIX, flush, naming
from sts_encoder.store.locations import Location, first_line
from sts_encoder.store.manifest import Format, sha256
from sts_encoder.store.markers import UNFINISHED
from sts_encoder.store.remote import delete_file, each_at_once

_PROBE = re.compile(r"probe-(\d+)-\w+")


@dataclass(frozen=True)
class Kind:
    """A kind of folder. `way_out` says what to do about a store that cannot commit."""

    format: Format
    contents: Callable[[bytes, object], tuple[int, Collection[str]]]
    """The number of commits so far, and the files, from a manifest and the place to name if it is damaged."""
    generation_of: Callable[[str], int | None]
    """The commit that a file was written for; None for a file that no commit may erase."""
    way_out: str


class Ledger(Folder):
    """On a disk, where new files are written into the folder itself."""

    mark = ""
    """For the names of new files."""

    def __init__(self, place: Location, kind: Kind) -> None:
        self.kind = kind
        super().__init__(place, kind.format.manifest)

    @property
    def names(self) -> set[str]:
        """All that the folder holds."""
        return {each.base_name for each in self.place.children()}

    def begin(self) -> None:
        """Before a writer's first file."""
        self.sweep()
        if self.stored is None:
            self._claim()

    def sweep(self) -> None:
        """Erases what the manifest does not name: files replaced, or left by a run that did not commit."""
        # Read afresh, because an interrupt may have come between a commit and our noting it.
        if (stored := self._read()) is None and self.stored is not None:
            raise self.kind.format.damaged(self.marker, "it is missing")
        self.erase_strays(Path(self.place.path), stored)
        Path(self.place.path, UNFINISHED).unlink(missing_ok=True)

    def erase_strays(self, folder: Path, manifest: bytes | None) -> None:
        named, pending = (
            {name.partition("/")[0] for name in self._contents(manifest)[1]},
            self.kind.format.manifest + NEXT_SUFFIX,
        )
        ours = (
            file
            for file in folder.iterdir()
            if file.name == pending or self.kind.generation_of(file.name) is not None
        )
        if strays := [file for file in ours if file.name not in named]:
            # After a power cut, an older manifest must not come back to find its files gone.
            flush(folder)
            for file in strays:
                with naming(file, "delete"):
                    shutil.rmtree(file) if file.is_dir() else file.unlink()
            flush(folder)

    @contextmanager
    def unless_overtaken(self) -> Iterator[None]:
        """A file that is gone is no damage if another run's commit has replaced it."""
        try:
            yield
        except (InputError, RunError, FileNotFoundError):
            with suppress(OSError):
                if self._read() != self.stored:
                    raise self._overtaken() from None
            raise

    def _contents(self, manifest: bytes | None) -> tuple[int, Collection[str]]:
        return (0, ()) if manifest is None else self.kind.contents(manifest, self.place)

    def _new(self, built: Location, marker: bytes) -> set[str]:
        return {*self._contents(marker)[1]} - {*self._contents(self.stored)[1]}


class BucketLedger(Ledger):
    """On S3."""

    _etag: str | None

    def __init__(self, place: Location, kind: Kind) -> None:
        self.place, self.kind, self.mark = place, kind, f"-{uuid.uuid4().hex[:12]}"
        self.marker = place / kind.format.manifest
        try:
            self._s3 = place.s3()
            self._refresh()
        except OSError as error:
            raise InputError(f"cannot reach {place} ({first_line(error)}): check the URI and keys") from None

    @property
    def names(self) -> set[str]:
        return {name for name in self._sizes if not _PROBE.fullmatch(name)}

    @property
    def cache(self) -> Path:
        """Where this machine keeps copies of the files."""
        name = sha256(f"{self._s3.endpoint} {self.place.path}".encode())[:16]
        return cache_folder() / f"{self.kind.format.kind}s" / name

    def begin(self) -> None:
        """Some stores take a condition and ignore it, so only trying tells."""
        # Numbered beyond the next commit, whose run would otherwise erase it under our hands.
        probe = self.place / f"probe-{self._contents(self.stored)[0] + 2:06}{self.mark}"
        with naming(self.place):
            self._s3.write(probe.path, b"probe")
            try:
                is_safe = not any(
                    self._s3.write_if(probe.path, b"probe", tag) for tag in (None, f'"{0:032}"')
                )
            except NotImplementedError:
                is_safe = False
            self._s3.delete(probe.path)
        if not is_safe:
            raise InputError(
                f"the store of {self.place} lacks conditional writes (If-Match and If-None-Match), so two "
                f"runs could overwrite each other: {self.kind.way_out}"
            )
        self.sweep()

    def check_listed(self, name: str, size: int) -> None:
        """A cached copy must not hide that the store has lost a file."""
        self.kind.format.check_size(self.place / name, self._sizes.get(name), size)

    def fetch(self, name: str, file: Path) -> None:
        with naming(file):
            file.parent.mkdir(exist_ok=True)
            file.unlink(missing_ok=True)  # an earlier call in this process may still map it
            try:
                self._s3.download((self.place / name).path, file)
            except OSError as error:
                if error.errno:
                    raise
                raise RunError(f"cannot read {self.place / name} ({first_line(error)}): run again") from None

    def _seal(self, marker: bytes) -> bool:
        with naming(self.marker):
            etag = self._s3.write_if(self.marker.path, marker, self._etag)
        if etag:
            self._etag = etag
            return True
        # If the answer to our write was lost, it is its retry that was refused.
        self._refresh()
        return self.stored == marker

    def sweep(self) -> None:
        """Erases what no commit can name any more. Files for the next commit may be a live run's."""
        if self.stored is None:
            return
        generation, named = self._contents(self.stored)

        def is_stray(name: str) -> bool:
            probe = _PROBE.fullmatch(name)
            own = int(probe[1]) if probe else self.kind.generation_of(name.partition("/")[0])
            return name == UNFINISHED or (own is not None and own <= generation and name not in named)

        with naming(self.place, "tidy"):
            each_at_once(lambda name: delete_file(self.place / name), filter(is_stray, self._list()))

    def _list(self) -> dict[str, int]:
        sizes = self._s3.sizes(f"{self.place.path}/")
        return {name: size for name, size in sizes.items() if name.rpartition("/")[2]}

    def _read(self) -> bytes | None:
        return self._s3.read(self.marker.path)[0]

    def _refresh(self) -> None:
        self.stored, self._sizes = None, self._list()
        self._etag = None
        if self.kind.format.manifest in self._sizes:
            self.stored, self._etag = self._s3.read(self.marker.path)
            if {*self._contents(self.stored)[1]} - self._sizes.keys():  # as after a commit since the listing
                self._sizes = self._list()


def open_ledger(place: Location, kind: Kind) -> Ledger:
    if place.is_s3:
        return BucketLedger(place, kind)
    if not place.is_local:
        raise InputError(f"the store of {place} cannot commit atomically: {kind.way_out}")
    return Ledger(place, kind)
