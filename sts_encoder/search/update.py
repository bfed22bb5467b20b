"""Adds rows to an index, and removes them.

New rows make a new segment. A segment that loses rows is copied without them, so no old text lingers.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.encoder.embeddings import usable_embeddings
from sts_encoder.errors import InputError
from sts_encoder.io import Corpus, ReadOptions, TextColumns, open_source
from sts_encoder.io.columns import DEFAULT_ID_COLUMN, fold_name, list_names, match_column, plain_type
from sts_encoder.io.texts import Names
from sts_encoder.pipeline.memory import Budget
from sts_encoder.progress import Progress
from sts_encoder.search.build import REJECTS
from sts_encoder.search.columns import fitted, has_ids, kept_names
from sts_encoder.search.commit import Writer, writing
from sts_encoder.search.content import Content
from sts_encoder.search.files import Manifest, file_name
from sts_encoder.search.intake import Intake, choose_encoder
from sts_encoder.search.results import Change
from sts_encoder.search.writing import SegmentWriter
from sts_encoder.store.locations import PathLike


def add_rows(
    data: object,
    path: PathLike,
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
    **reading: Any,
) -> tuple[Change, Manifest]:
    """All of `sts index --add`. The flags that the index remembers may be repeated, but not changed."""
    with writing(path) as writer:
        index, stored = writer.index, writer.index.manifest
        given = TextColumns.from_flags(text_column or stored.text_columns, role, clean, mask)
        _check_flags(stored, given, id_column, row_ids, kept_names(keep_column))
        corpus = _open_rows(data, stored, row_ids, ReadOptions(**reading))
        if model is not None:
            index.check_model(model, choose_encoder(corpus.source, model, None, None), writer.place)
        if vector_column and not stored.vector_column:
            raise InputError("the index was built with a model: leave out --vector-column, or build it again")
        ids, budget = corpus.ids, Budget(memory, writer.folder)
        if stored.id_column is None and len(ids):
            ids = pa.array(stored.rows_read + np.arange(len(ids)))
            progress.log(f"the index numbers its rows: these start at {stored.rows_read}")
        budget.admit(stored.rows + corpus.num_rows, index.encoder.further_memory)
        usable = usable_embeddings(embeddings, index.encoder, progress.warn)
        intake = Intake.for_index(
            index.encoder, usable, vector_column or stored.vector_column, budget, progress
        )
        if not len(ids):
            new, rows = Content.empty(index.schema, index.encoder.metric.width), np.zeros(0, int)
        else:
            new, rows = intake.read(corpus, stored.keep_columns, may_lack=True, ids=ids)
        if len(ids) and stored.rows:
            new, ids = (
                _in_types_of(index.schema, new),
                fitted(pa.table({"id": ids}), _only_ids(index.schema))["id"],
            )
        stays, gone = _without(writer, ids)
        if corpus.source.rejects.num_rows:
            rejects = file_name(REJECTS, writer.new_suffix())
            corpus.source.save_rejects(writer.folder / rejects)
            progress.warn(f"the skipped rows go to {writer.place / rejects}")
        manifest = _rewrite(writer, stays, new, stored.rows_read + len(ids), budget, progress)
    replaced = has_ids(gone, ids.take(rows)).true_count
    return Change(
        manifest.rows, len(new) - replaced, replaced, len(gone) - replaced, len(ids) - len(new)
    ), manifest


def remove_rows(
    ids: Iterable[Any] | pa.Array, path: PathLike, progress: Progress, memory: str | int | None = None
) -> Change:
    """Erases the rows with these ids from the files of the index."""
    wanted = _as_ids(ids)
    with writing(path) as writer:
        manifest, budget = writer.index.manifest, Budget(memory, writer.folder)
        budget.admit(manifest.rows, writer.index.encoder.further_memory)
        stays, gone = _without(writer, wanted)
        if len(gone):
            nothing = Content.empty(writer.index.schema, writer.index.encoder.metric.width)
            manifest = _rewrite(writer, stays, nothing, manifest.rows_read, budget, progress)
    unknown = wanted.filter(~has_ids(wanted, gone).to_numpy(zero_copy_only=False))
    return Change(manifest.rows, removed=len(gone), unknown=unknown.to_pylist())


def read_ids(data: PathLike, column: str, options: ReadOptions, progress: Progress) -> pa.ChunkedArray:
    source = open_source(data, options, [column])
    for warning in source.warnings:
        progress.warn(warning)
    return pa.chunked_array(source.values(source.find(column, "--id-column")))


def _in_types_of(stored: pa.Schema, new: Content) -> Content:
    schema = fitted(new.schema.empty_table(), stored).schema
    return replace(new, schema=schema, tables=lambda: (fitted(each, stored) for each in new.tables()))


def _only_ids(schema: pa.Schema) -> pa.Schema:
    return pa.schema([schema.field("id")])


def _rewrite(
    writer: Writer,
    stays: Sequence[np.ndarray],
    new: Content,
    rows_read: int,
    budget: Budget,
    progress: Progress,
) -> Manifest:
    """Commits the rows that stay of each segment, and then the new ones."""
    stored = writer.index.manifest
    segments = SegmentWriter(writer.folder, stored.text if stored.has_keywords else None, budget, progress)
    old = [(segment, mask) for segment, mask in zip(writer.index.segments, stays, strict=True) if mask.any()]
    tail = [new] if len(new) or not old else []  # an empty segment keeps the columns' types
    first = _first_merged([int(mask.sum()) for _, mask in old] + [len(each) for each in tail])
    if first == len(old) - 1 and not tail:
        first += 1
    entries = [
        segment.entry
        if mask.all()
        else segments.write(Content.of(segment, new.schema, mask, budget), writer.new_suffix())
        for segment, mask in old[:first]
    ]
    if tail := [Content.of(segment, new.schema, mask, budget) for segment, mask in old[first:]] + tail:
        entries.append(
            segments.write(tail[0] if len(tail) == 1 else Content.merge(tail, budget), writer.new_suffix())
        )
    return writer.commit(replace(stored, segments=entries, rows_read=rows_read))


def _first_merged(sizes: Sequence[int]) -> int:
    """The segments from the first that is smaller than all later ones together become one.

    So there are at most log2 of the rows of them, and a row is written about as many times.
    """
    return next((at for at, size in enumerate(sizes) if size < sum(sizes[at + 1 :])), max(len(sizes) - 1, 0))


def _without(writer: Writer, ids: pa.Array | pa.ChunkedArray) -> tuple[list[np.ndarray], pa.ChunkedArray]:
    """Which rows of each segment have none of these ids, and the ids of the others."""
    index = writer.index
    schema = _only_ids(index.schema)
    # Copied, so that the texts around them need not stay in memory.
    own = (
        table.take(np.arange(len(table))) for segment in index.segments for table in segment.tables(schema)
    )
    stored = pa.concat_tables([schema.empty_table(), *own])["id"]
    goes = has_ids(stored, ids).to_numpy(zero_copy_only=False)
    ends = np.cumsum([entry.rows for entry in index.manifest.segments])
    return np.split(~goes, ends[:-1]), stored.filter(goes)


def _as_ids(ids: Any) -> pa.Array:
    if isinstance(ids, pa.ChunkedArray):
        ids = ids.combine_chunks()
    elif isinstance(ids, os.PathLike):
        raise InputError(f"{ids} is a path: give the ids themselves")
    elif not isinstance(ids, pa.Array):
        listed = list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]
        try:
            ids = pa.array(listed)
        except (pa.ArrowException, OverflowError, UnicodeError):
            ids = pa.array([str(each).encode(errors="replace") for each in listed], pa.string())
    return ids.cast(plain_type(ids.type))


def _open_rows(data: object, stored: Manifest, row_ids: bool, options: ReadOptions) -> Corpus:
    is_numbered = stored.id_column is None
    ids = [stored.id_column or DEFAULT_ID_COLUMN]
    source = open_source(data, options, [*stored.text_columns, *ids])
    corpus = Corpus.open(
        source,
        text=stored.text,
        id_column=stored.id_column,
        row_ids=is_numbered,
        optional=[*stored.text_columns, *stored.keep_columns, *(() if source.num_rows else ids)],
    )
    own = match_column(source.schema.names, DEFAULT_ID_COLUMN, "--id-column") if is_numbered else None
    if own and corpus.num_rows and not (row_ids or stored.row_ids):
        raise InputError(
            f"the index numbers its rows, and {corpus.source.name} has a column {own!r}: pass --row-ids to "
            "number these too, or build the index again from rows with ids"
        )
    return corpus


def _check_flags(
    stored: Manifest, text: TextColumns, id_column: str | None, row_ids: bool, kept: list[str]
) -> None:
    def folded(names: Sequence[str]) -> list[str]:
        return [fold_name(name) for name in names]

    ids = [stored.id_column] if stored.id_column else []
    if row_ids and ids:
        raise InputError(f"the index takes its ids from {stored.id_column!r}: leave out --row-ids")
    for flag, differs, own in [
        ("--text-column", folded(text.columns) != folded(stored.text_columns), stored.text_columns),
        ("--id-column", id_column and folded([id_column]) != folded(ids), ids),
        ("--role", text.roles and list(text.roles) != stored.role, stored.role),
        ("--clean", text.clean and list(text.clean) != stored.clean, stored.clean),
        ("--mask", text.masks and list(text.masks) != stored.mask, stored.mask),
        (
            "--keep-column",
            kept and set(folded(kept)) != set(folded(stored.keep_columns)),
            stored.keep_columns,
        ),
    ]:
        if differs:
            built = f"with {flag} {list_names(own)}" if own else f"without {flag}"
            raise InputError(f"the index was built {built}: leave out {flag}, or build the index again")
