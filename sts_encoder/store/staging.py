"""The hidden folder in which an output is built."""

import errno
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sts_encoder.errors import InputError
from sts_encoder.store.disk import DISK_FULL, WriteError, naming, write_error
from sts_encoder.store.locations import Location
from sts_encoder.store.locks import claimed
from sts_encoder.store.markers import STAGING_SUFFIX

_SET_ASIDE = "set-aside"


@contextmanager
def staging_area(output: Location) -> Iterator[Path]:
    """A hidden folder on the output's disk, erased afterwards, or by the next run if this one is killed."""
    home = _home(output)
    created = [folder for folder in (home, *home.parents) if not folder.exists()]
    prefix = f".{output.name[:50]}."
    try:
        with naming(output):
            home.mkdir(parents=True, exist_ok=True)
            _erase_abandoned(home, prefix)
            area = Path(tempfile.mkdtemp(STAGING_SUFFIX, prefix, home))
    except WriteError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        raise InputError(f"cannot write {output}, as {home} is read-only: choose another --output") from None
    try:
        with claimed(area):
            yield area
    finally:
        shutil.rmtree(area, ignore_errors=True)
        with suppress(OSError):
            for folder in created:
                folder.rmdir()


@contextmanager
def standing_for(staged: Path, output: Location) -> Iterator[None]:
    """A failed write in the block is reported under the output's name, not the hidden one."""
    where = "" if output.is_local else f" (while it was being built in {_home(output)})"
    try:
        yield
    except WriteError as error:
        if str(staged) not in str(error):
            raise
        raise write_error(str(error).replace(str(staged), output.label) + where, error) from error
    except OSError as error:
        if error.errno not in (*DISK_FULL, errno.EFBIG):
            raise
        with naming(f"{output}{where}"):
            raise


def _home(output: Location) -> Path:
    if not output.is_local:
        return Path(tempfile.gettempdir())
    target = Path(output.path).resolve()
    return target if target.is_mount() else target.parent


def _erase_abandoned(home: Path, prefix: str) -> None:
    for area in home.glob(f".*{STAGING_SUFFIX}"):
        if area.name.startswith(prefix):
            with suppress(OSError), claimed(area) as is_abandoned:
                if is_abandoned:
                    _put_back(area / _SET_ASIDE, home)
                    shutil.rmtree(area)


def swap(target: Path, staged: Path) -> None:
    """If the run is killed between the two renames, the next one puts `target` back."""
    aside = staged.with_name(_SET_ASIDE)
    aside.mkdir()
    try:
        if target.exists():
            target.rename(aside / target.name)
        staged.rename(target)
    finally:
        _put_back(aside, target.parent)


def _put_back(aside: Path, home: Path) -> None:
    """An earlier output that was set aside for a new one which then did not arrive."""
    for path in aside.glob("*"):
        if not (home / path.name).exists():
            path.rename(home / path.name)
