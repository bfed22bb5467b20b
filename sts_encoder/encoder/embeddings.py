"""The embeddings file: one row per input row, with the proof of which model and which text made its vector.

The proof lies in columns, not in the schema's metadata, which Spark's Parquet writer would drop.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.encoder.encoder import Encoder
from sts_encoder.encoder.shipped import shipped_folder
from sts_encoder.errors import InputError
from sts_encoder.io.corpus import Corpus
from sts_encoder.io.formats.options import ReadOptions
from sts_encoder.io.limits import check_text_lengths
from sts_encoder.io.source import Source, open_source
from sts_encoder.neighbours import spill
from sts_encoder.progress import Advance, Progress
from sts_encoder.store.locations import PathLike
from sts_encoder.text.normalise import hash_texts, normalise

EMBEDDINGS_VERSION = 1
EMBEDDING_FIELDS = (
    pa.field("embedding", pa.list_(pa.float32())),
    pa.field("text_hash", pa.int64()),
    pa.field("model_fingerprint", pa.string()),
    pa.field("format_version", pa.int32()),
)
_ROWS_PER_STEP = 16_384
_LANGUAGE_SAMPLE = 2_000
_AGAIN = "run sts embed again, or leave out --embeddings"


def embedding_schema(id_type: pa.DataType) -> pa.Schema:
    return pa.schema([pa.field("id", id_type), *EMBEDDING_FIELDS])


def text_hashes(normalised: pa.Array) -> np.ndarray:
    """Signed, because Spark has no unsigned integers."""
    return hash_texts(normalised).view(np.int64)


def embedding_batch(model: Encoder, ids: pa.Array, texts: pa.Array) -> pa.RecordBatch:
    """The file's rows for these texts, on either engine. A blank text has a null embedding."""
    check_text_lengths(texts, ids)
    normalised = normalise(texts)
    is_blank = pc.equal(pc.binary_length(normalised), 0)
    distinct = (
        (model.prepare(texts) if model.is_foreign else normalised)
        .filter(pc.invert(is_blank))
        .dictionary_encode()
    )
    if model.is_foreign:
        vectors = model.encode(distinct.dictionary)
    else:
        vectors = np.empty((len(distinct.dictionary), model.dimensions), np.float32)
        model.encode_prepared(distinct.dictionary, vectors)
    vectors = vectors[distinct.indices.to_numpy()].astype(np.float32, copy=False)
    offsets = np.zeros(len(texts) + 1, np.int32)
    np.cumsum(np.where(is_blank.to_numpy(zero_copy_only=False), 0, model.dimensions), out=offsets[1:])
    columns = [
        ids,
        pa.ListArray.from_arrays(offsets, vectors.ravel(), mask=is_blank),
        text_hashes(normalised),
        pa.repeat(model.fingerprint, len(texts)),
        np.full(len(texts), EMBEDDINGS_VERSION, np.int32),
    ]
    return pa.record_batch(columns, schema=embedding_schema(ids.type))


def embed_corpus(model: Encoder, corpus: Corpus, progress: Progress) -> Iterator[pa.RecordBatch]:
    """The whole file, in the corpus's order."""
    start, stride = 0, max(1, corpus.num_rows // _LANGUAGE_SAMPLE)
    sample = [pa.array([], pa.large_string())]
    cut = 0
    with progress.stage("encode", corpus.num_rows) as advance:
        for texts in corpus.texts():
            cut += int(model.too_long(texts).sum())
            sample.append(texts[-start % stride :: stride])
            for offset in range(0, len(texts), _ROWS_PER_STEP):
                step = texts.slice(offset, _ROWS_PER_STEP)
                yield embedding_batch(model, corpus.ids.slice(start + offset, len(step)), step)
                advance(len(step))
            start += len(texts)
    if warning := model.language_warning(normalise(pa.chunked_array(sample))):
        progress.warn(warning)
    warn_of_cuts(cut, progress)


def warn_of_cuts(count: int, progress: Progress) -> None:
    if count:
        progress.warn(
            f"{count:,} texts are longer than the model reads, so their vectors stand for their openings"
        )


def embeddings_fingerprint(path: PathLike | Source) -> str | None:
    """Of the model that made the file's first row; None if it has no rows."""
    source = open_source(path, ReadOptions(format="parquet"))
    check_embedding_columns(source.schema, source.name)
    return str(source.take([0], ["model_fingerprint"])[0][0].as_py()) if source.num_rows else None


def usable_embeddings(
    path: PathLike | None, model: Encoder, warn: Callable[[str], object]
) -> PathLike | None:
    """For a state or an index, whose model is fixed: None in place of another shipped model's embeddings."""
    found = None if path is None else embeddings_fingerprint(path)
    if path and found and found != model.fingerprint and (folder := shipped_folder(found)):
        warn(f"--embeddings is of the model {folder.name}, not the one in use: the texts are encoded again")
        return None
    return path


def read_embeddings(
    path: PathLike | Source,
    model: Encoder,
    ids: pa.Array,
    texts: Iterable[pa.Array],
    out: np.ndarray | None = None,
    advance: Advance | None = None,
) -> np.ndarray:
    """The float16 vectors of these ids, whose `texts`, in batches, must be the ones that were embedded.

    The file may hold other rows too, in any order and any number of parts.
    """
    source = open_source(path, ReadOptions(format="parquet"))
    check_embedding_columns(source.schema, source.name)
    hashes = np.concatenate([np.zeros(0, np.int64), *(text_hashes(normalise(each)) for each in texts)])
    places = _places(source, model, ids, hashes)
    vectors = np.empty((len(ids), model.metric.width), np.float16) if out is None else out
    is_blank = hashes == text_hashes(pa.array([""], pa.large_string()))[0]
    vectors[is_blank] = 0
    start = 0
    for batch in source.batches(["embedding"]):
        targets = places[start : start + len(batch)]
        start += len(batch)
        rows = np.flatnonzero(targets >= 0)
        if advance:
            advance(len(rows))
        rows = rows[~is_blank[targets[rows]]]
        matrix = embedding_matrix(batch.column(0).take(rows), model.dimensions, source.name)
        vectors[targets[rows]] = model.metric.stored(matrix)
        spill.release(vectors)
    return vectors


def check_embedding_columns(schema: pa.Schema, name: str) -> None:
    for field in embedding_schema(pa.null()):
        if field.name not in schema.names:
            raise InputError(f"{name} is not from sts embed, as it has no column {field.name!r}: {_AGAIN}")


def check_embedding_origin(rows: pa.RecordBatch | pa.Table, model: Encoder, name: str) -> None:
    """Refuses rows of another format version or model."""
    for version in pc.unique(rows.column("format_version")).to_pylist():
        if version != EMBEDDINGS_VERSION:
            raise InputError(
                f"{name} has format version {version}, and this release reads {EMBEDDINGS_VERSION}: {_AGAIN}"
            )
    for fingerprint in pc.unique(rows.column("model_fingerprint")).to_pylist():
        if fingerprint != model.fingerprint:
            raise InputError(
                f"{name} was made by another model (fingerprint {str(fingerprint)[:12]}, not "
                f"{model.fingerprint[:12]}): name that one with --model, or {_AGAIN}"
            )


def embedding_matrix(embeddings: pa.Array, dimensions: int, name: str) -> np.ndarray:
    """A column of embeddings, none of them null, as a matrix."""
    try:
        values = embeddings.cast(pa.list_(pa.float32(), dimensions)).flatten().to_numpy()
        matrix: np.ndarray = values.reshape(len(embeddings), dimensions)
        if np.isfinite(values).all():
            return matrix
    except (pa.ArrowException, ValueError):
        pass
    raise InputError(f"{name} is damaged, as not every embedding has {dimensions} numbers: {_AGAIN}")


def _places(source: Source, model: Encoder, ids: pa.Array, hashes: np.ndarray) -> np.ndarray:
    """For each row of the file, its place among `ids`, or -1."""
    for batch in source.batches(["format_version", "model_fingerprint"]):
        check_embedding_origin(batch, model, source.name)
    stored = source.read(["id", "text_hash"])
    stored_ids, wanted = (getattr(each, "storage", each) for each in (stored["id"].combine_chunks(), ids))
    if stored_ids.type != wanted.type:
        stored_ids, wanted = stored_ids.cast(pa.large_string()), wanted.cast(pa.large_string())
    found = pc.index_in(wanted, stored_ids)
    if found.null_count:
        missing = ids.filter(found.is_null())[0].as_py()
        raise InputError(f"{source.name} has no embedding for id {missing!r}: {_AGAIN}")
    rows = found.to_numpy()
    changed = np.flatnonzero(stored["text_hash"].to_numpy()[rows] != hashes)
    if len(changed):
        raise InputError(
            f"the text of id {ids[changed[0]].as_py()!r} is not the one embedded in {source.name}: "
            f"check --text-column, {_AGAIN}"
        )
    places = np.full(source.num_rows, -1)
    places[rows] = np.arange(len(rows))
    return places
