"""Writes a new index."""

import os
from typing import Any

from sts_encoder.encoder import Encoder
from sts_encoder.io import Corpus, OutputFolder, ReadOptions
from sts_encoder.io.texts import Names
from sts_encoder.pipeline.memory import Budget
from sts_encoder.progress import Progress
from sts_encoder.search.columns import kept_names, resolve_kept
from sts_encoder.search.files import MANIFEST, MODEL, Manifest
from sts_encoder.search.intake import Intake, choose_encoder
from sts_encoder.search.results import Change
from sts_encoder.search.writing import SegmentWriter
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
    vector_column: str | None = None,
    memory: str | int | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> tuple[Change, Manifest]:
    """All of `sts index`: the output appears whole or not at all."""
    inputs = [each for each in (data, embeddings, model) if isinstance(each, str | os.PathLike)]
    target = OutputFolder(output, marker=MANIFEST, overwrite=overwrite, inputs=inputs)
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
    encoder = choose_encoder(corpus.source, model, embeddings, vector_column)
    kept, flags = resolve_kept(corpus.source, kept_names(keep_column)), corpus.text.flags
    with target.staged() as folder:
        budget = Budget(memory, folder)
        budget.admit(corpus.num_rows, encoder.further_memory)
        content, _ = Intake.for_index(encoder, embeddings, vector_column, budget, progress).read(corpus, kept)
        corpus.source.save_rejects(folder / REJECTS)
        segment = SegmentWriter(folder, corpus.text, budget, progress).write(content, "")
        del content
        encoder.save(folder / MODEL)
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
            vector_column=vector_column,
        )
        write_bytes(folder / MANIFEST, manifest.to_bytes())
    return Change(segment.rows, added=segment.rows, blank=corpus.num_rows - segment.rows), manifest
