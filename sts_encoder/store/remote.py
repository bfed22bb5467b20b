"""Single files and whole folders, on any store."""

import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow.fs as pafs

from sts_encoder.store.disk import naming
from sts_encoder.store.locations import Location
from sts_encoder.store.markers import STAGING_SUFFIX, UNFINISHED
from sts_encoder.store.staging import standing_for

_TRANSFERS = 8  # at once, whatever the number of cores: they wait for the network
# These need no folder to be made for a file.
_FLAT_STORES = ("gcs", "abfs")


def upload_file(file: Path, target: Location) -> None:
    """The target changes only when all of the file has arrived."""
    with naming(target):
        if target.is_s3:
            target.s3().upload(file, target.path)
            return
        # Closing Arrow's stream completes the file, even after an error.
        store, hidden = target.filesystem, target.sibling(f".{uuid.uuid4().hex}{STAGING_SUFFIX}")
        _make_parent(target)
        try:
            with file.open("rb") as source, store.open_output_stream(hidden.path, compression=None) as sink:
                shutil.copyfileobj(source, sink, 8 << 20)
            _move_or_copy(hidden, target)
        finally:
            with suppress(OSError):
                store.delete_file(hidden.path)


@contextmanager
def writing_file(target: Location) -> Iterator[Path]:
    """Yields a local path, which becomes `target`, on any store, if the block ends without an error."""
    home = Path(target.path).parent if target.is_local else None
    with naming(target):
        if home:
            home.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(STAGING_SUFFIX, ".", home)
    with scratch, standing_for(file := Path(scratch.name, target.name), target):
        yield file
        if home:
            file.replace(target.path)
        else:
            upload_file(file, target)


def download_folder(folder: Location, target: Path) -> None:
    def fetch(name: str) -> None:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        pafs.copy_files((folder / name).path, str(target / name), folder.filesystem, pafs.LocalFileSystem())

    each_at_once(fetch, visible(folder))


def touch(file: Location) -> None:
    """Makes an empty file, and on stores with real folders those above it."""
    with naming(file):
        if file.is_s3:
            file.s3().write(file.path, b"")
        else:
            _make_parent(file)
            file.filesystem.open_output_stream(file.path).close()


def delete_file(file: Location) -> None:
    """A missing file is no error."""
    with naming(file, "delete"), suppress(FileNotFoundError):
        if file.is_s3:
            file.s3().delete(file.path)
        elif file.exists():
            file.filesystem.delete_file(file.path)


def erase(folder: Location) -> None:
    """A folder and all in it. A missing one is no error."""
    if folder.is_s3:
        each_at_once(lambda name: delete_file(folder / name), folder.s3().sizes(f"{folder.path}/"))
        # A store that keeps real folders, as SeaweedFS does, still shows the empty ones.
        for child in folder.children():
            erase(folder / child.base_name)
        delete_file(folder / "")
    elif folder.filesystem.type_name in _FLAT_STORES:
        # Arrow's `delete_dir` passes over files there, or asks for a batch that a signed URI does not allow.
        for child in folder.children():
            (delete_file if child.is_file else erase)(folder / child.base_name)
        _delete_empty(folder)
    else:
        with suppress(FileNotFoundError):
            folder.filesystem.delete_dir(folder.path)


def _delete_empty(folder: Location) -> None:
    if folder.is_folder():
        with suppress(OSError):
            folder.filesystem.delete_dir(folder.path)


def each_at_once(work: Callable[[str], object], names: Iterable[str]) -> None:
    """After a failure it starts no more, and waits for those under way."""
    pool = ThreadPoolExecutor(_TRANSFERS)
    try:
        list(pool.map(work, names))
    finally:
        pool.shutdown(cancel_futures=True)


def transfer(source: Location, name: str, folder: Location, may_move: bool = False) -> None:
    store, target = folder.filesystem, folder / name
    with naming(target):
        if target.is_s3:
            target.s3().copy((source / name).path, target.path)
        else:
            _make_parent(target)
            if may_move:
                _move_or_copy(source / name, target)
            else:
                store.copy_file((source / name).path, target.path)


def _move_or_copy(file: Location, target: Location) -> None:
    """Azure has no move for a plain container. The caller erases what is left."""
    store = target.filesystem
    (store.copy_file if store.type_name == "abfs" else store.move)(file.path, target.path)


def visible(folder: Location) -> list[str]:
    """The files below a folder, without those that only serve its replacement."""
    found = folder.filesystem.get_file_info(
        pafs.FileSelector(folder.path, allow_not_found=True, recursive=True)
    )
    names = (each.path.removeprefix(f"{folder.path}/") for each in found if each.is_file)
    return [name for name in names if _is_visible(name.partition("/")[0])]


def _is_visible(name: str) -> bool:
    return name != UNFINISHED and not name.endswith(STAGING_SUFFIX)


def _make_parent(file: Location) -> None:
    if file.filesystem.type_name not in _FLAT_STORES:
        file.filesystem.create_dir(file.path.rpartition("/")[0])
