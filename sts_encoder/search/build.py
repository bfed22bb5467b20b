"""Writes an index: read, collapse exact copies, encode, sort into cells, tune the probing."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.numpy

from sts_encoder.encoder import Encoder
from sts_encoder.encoder.embeddings import read_embeddings
from sts_encoder.io import Corpus, OutputFolder, ReadOptions
from sts_encoder.io.locations import PathLike
from sts_encoder.neighbours import Buckets, Cells, Rows, lowest_hashes, sort_by_bucket
from sts_encoder.progress import Progress
from sts_encoder.search.files import COPIES, LAYOUT, MANIFEST, MODEL, ROWS, VECTORS, Manifest, write_file
from sts_encoder.search.probing import EXACT_TEXTS, TUNING_QUERIES, CellSearch
from sts_encoder.search.rows import write_rows
from sts_encoder.text.normalise import hash_texts, normalise

WRITE_ROWS = 8192


@dataclass(frozen=True)
class _Collapsed:
    """Input row `rows[i]` has the normal form `distinct[codes[i]]`; blank rows are left out."""

    rows: np.ndarray
    codes: np.ndarray
    distinct: pa.Array


def build_index(
    data: object,
    output: PathLike,
    progress: Progress,
    *,
    model: PathLike | None = None,
    text_column: str | Sequence[str] | None = None,
    id_column: str | None = None,
    embeddings: PathLike | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> Manifest:
    """All of `sts index`: the output appears whole or not at all."""
    inputs = [data if isinstance(data, str | os.PathLike) else None, embeddings, model]
    target = OutputFolder(output, marker=MANIFEST, overwrite=overwrite, inputs=inputs)
    encoder = Encoder.load(model)
    corpus = Corpus.open(data, text_column=text_column, id_column=id_column, options=ReadOptions(**reading))
    for warning in corpus.source.warnings:
        progress.warn(warning)
    with target.staged() as folder:
        corpus.source.save_rejects(folder / "rejects.csv")
        return _write_index(folder, corpus, encoder, embeddings, progress)


def _write_index(
    folder: Path, corpus: Corpus, encoder: Encoder, embeddings: PathLike | None, progress: Progress
) -> Manifest:
    """Each distinct text has one vector. Vectors are stored by cell, and rows by vector."""
    with progress.stage("read"):
        texts = pa.chunked_array(list(corpus.texts()), pa.large_string()).combine_chunks()
        collapsed = _collapse(texts)
    encoded = _encode(collapsed, corpus.ids, encoder, embeddings, progress)
    with progress.stage("cells"):
        centroids, homes = _cells(encoded)
        order = np.argsort(homes, kind="stable")
        places = np.argsort(order)
        starts = np.searchsorted(homes[order], np.arange(len(centroids) + 1))
    margin, recall = None, 1.0
    if len(encoded) > EXACT_TEXTS:
        with progress.stage("tune"):
            search = CellSearch(Buckets.numbered(encoded.vectors, order, starts), centroids)
            margin, recall = search.tune(lowest_hashes(encoded, TUNING_QUERIES), homes)

    with progress.stage("write"):
        pieces = (encoded.vectors[order[at : at + WRITE_ROWS]] for at in range(0, len(order), WRITE_ROWS))
        files = {VECTORS: write_file(folder / VECTORS, pieces)}
        by_vector, copies = sort_by_bucket(
            collapsed.rows, places[collapsed.codes].astype(np.int32), len(order)
        )
        files[COPIES] = write_file(folder / COPIES, [copies])
        files[ROWS], ends = write_rows(folder / ROWS, corpus.ids, texts, by_vector)
        layout = safetensors.numpy.save({"centroids": centroids, "starts": starts, "message_ends": ends})
        files[LAYOUT] = write_file(folder / LAYOUT, [layout])
        encoder.save(folder / MODEL)
    manifest = Manifest(
        rows=corpus.num_rows,
        blank=corpus.num_rows - len(collapsed.rows),
        texts=len(encoded),
        text_columns=list(corpus.text_columns),
        id_column=corpus.id_column,
        model_fingerprint=encoder.fingerprint,
        margin=margin,
        recall=recall,
        files=files,
    )
    manifest.write(folder)
    return manifest


def _collapse(texts: pa.Array) -> _Collapsed:
    normalised = normalise(texts)
    rows = np.flatnonzero(pc.binary_length(normalised).to_numpy())
    coded = (normalised if len(rows) == len(texts) else normalised.take(rows)).dictionary_encode()
    return _Collapsed(rows, coded.indices.to_numpy(), coded.dictionary)


def _encode(
    collapsed: _Collapsed, ids: pa.Array, encoder: Encoder, embeddings: PathLike | None, progress: Progress
) -> Rows:
    distinct = collapsed.distinct
    if warning := encoder.language_warning(distinct):
        progress.warn(warning)
    with progress.stage("encode", len(distinct)) as advance:
        if embeddings is None:
            vectors = encoder.encode_normalised(distinct, advance=advance)
        else:
            first_rows = collapsed.rows[np.unique(collapsed.codes, return_index=True)[1]]
            vectors = read_embeddings(embeddings, encoder, ids.take(first_rows), distinct, advance=advance)
    return Rows(vectors, np.zeros(len(vectors), np.uint64), hash_texts(distinct))


def _cells(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The centroids, and each row's cell."""
    if len(rows) <= EXACT_TEXTS:
        return np.zeros((1, rows.vectors.shape[1]), np.float16), np.zeros(len(rows), np.int32)
    cells = Cells.fit(rows)
    return cells.centroids, cells.route(rows.vectors, 1)[:, 0]
