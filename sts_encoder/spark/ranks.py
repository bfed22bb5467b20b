"""The keep order as one int64 per row, by a distributed sort. `--keep first` needs none."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.io.columns import is_string, value_type
from sts_encoder.pipeline.order import comparable, compared_as_text, keep_order, keep_values
from sts_encoder.spark.cluster import Cluster, Step
from sts_encoder.spark.corpus import SplitCorpus
from sts_encoder.spark.mail import Inbox, Mail, addresses, array, note, scatter, send_home, values
from sts_encoder.spark.work import Work

SAMPLES_PER_SPLIT = 64
# A column of text is compared as one type in all splits. A value of that type, added to each, sees to it.
_WITNESSES = {"int64": "0", "double": "0.5", "large_string": "text"}


def rank_rows(corpus: SplitCorpus, rule: str, column: str | None, cluster: Cluster, work: Work) -> list[str]:
    """Saves `ranks` for each split, and returns warnings."""
    width, witness, warnings = len(corpus), None, list[str]()
    if column is not None and is_string(value_type(corpus.splits.schema.field(column).type)):
        notes = cluster.run(Step(width, partial(_note_type, corpus, column))).notes()
        types = {each["type"] for each in notes} or {"int64"}
        witness = _WITNESSES[max(types, key=list(_WITNESSES).index)]
        if any(each["warnings"] for each in notes) or ("large_string" in types and len(types) > 1):
            warnings.append(compared_as_text(column))
    sample = cluster.run(Step(width, partial(_save_keys, corpus, column, witness, work))).read("sample")
    bounds = sample.take(_order(rule, sample)[len(sample) * np.arange(1, width) // width])
    cluster.run(
        Step(width, partial(_send_keys, rule, bounds, work)),
        Step(width, partial(_sort_range, rule, width)),
        Step(width, partial(_save_ranks, work)),
    )
    return warnings


def _order(rule: str, keys: pa.Table) -> np.ndarray:
    return keep_order(rule, array(keys, "id"), array(keys, "value"))


def _note_type(corpus: SplitCorpus, column: str, split: int, _: Inbox) -> Iterator[Mail]:
    warnings: list[str] = []
    found = keep_values(corpus.splits.read(split, [column]).column(0), column, warnings.append)
    if found.null_count < len(found):
        yield note(type=str(found.type), warnings=warnings)


def _save_keys(
    corpus: SplitCorpus, column: str | None, witness: str | None, work: Work, split: int, _: Inbox
) -> Iterator[Mail]:
    ids = comparable(corpus.ids(split))
    if column is None:
        found = pa.chunked_array([pc.utf8_length(texts) for texts, _ in corpus.texts(split)], pa.int64())
    else:
        found = corpus.splits.read(split, [column]).column(0)
        if witness is not None:
            found = pa.concat_arrays([comparable(found), pa.array([witness], pa.large_string())])
        found = keep_values(found, column, lambda warning: None)[: len(ids)]
    keys = pa.table({"value": found, "id": ids, "row": addresses(split, len(ids))})
    work.save("sort-keys", split, keys)
    chosen = np.random.default_rng(split).choice(len(keys), min(len(keys), SAMPLES_PER_SPLIT), replace=False)
    yield Mail(0, "sample", keys.take(chosen))


def _send_keys(rule: str, bounds: pa.Table, work: Work, split: int, _: Inbox) -> Iterator[Mail]:
    keys = work.load("sort-keys", split)
    order = _order(rule, pa.concat_tables([keys, bounds]))
    is_bound = order >= len(keys)
    return scatter("keys", keys, is_bound.cumsum()[~is_bound], len(bounds) + 1, order[~is_bound])


def _sort_range(rule: str, width: int, task: int, inbox: Inbox) -> Iterator[Mail]:
    keys = inbox.read("keys")
    ranks = pa.table({"row": values(keys, "row")[_order(rule, keys)], "rank": addresses(task, len(keys))})
    return send_home("ranks", ranks, "row", width)


def _save_ranks(work: Work, split: int, inbox: Inbox) -> Sequence[Mail]:
    work.save("ranks", split, inbox.read("ranks").sort_by("row").select(["rank"]))
    return ()
