"""Outputs that are built whole, and whose files users read by name: a run, a model or a new index.

The names stay the same from one version to the next, so an earlier output is set aside during the commit.
"""

import uuid
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sts_encoder.store.commit import Folder, OvertakenError
from sts_encoder.store.disk import flush, write_error
from sts_encoder.store.locations import Location
from sts_encoder.store.markers import STAGING_SUFFIX, UNFINISHED, written_by_us
from sts_encoder.store.remote import delete_file, each_at_once, erase, transfer, upload_file, visible
from sts_encoder.store.staging import swap

# In an output that is being replaced: a copy of the earlier one, whole once it holds the marker.
PREVIOUS = f".previous{STAGING_SUFFIX}"


def publish_file(staged: Path, output: Location) -> None:
    if not output.is_local:
        return upload_file(staged, output)
    flush(staged)
    staged.replace(Path(output.path).resolve())


def publish_folder(built: Location, output: Location, marker: str) -> None:
    """`built` is a staged folder, or lies on the output's own store. The caller erases what is left of it."""
    names = visible(built)
    folder = _Output(output, marker, names)
    if output.is_local and folder.is_all_ours():
        # One rename then does all the steps at once.
        for name in names:
            flush(Path(built.path, name))
        return swap(Path(output.path).resolve(), Path(built.path))
    content = _content(built / marker)
    if output.is_local or not built.is_local or not folder.own:
        return folder.commit(built, content)
    # Beside an earlier output first, which then stands for as long as the upload takes.
    arrived = output / f".{uuid.uuid4().hex}{STAGING_SUFFIX}"
    try:
        try:
            each_at_once(lambda name: upload_file(Path(built.path, name), arrived / name), folder.names)
        except OSError as error:
            message = str(error).replace(arrived.label, output.label)
            raise write_error(f"{message}; the earlier output is as it was", error) from error
        _Output(output, marker, names).commit(arrived, content)
    finally:
        with suppress(OSError):
            erase(arrived)


class _Output(Folder):
    """`own` are an earlier output's files, and those in the way of the new `names`. Others are the user's."""

    def __init__(self, place: Location, marker: str, names: list[str]) -> None:
        super().__init__(place, marker)
        self.names, self._previous = [name for name in names if name != marker], place / PREVIOUS
        is_written, taken = written_by_us(place, marker), _tops(names)
        self._is_own = lambda name: is_written(name) or name in taken
        self.own, self._is_open = list[str](), False
        for child in place.children():
            if self._is_own(top := child.base_name):
                self.own += [top] if child.is_file else [f"{top}/{name}" for name in visible(place / top)]

    def is_all_ours(self) -> bool:
        """A mount point cannot be renamed. Arrow would not list a user's link that leads nowhere."""
        folder = Path(self.place.path).resolve()
        names = {each.name for each in folder.glob("*")} - {UNFINISHED, PREVIOUS}
        return not folder.is_mount() and all(map(self._is_own, names))

    def sweep(self) -> None:
        """Also erases what killed runs left. On a disk staging.py does, since it can tell the live ones."""
        with suppress(OSError):
            delete_file(self.place / UNFINISHED)
            delete_file(self._previous / self.marker.name)
            for child in self.place.children():
                if child.base_name.endswith(PREVIOUS if self.place.is_local else STAGING_SUFFIX):
                    (delete_file if child.is_file else erase)(self.place / child.base_name)

    def _new(self, built: Location, marker: bytes) -> Collection[str]:
        return self.names

    def _make_room(self, names: Collection[str]) -> None:
        if self.stored is not None:
            delete_file(self._previous / self.marker.name)
            erase(self._previous)
            for some in ({*self.own} - {self.marker.name}, [self.marker.name]):
                each_at_once(lambda name: transfer(self.place, name, self._previous), some)
        self._is_open = True
        self._withdraw(self.own, names)

    def _undo(self, names: Collection[str], error: BaseException) -> None:
        """Commits the earlier output again. Where another run came between, the files may be of both."""
        previous, last = self._previous, self.marker.name
        try:
            if self._is_open and (previous / last).exists():
                earlier = [name for name in visible(previous) if name != last]
                self._withdraw(names, earlier)
                self._advance(
                    earlier, lambda name: transfer(previous, name, self.place), _content(previous / last)
                )
            elif self._is_open:
                with suppress(OSError):
                    self._withdraw([*self.own, *names], [])
                    if not self.own:  # or a user's files, left alone there, would make it theirs
                        delete_file(self.place / UNFINISHED)
                return
        except (OSError, OvertakenError) as again:
            message = f"{str(error) or 'interrupted'}; the earlier output is whole in {previous}"
            raise write_error(message, again if isinstance(again, OSError) else OSError()) from error
        self.sweep()

    def _withdraw(self, old: Collection[str], coming: Collection[str]) -> None:
        """Deletes the marker and then the `old` files, but for those that are about to be replaced."""
        self._claim()
        delete_file(self.marker)
        self.stored, doomed = None, _tops([*old, *coming])
        for child in self.place.children():
            if child.base_name in doomed and not (child.is_file and child.base_name in coming):
                (delete_file if child.is_file else erase)(self.place / child.base_name)


def _tops(names: Collection[str]) -> set[str]:
    return {name.partition("/")[0] for name in names}


def _content(file: Location) -> bytes:
    with file.open() as stream:
        return bytes(stream.read())
