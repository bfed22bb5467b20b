"""The vectors and guard keys of a corpus's distinct texts."""

import numpy as np
import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.encoder.embeddings import read_embeddings
from sts_encoder.io.locations import PathLike
from sts_encoder.machine import map_on_threads
from sts_encoder.match.guard import GUARD_VERSION, guard_keys
from sts_encoder.pipeline.collapse import Distinct
from sts_encoder.pipeline.memory import Budget
from sts_encoder.pipeline.texts import TextStore
from sts_encoder.progress import Progress

_LANGUAGE_SAMPLE = 2000


def encode_rows(
    texts: TextStore, rows: np.ndarray, encoder: Encoder, budget: Budget, progress: Progress
) -> np.ndarray:
    vectors = budget.vectors(len(rows), encoder.dimensions)
    with progress.stage("encode", len(rows)) as advance:
        encoder.encode_stream((texts.normalised(rows[span]) for span in texts.spans(rows)), vectors, advance)
    return vectors


def load_vectors(
    path: PathLike, distinct: Distinct, ids: pa.Array, encoder: Encoder, budget: Budget, progress: Progress
) -> np.ndarray:
    """The vectors that `sts embed` saved for these texts. `ids` are those of all input rows."""
    vectors = budget.vectors(len(distinct), encoder.dimensions)
    with progress.stage("load embeddings", len(distinct)) as advance:
        normalised = distinct.texts.normalised(distinct.rows)
        return read_embeddings(path, encoder, ids.take(distinct.rows), normalised, vectors, advance)


def guard_rows(
    texts: TextStore, rows: np.ndarray, guard: bool, progress: Progress, version: int = GUARD_VERSION
) -> np.ndarray:
    """The guard keys of these rows, which are all 0 when the guard is off."""
    keys = np.zeros(len(rows), np.uint64)

    def fill(span: slice) -> int:
        keys[span] = guard_keys(texts.normalised(rows[span]), version)
        return span.stop - span.start

    if guard:
        with progress.stage("guard", len(rows)) as advance:
            for done in map_on_threads(fill, texts.spans(rows)):
                advance(done)
    return keys


def warn_of_language(distinct: Distinct, encoder: Encoder, progress: Progress) -> None:
    """Judges by the texts with the lowest hashes, a sample that row order cannot change."""
    count = min(len(distinct), _LANGUAGE_SAMPLE)
    sample = distinct.rows[np.argpartition(distinct.hashes, count - 1)[:count]] if count else distinct.rows
    sample = sample[next(distinct.texts.spans(sample), slice(0))]
    if warning := encoder.language_warning(distinct.texts.normalised(sample)):
        progress.warn(warning)
