"""The one way in which a folder of ours changes: a run, a model, an index or a state, on any store.

New files come first. Then the marker is replaced, if it is still the one that was read. Then old files go.
A folder with a marker is therefore whole, and of two racing writers the later is refused.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from sts_encoder.errors import InputError
from sts_encoder.store.disk import flush, replace_file
from sts_encoder.store.locations import Location
from sts_encoder.store.markers import UNFINISHED
from sts_encoder.store.remote import each_at_once, touch, transfer, upload_file, writing_file

Put = Callable[[str], None]
"""Brings the file of this name into the folder."""


class OvertakenError(InputError):
    """Another run committed first."""


class Folder(ABC):
    """`stored` is the marker as last read or committed; None while there is none.

    A subclass knows which files belong to a version: ledger.py from a manifest, publish.py by their names.
    """

    def __init__(self, place: Location, marker: str) -> None:
        self.place, self.marker = place, place / marker
        self.stored = self._read()

    def commit(self, built: Location, marker: bytes) -> None:
        """The files that are new with this `marker` lie in `built`. A failure leaves the old version."""
        names = self._new(built, marker)
        try:
            self._make_room(names)
            self._advance(names, lambda name: self._put(built, name), marker)
        except BaseException as error:
            self._undo(names, error)
            raise
        self.sweep()

    @abstractmethod
    def sweep(self) -> None:
        """Erases what is ours and no part of the present version."""

    @abstractmethod
    def _new(self, built: Location, marker: bytes) -> Collection[str]: ...

    def _make_room(self, names: Collection[str]) -> None:  # noqa: B027 - none is needed if no name comes twice
        """For new files under the names of old ones."""

    def _undo(self, names: Collection[str], error: BaseException) -> None:
        with suppress(OSError, InputError):
            self.sweep()

    def _advance(self, names: Collection[str], put: Put, marker: bytes) -> None:
        if self.stored is None:
            self._claim()
        each_at_once(put, names)
        if not self._seal(marker):
            raise self._overtaken()
        self.stored = marker

    def _claim(self) -> None:
        """Tells the leavings of a killed run from a folder that has lost its marker, or is someone else's."""
        touch(self.place / UNFINISHED)
        if self.place.is_local:
            flush(Path(self.place.path))

    def _put(self, built: Location, name: str) -> None:
        if built.is_local and not self.place.is_local:
            upload_file(Path(built.path, name), self.place / name)
        elif built.path != self.place.path:
            transfer(built, name, self.place, may_move=True)
        if self.place.is_local:
            for path in (Path(name), *Path(name).parents[:-1]):
                flush(self.place.path / path)

    def _seal(self, marker: bytes) -> bool:
        if self._read() != self.stored:
            return False
        if self.place.is_local:
            replace_file(Path(self.marker.path), marker)
        else:
            with writing_file(self.marker) as file:
                file.write_bytes(marker)
        return True

    def _read(self) -> bytes | None:
        with suppress(FileNotFoundError):
            if self.marker.info().is_file:
                with self.marker.open() as stream:
                    return bytes(stream.read())
        return None

    def _overtaken(self) -> OvertakenError:
        return OvertakenError(f"{self.place} was changed by another run while this one worked: run again")
