"""Where an output is built, and how it is then put in place, on a local disk or a remote store."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow.fs as pafs

from sts_encoder.errors import InputError
from sts_encoder.io.locations import Location
from sts_encoder.io.markers import UNFINISHED
from sts_encoder.machine import map_on_threads

STAGING_SUFFIX = ".sts-staging"


@contextmanager
def staging_area(output: Location) -> Iterator[Path]:
    """A hidden folder on the output's disk, erased afterwards, or by the next run if this one is killed."""
    home = _home(output)
    created = [folder for folder in (home, *home.parents) if not folder.exists()]
    prefix = f".{output.name[:50]}."
    try:
        home.mkdir(parents=True, exist_ok=True)
        _erase_abandoned(home, prefix)
        area = Path(tempfile.mkdtemp(STAGING_SUFFIX, prefix, home))
    except PermissionError:
        raise InputError(f"cannot write {output}, as {home} is read-only: choose another --output") from None
    try:
        with _locked(area):
            yield area
    finally:
        shutil.rmtree(area, ignore_errors=True)
        with suppress(OSError):
            for folder in created:
                folder.rmdir()


def move_into_place(staged: Path, output: Location, last: str = "") -> None:
    """Renames a staged file or folder to the output, once its bytes are on the disk."""
    target = Path(output.path).resolve()
    for file in _files_in(staged) if staged.is_dir() else [staged]:
        _flush(file)
    if target.is_mount():
        _refill(target, staged, last)
    elif target.is_dir():
        _swap(target, staged)
    else:
        staged.replace(target)


def upload_file(staged: Path, output: Location) -> None:
    """An object store shows a file only when it is complete; any other store gets it by a rename."""
    if output.filesystem.type_name in ("s3", "gcs"):
        _copy(staged, output)
        return
    hidden = output.sibling(f".{output.name}{STAGING_SUFFIX}")
    _copy(staged, hidden)
    output.filesystem.move(hidden.path, output.path)


def upload_folder(staged: Path, output: Location, last: str) -> None:
    names = [file.relative_to(staged).as_posix() for file in _files_in(staged)]
    _fill_remote(output, names, last, lambda name: _copy(staged / name, output / name))


def move_remote_folder(staged: Location, output: Location, last: str) -> None:
    """`staged` lies on the output's own store."""
    store = output.filesystem
    found = store.get_file_info(pafs.FileSelector(staged.path, recursive=True))
    names = [each.path.removeprefix(f"{staged.path}/") for each in found if each.is_file]

    def move(name: str) -> None:
        target = (output / name).path
        store.create_dir(target.rpartition("/")[0])
        store.move((staged / name).path, target)

    _fill_remote(output, names, last, move)


def _fill_remote(output: Location, names: list[str], last: str, put: Callable[[str], None]) -> None:
    """Stores cannot rename folders, so the marker, `last`, is the first to go and the last to arrive."""
    store, claim = output.filesystem, output / UNFINISHED
    store.create_dir(output.path)
    store.open_output_stream(claim.path).close()
    old = [child for child in output.children() if child.base_name != UNFINISHED]
    for child in sorted(old, key=lambda child: child.base_name != last):
        (store.delete_dir if child.type == pafs.FileType.Directory else store.delete_file)(child.path)
    try:
        list(map_on_threads(put, (name for name in names if name != last)))
        put(last)
    except BaseException:
        with suppress(OSError):
            store.delete_dir_contents(output.path)
        raise
    store.delete_file(claim.path)


def _home(output: Location) -> Path:
    if not output.is_local:
        return Path(tempfile.gettempdir())
    target = Path(output.path).resolve()
    return target if target.is_mount() else target.parent


@contextmanager
def _locked(area: Path) -> Iterator[bool]:
    """Yields whether the lock was had. The system lets go of it when its process dies."""
    descriptor = os.open(area, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_ours = True
        except OSError:
            is_ours = False
        yield is_ours
    finally:
        os.close(descriptor)


def _erase_abandoned(home: Path, prefix: str) -> None:
    for area in home.glob(f".*{STAGING_SUFFIX}"):
        if area.name.startswith(prefix):
            with suppress(OSError), _locked(area) as is_abandoned:
                if is_abandoned:
                    shutil.rmtree(area)


def _swap(target: Path, staged: Path) -> None:
    previous = staged.with_name("previous")
    try:
        target.rename(previous)
        staged.rename(target)
    finally:
        if previous.exists() and not target.exists():
            previous.rename(target)


def _refill(target: Path, staged: Path, last: str) -> None:
    """A mount point, such as a container's volume, cannot be renamed, so it is filled like a remote store."""
    claim, previous = target / UNFINISHED, staged.with_name("previous")
    claim.touch()
    previous.mkdir()
    old = [path for path in target.iterdir() if path not in (claim, staged.parent)]
    _move_all(sorted(old, key=lambda path: path.name != last), previous)
    _move_all(sorted(staged.iterdir(), key=lambda path: path.name == last), target)
    claim.unlink()


def _move_all(paths: Iterable[Path], folder: Path) -> None:
    for path in paths:
        path.rename(folder / path.name)


def _files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def _flush(file: Path) -> None:
    with file.open("rb") as stream:
        os.fsync(stream.fileno())


def _copy(file: Path, target: Location) -> None:
    store = target.filesystem
    store.create_dir(target.path.rpartition("/")[0])
    try:
        with file.open("rb") as source, store.open_output_stream(target.path, compression=None) as sink:
            shutil.copyfileobj(source, sink, 8 << 20)
    except BaseException:
        # Closing the stream has completed the upload of what there was.
        with suppress(OSError):
            store.delete_file(target.path)
        raise
