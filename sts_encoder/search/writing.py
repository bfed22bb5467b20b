"""Writes a segment: the vectors with their signs, and the rows with their terms."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import safetensors.numpy

from sts_encoder.io import TextColumns
from sts_encoder.neighbours import sort_by_bucket, spill
from sts_encoder.pipeline.memory import Budget
from sts_encoder.progress import Progress
from sts_encoder.search.content import Content
from sts_encoder.search.files import (
    COLUMNS,
    COPIES,
    LAYOUT,
    POSTINGS,
    ROWS,
    SIGNS,
    TERMS,
    VECTORS,
    SegmentEntry,
    file_name,
    write_file,
)
from sts_encoder.search.postings import write_postings
from sts_encoder.search.rows import write_rows
from sts_encoder.search.segment import sample_of, vector_hashes
from sts_encoder.search.signs import EXACT_TEXTS, TUNING_QUERIES, Signs
from sts_encoder.search.spool import Spool, reordered

WRITTEN_VECTORS = 1 << 16


@dataclass(frozen=True)
class SegmentWriter:
    """Terms are taken from the texts as `cleaning` leaves them; with None, the index has no keywords."""

    folder: Path
    cleaning: TextColumns | None
    budget: Budget
    progress: Progress

    def write(self, content: Content, suffix: str) -> SegmentEntry:
        def path(name: str) -> Path:
            return self.folder / file_name(name, suffix)

        vectors, sample = content.vectors, np.argsort(vector_hashes(content.vectors))[:TUNING_QUERIES]
        arrays, files = {"sample": sample_of(spill.take(vectors, sample))}, {}
        margin, recall = None, 1.0
        if len(vectors) > EXACT_TEXTS:
            with self.progress.stage("signs"):
                signs = Signs.of(vectors, sample)
                arrays["centre"], files[SIGNS] = signs.centre, write_file(path(SIGNS), [signs.bits])
                margin, recall = signs.tune(sample)
                del signs
        self.budget.tidy()
        with self.progress.stage("write"):
            by_vector, copies = sort_by_bucket(
                np.arange(len(content)), content.codes.astype(np.int32), len(vectors)
            )
            steps = np.array_split(np.arange(len(vectors)), len(vectors) // WRITTEN_VECTORS + 1)
            files[VECTORS] = write_file(path(VECTORS), (spill.take(vectors, each) for each in steps))
            files[COPIES] = write_file(path(COPIES), [copies])
            rows, schema = Spool(self.budget.scratch), content.schema
            for table in reordered(content.tables(), by_vector, content.size, self.budget.scratch):
                rows.add(table)
            files[ROWS], arrays["message_ends"] = write_rows(path(ROWS), pa.schema(list(schema)[:2]), rows)
            if kept := list(schema)[2:]:
                files[COLUMNS], arrays["column_ends"] = write_rows(path(COLUMNS), pa.schema(kept), rows)
        self.budget.tidy()
        if self.cleaning is not None:
            with self.progress.stage("keywords", len(content)) as advance:

                def texts(cleaning: TextColumns) -> Iterator[pa.Array]:
                    for table in rows:
                        yield cleaning.cleaned(table["text"].combine_chunks())
                        advance(len(table))

                entries, arrays["blocks"] = write_postings(path(TERMS), path(POSTINGS), texts(self.cleaning))
                files[TERMS], files[POSTINGS] = entries
        files[LAYOUT] = write_file(path(LAYOUT), [safetensors.numpy.save(arrays)])
        return SegmentEntry(suffix, len(content), len(vectors), margin, recall, files)
