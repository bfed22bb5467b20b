"""Keeps the local engine within a memory limit, by moving the vectors to disk when they would not fit."""

import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from sts_encoder.errors import InputError

# The libraries and the batches in flight; then what stays per row: ids, hashes, keys, cells, decisions.
FIXED_BYTES = 300_000_000
BYTES_PER_ROW = 250

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b?")
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def parse_size(size: object) -> int | None:
    """The bytes in `4GB`, `4g`, `512MiB` or a plain number; None for anything else."""
    match = _SIZE.fullmatch(str(size).strip().lower())
    if match is None:
        return None
    number, prefix, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " ")) or None


class Budget:
    """What a run may hold: `limit`, or else the memory of the machine or container."""

    def __init__(self, limit: str | int | None, scratch: Path) -> None:
        self.scratch = scratch
        self._limit = parse_size(limit) or _installed_memory()
        self._used = FIXED_BYTES

    def admit(self, rows: int) -> None:
        """Sets aside what so many rows need in memory, or says that they need Spark."""
        self._used += rows * BYTES_PER_ROW
        if self._used > self._limit:
            raise InputError(
                f"{rows:,} rows need {self._used / 1e6:,.0f} MB even with their vectors on disk, and the "
                f"limit is {self._limit / 1e6:,.0f} MB: raise --memory, or run on Spark with --engine spark"
            )

    def vectors(self, rows: int, dimensions: int) -> np.ndarray:
        """An empty float16 matrix: in memory if there is room, or else mapped from a scratch file."""
        size = 2 * rows * dimensions
        if self._used + size <= self._limit:
            self._used += size
            return np.empty((rows, dimensions), np.float16)
        with tempfile.TemporaryFile(dir=self.scratch) as file:
            # A full disk must show now, as an error: under a mapped write it would kill the process.
            zeros = bytes(1 << 22)
            for start in range(0, size, len(zeros)):
                file.write(zeros[: size - start])
            file.flush()
            return np.memmap(file, np.float16, "r+", shape=(rows, dimensions))


def _installed_memory() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)
