"""A table that grows by parts. Of the entries with one `serial`, the last counts and the others are dead."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

PART_BYTES = 64 << 20  # about what has to be written again to erase one entry
SMALL_PARTS = 8  # more than this many parts of under half that size, at the end, are merged
ABSENT = -1


@dataclass(frozen=True)
class Part:
    """`name` is None until the part is in a file."""

    batch: pa.RecordBatch
    name: str | None = None


class Log:
    """A position is an entry's number through all parts."""

    def __init__(self, schema: pa.Schema, parts: Sequence[Part], serials: int) -> None:
        self.schema, self.parts, self.serials = schema, list(parts), serials
        self._starts = np.cumsum([0, *(len(part.batch) for part in parts)])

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
        return np.asarray(self.column(name))

    def take(self, name: str, positions: np.ndarray) -> pa.Array:
        # Taking from a chunked column would first copy all of it.
        order = np.argsort(positions, kind="stable")
        pieces = [batch[name].take(rows) for batch, rows, _ in self.locate(positions[order])]
        taken = pa.concat_arrays(pieces) if pieces else pa.array([], self.schema.field(name).type)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return taken.take(places)

    def locate(self, rising: np.ndarray) -> Iterator[tuple[pa.RecordBatch, np.ndarray, slice]]:
        """The parts that hold these sorted positions, each with its own rows and their span in `rising`."""
        cuts = np.searchsorted(rising, self._starts)
        for number in np.flatnonzero(np.diff(cuts)):
            span = slice(cuts[number], cuts[number + 1])
            yield self.parts[number].batch, rising[span] - self._starts[number], span

    def extended(self, batch: pa.RecordBatch, serials: int) -> Self:
        return type(self)(self.schema, [*self.parts, Part(batch)] if len(batch) else self.parts, serials)

    def with_column(self, name: str, values: np.ndarray) -> Self:
        place, field = self.schema.get_field_index(name), self.schema.field(name)
        parts = [
            Part(part.batch.set_column(place, field, pa.array(values[span]))) for part, span in self._spans()
        ]
        return type(self)(self.schema, parts, self.serials)

    def save(self, write: Callable[[pa.RecordBatch], str], live: np.ndarray, doomed: np.ndarray) -> list[str]:
        """Writes what is unwritten, and returns the names of all parts.

        Parts that are mostly dead, hold a `doomed` entry, or are too many and small, are written again
        with only their `live` entries.
        """
        small = len(list(itertools.takewhile(_is_small, reversed(self.parts))))
        merged_from = self._starts[len(self.parts) - small * (small > SMALL_PARTS)]

        def stays(item: tuple[Part, slice]) -> bool:
            part, span = item
            return bool(
                part.name and span.start < merged_from and live[span].mean() > 0.5 and not doomed[span].any()
            )

        names: list[str] = []
        for is_kept, run in itertools.groupby(self._spans(), stays):
            if is_kept:
                names += [str(part.name) for part, _ in run]
            else:
                names += map(
                    write, _packed(piece for part, span in run for piece in _pieces(part, live[span]))
                )
        return names

    def _spans(self) -> Iterator[tuple[Part, slice]]:
        return zip(self.parts, itertools.starmap(slice, itertools.pairwise(self._starts)), strict=True)


def _is_small(part: Part) -> bool:
    return bool(part.batch.nbytes < PART_BYTES // 2)


def _pieces(part: Part, live: np.ndarray) -> Iterator[pa.RecordBatch]:
    step = max(1, len(live) * (PART_BYTES // 16) // part.batch.nbytes)
    for start in range(0, len(live), step):
        piece, wanted = part.batch.slice(start, step), live[start : start + step]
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
