"""Stands in for Spark's scheduler, and compares the two engines."""

import random
from types import SimpleNamespace

import pyarrow as pa

from sts_encoder.spark.cluster import Cluster, Sizing
from sts_encoder.spark.mail import Inbox, to_messages


class SerialCluster(Cluster):
    """Runs the tasks one by one, and delivers their mail in a random order, as a shuffle may."""

    def __init__(self, rows_per_task):
        self.rows_per_task, self.jobs = rows_per_task, 0

    def sizing(self):
        return Sizing(1, self.rows_per_task)

    def ship(self, encoder):
        return SimpleNamespace(load=lambda: encoder)

    def run(self, *steps):
        self.jobs += 1
        boxes = [[] for _ in range(steps[0].width)]
        for step, receivers in zip(steps, [*(step.width for step in steps[1:]), 1], strict=True):
            mails = [mail for task, box in enumerate(boxes) for mail in step.task(task, Inbox(box))]
            messages = [(mail, content) for mail in mails for content in to_messages(mail.rows)]
            boxes = [[] for _ in range(receivers)]
            for order, (mail, content) in random.Random(0).sample(list(enumerate(messages)), len(messages)):
                boxes[mail.to].append((mail.topic, order, content))
        return Inbox(boxes[0])


def assert_same(ours, local):
    """Every table, row for row and type for type, and every figure but the timings."""
    for name in ("kept", "removed", "clusters"):
        assert getattr(ours, name).schema == getattr(local, name).schema
        assert _plain(getattr(ours, name)) == _plain(getattr(local, name))
    order = [("id_a", "ascending"), ("id_b", "ascending")]
    assert ours.pairs.sort_by(order) == local.pairs.sort_by(order)
    assert _figures(ours.summary) == _figures(local.summary)


def _plain(table):
    """Each part has dictionaries of its own."""
    return pa.table(
        [
            column.cast(getattr(column.type, "value_type", None))
            if pa.types.is_dictionary(column.type)
            else column
            for column in table.columns
        ],
        table.column_names,
    )


def _figures(summary):
    settings = summary["settings"] | {"engine": None, "state": None}
    return summary | {"seconds": None, "output": None, "settings": settings}
