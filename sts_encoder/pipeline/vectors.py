"""The vectors, keys and scores of distinct texts."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.encoder import Encoder
from sts_encoder.encoder.embeddings import read_embeddings
from sts_encoder.io import Source
from sts_encoder.match.verifier import Verifier
from sts_encoder.neighbours import spill
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.store.locations import PathLike
from sts_encoder.text.normalise import normalise


@dataclass(frozen=True)
class Encoding:
    """What the encode stage makes of a batch of texts, on a core or in a task."""

    model: Encoder | None
    verifier: Verifier
    with_keys: bool

    def __call__(self, texts: pa.Array) -> dict[str, np.ndarray]:
        made, mended, prepared = {}, self.verifier.mended(texts), None
        if self.model is not None:
            made["vectors"] = self.model.encode_prepared(prepared := self.model.prepare(mended))
        if self.with_keys:
            is_normal = self.model is not None and not self.model.is_foreign and mended is texts
            made["keys"] = self.verifier.keys(prepared if is_normal else normalise(texts))
        return made


def with_vectors(texts: TextSet, context: Context) -> TextSet:
    """Ready for the joins. Vectors that it has already stay."""
    model, keys = context.model, np.zeros(len(texts), np.uint64)
    out = {"keys": keys} if context.settings.mode.guard or model.is_foreign else {}
    if texts.vectors is None:
        out["vectors"] = context.budget.vectors(texts.count, model.metric.width)
    _fill(out, texts, context)
    return replace(texts, keys=keys, vectors=out.get("vectors", texts.vectors))


def encode_texts(texts: TextSet, context: Context, out: np.ndarray | None = None) -> np.ndarray:
    """A vector for each member."""
    vectors = context.budget.vectors(texts.count, context.model.metric.width) if out is None else out
    _fill({"vectors": vectors}, texts, context)
    return vectors


def _fill(out: dict[str, np.ndarray], texts: TextSet, context: Context) -> None:
    def store(start: int, made: dict[str, np.ndarray]) -> None:
        for name, values in made.items():
            spill.put(out[name], start, values)

    work = Encoding(context.model if "vectors" in out else None, context.verifier, "keys" in out)
    with context.progress.stage("encode" if work.model else "guard", texts.count) as advance:
        for done in context.workers.encode(texts, work, store) if out else ():
            advance(done)


def load_vectors(path: PathLike | Source, texts: TextSet, context: Context, out: np.ndarray) -> None:
    """Fills `out` with the vectors that `sts embed` saved for the members."""
    model, start = context.model, 0
    with context.progress.stage("load embeddings", texts.count) as advance:
        read_embeddings(
            path, model, texts.ids_of(texts.numbers), map(texts.texts, texts.batches()), out, advance
        )
        for written in map(texts.texts, texts.batches()):
            # The verifier may have some texts scored in another form.
            mended = context.verifier.mended(written)
            if len(rows := np.flatnonzero(pc.not_equal(mended, written))):
                out[start + rows] = model.encode_prepared(model.prepare(mended.take(rows)))
                spill.release(out)
            start += len(written)


def score_pairs(texts: TextSet, a: np.ndarray, base: TextSet, b: np.ndarray, context: Context) -> np.ndarray:
    """Encodes the texts of these pairs if their set has no vectors. Without a model, every score is 1."""

    def side(texts: TextSet, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(texts.vectors, np.ndarray):
            return texts.vectors, numbers
        needed, places = np.unique(numbers, return_inverse=True)
        if texts.vectors is not None:
            return texts.vectors[needed], places
        return encode_texts(texts.subset(needed), context), places

    if context.encoder is None or not len(a):
        return np.ones(len(a), np.float32)
    if texts.shares_numbers(base):
        vectors, places = side(texts, np.concatenate([a, b]))
        return context.model.metric.scores(vectors, places[: len(a)], vectors, places[len(a) :])
    return context.model.metric.scores(*side(texts, a), *side(base, b))
