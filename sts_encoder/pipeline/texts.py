"""A corpus's texts on disk, so that any of them can be had again without holding all in memory."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from sts_encoder.machine import release_pages
from sts_encoder.native import string_buffers
from sts_encoder.text.exact import normal_form
from sts_encoder.text.normalise import NORMALISER_VERSION

_BATCH_BYTES = 4_000_000
_BYTES_PER_ROW = 32
_STRETCH_BYTES = 32 << 20


class TextStore:
    """Writes the batches to a nameless file and maps it. Null texts become empty."""

    def __init__(
        self, batches: Iterable[pa.Array], scratch: Path, normaliser: int = NORMALISER_VERSION
    ) -> None:
        self.scratch, self.normaliser = scratch, normaliser
        offsets = [np.zeros(1, np.int64)]
        with tempfile.TemporaryFile(dir=scratch) as file:
            for batch in batches:
                data, bounds = string_buffers(batch.fill_null("") if batch.null_count else batch)
                offsets.append(bounds[1:] - bounds[0] + file.tell())
                file.write(data[bounds[0] : bounds[-1]].data)
            file.write(b"\0")  # An empty file cannot be mapped.
            file.flush()
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._offsets = np.concatenate(offsets)
        self._texts = pa.LargeStringArray.from_buffers(
            len(self._offsets) - 1, pa.py_buffer(self._offsets), pa.py_buffer(self._map)
        )

    @property
    def mapped(self) -> pa.LargeStringArray:
        """All texts, not copied."""
        return self._texts

    def take(self, rows: np.ndarray | pa.Array) -> pa.LargeStringArray:
        if len(self._map) <= _STRETCH_BYTES or not len(rows):
            return self._take(rows)
        numbers = rows if isinstance(rows, np.ndarray) else np.asarray(rows.fill_null(0))
        stretches = self._offsets[numbers] // _STRETCH_BYTES
        if stretches.min() == stretches.max():
            return self._take(rows)
        # A few scattered rows would map the whole file, since the system maps their neighbours too.
        order = np.argsort(stretches, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(stretches[order])) + 1)
        return pa.concat_arrays([self._take(rows.take(part)) for part in parts]).take(np.argsort(order))

    def _take(self, rows: np.ndarray | pa.Array) -> pa.LargeStringArray:
        texts = self._texts.take(rows)
        self.release()
        return texts

    def release(self) -> None:
        release_pages(self._map)

    def normalised(self, rows: np.ndarray) -> pa.LargeStringArray:
        return normal_form(self.take(rows), self.normaliser)

    def sizes(self, rows: np.ndarray) -> np.ndarray:
        return self._offsets[rows + 1] - self._offsets[rows]

    def spans(self, rows: np.ndarray) -> Iterator[slice]:
        return spans_of(self.sizes(rows))


@dataclass(frozen=True)
class TextArray:
    """A few texts in memory."""

    texts: pa.LargeStringArray
    scratch: Path = Path(tempfile.gettempdir())

    def take(self, rows: np.ndarray) -> pa.LargeStringArray:
        return self.texts.take(rows)

    def sizes(self, rows: np.ndarray) -> np.ndarray:
        return np.diff(string_buffers(self.texts)[1])[rows]


def spans_of(sizes: np.ndarray, most: int = _BATCH_BYTES) -> Iterator[slice]:
    """Cuts a list of texts into spans that hold a few megabytes each."""
    ends, start = np.cumsum(sizes + _BYTES_PER_ROW), 0
    while start < len(sizes):
        stop = int(np.searchsorted(ends, ends[start] + most))
        yield slice(start, stop)
        start = stop
