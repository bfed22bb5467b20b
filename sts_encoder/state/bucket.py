"""A state on S3. Nothing is locked there: a commit replaces the manifest only if it is still the one read.

Each run marks the names of its files as its own, so that two racing runs never write the same object.
"""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sts_encoder.errors import InputError, RunError
from sts_encoder.machine import cache_folder
from sts_encoder.state.manifest import FORMAT, KINDS, MANIFEST, MODEL, Manifest, check_names
from sts_encoder.store.disk import naming
from sts_encoder.store.locations import Location, first_line
from sts_encoder.store.locks import WAY_OUT
from sts_encoder.store.manifest import sha256
from sts_encoder.store.markers import UNFINISHED
from sts_encoder.store.remote import delete_file, each_at_once, upload_file

_PROBE = "probe"
# The number is that of the commit which the object was written for.
_OURS = re.compile(rf"(?:{KINDS}|{MODEL}|{_PROBE})-(\d+)-[\w-]+(?:\.arrow|/[^/]+)?")


class OvertakenError(InputError):
    """Another run committed first."""


class Bucket:
    """`manifest` is the one that was last read or committed, and None before the first commit."""

    manifest: Manifest | None
    _etag: str | None
    _sizes: dict[str, int]

    def __init__(self, place: Location, *, create: bool) -> None:
        self.place, self.mark = place, f"-{uuid.uuid4().hex[:12]}"
        try:
            self._s3 = place.s3()
            self._read()
        except OSError as error:
            raise InputError(f"cannot reach {place} ({first_line(error)}): check the URI and keys") from None
        check_names(place, {name for name in self._sizes if not name.startswith(f"{_PROBE}-")}, create)

    @property
    def cache(self) -> Path:
        return cache_folder() / "states" / sha256(f"{self._s3.endpoint} {self.place.path}".encode())[:16]

    def check_conditional_writes(self) -> None:
        """Some stores take a condition and ignore it, so only trying tells."""
        # Numbered beyond the next commit, whose run would otherwise erase it under our hands.
        probe = self.place / f"{_PROBE}-{self._generation + 2:06}{self.mark}"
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
                f"runs could overwrite each other: {WAY_OUT} on a store that has them"
            )

    def check_listed(self, name: str, size: int) -> None:
        """A cached copy must not hide that the state has lost a file."""
        with self._unless_overtaken():
            FORMAT.check_size(self.place / name, self._sizes.get(name), size)

    def fetch(self, name: str, file: Path) -> None:
        with self._unless_overtaken(), naming(file):
            file.parent.mkdir(exist_ok=True)
            file.unlink(missing_ok=True)  # an earlier call in this process may still map it
            try:
                self._s3.download((self.place / name).path, file)
            except OSError as error:
                if error.errno:
                    raise
                raise RunError(f"cannot read {self.place / name} ({first_line(error)}): run again") from None

    def commit(self, manifest: Manifest, files: Path) -> None:
        """Uploads the new ones of `files`, and then the manifest."""
        if self.manifest is None:
            with naming(self.place / UNFINISHED):
                self._s3.write((self.place / UNFINISHED).path, b"")
        known = self.manifest.files if self.manifest else {}
        each_at_once(lambda name: upload_file(files / name, self.place / name), manifest.files.keys() - known)
        with naming(self.place / MANIFEST):
            etag = self._s3.write_if((self.place / MANIFEST).path, manifest.to_bytes(), self._etag)
        if etag:
            self.manifest, self._etag = manifest, etag
            return
        # If the answer to our write was lost, it is its retry that was refused.
        self._read()
        if self.manifest is None or self.manifest.to_bytes() != manifest.to_bytes():
            with suppress(OSError):
                self.sweep()
            raise self._overtaken()

    def sweep(self) -> None:
        """Erases what no commit can name any more. Files for the next commit may be a live run's."""
        if self.manifest is None:
            return
        named = self.manifest.files

        def is_stray(name: str) -> bool:
            ours = _OURS.fullmatch(name)
            return name == UNFINISHED or bool(ours and name not in named and int(ours[1]) <= self._generation)

        with naming(self.place, "tidy"):
            each_at_once(lambda name: delete_file(self.place / name), filter(is_stray, self._list()))

    @property
    def _generation(self) -> int:
        return self.manifest.generation if self.manifest else 0

    def _list(self) -> dict[str, int]:
        sizes = self._s3.sizes(f"{self.place.path}/")
        return {name: size for name, size in sizes.items() if name.rpartition("/")[2]}

    def _read(self) -> None:
        self.manifest, self._etag, self._sizes = None, None, self._list()
        if MANIFEST in self._sizes:
            stored, self._etag = self._s3.read((self.place / MANIFEST).path)
            self.manifest = Manifest.parse(stored, self.place)
            if self.manifest.files.keys() - self._sizes.keys():  # as after a commit since the listing
                self._sizes = self._list()

    @contextmanager
    def _unless_overtaken(self) -> Iterator[None]:
        """A file that is gone is no damage if another run's commit has replaced it."""
        try:
            yield
        except (InputError, RunError):
            with suppress(OSError):
                if self._s3.read((self.place / MANIFEST).path)[1] != self._etag:
                    raise self._overtaken() from None
            raise

    def _overtaken(self) -> OvertakenError:
        return OvertakenError(f"{self.place} was changed by another run while this one worked: run again")
