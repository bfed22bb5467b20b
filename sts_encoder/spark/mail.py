"""What tasks send each other: Arrow tables, addressed to a task of the next step.

Spark shuffles each message as one opaque value, so the JVM never touches a row and any Arrow type travels.
"""

import json
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sts_encoder.io.limits import BATCH_BYTES
from sts_encoder.neighbours import sort_by_bucket

MESSAGE_BYTES = 4 << 20
INBOX_BYTES = 64 << 20  # a fuller inbox moves to the executor's disk
_PLACE_BITS = 32


class Mail(NamedTuple):
    to: int
    topic: str
    rows: pa.Table


def scatter(
    topic: str, rows: pa.Table, tasks: np.ndarray, width: int, picks: np.ndarray | None = None
) -> Iterator[Mail]:
    """Sends each row, or each of `picks`, to its task. An idle task gets the schema all the same."""
    picks = np.arange(len(rows)) if picks is None else picks.astype(np.int64)
    order, starts = sort_by_bucket(picks, tasks.astype(np.int32), width)
    for task in range(width):
        yield Mail(task, topic, rows.take(order[starts[task] : starts[task + 1]]))


def send_home(topic: str, rows: pa.Table, column: str, width: int) -> Iterator[Mail]:
    """Sends each row to the part that its address in `column` lies in."""
    return scatter(topic, rows, part_of(values(rows, column)), width)


def note(**facts: Any) -> Mail:
    """A few JSON values for the driver, or for a step of one task."""
    return Mail(0, "notes", pa.table({"json": [json.dumps(facts)]}))


def spread(keys: np.ndarray, width: int) -> np.ndarray:
    """A task for each 64-bit key, evenly whatever pattern the keys have."""
    return (scramble(keys) % np.uint64(width)).astype(np.int32)


def scramble(keys: np.ndarray, seed: int = 0) -> np.ndarray:
    """SplitMix64's finaliser: a bijection that leaves no trace of order."""
    mixed = keys.astype(np.uint64) + np.uint64(seed)
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return mixed ^ mixed >> np.uint64(31)


def addresses(part: int, count: int) -> np.ndarray:
    """An int64 for each row of a part. It says where the row is, and sorts by part and then by place."""
    return (part << _PLACE_BITS) + np.arange(count)


def part_of(address: np.ndarray) -> np.ndarray:
    return address >> _PLACE_BITS


def place_of(address: np.ndarray) -> np.ndarray:
    return address & ((1 << _PLACE_BITS) - 1)


def values(rows: pa.Table, name: str) -> np.ndarray:
    column: np.ndarray = rows[name].to_numpy()
    return column


def array(rows: pa.Table, name: str) -> pa.Array:
    column = rows[name]
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def beside(*tables: pa.Table, **columns: Any) -> pa.Table:
    """One table from the columns of several."""
    return pa.table({name: table[name] for table in tables for name in table.column_names} | columns)


def packed(matrix: np.ndarray) -> pa.Array:
    """Each row of a matrix as one binary value."""
    kind = pa.binary(matrix.shape[1] * matrix.itemsize)
    return pa.Array.from_buffers(
        kind, len(matrix), [None, pa.py_buffer(np.ascontiguousarray(matrix).ravel())]
    )


def unpacked(rows: pa.Table, name: str = "vector", dtype: type = np.float16) -> np.ndarray:
    column = array(rows, name)
    size = column.type.byte_width
    content = np.frombuffer(column.buffers()[1] or b"", np.uint8, len(column) * size, column.offset * size)
    return content.view(dtype).reshape(len(column), size // np.dtype(dtype).itemsize)


def to_messages(rows: pa.Table) -> Iterator[pa.Buffer]:
    """A table in pieces that the JVM can hold many of."""
    step = max(1, len(rows) * MESSAGE_BYTES // max(rows.nbytes, 1))
    for start in range(0, max(len(rows), 1), step):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, rows.schema) as writer:
            writer.write_table(rows.slice(start, step))
        yield sink.getvalue()


class Inbox:
    """A task's mail. A topic's rows come in the order of their senders, however Spark delivered them."""

    def __init__(self, messages: Iterable[tuple[str, int, pa.Buffer | bytes]]) -> None:
        self._file = tempfile.SpooledTemporaryFile(INBOX_BYTES)  # noqa: SIM115
        self._places: defaultdict[str, list[tuple[int, int, int]]] = defaultdict(list)
        for topic, order, content in messages:
            self._places[topic].append((order, self._file.tell(), self._file.write(memoryview(content))))

    def __contains__(self, topic: str) -> bool:
        return topic in self._places

    def close(self) -> None:
        self._file.close()

    def read(self, topic: str) -> pa.Table:
        return pa.concat_tables(self._tables(topic)).combine_chunks()

    def stream(self, topic: str, size: int = BATCH_BYTES) -> Iterator[pa.Table]:
        """The topic in one or more tables of about `size` bytes. It can be streamed again."""
        held: list[pa.Table] = []
        filled = 0
        for table in self._tables(topic):
            if filled >= size:
                yield pa.concat_tables(held).combine_chunks()
                held, filled = [], 0
            held.append(table)
            filled += table.nbytes
        yield pa.concat_tables(held).combine_chunks()

    def notes(self, topic: str = "notes") -> list[dict[str, Any]]:
        return [json.loads(each) for each in self.read(topic)["json"].to_pylist()] if topic in self else []

    def _tables(self, topic: str) -> Iterator[pa.Table]:
        for _, start, size in sorted(self._places[topic]):
            self._file.seek(start)
            yield pa.ipc.open_stream(self._file.read(size)).read_all()
