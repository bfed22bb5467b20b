"""Regroups rows by block. They cross the JVM as plain bytes, which cost it far less than rows do."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from io import BufferedReader, RawIOBase
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sts_encoder.native import string_buffers
from sts_encoder.spark.runtime.cluster import Batches, Plan, in_tables, runs, stacked, task_number
from sts_encoder.spark.runtime.columns import Batch, Columns, array, conformed, scattered, schema_of, values
from sts_encoder.spark.runtime.parts import POINTERS, Saved
from sts_encoder.text.normalise import hash_texts

_PIECES = "block kind place content"
_PIECE_BYTES = 6000  # Spark 3 sends Python 10,000 rows at once, whatever their size
_SORTED_BYTES = 16 << 20
_PLACE_BITS = 36
_KEYS_BY_WIDTH: dict[int, str] = {}

Kinds = Iterator[tuple[int, Iterator[Any]]]
"""What a block has of each side, in the order of the sides' numbers."""


class Side(NamedTuple):
    """`blocks` gives each row's, from these columns. If they are `saved`, the plan numbers the parts."""

    plan: Plan
    names: str
    blocks: Callable[[Batch], np.ndarray]
    saved: Saved | None = None


def by_hash(name: str, width: int) -> Callable[[Batch], np.ndarray]:
    def blocks(rows: Batch) -> np.ndarray:
        keys = array(rows, name)
        numbers = hash_texts(keys.view(pa.large_string())) if keys.type == pa.large_binary() else keys
        return (scattered(np.asarray(numbers)) * width).astype(np.int32)

    return blocks


def by_range(name: str, starts: np.ndarray) -> Callable[[Batch], np.ndarray]:
    return lambda rows: np.searchsorted(starts[1:], values(rows, name), "right")


def shuffled(sides: Mapping[int, Side], width: int, *, with_all: bool = False) -> Plan:
    """Gives each block's number and its `Kinds` of batches. `with_all` includes empty blocks."""
    # A side's rows travel as an even kind, and any pointers to them as the next.
    sent, saved = dict[int, Side](), {kind: side.saved for kind, side in sides.items() if side.saved}
    for kind, side in sides.items():
        sent[2 * kind] = side._replace(plan=side.plan.map(side.saved.strays)) if side.saved else side
        if side.saved:
            sent[2 * kind + 1] = Side(
                side.plan.map(side.saved.pointers), POINTERS, partial(values, name="block")
            )
    schemas = {kind: schema_of(side.names) for kind, side in sent.items()}

    def send(
        kind: int, blocks_of: Callable[[Batch], np.ndarray], batches: Iterator[Columns]
    ) -> Iterator[Columns]:
        place = task_number() << _PLACE_BITS
        for table in in_tables((conformed(each, schemas[kind]) for each in batches), _SORTED_BYTES):
            (rows,) = table.combine_chunks().to_batches()
            order = np.argsort(blocks := blocks_of(rows), kind="stable")
            parts = np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1)
            messages = [np.frombuffer(rows.take(some).serialize(), np.uint8) for some in parts]
            sizes = np.array(list(map(len, messages)))
            pieces = _in_pieces(np.concatenate(messages), sizes, blocks[[some[0] for some in parts]])
            yield pieces | {"kind": kind, "place": place + np.arange(len(pieces["block"]))}
            place += len(pieces["block"])

    def read(kind: int, pieces: Iterator[Batch]) -> Batches:
        for message in pa.ipc.MessageReader.open_stream(BufferedReader(_Joined(_contents(pieces)))):
            yield pa.ipc.read_record_batch(message, schemas[kind])

    def by_side(block: tuple[int, Kinds]) -> tuple[int, Kinds]:
        rows = ((kind // 2, saved[kind // 2].fetch(some) if kind % 2 else some) for kind, some in block[1])
        both = groupby(rows, itemgetter(0))
        return block[0], ((kind, chain.from_iterable(map(itemgetter(1), run))) for kind, run in both)

    plans = [side.plan.map(partial(send, kind, side.blocks)) for kind, side in sent.items()]
    return _regrouped(plans, width, with_all, read).each(by_side)


def in_blocks(sides: Sequence[Side], width: int) -> Plan:
    """Gives the number of each block that has rows, and all that it has of each side as one table."""
    empty = [schema_of(side.names).empty_table() for side in sides]

    def whole(block: tuple[int, Kinds]) -> tuple[int, list[pa.Table]]:
        found = {kind: next(in_tables(batches)) for kind, batches in block[1]}
        return block[0], [found.get(kind, each) for kind, each in enumerate(empty)]

    return shuffled(dict(enumerate(sides)), width).each(whole)


def shuffled_records(plans: Iterable[Plan], dtype: np.dtype, width: int, size: float = math.inf) -> Plan:
    """The same for plans that give `bundled` records, which come back in arrays of about `size` bytes."""

    def read(_: int, pieces: Iterator[Batch]) -> Iterator[np.ndarray]:
        return (np.concatenate(list(_contents([some]))).view(dtype) for some in in_tables(pieces, size))

    return _regrouped(plans, width, False, read)


def bundled(records: np.ndarray, blocks: np.ndarray, kind: int) -> Columns:
    """The records are in the order of their blocks."""
    used, counts = np.unique(blocks, return_counts=True)
    size = max(_PIECE_BYTES // records.itemsize, 1) * records.itemsize
    return _in_pieces(records.view(np.uint8), counts * records.itemsize, used, size) | {"kind": kind}


def _in_pieces(
    data: np.ndarray, sizes: np.ndarray, blocks: np.ndarray, size: int = _PIECE_BYTES
) -> dict[str, Any]:
    """`data` has so many bytes for each of the blocks."""
    counts = -(-sizes // size)
    starts = (sizes.cumsum() - sizes - (counts.cumsum() - counts) * size).repeat(counts)
    offsets = np.append(starts + size * np.arange(len(starts)), len(data))
    content = pa.Array.from_buffers(
        pa.large_binary(), len(starts), [None, *map(pa.py_buffer, (offsets, data))]
    )
    return {"block": blocks.repeat(counts), "content": content}


def _regrouped(
    plans: Iterable[Plan], width: int, with_all: bool, read: Callable[[int, Iterator[Batch]], Iterator[Any]]
) -> Plan:
    frame = stacked(plans, _PIECES)
    if with_all:
        every = frame.sparkSession.range(0, width, 1, 1).selectExpr("int(id) AS block", "-1L AS kind")
        frame = frame.unionByName(every, allowMissingColumns=True)

    def blocks(batches: Batches) -> Iterator[tuple[int, Kinds]]:
        for number, block in runs(batches, "block"):
            yield number, ((kind, read(kind, pieces)) for kind, pieces in runs(block, "kind") if kind >= 0)

    return Plan(_by_block(frame, width).sortWithinPartitions("block", "kind", "place")).map(blocks)


def _by_block(frame: DataFrame, width: int) -> DataFrame:
    """Block n becomes partition n."""
    if width == 1:
        return frame.repartition(1)
    if hasattr(type(frame), "repartitionById"):
        return frame.repartitionById(width, "block")
    if width not in _KEYS_BY_WIDTH:
        # Before 4.1, Spark partitions by hash alone. It tells us a number that hashes to each partition.
        numbers = frame.sparkSession.range(64 * width).groupBy(F.expr(f"pmod(hash(id), {width})")).min()
        _KEYS_BY_WIDTH[width] = ", ".join(f"{row[-1]}L" for row in sorted(numbers.collect()))
    return frame.repartition(width, F.expr(f"array({_KEYS_BY_WIDTH[width]})[block]"))


def _contents(pieces: Iterable[Batch]) -> Iterator[np.ndarray]:
    for batch in pieces:
        for chunk in pa.chunked_array(batch["content"]).chunks:
            data, offsets = string_buffers(chunk.cast(pa.large_binary()).view(pa.large_string()))
            yield data[offsets[0] : offsets[-1]]


class _Joined(RawIOBase):
    """Buffers as one stream."""

    def __init__(self, buffers: Iterator[np.ndarray]) -> None:
        self._buffers, self._left = buffers, np.zeros(0, np.uint8)

    def readable(self) -> bool:
        return True

    def readinto(self, out: Any) -> int:
        if not len(self._left):
            self._left = next(self._buffers, self._left)
        taken, self._left = self._left[: len(out)], self._left[len(out) :]
        out[: len(taken)] = taken.data
        return len(taken)
