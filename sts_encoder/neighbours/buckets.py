"""Exact search inside buckets: every query meets the rows that share one of its labels."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.machine import map_on_threads, thread_count
from sts_encoder.native import Kernel
from sts_encoder.neighbours import spill
from sts_encoder.neighbours.pairs import Pairs, radius_of, score_of
from sts_encoder.neighbours.rows import as_halves, as_row_numbers

Result = TypeVar("Result")

SPAN_QUERIES = 2048  # whose codes stay in the L2 cache
SPAN_ROWS = 32768
TASK_COMPARISONS = 1 << 24  # about 20 ms: short enough to keep all cores busy and to heed Ctrl-C
CODING_COMPARISONS = 100  # what fetching and coding one row costs

_MATCH = np.dtype([("query", np.uint32), ("base", np.uint32), ("distance", np.float32)])
_NO_ROW = 0xFFFFFFFF
_kernel = Kernel("neighbours/scan")


class Nearest:
    """The `k` best matches of each query so far, at or above a threshold."""

    def __init__(self, queries: int, k: int, threshold: float) -> None:
        if k < 1:
            raise ValueError(f"k must be at least 1, not {k}")
        worst = np.float32(radius_of(threshold)).view(np.uint32).item() << 32 | _NO_ROW
        self.heaps = np.full((queries, k), worst, np.uint64)
        self.locks = np.zeros(queries, np.uint8)

    def pairs(self) -> Pairs:
        """By query, then best first, then by base row."""
        entries = np.sort(self.heaps, axis=1)
        filled = entries & _NO_ROW != _NO_ROW
        distances = (entries[filled] >> 32).astype(np.uint32).view(np.float32)
        return Pairs(np.nonzero(filled)[0], (entries[filled] & _NO_ROW).astype(np.int64), score_of(distances))


@dataclass(frozen=True)
class Buckets:
    """The bucket named `labels[i]` holds `vectors[rows[starts[i]:starts[i + 1]]]`.

    A search takes visits: query `visitors[i]` looks into the bucket named `labels[i]`, if there is one.
    """

    vectors: np.ndarray
    labels: pa.Array
    rows: np.ndarray
    starts: np.ndarray

    @classmethod
    def group(cls, vectors: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> Self:
        """Puts each of `rows` in the bucket of its uint64 label."""
        encoded = _as_arrow(labels).dictionary_encode()
        rows = as_row_numbers(rows, len(vectors))
        grouped = sort_by_bucket(rows, _as_numpy(encoded.indices), len(encoded.dictionary))
        return cls(as_halves(vectors), encoded.dictionary, *grouped)

    @classmethod
    def named(cls, vectors: np.ndarray, labels: np.ndarray, wanted: np.ndarray) -> Self:
        """Of all rows, only those with a `wanted` label, which for a few of those is far quicker."""
        names = _as_arrow(wanted).unique()
        rows, starts = sort_by_bucket(np.arange(len(labels)), places_among(labels, names), len(names) + 1)
        return cls(as_halves(vectors), names, rows[: starts[-2]], starts[:-1])

    @classmethod
    def numbered(cls, vectors: np.ndarray, rows: np.ndarray, starts: np.ndarray) -> Self:
        """Buckets labelled 0, 1, 2 and so on, from rows that are in their order already."""
        rows, starts = as_row_numbers(rows, len(vectors)), as_row_numbers(starts, len(rows) + 1)
        return cls(as_halves(vectors), _as_arrow(np.arange(len(starts) - 1)), rows, starts)

    @classmethod
    def whole(cls, vectors: np.ndarray, rows: np.ndarray | None = None) -> Self:
        """These rows, or else all, in the one bucket 0."""
        rows = np.arange(len(vectors)) if rows is None else rows
        return cls.numbered(vectors, rows, np.array([0, len(rows)]))

    def within(
        self, queries: np.ndarray, visitors: np.ndarray, labels: np.ndarray, threshold: float, limit: int,
        counts: np.ndarray, advance: Callable[[float], object] | None = None,
    ) -> Pairs:  # fmt: skip
        """All matches, counted in each query's int32 count. A query whose count passes `limit` gets none.

        If the queries are the buckets' own vectors, a row does not match itself.
        """
        radius = radius_of(threshold)

        def scan(*task: np.ndarray | int) -> Pairs:
            handle = np.zeros(1, np.uintp)
            matches = np.empty(_kernel.within(*task, radius, limit, counts, handle), _MATCH)
            _kernel.take_matches(handle, len(matches), matches)
            matches = matches[counts[matches["query"]] <= limit]
            rows = matches["query"].astype(np.int64), matches["base"].astype(np.int64)
            return Pairs(*rows, score_of(matches["distance"]))

        pairs = Pairs.concat(self._scan(scan, queries, visitors, labels, advance))
        return pairs.take(counts[pairs.a] <= limit)

    def improve(
        self, best: Nearest, queries: np.ndarray, visitors: np.ndarray, labels: np.ndarray,
        advance: Callable[[float], object] | None = None,
    ) -> None:  # fmt: skip
        """Offers the visited rows to `best`. No query may visit a bucket twice."""

        def scan(*task: np.ndarray | int) -> None:
            _kernel.nearest(*task, best.heaps.shape[1], best.heaps, best.locks)

        for _ in self._scan(scan, queries, visitors, labels, advance):
            pass

    def _scan(
        self, scan: Callable[..., Result], queries: np.ndarray, visitors: np.ndarray, labels: np.ndarray,
        advance: Callable[[float], object] | None,
    ) -> Iterator[Result]:  # fmt: skip
        """Runs `scan` over the visits on all cores, telling `advance` each share of the work that is done."""
        dimensions, count = self.vectors.shape[1], len(self.labels)
        # Visits to buckets that do not exist go to one past the last, which no span covers.
        numbers = places_among(labels, self.labels)
        visitors, starts = sort_by_bucket(as_row_numbers(visitors, len(queries)), numbers, count + 1)
        spans = np.stack([starts[:-2], starts[1:-1], self.starts[:-1], self.starts[1:]], axis=1)
        tasks = _tasks(_cut(_cut(spans, 2, SPAN_ROWS), 0, SPAN_QUERIES))
        queries = as_halves(queries, dimensions)
        asking = _Window(queries)
        is_same = (queries.ctypes.data, len(queries)) == (self.vectors.ctypes.data, len(self.vectors))
        held = asking if is_same else _Window(self.vectors)
        wanted = (asking, visitors), (held, self.rows)

        def scan_round(some: list[np.ndarray]) -> Iterator[Result]:
            filled = {window: window.fill() for window in {asking, held}}
            sides = [_kernel.struct("Side", rows=rows, **filled[window]) for window, rows in wanted]
            return map_on_threads(lambda task: scan(*sides, dimensions, task, len(task)), some)

        for result in itertools.chain.from_iterable(map(scan_round, _rounds(tasks, *wanted))):
            yield result
            if advance:
                advance(1 / len(tasks))
        spill.release(queries)
        spill.release(self.vectors)


class _Window:
    """The vectors that some tasks read: all of them, unless they are spilled and fill several windows."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors, self._count = vectors, 0
        self._room = spill.window_rows(vectors) if len(spill.windows(vectors)) > 1 else None
        self._marks = np.zeros(len(vectors) if self._room else 0, bool)
        self._places, self._buffer = np.empty(len(self._marks), np.int32), vectors[:0]

    def want(self, rows: np.ndarray, spans: np.ndarray, of_base: int) -> bool:
        """Returns whether the window is now full."""
        if self._room:
            self._count += _kernel.mark_rows(rows, spans, len(spans), of_base, self._marks)
        return self._room is not None and self._count >= self._room

    def fill(self) -> dict[str, np.ndarray | None]:
        """Gathers what was wanted since the last time, as the fields of a `Side`."""
        spill.release(self._vectors)
        wanted, self._marks[:], self._count = np.flatnonzero(self._marks), False, 0
        if not len(wanted) or wanted[-1] - wanted[0] < 1.5 * len(wanted):  # close together: read in place
            self._buffer = self._vectors[:0]
            return {"vectors": self._vectors, "places": None}
        if len(self._buffer) < len(wanted):
            # With room to spare: pages that are never written cost nothing, and fresh ones would.
            self._buffer = np.empty((2 * len(wanted), self._vectors.shape[1]), np.float16)
        self._places[wanted] = np.arange(len(wanted))
        return {"vectors": spill.take(self._vectors, wanted, self._buffer), "places": self._places}


def _rounds(tasks: list[np.ndarray], *sides: tuple[_Window, np.ndarray]) -> Iterator[list[np.ndarray]]:
    """As many tasks at a time as the windows of the queries and of the base have room for."""
    start = 0
    for end, task in enumerate(tasks, 1):
        full = [window.want(rows, task, of_base) for of_base, (window, rows) in enumerate(sides)]
        if any(full) or end == len(tasks):
            yield tasks[start:end]
            start = end


def places_among(labels: np.ndarray, names: pa.Array | np.ndarray) -> np.ndarray:
    """Each label's int32 place among the distinct `names`, or else their count."""
    names = _as_arrow(names) if isinstance(names, np.ndarray) else names

    def find(some: np.ndarray) -> np.ndarray:
        places = pc.index_in(_as_arrow(some), value_set=names)
        return _as_numpy(places.fill_null(len(names)) if places.null_count else places)

    pieces = min(thread_count(), len(labels) // max(len(names), SPAN_ROWS))
    if pieces < 2:
        return find(labels)
    return np.concatenate(list(map_on_threads(find, np.array_split(labels, pieces))))


def is_alone(keys: np.ndarray) -> np.ndarray:
    """Whether no other has the same key. Where most are, sorting tells it far sooner than a hash table."""
    ordered = np.sort(keys)
    shared = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    return places_among(keys, shared) == len(shared)


def sort_by_bucket(rows: np.ndarray, numbers: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """int64 rows in the stable order of their int32 bucket numbers, and where each bucket starts."""
    if len(rows) != len(numbers):
        raise ValueError(f"{len(rows)} rows cannot have {len(numbers)} labels")
    starts = np.concatenate([[0], np.bincount(numbers, minlength=count).cumsum()])
    ordered = np.empty_like(rows)
    _kernel.sort_by_bucket(rows, numbers, len(rows), starts.copy(), ordered)
    return ordered, starts


def _cut(spans: np.ndarray, column: int, size: int) -> np.ndarray:
    """Cuts the range that starts at `column` of each span into equal pieces; an empty range gives none."""
    lengths = spans[:, column + 1] - spans[:, column]
    pieces = -(-lengths // size)
    index = np.arange(pieces.sum()) - (pieces.cumsum() - pieces).repeat(pieces)
    spans, lengths, pieces = (array.repeat(pieces, axis=0) for array in (spans, lengths, pieces))
    spans[:, column + 1] = spans[:, column] + lengths * (index + 1) // pieces
    spans[:, column] += lengths * index // pieces
    return spans


def _tasks(spans: np.ndarray) -> list[np.ndarray]:
    queries, rows = spans[:, 1] - spans[:, 0], spans[:, 3] - spans[:, 2]
    task = np.cumsum(queries * rows + CODING_COMPARISONS * (queries + rows)) // TASK_COMPARISONS
    starts = np.flatnonzero(np.diff(task, prepend=-1))
    return [spans[start:end] for start, end in itertools.pairwise([*starts, len(spans)])]


# pa.array and to_numpy import pandas where it is installed, which takes longer than a small search.
def _as_arrow(labels: np.ndarray) -> pa.Array:
    labels = np.ascontiguousarray(labels.astype(np.uint64, copy=False))
    return pa.Array.from_buffers(pa.uint64(), len(labels), [None, pa.py_buffer(labels)])


def _as_numpy(numbers: pa.Int32Array) -> np.ndarray:
    return np.frombuffer(numbers.buffers()[1] or b"", np.int32, len(numbers), 4 * numbers.offset)
