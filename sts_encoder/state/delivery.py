"""Every change of a cluster id reaches an output at least once, whenever a run is killed."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.errors import InputError, RunError
from sts_encoder.progress import Progress
from sts_encoder.state.folder import StateFolder
from sts_encoder.state.log import ABSENT
from sts_encoder.state.state import State


def with_undelivered(revised: State, before: State, progress: Progress) -> State:
    """`revised`, whose changes also hold those of `before` that no output is known to have."""
    changes = revised.changes
    if before.manifest.undelivered:
        progress.warn(
            "the run before was cut short, so its changes of cluster ids are listed with this one's"
        )
        changes = _merged(before.changes, revised)
    return replace(revised, changes=changes, manifest=replace(revised.manifest, undelivered=len(changes) > 0))


def note_delivery(folder: StateFolder, request: str | None, progress: Progress) -> None:
    """Commits that the output of `request` holds the changes, so that only its repeat lists them again."""
    manifest = folder.manifest
    if manifest and manifest.undelivered:
        try:
            folder.commit(
                folder.with_files(replace(manifest, undelivered=False, request=request), manifest.files)
            )
        except (InputError, RunError, OSError) as error:
            progress.warn(f"the output is whole, but the next run may list its changes again ({error})")


def _merged(earlier: pa.RecordBatch, revised: State) -> pa.RecordBatch:
    """One row an id, from its first cluster to its present one, so that they can be applied in any order.

    An id that is back where it began stays listed, in case the earlier changes did arrive.
    """
    later = revised.changes
    if earlier.schema != later.schema:  # an emptied state has taken another type of id, and changed none
        return earlier
    first = earlier["old_cluster_id"].take(pc.index_in(later["id"], earlier["id"]))
    later = later.set_column(1, "old_cluster_id", pc.coalesce(first, later["old_cluster_id"]))
    earlier = earlier.filter(pc.invert(pc.is_in(earlier["id"], later["id"])))
    return pa.concat_batches([_with_returned(earlier, revised), later])


def _with_returned(changes: pa.RecordBatch, state: State) -> pa.RecordBatch:
    """A forgotten id that has come back must not be deleted downstream: it counts as edited."""
    places = pc.index_in(state.rows.column("id").filter(state.live_rows), value_set=changes["id"])
    found = np.asarray(places.fill_null(ABSENT))
    keepers = np.full(len(changes), ABSENT)
    keepers[found[found != ABSENT]] = state.rows.numbers("keeper")[state.live_rows][found != ABSENT]
    is_back = (keepers != ABSENT) & np.asarray(changes["cluster_id"].is_null())
    clusters = pc.replace_with_mask(changes["cluster_id"], is_back, state.take("id", keepers[is_back]))
    causes = pc.if_else(is_back, "edited", changes["cause"])
    return pa.record_batch([*changes.columns[:2], clusters, causes], schema=changes.schema)
