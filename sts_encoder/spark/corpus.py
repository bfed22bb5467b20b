"""A corpus as tasks see it: splits whose rows each have one text and one id."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.errors import InputError
from sts_encoder.io import Corpus, check_text_lengths, join_texts
from sts_encoder.pipeline.keys import group_keys
from sts_encoder.pipeline.order import comparable
from sts_encoder.progress import Progress
from sts_encoder.spark.cluster import Cluster, Sizing, Step
from sts_encoder.spark.inputs import Opened, Splits
from sts_encoder.spark.mail import Inbox, Mail, array, scatter, spread, values
from sts_encoder.spark.work import Work


@dataclass(frozen=True)
class SplitCorpus:
    splits: Splits
    text_columns: tuple[str, ...]
    id_column: str | None
    id_type: pa.DataType

    @classmethod
    def of(cls, opened: Opened, columns: Corpus, sizing: Sizing) -> Self:
        """`columns` is the corpus of `opened.without_rows()`."""
        opened.source.require([*columns.text_columns, *filter(None, [columns.id_column])])
        return cls(opened.split(sizing), columns.text_columns, columns.id_column, columns.ids.type)

    def __len__(self) -> int:
        return len(self.splits)

    def ids(self, split: int) -> pa.Array:
        if self.id_column is None:
            return pa.array(np.arange(self.splits.first_row(split), self.splits.first_row(split + 1)))
        return self.splits.read(split, [self.id_column]).column(0).cast(self.id_type).combine_chunks()

    def batches(
        self, split: int, columns: Sequence[str] | None = None
    ) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
        """Rows with their ids."""
        ids, start = self.ids(split), 0
        for batch in self.splits.batches(split, columns):
            yield batch, ids.slice(start, len(batch))
            start += len(batch)

    def texts(self, split: int) -> Iterator[tuple[pa.Array, pa.Array]]:
        """Texts with their ids."""
        for batch, ids in self.batches(split, self.text_columns):
            texts = join_texts(batch, self.text_columns)
            check_text_lengths(texts, ids)
            yield texts, ids


def check_ids(corpus: SplitCorpus, cluster: Cluster, work: Work, progress: Progress) -> None:
    """Refuses a null, empty or repeated id."""

    def run() -> None:
        steps = (Step(len(corpus), partial(task, corpus)) for task in (_send_ids, _find_repeats))
        cluster.run(*steps)

    if corpus.id_column is not None:
        work.stage("ids", progress, run)


def tasks_of_ids(ids: pa.Array, width: int) -> np.ndarray:
    """Goes by how an id is written, so 7 and "7" meet."""
    return spread(group_keys(pa.table({"id": ids}), ["id"]), width)


def _send_ids(corpus: SplitCorpus, split: int, _: Inbox) -> Iterator[Mail]:
    ids = comparable(corpus.ids(split))
    rows = corpus.splits.first_row(split) + np.arange(len(ids))
    missing = pc.is_null(ids, nan_is_null=True)
    if pa.types.is_large_string(ids.type):
        missing = pc.or_kleene(missing, pc.equal(ids, ""))
    if missing.true_count:
        raise _bad_ids(corpus, f"is null or empty in row {rows[pc.index(missing, True).as_py()]}")
    yield from scatter("ids", pa.table({"id": ids, "row": rows}), tasks_of_ids(ids, len(corpus)), len(corpus))


def _find_repeats(corpus: SplitCorpus, _: int, inbox: Inbox) -> Sequence[Mail]:
    table = inbox.read("ids")
    codes = array(table, "id").dictionary_encode().indices.to_numpy()
    # Codes are handed out in order, so the first that is not its own place is the first repeat.
    for place in np.flatnonzero(codes != np.arange(len(codes)))[:1]:
        first, second = values(table, "row")[[codes[place], place]]
        repeated = table["id"][place].as_py()
        raise _bad_ids(corpus, f"has the repeated id {repeated!r}, in rows {first} and {second}")
    return ()


def _bad_ids(corpus: SplitCorpus, problem: str) -> InputError:
    return InputError(
        f"the id column {corpus.id_column!r} {problem}, counted from 0; give every row an id of its own, "
        "or name another column with --id-column"
    )
