"""A state as a value: read from a folder, revised in memory, and written back as new files."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.match.verdicts import Verdicts
from sts_encoder.neighbours import Cells
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.memory import Budget
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.verdicts_file import VERDICTS
from sts_encoder.progress import Progress
from sts_encoder.state.folder import StateFolder
from sts_encoder.state.log import ABSENT, Log, Marked, Part
from sts_encoder.state.manifest import MODEL, Manifest, Rules, damaged
from sts_encoder.state.rules import settings_of
from sts_encoder.state.tables import (
    BLANK_TEXT,
    KEPT,
    cells_batch,
    cells_of,
    changes_schema,
    distinct_names,
    keepers_schema,
    rows_schema,
)
from sts_encoder.store.migrations import with_column_ends, with_strengths
from sts_encoder.text.exact import AS_WRITTEN
from sts_encoder.text.fields import END


@dataclass(frozen=True)
class State:
    """`erased` holds the serials that are forgotten, but stay in the logs until they are saved."""

    manifest: Manifest
    encoder: Encoder | None
    rows: Log
    keepers: Log
    cells: Cells | None
    changes: pa.Table
    erased: np.ndarray
    learnt: pa.RecordBatch | None = None  # by the verifier, from the first texts
    verdicts: Verdicts = field(default_factory=Verdicts)

    @classmethod
    def begin(cls, rules: Rules, encoder: Encoder | None) -> Self:
        rows, keepers = (
            Log(rows_schema(pa.large_string(), len(settings_of(rules).distinct)), [], 0),
            Log(keepers_schema(encoder.metric.width if encoder else 1), [], 0),
        )
        manifest = Manifest(rules, encoder.fingerprint) if encoder else Manifest(rules, "", AS_WRITTEN)
        return cls(
            manifest, encoder, rows, keepers, None, no_changes(pa.large_string()), np.zeros(0, np.int64)
        )

    @classmethod
    def read(cls, folder: StateFolder, encoder: Encoder | None = None) -> Self:
        """`encoder` is the state's own model, if that has been loaded already."""
        manifest = folder.manifest or Manifest.read(folder.path)
        encoder = (encoder or Encoder.load(folder.model_path)) if manifest.model_fingerprint else None
        state, settings = cls.begin(manifest.rules, encoder), settings_of(manifest.rules)

        def log(kind: str, schema: pa.Schema) -> Log:
            upgraded = with_strengths if kind == "rows" else lambda batch: batch
            parts = [
                Part(upgraded(folder.read(name)), partial(folder.release, name), name)
                for name in manifest.names(kind)
            ]
            if wrong := [str(part.name) for part in parts if part.batch.schema != schema]:
                raise damaged(folder.path / wrong[0], "it has other columns than it should")
            return Log(schema, parts, manifest.serials)

        rows, cells, changes = (
            [*map(folder.read, manifest.names(kind))] for kind in ("rows", "cells", "changes")
        )
        id_type = rows[0]["id"].type if rows else state.id_type
        return replace(
            state,
            manifest=manifest,
            rows=log("rows", rows_schema(id_type, len(settings.distinct))),
            keepers=log("keepers", state.keepers.schema),
            cells=cells_of(cells[0]) if cells else None,
            learnt=next(map(folder.read, manifest.names(table)), None)
            if (table := settings.mode.table)
            else None,
            verdicts=next(
                (Verdicts.restore(folder.read(name)) for name in manifest.names(VERDICTS)), Verdicts()
            ),
            changes=pa.Table.from_batches(changes) if changes else no_changes(id_type),
        )

    @property
    def id_type(self) -> pa.DataType:
        return self.rows.schema.field("id").type

    @cached_property
    def live_rows(self) -> np.ndarray:
        """For each entry in `rows`, whether it says how a row stands now."""
        return self.rows.is_last & ~self.mark(self.erased)[self.rows.serial]

    @cached_property
    def live_keepers(self) -> np.ndarray:
        is_kept = self.mark(self.rows.serial[self.live_rows & (self.rows.numbers("verdict") == KEPT)])
        return self.keepers.is_last & is_kept[self.keepers.serial]

    @property
    def has_own_vectors(self) -> bool:
        return self.encoder is not None and not self.encoder.reads_texts

    @property
    def _live_vectors(self) -> np.ndarray:
        if not self.has_own_vectors:
            return self.live_keepers
        has_text = self.live_rows & (self.rows.numbers("verdict") != BLANK_TEXT)
        return self.keepers.is_last & self.mark(self.rows.serial[has_text])[self.keepers.serial]

    @property
    def distinct_names(self) -> list[str]:
        return distinct_names(len(settings_of(self.manifest.rules).distinct))

    def context(self, settings: Settings, progress: Progress, budget: Budget) -> Context:
        context = Context(settings, self.encoder, self.verdicts, False, progress, budget)
        if self.learnt is not None:
            context.verifier.restore(self.learnt)
        return context

    def with_verifier(self, context: Context) -> Self:
        """With a run's verdicts, and what its verifier has learnt."""
        is_same = context.verdicts == self.verdicts
        manifest = self.manifest if is_same else without_files(self.manifest, VERDICTS)
        return replace(self, manifest=manifest, learnt=context.verifier.stored(), verdicts=context.verdicts)

    @property
    def row_count(self) -> int:
        return int(np.count_nonzero(self.live_rows))

    def mark(self, serials: np.ndarray) -> np.ndarray:
        """A flag for every serial, set for these."""
        flags = np.zeros(self.rows.serials, bool)
        flags[serials] = True
        return flags

    def take(self, column: str, serials: np.ndarray) -> pa.Array:
        return self.rows.take(column, self.rows.position_of[serials])

    def texts(self, serials: np.ndarray) -> pa.Array:
        return as_written_today(self.take("text", serials), self.manifest.rules)

    def serials_at(self, places: pa.ChunkedArray, count: int) -> np.ndarray:
        """The serials of `count` wanted ids, or ABSENT, given the place among them of each entry's id."""
        found = np.asarray(places.fill_null(ABSENT))
        entries = np.flatnonzero(found != ABSENT)
        serials = np.full(count, ABSENT)
        serials[found[entries]] = self.rows.serial[entries]
        return serials

    def save(self, folder: StateFolder, *, compact: bool = False) -> Manifest:
        """Writes the files that differ from the folder's, and returns the manifest that would commit them."""
        is_doomed = self.mark(self.erased) | compact
        rows = self.rows.marked(self.live_rows, is_doomed[self.rows.serial])
        keepers = self.keepers.marked(self._live_vectors, is_doomed[self.keepers.serial])
        return self.save_parts(folder, rows, keepers, self.changes.combine_chunks().to_batches())

    def save_parts(
        self,
        folder: StateFolder,
        rows: Iterable[Marked],
        keepers: Iterable[Marked],
        changes: Iterable[pa.RecordBatch],
    ) -> Manifest:
        """The same for tables that come a part at a time."""
        names = (self.manifest.names(MODEL) or folder.write_model(self.encoder)) if self.encoder else []
        names += self.rows.save(partial(folder.write, "rows"), rows)
        names += self.keepers.save(partial(folder.write, "keepers"), keepers)
        if self.cells is not None:
            names += self.manifest.names("cells") or [folder.write("cells", cells_batch(self.cells))]
        if self.learnt is not None and (table := settings_of(self.manifest.rules).mode.table):
            names += self.manifest.names(table) or [folder.write(table, self.learnt)]
        if self.verdicts:
            names += self.manifest.names(VERDICTS) or [folder.write(VERDICTS, self.verdicts.stored())]
        names += [folder.write("changes", batch) for batch in changes if len(batch)]
        return folder.with_files(self.manifest, names)


def as_written_today(texts: pa.Array, rules: Rules) -> pa.Array:
    return with_column_ends(texts, len(rules.text_column), END)


def no_changes(id_type: pa.DataType) -> pa.Table:
    return changes_schema(id_type).empty_table()


def without_files(manifest: Manifest, kind: str) -> Manifest:
    return replace(
        manifest, files={name: entry for name, entry in manifest.files.items() if not name.startswith(kind)}
    )
