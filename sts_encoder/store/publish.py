"""Commits a folder that was built whole: its files first, then its marker, and then the earlier files go.

That is the order of commit.py too. But users read these files by their names, which therefore stay the same
from one version to the next, and an earlier output has to be set aside until the new one is whole.
"""

import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from sts_encoder.store.disk import flush, write_error
from sts_encoder.store.locations import Location
from sts_encoder.store.markers import STAGING_SUFFIX, UNFINISHED, written_by_us
from sts_encoder.store.remote import delete_file, each_at_once, erase, touch, transfer, upload_file, visible
from sts_encoder.store.staging import swap

# In an output that is being replaced: a copy of the earlier one, whole once it holds the marker.
PREVIOUS = f".previous{STAGING_SUFFIX}"

Put = Callable[[str, Location], None]


def publish_file(staged: Path, output: Location) -> None:
    if not output.is_local:
        return upload_file(staged, output)
    flush(staged)
    staged.replace(Path(output.path).resolve())


def publish_folder(built: Location, output: Location, marker: str) -> None:
    """`built` is a staged folder, or lies on the output's own store. The caller erases what is left of it."""
    names = visible(built)
    if built.is_local and not output.is_local:
        return _upload(Path(built.path), names, output, marker)
    if output.is_local:
        target = Path(output.path).resolve()
        for name in names:
            flush(Path(built.path, name))
        if not target.is_dir():
            Path(built.path).replace(target)
            return None
        # A mount point cannot be renamed, and a user's files must stay.
        if not target.is_mount() and _holds_only_ours(output, marker, names):
            return swap(target, Path(built.path))
    _replace(output, names, marker, partial(transfer, built, may_move=True))


def _holds_only_ours(output: Location, marker: str, names: list[str]) -> bool:
    is_own = _owner(output, marker, names)
    # Arrow would not list a link that leads nowhere.
    return all(
        is_own(each.name) or each.name in (UNFINISHED, PREVIOUS) for each in Path(output.path).iterdir()
    )


def _upload(staged: Path, names: list[str], output: Location, last: str) -> None:
    """Beside an earlier output first, which then stands for as long as the upload takes."""

    def put(name: str, folder: Location) -> None:
        upload_file(staged / name, folder / name)

    if not _own(output, last, names):
        return _replace(output, names, last, put)
    arrived = output / f".{uuid.uuid4().hex}{STAGING_SUFFIX}"
    try:
        try:
            each_at_once(lambda name: put(name, arrived), names)
        except OSError as error:
            message = str(error).replace(arrived.label, output.label)
            raise write_error(f"{message}; the earlier output is as it was", error) from error
        _replace(output, names, last, partial(transfer, arrived, may_move=True))
    finally:
        with suppress(OSError):
            erase(arrived)


def _replace(output: Location, names: list[str], last: str, put: Put) -> None:
    """The earlier output is copied aside first, and put back on failure."""
    previous, old = output / PREVIOUS, _own(output, last, names)
    if last in old:
        delete_file(previous / last)
        erase(previous)
        try:
            _put_all(previous, old, last, partial(transfer, output))
        except BaseException:
            with suppress(OSError):
                _tidy(output, last)
            raise
    try:
        _fill(output, names, old, last, put)
    except BaseException as error:
        if last in old or (previous / last).exists():
            _restore(output, names, last, error)
        else:
            with suppress(OSError):
                _clear(output, [*old, *names], [])
                delete_file(output / UNFINISHED)
        raise
    with suppress(OSError):
        _tidy(output, last)


def _restore(output: Location, new: list[str], last: str, error: BaseException) -> None:
    previous = output / PREVIOUS
    try:
        _fill(output, visible(previous), new, last, partial(transfer, previous))
    except OSError as again:
        message = f"{str(error) or 'interrupted'}; the earlier output is whole in {previous}"
        raise write_error(message, again) from error
    with suppress(OSError):
        _tidy(output, last)


def _fill(output: Location, names: list[str], old: list[str], last: str, put: Put) -> None:
    """The marker is the first to go and the last to arrive."""
    touch(output / UNFINISHED)
    delete_file(output / last)
    _clear(output, old, names)
    _put_all(output, names, last, put)


def _put_all(folder: Location, names: list[str], last: str, put: Put) -> None:
    each_at_once(lambda name: put(name, folder), (name for name in names if name != last))
    put(last, folder)


def _clear(output: Location, old: list[str], names: list[str]) -> None:
    """Deletes the output's files, but for those that are about to be replaced."""
    doomed = {name.partition("/")[0] for name in [*old, *names]}
    for child in output.children():
        if child.base_name in doomed and not (child.is_file and child.base_name in names):
            (delete_file if child.is_file else erase)(output / child.base_name)


def _tidy(output: Location, last: str) -> None:
    """Also erases what killed runs left. On a disk, staging.py does that, since it can tell the live ones."""
    delete_file(output / UNFINISHED)
    delete_file(output / PREVIOUS / last)
    for child in output.children():
        if child.base_name.endswith(PREVIOUS if output.is_local else STAGING_SUFFIX):
            (delete_file if child.is_file else erase)(output / child.base_name)


def _own(output: Location, marker: str, names: list[str]) -> list[str]:
    is_own, files = _owner(output, marker, names), []
    for child in output.children():
        if is_own(top := child.base_name):
            files += [top] if child.is_file else [f"{top}/{name}" for name in visible(output / top)]
    return files


def _owner(output: Location, marker: str, names: list[str]) -> Callable[[str], bool]:
    """Tells an earlier output's names, and those in the way of the new `names`, from the user's."""
    is_own, taken = written_by_us(output, marker), {name.partition("/")[0] for name in names}
    return lambda name: is_own(name) or name in taken
