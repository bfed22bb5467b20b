"""Locks that the system lets go of when their process dies, so that a killed run blocks nobody.

These are plain flock calls because filelock cannot lock a folder, and leaves its file behind.
"""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from sts_encoder.errors import InputError

LOCK = "lock"

_MOUNTS = Path("/proc/self/mounts")
# These show a bucket as a folder, and answer a rename or a lock without being able to keep the promise.
_BUCKET_MOUNTS = ("s3fs", "mountpoint-s3", "goofys", "gcsfuse", "blobfuse", "rclone")
WAY_OUT = "keep the state on a disk with working locks, or at an s3:// URI"


@contextmanager
def locked(folder: Path, label: str | None = None) -> Iterator[None]:
    """Refuses a second writer, and tells it who the first is. `label` names the folder in messages."""
    path = folder / LOCK
    if driver := _bucket_driver(folder.resolve()):
        raise InputError(f"{folder} is mounted by {driver}, which cannot commit atomically: {WAY_OUT}")
    descriptor = _acquire(path, label or str(folder))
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


@contextmanager
def claimed(folder: Path) -> Iterator[bool]:
    """Locks a folder itself if it can, and yields whether it could."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield _lock(descriptor) is None
    finally:
        os.close(descriptor)


def _lock(descriptor: int) -> OSError | None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error
    return None


def _acquire(path: Path, label: str) -> int:
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        if error := _lock(descriptor):
            holder = os.read(descriptor, 200).decode(errors="replace") or "just starting"
            os.close(descriptor)
            if isinstance(error, BlockingIOError):
                raise InputError(f"{label} is in use by another run ({holder}): wait until it has ended")
            raise InputError(f"{path.parent} cannot be locked ({error.strerror}): {WAY_OUT}")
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
