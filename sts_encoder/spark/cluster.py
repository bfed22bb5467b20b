"""Runs steps of Arrow UDFs, with a shuffle between each two. All that the engine asks of Spark is here."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.errors import InputError
from sts_encoder.spark.mail import Inbox, Mail, addresses, note, to_messages
from sts_encoder.spark.session import active_session, spark_failures
from sts_encoder.spark.shipping import ShippedModel, ship_code, ship_model

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType

ROWS_PER_TASK = 250_000
_MESSAGE = "task int, topic string, place long, content binary"
_REFUSAL = "refusal"

Batches = Iterator[pa.RecordBatch]
Task = Callable[[int, Inbox], Iterable[Mail]]


class Step(NamedTuple):
    """`width` tasks, each of which gets its number and its mail, and sends mail to the next step."""

    width: int
    task: Task


@dataclass(frozen=True)
class Sizing:
    """How work is cut into tasks. The limits on bytes and pairs follow the limit on rows."""

    cores: int
    rows_per_task: int

    @property
    def pairs_per_task(self) -> int:
        return 8 * self.rows_per_task

    @property
    def bytes_per_task(self) -> int:
        return 512 * self.rows_per_task

    def width(self, rows: int, size: int = 0) -> int:
        """Tasks for so many rows, which hold `size` bytes: enough to fit, and to keep all cores busy."""
        load = max(rows / self.rows_per_task, size / self.bytes_per_task)
        if load <= self.cores:
            return max(1, min(self.cores, math.ceil(16 * load)))
        return self.cores * math.ceil(load / self.cores)


class Cluster:
    """Starts Spark when it is first needed, so that bad usage is refused at once."""

    def __init__(self, session: "SparkSession | None" = None) -> None:
        self._given = session

    @cached_property
    def session(self) -> "SparkSession":
        session = self._given or active_session()
        ship_code(session)
        return session

    def sizing(self) -> Sizing:
        rows = str(self.session.conf.get("spark.sts.rowsPerTask", str(ROWS_PER_TASK)))
        if not rows.isdecimal() or not int(rows):
            raise InputError(f"spark.sts.rowsPerTask is {rows!r}: give a whole number above 0")
        return Sizing(self.session.sparkContext.defaultParallelism, int(rows))

    def ship(self, encoder: Encoder) -> ShippedModel:
        return ship_model(self.session, encoder)

    def run(self, *steps: Step) -> Inbox:
        """Returns what the last step sent. An InputError in any task is raised here."""
        steps = _fused(steps)
        frame = self.session.range(0, steps[0].width, 1, steps[0].width)
        for number, step in enumerate(steps):
            if number:
                frame = frame.repartitionById(step.width, "task")
            receivers = steps[number + 1].width if number + 1 < len(steps) else 1
            frame = frame.mapInArrow(partial(_run_task, step.task, receivers), _MESSAGE)
        return _collect(frame)

    def run_on(self, frame: "DataFrame", task: Callable[[int, Batches], Mail]) -> Inbox:
        """Hands each partition of a DataFrame to a task."""
        return _collect(map_batches(frame, lambda rows: _post([task(_task_number(), rows)]), _MESSAGE))


def map_batches(
    frame: "DataFrame", work: Callable[[Batches], Batches], schema: "StructType | str"
) -> "DataFrame":
    """`mapInArrow`, which by itself trips over a dot in a column's name."""
    ship_code(frame.sparkSession)
    names = frame.columns
    numbered = frame.toDF(*(f"c{number}" for number in range(len(names))))
    return numbered.mapInArrow(lambda batches: work(each.rename_columns(names) for each in batches), schema)


def _fused(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """From a lone task to a lone task, mail needs no shuffle. That halves the time of a small run."""
    if len(steps) < 2:
        return steps
    first, second, *rest = steps
    if first.width == second.width == 1:
        return _fused((Step(1, partial(_in_turn, first.task, second.task)), *rest))
    return first, *_fused(steps[1:])


def _in_turn(first: Task, second: Task, number: int, inbox: Inbox) -> Iterator[Mail]:
    with closing(Inbox(_delivered(_post(first(number, inbox))))) as between:
        yield from second(number, between)


def _collect(frame: "DataFrame") -> Inbox:
    with spark_failures():
        inbox = Inbox((row.topic, row.place, row.content) for row in frame.collect())
    _heed_refusal(inbox)
    return inbox


def _run_task(task: Task, receivers: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A refusal travels as mail: Spark would retry an exception, and then bury it in a stack trace."""
    with closing(Inbox(_delivered(batches))) as inbox:
        try:
            _heed_refusal(inbox)
            yield from _post(task(_task_number(), inbox))
        except InputError as error:
            refusal = note(message=str(error)).rows
            yield from _post(Mail(receiver, _REFUSAL, refusal) for receiver in range(receivers))


def _heed_refusal(inbox: Inbox) -> None:
    if _REFUSAL in inbox:
        raise InputError(inbox.notes(_REFUSAL)[0]["message"])


def _task_number() -> int:
    from pyspark import TaskContext

    context = TaskContext.get()
    return context.partitionId() if context else 0


def _post(mails: Iterable[Mail]) -> Iterator[pa.RecordBatch]:
    messages = ((mail, content) for mail in mails for content in to_messages(mail.rows))
    for count, (mail, content) in enumerate(messages):
        bounds = pa.py_buffer(np.array([0, content.size], np.int32))
        columns = {
            "task": np.array([mail.to], np.int32),
            "topic": [mail.topic],
            "place": addresses(_task_number(), 1) + count,
            "content": pa.Array.from_buffers(pa.binary(), 1, [None, bounds, content]),
        }
        yield pa.record_batch(columns)


def _delivered(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, int, pa.Buffer]]:
    for batch in batches:
        if "content" in batch.schema.names:
            contents = (each.as_buffer() for each in batch["content"])
            yield from zip(batch["topic"].to_pylist(), batch["place"].to_pylist(), contents, strict=True)
