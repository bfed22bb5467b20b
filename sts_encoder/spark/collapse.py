"""Exact copies: collapsed within each split, then shuffled by content and collapsed again.

So a text repeated a million times crosses the network once per split. A distinct text is called a node,
and goes by its address among the `texts` that this stage saves.
"""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.pipeline.collapse import BLANK, first_copies
from sts_encoder.pipeline.keys import combine_keys, group_keys
from sts_encoder.pipeline.texts import TextStore
from sts_encoder.spark.cluster import Cluster, Step
from sts_encoder.spark.corpus import SplitCorpus
from sts_encoder.spark.mail import Inbox, Mail, addresses, array, beside, note, scatter, spread, values
from sts_encoder.spark.work import Work
from sts_encoder.text.normalise import hash_texts, normalise


def collapse(
    corpus: SplitCorpus, group_by: Sequence[str], is_ranked: bool, cluster: Cluster, work: Work
) -> list[int]:
    """Returns the number of nodes in each part, having saved:

    `originals`, by split: for each row, the place of the row that stands for it there, or BLANK.
    `members`, by part: each of those standing rows, and the `place` of its node.
    `texts`, by part: each node's first `row` in keep order, its `rank`, `id` and `text`, and its `copies`.
    """
    notes = cluster.run(
        Step(len(corpus), partial(_collapse_split, corpus, group_by, is_ranked, work)),
        Step(len(corpus), partial(_collapse_part, work)),
    ).notes()
    return [each["nodes"] for each in notes]


def _collapse_split(
    corpus: SplitCorpus, group_by: Sequence[str], is_ranked: bool, work: Work, split: int, _: Inbox
) -> Iterator[Mail]:
    ids = corpus.ids(split)
    texts = pa.chunked_array([texts for texts, _ in corpus.texts(split)], pa.large_string()).combine_chunks()
    normalised, rows = normalise(texts), addresses(split, len(ids))
    ranks = values(work.load("ranks", split), "rank") if is_ranked else rows
    hashes, groups = hash_texts(normalised), np.zeros(len(ids), np.uint64)
    if group_by:
        groups = group_keys(corpus.splits.read(split, group_by), group_by)
    keys, order = combine_keys(groups, hashes), np.argsort(ranks, kind="stable")
    order = order[pc.binary_length(normalised).to_numpy()[order] > 0]
    originals = np.full(len(ids), BLANK, np.int32)
    originals[order] = _first_copies(order, keys, [texts])
    work.save("originals", split, pa.table({"place": originals}))
    copies = np.bincount(originals[order], minlength=len(ids))
    table = beside(row=rows, rank=ranks, id=ids, text=texts, copies=copies, hash=hashes, group=groups)
    standing = np.flatnonzero(copies)
    return scatter("texts", table, spread(keys[standing], len(corpus)), len(corpus), standing)


def _collapse_part(work: Work, part: int, inbox: Inbox) -> Iterator[Mail]:
    table = inbox.read("texts")
    order = np.argsort(values(table, "rank"), kind="stable")
    keys = combine_keys(values(table, "group"), values(table, "hash"))
    originals = _first_copies(order, keys, [array(table, "text")])
    nodes = order[originals == order]
    places = np.empty(len(table), np.int64)
    places[nodes] = np.arange(len(nodes))
    places[order] = places[originals]
    copies = np.bincount(places, values(table, "copies"), len(nodes)).astype(np.int64)
    work.save("texts", part, beside(table.take(nodes), copies=copies))
    work.save("members", part, pa.table({"row": table["row"], "place": places}))
    yield note(nodes=len(nodes))


def _first_copies(rows: np.ndarray, keys: np.ndarray, texts: Iterable[pa.Array]) -> np.ndarray:
    return first_copies(rows, keys, TextStore(texts, Path(tempfile.gettempdir())))
