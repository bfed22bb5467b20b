"""Writes a new index: read, collapse exact copies, encode, sort into cells, tune the probing."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.encoder.embeddings import embeddings_fingerprint
from sts_encoder.io import Corpus, OutputFolder, ReadOptions
from sts_encoder.io.texts import Names
from sts_encoder.progress import Progress
from sts_encoder.search.columns import kept_names, read_kept, resolve_kept
from sts_encoder.search.content import Content
from sts_encoder.search.files import MANIFEST, MODEL, Manifest
from sts_encoder.search.results import Change
from sts_encoder.store.disk import write_bytes
from sts_encoder.store.locations import PathLike

REJECTS = "rejects.csv"


def build_index(
    data: object,
    output: PathLike,
    progress: Progress,
    *,
    model: Encoder | PathLike | None = None,
    text_column: Names = None,
    role: Names = None,
    clean: Names = None,
    mask: Names = None,
    id_column: str | None = None,
    row_ids: bool = False,
    keep_column: Names = None,
    embeddings: PathLike | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> tuple[Change, Manifest]:
    """All of `sts index`: the output appears whole or not at all."""
    inputs = [each for each in (data, embeddings, model) if isinstance(each, str | os.PathLike)]
    target = OutputFolder(output, marker=MANIFEST, overwrite=overwrite, inputs=inputs)
    encoder = choose_encoder(model, embeddings)
    corpus = Corpus.open(
        data,
        text_column=text_column,
        role=role,
        clean=clean,
        mask=mask,
        id_column=id_column,
        row_ids=row_ids,
        options=ReadOptions(**reading),
    )
    kept = resolve_kept(corpus.source, kept_names(keep_column))
    table = read_rows(corpus, kept, progress, may_lack=False)
    with target.staged() as folder:
        corpus.source.save_rejects(folder / REJECTS)
        segment = Content.encode(table, corpus, encoder, embeddings, progress).write(folder, "", progress)
        encoder.save(folder / MODEL)
        flags = corpus.text.flags
        manifest = Manifest(
            text_columns=flags["text_column"],
            id_column=corpus.id_column,
            model_fingerprint=encoder.fingerprint,
            segments=[segment],
            rows_read=corpus.num_rows,
            row_ids=row_ids,
            role=flags["role"],
            clean=flags["clean"],
            mask=flags["mask"],
            keep_columns=kept,
        )
        write_bytes(folder / MANIFEST, manifest.to_bytes())
    return Change(segment.rows, added=segment.rows, blank=corpus.num_rows - segment.rows), manifest


def choose_encoder(model: Encoder | PathLike | None, embeddings: PathLike | None) -> Encoder:
    """The model that is named, or else the shipped one that made the embeddings, or else the default."""
    if model is None and embeddings is not None and (fingerprint := embeddings_fingerprint(embeddings)):
        return Encoder.find(fingerprint)
    return model if isinstance(model, Encoder) else Encoder.load(model)


def read_rows(corpus: Corpus, kept: Sequence[str], progress: Progress, *, may_lack: bool) -> pa.Table:
    """A corpus as an index stores it. Cleaners change what is compared, not the text that is shown."""
    with progress.stage("read"):
        uncleaned = replace(corpus, text=replace(corpus.text, clean=(), masks=()))
        texts = pa.chunked_array(list(uncleaned.texts()), pa.large_string()).combine_chunks()
        table = pa.table(
            {"id": corpus.ids, "text": texts} | read_kept(corpus.source, kept, may_lack=may_lack)
        )
    for warning in corpus.source.warnings:
        progress.warn(warning)
    return table
