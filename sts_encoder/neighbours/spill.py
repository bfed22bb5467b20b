"""Vectors in a scratch file, of which only a window is in memory at a time.

They are an ordinary array, so any code may read them. What reads through `take` also lets go of the pages
again, and reads the file front to back, which is quick even if the system has no room to cache it.
"""

import itertools
import mmap
import os
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np

from sts_encoder.machine import map_on_threads, release_pages
from sts_encoder.native import Kernel

STRETCH_BYTES = 16 << 20  # of the file, mapped at once by a thread
_LARGEST_PAGE = 2 << 20  # reading one byte can map so much

_kernel = Kernel("neighbours/scan")


class _Spill(mmap.mmap):
    address: int
    file: int
    window_rows: int


def spilled_vectors(folder: Path, rows: int, dimensions: int, window_rows: int) -> np.ndarray:
    """An empty float16 matrix in a nameless file. A scan gathers about `window_rows` of it at a time."""
    size = max(2 * rows * dimensions, 1)
    with tempfile.TemporaryFile(dir=folder) as file:
        _reserve(file.fileno(), size)
        spill = _Spill(file.fileno(), size)
        spill.file = os.dup(file.fileno())
    weakref.finalize(spill, _close_later, spill.file).atexit = False
    vectors = np.ndarray((rows, dimensions), np.float16, spill)
    spill.address, spill.window_rows = vectors.ctypes.data, window_rows
    return vectors


def window_rows(vectors: np.ndarray) -> int | None:
    """None unless these vectors are spilled."""
    spill = _spill_of(vectors)
    return None if spill is None else spill.window_rows


def windows(vectors: np.ndarray) -> list[slice]:
    """At least one. A scan reads each of them in place."""
    step = window_rows(vectors) or len(vectors) or 1
    return [slice(start, start + step) for start in range(0, len(vectors) or 1, step)]


def release(vectors: np.ndarray) -> None:
    """Takes spilled vectors out of this process's memory. They keep their values."""
    if (spill := _spill_of(vectors)) is not None and vectors.size:
        start = vectors.ctypes.data - spill.address
        first = max(start // _LARGEST_PAGE - 1, 0) * _LARGEST_PAGE
        release_pages(spill, first, start - first + vectors.nbytes + _LARGEST_PAGE)


def put(vectors: np.ndarray, start: int, rows: np.ndarray) -> None:
    """Sets the rows from `start` on, from any thread. To write a file is quicker than to write its map."""
    target = vectors[start : start + len(rows)]
    if (vectors.dtype, rows.dtype) == (np.float32, np.float16):
        _kernel.widen_rows(np.ascontiguousarray(rows), *target.shape, target)  # NumPy's cast is far slower
        return None
    if (spill := _spill_of(vectors)) is None or sys.platform != "linux":
        target[:] = rows
        return release(target)
    data = np.ascontiguousarray(rows, target.dtype).reshape(target.size).view(np.uint8)
    done, place = 0, target.ctypes.data - spill.address
    while done < len(data):
        done += os.pwrite(spill.file, data[done:].data, place + done)


def take(vectors: np.ndarray, rows: np.ndarray | slice, out: np.ndarray | None = None) -> np.ndarray:
    """`vectors[rows]`. Spilled ones are copied to `out`, if given, on all cores."""
    if _spill_of(vectors) is None or isinstance(rows, slice):
        return vectors[rows]
    rows = np.flatnonzero(rows) if rows.dtype == bool else np.ascontiguousarray(rows, np.int64)
    if (rows[1:] < rows[:-1]).any():
        distinct, places = np.unique(rows, return_inverse=True)
        return take(vectors, distinct)[places]
    if len(rows) and not 0 <= rows[0] <= rows[-1] < len(vectors):
        raise IndexError(f"row numbers {rows[0]} to {rows[-1]} do not fit {len(vectors)} rows")
    taken = np.empty((len(rows), vectors.shape[1]), vectors.dtype) if out is None else out[: len(rows)]
    stretch = max(STRETCH_BYTES // vectors.strides[0], 1)
    cuts = np.unique(np.searchsorted(rows, np.arange(0, len(vectors) + stretch, stretch)))

    def copy(span: tuple[int, int]) -> None:
        some = rows[slice(*span)]
        _kernel.gather(vectors, some, len(some), vectors.shape[1], taken[slice(*span)])
        release(vectors[some[0] : some[-1] + 1])

    for _ in (map if out is None else map_on_threads)(copy, itertools.pairwise(cuts)):
        pass
    return taken


def _close_later(file: int) -> None:
    """Whoever closes it last waits for the disk to free it, which takes a second for gigabytes."""
    closing = threading.Timer(0.1, os.close, [file])
    closing.daemon = True
    closing.start()


def _spill_of(vectors: np.ndarray) -> _Spill | None:
    owner: object = vectors
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner if isinstance(owner, _Spill) else None


def _reserve(file: int, size: int) -> None:
    """A full disk must show now, as an error: under a mapped write it would kill the process."""
    if hasattr(os, "posix_fallocate"):
        with suppress(OSError):  # some file systems cannot
            return os.posix_fallocate(file, 0, size)
    zeros, written = bytes(1 << 22), 0
    while written < size:
        written += os.write(file, zeros[: size - written])
