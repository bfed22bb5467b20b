"""Outputs that appear whole or not at all, and never in the place of an input or of someone else's folder."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from sts_encoder.errors import InputError
from sts_encoder.io.files import STDIN
from sts_encoder.io.listing import split_glob, visible_files, would_read
from sts_encoder.io.source import Source
from sts_encoder.store.disk import naming
from sts_encoder.store.locations import Location, PathLike, first_line
from sts_encoder.store.markers import STAGING_SUFFIX, UNFINISHED, is_marker, written_by_us
from sts_encoder.store.publish import PREVIOUS, publish_file, publish_folder
from sts_encoder.store.staging import staging_area, standing_for

Input = Source | Location | PathLike | None


class OutputFile:
    """A file to be written. Refuses at once what it would refuse later, and creates nothing until staged."""

    def __init__(
        self, path: PathLike | Location, *, overwrite: bool = False, inputs: Iterable[Input] = ()
    ) -> None:
        self.location, self._overwrite = _target(path), overwrite
        for place in _locations(inputs):
            _protect(place, self.location)
            if would_read(place, self.location):
                raise InputError(
                    f"{self.location} would be part of the input {place} in the next run: "
                    "choose an --output outside it"
                )
        self._check()

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """Yields a local path to write, which becomes the output if the block ends without an error."""
        with staging_area(self.location) as area:
            file = area / self.location.name
            with standing_for(file, self.location):
                yield file
                with naming(self.location):
                    self._check()
                    publish_file(file, self.location)

    def _check(self) -> None:
        if self.location.is_folder():
            raise InputError(f"{self.location} is a folder: name a file as --output")
        if self.location.exists() and not self._overwrite:
            raise _already_there(self.location)


class OutputFolder:
    """A folder to be written, which is whole once it holds its `marker`. Refuses early, like `OutputFile`."""

    def __init__(
        self, path: PathLike | Location, *, marker: str, overwrite: bool = False, inputs: Iterable[Input] = ()
    ) -> None:
        self.location, self._marker, self._overwrite = _target(path), marker, overwrite
        for place in _locations(inputs):
            if not self._spares(place):
                _protect(place, self.location)
        if self.location.is_local and self.location.holds(Location.of(".")):
            raise InputError(f"{self.location} holds the working folder: name a new folder as --output")
        self._check()

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """Yields an empty local folder, which becomes the output if the block ends without an error.

        Its parent is for scratch files, and is erased in any case.
        """
        with staging_area(self.location) as area:
            folder = area / "output"
            with standing_for(folder, self.location):
                folder.mkdir()
                yield folder
                with naming(self.location):
                    self._check()
                    publish_folder(Location.of(folder), self.location, self._marker)

    def publish(self, built: Location) -> None:
        """Makes the output of a folder that other machines built on the output's own store."""
        self._check()
        if self.location.is_local:
            with self.staged() as folder:
                for path in Path(built.path).iterdir():
                    shutil.move(path, folder)
        else:
            publish_folder(built, self.location, self._marker)

    def _spares(self, place: Location) -> bool:
        """Whether this lies in an earlier output under a name of the user's, as labels or a state may."""
        if not self.location.holds(place) or not is_marker(self.location / self._marker):
            return False
        name = unquote(place.uri.removeprefix(self.location.uri)).strip("/").partition("/")[0]
        # Under a folder without a marker, the tables of every format count.
        is_own = (
            written_by_us(folder, self._marker) for folder in (self.location, self.location / UNFINISHED)
        )
        return bool(name) and not any(each(name) for each in is_own)

    def _check(self) -> None:
        if not self.location.exists():
            return
        if not self.location.is_folder():
            raise InputError(f"{self.location} is a file: name a folder as --output")
        names = {child.base_name for child in self.location.children()}
        if is_marker(self.location / self._marker) or (
            PREVIOUS in names and is_marker(self.location / PREVIOUS / self._marker)
        ):
            if not self._overwrite:
                raise _already_there(self.location)
        elif UNFINISHED not in names and not all(name.endswith(STAGING_SUFFIX) for name in names):
            raise InputError(
                f"{self.location} already exists and is not an output of this command, so even --overwrite "
                "leaves it alone: choose another --output, or delete the folder yourself"
            )


def _target(path: PathLike | Location) -> Location:
    if str(path) == STDIN:
        raise InputError("results cannot be written to stdout: name a path as --output")
    target = Location.of(path)
    if target.is_local:
        nearest = next(each for each in (Path(target.path), *Path(target.path).parents) if each.exists())
        if not nearest.is_dir() and not (nearest.is_file() and nearest == Path(target.path)):
            raise InputError(f"cannot write {target}, as {nearest} is in the way: choose another --output")
    elif target.filesystem.type_name == "hdfs":
        raise InputError(
            f"cannot write {target}: only --engine spark writes to HDFS, through Hadoop's own client"
        )
    else:
        try:
            target.info()
        except OSError as error:
            raise InputError(f"cannot reach {target} ({first_line(error)}): check the URI and keys") from None
    return target


def _locations(inputs: Iterable[Input]) -> Iterator[Location]:
    for each in inputs:
        if isinstance(each, Source):
            yield from [each.location] if each.location else []
            yield from (file.location for file in each.files)
        elif each not in (None, STDIN):
            place = Location.of(each)
            yield place
            if not place.exists() and split_glob(place)[1]:
                yield from (file.location for file in visible_files(place))


def _protect(place: Location, output: Location) -> None:
    if output.holds(place):
        raise InputError(f"writing {output} would destroy the input {place}: choose another --output")


def _already_there(output: Location) -> InputError:
    return InputError(f"{output} already exists: pass --overwrite to replace it, or choose another --output")
