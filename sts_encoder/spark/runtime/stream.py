"""The Spark engine's `Stream`: batches in tasks, regrouped by a shuffle of packed records."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from sts_encoder.spark.runtime.cluster import Plan
from sts_encoder.spark.runtime.columns import Columns, scattered
from sts_encoder.spark.runtime.shipping import ship
from sts_encoder.spark.runtime.shuffle import Kinds, bundled, shuffled_records
from sts_encoder.spark.runtime.work import Work

_MERGED_ON_DRIVER = 8  # tasks' sums, which may take megabytes each; more are merged in a task first


@dataclass(frozen=True)
class SparkStream:
    """`tasks` is about how many its plan has."""

    plan: Plan
    work: Work
    tasks: int

    def map(self, work: Callable[..., Iterable[Any]], *shared: object) -> "SparkStream":
        shipped = ship(self.work.session, shared) if shared else None

        def run(items: Iterator[Any]) -> Iterator[Any]:
            return (each for item in items for each in work(item, *(shipped.get() if shipped else ())))

        return replace(self, plan=self.plan.map(run))

    def regroup(self, key: str, kind: np.dtype, count: int, *others: Any) -> "SparkStream":
        width, sides = self.work.sizing.width(count // 64, count * kind.itemsize), 1 + len(others)

        def packed(side: int, records: np.ndarray) -> Columns:
            blocks = (scattered(np.ascontiguousarray(records[key])) * width).astype(np.int32)
            order = np.argsort(blocks, kind="stable")
            return bundled(np.asarray(records).take(order), blocks[order], side)

        def parts(block: tuple[int, Kinds]) -> list[np.ndarray]:
            found = {side: next(arrays) for side, arrays in block[1]}
            return [found.get(side, np.zeros(0, kind)) for side in range(sides)]

        plans = (each.plan.each(partial(packed, side)) for side, each in enumerate((self, *others)))
        return SparkStream(shuffled_records(plans, kind, width).each(parts), self.work, width)

    def fold(
        self,
        start: Callable[[], Any],
        add: Callable[[Any, Any], Any],
        merge: Callable[[Any, Any], Any] | None = None,
    ) -> Any:
        return folded(self.plan, self.tasks, start, add, merge)


def folded(
    plan: Plan,
    tasks: int,
    start: Callable[[], Any],
    add: Callable[[Any, Any], Any],
    merge: Callable[[Any, Any], Any] | None = None,
) -> Any:
    merged, sums = merge or add, plan.map(lambda items: [reduce(add, items, start())])
    if tasks > _MERGED_ON_DRIVER:
        frame = sums.each(lambda total: {"content": pa.array([pickle.dumps(total)])}).to_frame("content")
        sums = Plan(frame.repartition(1)).map(
            lambda batches: (pickle.loads(each.as_py()) for batch in batches for each in batch[0])
        )
    return reduce(merged, sums.gather(lambda totals: reduce(merged, totals, start())), start())


def histogram(numbers: Plan, tasks: int, size: int) -> np.ndarray:
    """How often each number below `size` occurs in the plan's arrays."""
    counts = numbers.each(partial(np.bincount, minlength=size))
    return np.asarray(folded(counts, tasks, partial(np.zeros, size, np.int64), np.add))
