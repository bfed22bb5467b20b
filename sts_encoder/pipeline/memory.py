"""Keeps the local engine's memory low, by moving the vectors to disk if they are many or would not fit."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from sts_encoder.errors import InputError
from sts_encoder.flags import MEMORY, parse_size
from sts_encoder.machine import give_back_memory
from sts_encoder.neighbours.spill import spilled_vectors

# The libraries and the default model; then what stays per row: ids, hashes, keys, cells, decisions.
FIXED_BYTES = 300_000_000
BYTES_PER_ROW = 200
# Batches in flight and what the allocators keep of them, at the worst. A given limit must hold even then.
BATCH_BYTES = 300_000_000
SPILL_BYTES = 500_000_000  # more vectors than this go to disk, unless a limit is given that has room for them
# A scan holds a tenth of spilled vectors. Less would mean more passes over the file, but a limit can ask it.
WINDOWS = 10
SMALLEST_WINDOW_ROWS = 50_000

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Budget:
    """What a run may hold: `limit`, or else the memory of the machine or container."""

    def __init__(self, limit: str | int | None, scratch: Path) -> None:
        for problem in MEMORY.problems(limit):
            raise InputError(problem)
        self.scratch = scratch
        self._limit = parse_size(limit) or _installed_memory()
        self._is_given = limit is not None
        self._used = FIXED_BYTES + BATCH_BYTES * self._is_given

    def admit(self, rows: int, further: int = 0) -> None:
        """Sets aside what so many rows need in memory and `further` bytes, or says that they need Spark."""
        self._used += rows * BYTES_PER_ROW + further
        if self._used > self._limit:
            raise InputError(
                f"{rows:,} rows need {-(-self._used // 10**6):,} MB even with their vectors on disk, and the "
                f"limit is {self._limit / 1e6:,.0f} MB: raise --memory, or run on Spark with --engine spark"
            )

    def tidy(self) -> None:
        """Called between stages. In a small run it would cost more time than the memory is worth."""
        if self._used > 1.5 * FIXED_BYTES:
            give_back_memory()

    def vectors(self, rows: int, dimensions: int) -> np.ndarray:
        """An empty float16 matrix: in memory, or mapped from a scratch file."""
        size, room = 2 * rows * dimensions, self._limit - self._used
        if size > room or (size > SPILL_BYTES and not self._is_given):
            window = max(min(rows // WINDOWS, room // (2 * dimensions)), SMALLEST_WINDOW_ROWS)
            try:
                return spilled_vectors(self.scratch, rows, dimensions, window)
            except OSError:  # a full disk, or one that cannot be mapped
                if size > room:
                    raise
        self._used += size
        return np.empty((rows, dimensions), np.float16)


def _installed_memory() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)
