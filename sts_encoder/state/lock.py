"""One writer at a time, on a store that can promise it."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from sts_encoder.errors import InputError
from sts_encoder.io.locations import Location, PathLike

LOCK = "lock"

_MOUNTS = Path("/proc/self/mounts")
# These show a bucket as a folder, and answer a rename or a lock without being able to keep the promise.
_BUCKET_MOUNTS = ("s3fs", "mountpoint-s3", "goofys", "gcsfuse", "blobfuse", "rclone")
_WAY_OUT = "keep the state on a disk with working locks, and copy it elsewhere between runs"


def local_path(place: PathLike) -> Path:
    """Refuses a store that cannot replace a file atomically and lock one."""
    text = os.fspath(place)
    if "://" in text and not text.startswith("file:"):
        scheme = text.partition("://")[0]
        raise InputError(f"a state cannot be locked and committed atomically on {scheme}://: {_WAY_OUT}")
    path = Path(Location.of(place).path)
    if driver := _bucket_driver(path.resolve()):
        raise InputError(f"{path} is mounted by {driver}, which cannot commit atomically: {_WAY_OUT}")
    return path


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system lets go of the lock when its process dies, so a file left behind blocks nobody."""
    path = folder / LOCK
    descriptor = _acquire(path)
    try:
        holder = f"process {os.getpid()} on {socket.gethostname()}, since {datetime.now(UTC):%F %T} UTC"
        with suppress(OSError):  # A full disk must not stop a run that would free space.
            os.ftruncate(descriptor, 0)
            os.write(descriptor, holder.encode())
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)


def _acquire(path: Path) -> int:
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            holder = os.read(descriptor, 200).decode(errors="replace") or "just starting"
            os.close(descriptor)
            if isinstance(error, BlockingIOError):
                raise InputError(
                    f"{path.parent} is in use by another run ({holder}): wait until it has ended"
                ) from None
            raise InputError(f"{path.parent} cannot be locked ({error.strerror}): {_WAY_OUT}") from None
        # The last holder may have removed the file between our opening and locking it.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
        os.close(descriptor)


def _bucket_driver(path: Path) -> str | None:
    lines = _MOUNTS.read_text(errors="replace").splitlines() if _MOUNTS.exists() else []
    mounts = {
        Path(point.replace("\\040", " ")): (kind, source) for source, point, kind, *_ in map(str.split, lines)
    }
    kind, source = next((mounts[each] for each in (path, *path.parents) if each in mounts), ("", ""))
    return next((name for name in _BUCKET_MOUNTS if kind.startswith("fuse") and name in kind + source), None)
