"""What this process may use: cores and a cache folder."""

import ctypes
import functools
import mmap
import os
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeVar

import loky

if TYPE_CHECKING:
    import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")

TORCH_BYTES = 700_000_000  # of memory, with its batches and the libraries around it

_WORKER = "sts-worker"


def once(make: Callable[..., Result]) -> Callable[..., Result]:
    """`functools.cache` for what is slow to make. With that alone, all threads that ask meanwhile make it."""
    cached, lock = functools.cache(make), threading.RLock()

    @functools.wraps(make)
    def get(*arguments: object) -> Result:
        with lock:
            return cached(*arguments)

    return get


def thread_count() -> int:
    """`OMP_NUM_THREADS`, which Spark sets to a task's share of the cores, or else the usable cores.

    On a thread of `map_on_threads` it is 1, since those fill the cores already.
    """
    if threading.current_thread().name.startswith(_WORKER):
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit) > 0:
        return int(limit)
    return usable_cores()


@functools.cache
def usable_cores() -> int:
    """Those that the process may run on, or fewer if its container has a quota."""
    return int(loky.cpu_count())


def hold_arrow_to_quota() -> None:
    """Arrow sizes its pool by `OMP_NUM_THREADS` or the host's cores, and knows nothing of quotas."""
    import pyarrow as pa

    if thread_count() < pa.cpu_count():
        pa.set_cpu_count(thread_count())


def give_back_memory() -> None:
    """Arrow and glibc keep what was freed for their own next use, and neither can use the other's."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def map_on_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on all cores, in order, reading only a few items ahead so that streams stay bounded."""
    threads = thread_count()
    if threads == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads, _WORKER)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def beside(work: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Gives a function that returns the result of `work`, which runs meanwhile if there is a second core."""
    if thread_count() == 1:
        yield work
        return
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(work).result


def cache_folder() -> Path:
    """Holds only what can be made again: teachers' vectors, checkpoints, kernels built from a checkout."""
    if os.environ.get("STS_CACHE"):
        return Path(os.environ["STS_CACHE"])
    with suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sts-encoder"
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    # The home of an executor on Kubernetes or YARN is often read-only, or missing.
    return Path(_own_temporary_folder().name)


@functools.cache
def _own_temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """Libraries are loaded from the cache, so it must be nobody else's."""
    return tempfile.TemporaryDirectory(prefix="sts-encoder-")


def release_pages(mapped: mmap.mmap, *span: int) -> None:
    """Pages once read would otherwise count as this process's memory until it ends."""
    if sys.platform != "win32":
        mapped.madvise(mmap.MADV_DONTNEED, *span)


def release_buffer(mapped: "pa.Buffer") -> None:
    """The same for a whole file that Arrow has mapped, which unlike Python's map holds no descriptor."""
    if sys.platform != "win32":
        ctypes.CDLL(None).madvise(
            ctypes.c_void_p(mapped.address), ctypes.c_size_t(mapped.size), mmap.MADV_DONTNEED
        )


def read_at(file: IO[bytes], start: int, size: int) -> bytes:
    """From any thread, and without moving the file's position."""
    if sys.platform != "win32":
        return os.pread(file.fileno(), size, start)
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        return mapped[start : start + size]
