"""The vectors, keys and scores of distinct texts."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from sts_encoder.encoder.embeddings import read_embeddings
from sts_encoder.encoder.encoder import batch_bytes
from sts_encoder.io import Source
from sts_encoder.machine import map_on_threads
from sts_encoder.neighbours import spill
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.texts import spans_of
from sts_encoder.store.locations import PathLike
from sts_encoder.text.normalise import normalise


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
    """With the `vectors` or the `keys` of the members, or both in one pass."""
    model, verifier, numbers = context.model, context.verifier, texts.numbers

    def run(span: slice) -> int:
        written, normal = texts.texts(numbers[span]), None
        if "vectors" in out:
            prepared = model.prepare(mended := verifier.mended(written))
            spill.put(out["vectors"], span.start, model.encode_prepared(prepared))
            normal = prepared if not model.is_foreign and mended is written else None
        if "keys" in out:
            out["keys"][span] = verifier.keys(normalise(written) if normal is None else normal)
        return len(written)

    sizes = texts.sizes(numbers)
    with context.progress.stage("encode" if "vectors" in out else "guard", texts.count) as advance:
        for done in map_on_threads(run, spans_of(sizes, batch_bytes(int(sizes.sum())))) if out else ():
            advance(done)


def given_vectors(path: PathLike | Source, texts: TextSet, stored: int, context: Context) -> np.ndarray:
    """From `--embeddings`, but for the first texts: so many are `stored` in a state, which it may lack."""
    vectors = context.budget.vectors(len(texts), context.model.metric.width)
    if stored:
        encode_texts(texts.subset(np.arange(stored)), context, vectors[:stored])
    if stored < len(texts):
        load_vectors(path, texts.subset(np.arange(stored, len(texts))), context, vectors[stored:])
    return vectors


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
