"""What `sts state` does: describes a state, erases rows from it, and compacts it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.pipeline.memory import Budget
from sts_encoder.pipeline.order import written_ids
from sts_encoder.pipeline.stages import find_matches
from sts_encoder.progress import Progress
from sts_encoder.state.changes import request_of
from sts_encoder.state.delivery import with_undelivered
from sts_encoder.state.folder import read_manifest, reading, writing
from sts_encoder.state.keepers import pooled_plan
from sts_encoder.state.log import ABSENT
from sts_encoder.state.manifest import Manifest
from sts_encoder.state.pending import Arrivals
from sts_encoder.state.retraining import retrained
from sts_encoder.state.revision import Revision
from sts_encoder.state.rules import settings_of
from sts_encoder.state.state import State, no_changes, without_files
from sts_encoder.store.locations import PathLike
from sts_encoder.text.normalise import hash_texts


@dataclass(frozen=True)
class Forgetting:
    """`changes` lists the rows erased and the cluster ids that moved; `unknown` the ids not found."""

    changes: pa.Table
    unknown: pa.Array
    rows_left: int


def describe(path: PathLike) -> dict[str, Any]:
    """Checks every file of a state, and says what it holds. Works beside a running job."""
    with reading(path) as folder:
        state = State.read(folder)
    manifest, plan = state.manifest, pooled_plan(state.manifest.fit.found)
    kept = int(np.count_nonzero(state.live_rows & (state.rows.numbers("keeper") == state.rows.serial)))
    return {
        "path": folder.label,
        "format_version": manifest.stored_version,
        "first_format_version": manifest.first_version,
        "undelivered_changes": len(state.changes) * manifest.undelivered,
        "rows": state.row_count,
        "kept": kept,
        "removed": state.row_count - kept,
        "outdated_entries": len(state.rows) - state.row_count,
        "files": len(manifest.files),
        "bytes": _bytes(manifest),
        "model_fingerprint": manifest.model_fingerprint,
        "normaliser_version": manifest.normaliser_version,
        "guard_version": manifest.guard_version,
        "settings": asdict(manifest.rules),
        "cells": 0 if state.cells is None else len(state.cells),
        "estimated_recall": plan.recall,
        "recall_pairs": plan.recall_pairs,
        "runs": manifest.runs,
    }


def id_column_of(path: PathLike) -> str:
    return read_manifest(path).rules.id_column


@contextmanager
def forget(path: PathLike, ids: pa.Array | pa.ChunkedArray, progress: Progress) -> Iterator[Forgetting]:
    """Erases rows and decides about their dependants again. `ids` may be given as people type them.

    The list of changes names erased ids, so the state holds it only until the block, which should pass it
    on, has ended. If the block does not end, the next call or run lists them again.
    """
    with writing(path) as folder, tempfile.TemporaryDirectory() as scratch:
        state = State.read(folder)
        wanted = pc.unique(written_ids(ids).drop_null())
        stored = written_ids(state.rows.column("id"))
        serials = state.serials_at(pc.index_in(stored, value_set=wanted), len(wanted))
        manifest, request = state.manifest, request_of("forget", [np.sort(hash_texts(wanted))])
        if (serials != ABSENT).any():
            context = state.context(settings_of(manifest.rules), progress, Budget(None, Path(scratch)))
            revision = Revision(context, state, Arrivals.none(state), serials[serials != ABSENT], request)
            state = with_undelivered(revision.revised(find_matches(revision)), state, progress)
            with progress.stage("write state"):
                manifest = state.save(folder)
                folder.commit(manifest)
        is_due = manifest.undelivered or manifest.request == request
        changes = state.changes if is_due else no_changes(state.id_type)
        erased = written_ids(changes.filter(changes["cluster_id"].is_null())["id"])
        yield Forgetting(changes, wanted.filter(pc.invert(pc.is_in(wanted, erased))), state.row_count)
        # A snapshot's list, too, may name these ids.
        if manifest.names("changes"):
            delivered = replace(manifest, request=None, undelivered=False)
            folder.commit(folder.with_files(delivered, without_files(manifest, "changes").files))


def compact(path: PathLike, progress: Progress) -> tuple[int, int]:
    """Writes the present rows alone, in few files and with new cells. Returns the bytes before and after."""
    with writing(path) as folder:
        state = State.read(folder)
        before = _bytes(state.manifest)
        if not state.manifest.undelivered:
            unlisted = replace(state.manifest, request=None)
            state = replace(state, manifest=unlisted, changes=no_changes(state.id_type))
        state = retrained(state, progress)
        with progress.stage("write state"):
            manifest = state.save(folder, compact=True)
            folder.commit(manifest)
    return before, _bytes(manifest)


def _bytes(manifest: Manifest) -> int:
    return sum(entry["bytes"] for entry in manifest.files.values())
