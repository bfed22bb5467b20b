"""Exact copies: rows of one group whose texts have the same exact form."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.io import Corpus
from sts_encoder.machine import map_on_threads
from sts_encoder.neighbours.buckets import is_alone
from sts_encoder.pipeline.keys import combine_keys, copy_keys, distinct_columns, distinct_matrix, group_keys
from sts_encoder.pipeline.order import keep_order, keep_values
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.texts import TextStore, spans_of
from sts_encoder.progress import Advance, Progress
from sts_encoder.text.exact import are_copies, exact_form, normal_form
from sts_encoder.text.fields import plain_texts
from sts_encoder.text.normalise import hash_texts

BLANK = -1
_COMPARED_BYTES = 1 << 20

GroupKeys = Callable[[pa.Table, Sequence[str]], np.ndarray]


@dataclass(frozen=True)
class Distinct:
    """A corpus's distinct texts, numbered in keep order. Each is stood for by its first row in that order."""

    texts: TextStore  # by input row
    order: np.ndarray  # the input rows that are not blank, in keep order
    of_row: np.ndarray  # each input row's distinct text, or BLANK
    rows: np.ndarray
    hashes: np.ndarray
    groups: np.ndarray
    distinct: np.ndarray | None

    def __len__(self) -> int:
        return len(self.rows)

    def as_set(self, ids: pa.Array) -> TextSet:
        copies = np.bincount(self.of_row + 1, minlength=1)[1:].astype(np.int32)
        return TextSet(self.texts, self.rows, self.hashes, self.groups, copies, self.distinct, ids)


def collapse(
    corpus: Corpus,
    settings: Settings,
    scratch: Path,
    progress: Progress,
    keys_of: GroupKeys = group_keys,
    lenient: bool = False,
) -> Distinct:
    """Reads the corpus's texts, and the columns that `--keep`, `--group-by` and `--distinct` name."""
    groups, distinct = _read_groups(corpus, settings, keys_of), _read_distinct(corpus, settings, lenient)
    values = _read_keep_column(corpus, settings, progress)
    with progress.stage("read", corpus.num_rows) as advance:
        texts, hashes, lengths = _read_texts(corpus, scratch, settings.normaliser, advance)
    with progress.stage("collapse"):
        order = keep_order(settings.keep_rule, corpus.ids, pa.array(lengths) if values is None else values)
        return distinct_texts(texts, order[lengths[order] > 0], hashes, groups, distinct)


def distinct_texts(
    texts: TextStore, order: np.ndarray, hashes: np.ndarray, groups: np.ndarray, distinct: np.ndarray | None
) -> Distinct:
    originals = first_copies(order, combine_keys(copy_keys(groups, distinct), hashes), texts)
    rows = order[originals == order]
    of_row = np.full(len(hashes), BLANK)
    of_row[rows] = np.arange(len(rows))
    of_row[order] = of_row[originals]
    return Distinct(
        texts, order, of_row, rows, hashes[rows], groups[rows], None if distinct is None else distinct[rows]
    )


def first_copies(rows: np.ndarray, keys: np.ndarray, texts: TextStore) -> np.ndarray:
    """For each of `rows`, the first of them with the same key and the same exact form."""
    keys, originals = keys[rows], rows.copy()
    shared = np.flatnonzero(~is_alone(keys))
    codes = pa.array(keys[shared]).dictionary_encode().indices.to_numpy()
    # Codes are handed out in order, so each first occurs where the running maximum rises.
    originals[shared] = rows[shared[np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))[codes]]]
    copies = np.flatnonzero(originals != rows)

    def collisions(span: slice) -> np.ndarray:
        places = copies[span]
        return places[~are_copies(texts.take(rows[places]), texts.take(originals[places]), texts.normaliser)]

    seen: dict[tuple[int, bytes], int] = {}
    for places in map_on_threads(collisions, spans_of(texts.sizes(rows[copies]), _COMPARED_BYTES)):
        forms = exact_form(texts.take(rows[places]), texts.normaliser).to_pylist()
        for place, text in zip(places, forms, strict=True):
            originals[place] = seen.setdefault((keys[place], text), rows[place])
    return originals


def _read_texts(
    corpus: Corpus, scratch: Path, normaliser: int, advance: Advance
) -> tuple[TextStore, np.ndarray, np.ndarray]:
    """The texts, the hashes of their normal forms, and their lengths in characters, 0 if blank."""
    hashes, lengths = np.empty(corpus.num_rows, np.uint64), np.empty(corpus.num_rows, np.int32)

    def measure(texts: pa.Array) -> tuple[pa.Array, np.ndarray, pa.Array]:
        normalised = normal_form(texts, normaliser)
        lengths = pc.utf8_length(plain_texts(texts))
        return texts, hash_texts(normalised), pc.if_else(pc.equal(normalised, ""), 0, lengths)

    def batches() -> Iterator[pa.Array]:
        start = 0
        for texts, batch_hashes, batch_lengths in map_on_threads(measure, corpus.texts(marked=True)):
            span = slice(start, start + len(texts))
            hashes[span], lengths[span], start = batch_hashes, batch_lengths.to_numpy(), span.stop
            advance(len(texts))
            yield texts

    return TextStore(batches(), scratch, normaliser), hashes, lengths


def _read_groups(corpus: Corpus, settings: Settings, keys_of: GroupKeys) -> np.ndarray:
    if not settings.group_by:
        return np.zeros(corpus.num_rows, np.uint64)
    columns = [corpus.source.find(name, "--group-by") for name in settings.group_by]
    return keys_of(pa.table({name: corpus.source.values(name) for name in columns}), columns)


def _read_distinct(corpus: Corpus, settings: Settings, lenient: bool) -> np.ndarray | None:
    columns = distinct_columns(corpus.source, settings.distinct, lenient)
    table = pa.table({name: corpus.source.values(name) for name in columns if name})
    return distinct_matrix(table, columns) if any(columns) else None


def _read_keep_column(corpus: Corpus, settings: Settings, progress: Progress) -> pa.Array | None:
    if settings.keep_column is None:
        return None
    name = corpus.source.find(settings.keep_column, "--keep")
    return keep_values(corpus.source.values(name), name, progress.warn)
