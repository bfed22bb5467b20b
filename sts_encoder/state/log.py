"""A table that grows by parts. Of the entries with one `serial`, the last counts and the others are dead."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

PART_BYTES = 64 << 20  # about what has to be written again to erase one entry
SMALL_PARTS = 8  # more than this many parts of under half that size, at the end, are merged
# Of the parts' files, about a tenth is in memory at a time. Less would mean more passes over a night's rows.
WINDOWS, LEAST_WINDOW_PARTS = 10, 2.5
ABSENT = -1


@dataclass(frozen=True)
class Part:
    """`release` takes what is mapped of it out of memory. `name` is None until it is in a file."""

    batch: pa.RecordBatch
    release: Callable[[], None]
    name: str | None = None


class Marked(NamedTuple):
    """A part, which of its entries are `live`, and whether it holds one that must be erased."""

    part: Part
    live: np.ndarray
    is_doomed: bool = False


class Log:
    """A position is an entry's number through all parts."""

    def __init__(self, schema: pa.Schema, parts: Sequence[Part], serials: int) -> None:
        self.schema, self.parts, self.serials = schema, list(parts), serials
        self._starts = np.cumsum([0, *(len(part.batch) for part in parts)])
        self._sizes = np.array([part.batch.nbytes for part in parts], np.int64)
        self._is_mapped, self._most_mapped = np.zeros(len(parts), bool), 0
        self.window = int(
            min(max(self._sizes.sum() / WINDOWS, LEAST_WINDOW_PARTS * PART_BYTES), self._sizes.sum())
        )

    def __len__(self) -> int:
        return int(self._starts[-1])

    @cached_property
    def serial(self) -> np.ndarray:
        return self.numbers("serial")

    @cached_property
    def position_of(self) -> np.ndarray:
        """For each serial, the position of its last entry, or ABSENT."""
        positions = np.full(self.serials, ABSENT)
        for start, stop in itertools.pairwise(self._starts):
            positions[self.serial[start:stop]] = np.arange(start, stop)
        return positions

    @cached_property
    def is_last(self) -> np.ndarray:
        last = np.zeros(len(self) + 1, bool)
        last[self.position_of] = True  # ABSENT lands on the spare place at the end
        return last[:-1]

    def column(self, name: str) -> pa.ChunkedArray:
        return pa.chunked_array([part.batch[name] for part in self.parts], self.schema.field(name).type)

    def numbers(self, name: str) -> np.ndarray:
        numbers = np.asarray(self.column(name))
        self.release()
        return numbers

    def take(self, name: str, positions: np.ndarray) -> pa.Array:
        # Taking from a chunked column would first copy all of it.
        order = np.argsort(positions, kind="stable")
        pieces = [batch[name].take(rows) for batch, rows, _ in self.locate(positions[order])]
        taken = pa.concat_arrays(pieces) if pieces else pa.array([], self.schema.field(name).type)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return taken.take(places)

    def locate(self, rising: np.ndarray) -> Iterator[tuple[pa.RecordBatch, np.ndarray, slice]]:
        """The parts that hold these sorted positions, each with its own rows and their span in `rising`.

        Outside a window, each part takes the place of the one before it in memory.
        """
        cuts = np.searchsorted(rising, self._starts)
        for number in np.flatnonzero(np.diff(cuts)):
            if not self._is_mapped[number] and self._sizes @ self._is_mapped >= self._most_mapped:
                self.release()
            span, self._is_mapped[number] = slice(cuts[number], cuts[number + 1]), True
            yield self.parts[number].batch, rising[span] - self._starts[number], span

    def windows(self, rising: np.ndarray) -> Iterator[slice]:
        """Spans of these sorted positions, each of which can be read in any order at no further cost."""
        cuts, ends, first = np.searchsorted(rising, self._starts), np.append(0, self._sizes.cumsum()), 0
        while first < len(self.parts):
            end = max(int(np.searchsorted(ends, ends[first] + self.window, "right")) - 1, first + 1)
            self.release()
            self._most_mapped = self.window
            yield slice(cuts[first], cuts[end])
            first, self._most_mapped = end, 0

    def release(self) -> None:
        self._is_mapped[:] = False
        for part in self.parts:
            part.release()

    def extended(self, batch: pa.RecordBatch, release: Callable[[], None], serials: int) -> Self:
        parts = [Part(batch[span], release) for span in _slices(batch, PART_BYTES)]
        return type(self)(self.schema, [*self.parts, *parts], serials)

    def with_column(self, name: str, values: np.ndarray) -> Self:
        place, field = self.schema.get_field_index(name), self.schema.field(name)
        parts = [
            Part(part.batch.set_column(place, field, pa.array(values[span])), part.release)
            for part, span in self._spans()
        ]
        return type(self)(self.schema, parts, self.serials)

    def marked(self, live: np.ndarray, doomed: np.ndarray) -> Iterator[Marked]:
        return (Marked(part, live[span], bool(doomed[span].any())) for part, span in self._spans())

    def save(self, write: Callable[[pa.RecordBatch], str], marked: Iterable[Marked]) -> list[str]:
        """Writes what is unwritten of its parts and any further ones, and returns the names of all.

        Parts that are mostly dead, doomed, or too many and small, are written again with their live entries.
        """
        small = len(list(itertools.takewhile(_is_small, reversed(self.parts))))
        merged_from = len(self.parts) - small * (small > SMALL_PARTS)

        def stays(item: tuple[int, Marked]) -> bool:
            number, (part, live, is_doomed) = item
            return bool(part.name and number < merged_from and live.mean() > 0.5 and not is_doomed)

        names: list[str] = []
        for is_kept, run in itertools.groupby(enumerate(marked), stays):
            if is_kept:
                names += [str(each.part.name) for _, each in run]
            else:
                for batch in _packed(piece for _, each in run for piece in _pieces(each.part, each.live)):
                    self.release()
                    names.append(write(batch))
        return names

    def _spans(self) -> Iterator[tuple[Part, slice]]:
        return zip(self.parts, itertools.starmap(slice, itertools.pairwise(self._starts)), strict=True)


def _is_small(part: Part) -> bool:
    return bool(part.batch.nbytes < PART_BYTES // 2)


def _slices(batch: pa.RecordBatch, size: int) -> Iterator[slice]:
    step = max(1, len(batch) * size // max(batch.nbytes, 1))
    return (slice(start, start + step) for start in range(0, len(batch), step))


def _pieces(part: Part, live: np.ndarray) -> Iterator[pa.RecordBatch]:
    for span in _slices(part.batch, PART_BYTES // 16):
        piece, wanted = part.batch[span], live[span]
        if wanted.any():
            yield piece if wanted.all() else piece.filter(wanted)


def _packed(pieces: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    held: list[pa.RecordBatch] = []
    for piece in pieces:
        held.append(piece)
        if sum(each.nbytes for each in held) >= PART_BYTES:
            yield pa.concat_batches(held)
            held = []
    if held:
        yield pa.concat_batches(held)
