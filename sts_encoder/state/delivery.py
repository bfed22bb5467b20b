"""Every change of a cluster id reaches an output at least once, whenever a run is killed."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.errors import InputError, RunError
from sts_encoder.progress import Progress
from sts_encoder.state.folder import StateFolder
from sts_encoder.state.state import State

CUT_SHORT = "the run before was cut short, so its changes of cluster ids are listed with this one's"


def with_undelivered(revised: State, before: State, progress: Progress) -> State:
    """`revised`, whose changes also hold those of `before` that no output is known to have."""
    changes, earlier = revised.changes, before.changes
    if before.manifest.undelivered:
        progress.warn(CUT_SHORT)
        if earlier.schema != changes.schema:  # an emptied state took another type of id, and changed none
            changes = earlier
        else:
            is_listed = np.asarray(pc.is_in(revised.rows.column("id"), earlier["id"].combine_chunks()))
            serials = revised.rows.serial[revised.live_rows & is_listed]
            keepers = np.asarray(revised.take("keeper", serials))
            changes = merged(earlier, changes, revised.take("id", serials), revised.take("id", keepers))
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


def merged(earlier: pa.Table, later: pa.Table, ids: pa.Array, cluster_ids: pa.Array) -> pa.Table:
    """One row an id, from its first cluster to its present one, so that they can be applied in any order.

    An id that is back where it began stays listed, in case the earlier changes did arrive. The `ids` include
    all that the state now has among the earlier changes.
    """
    first = earlier["old_cluster_id"].take(pc.index_in(later["id"], earlier["id"].combine_chunks()))
    later = later.set_column(1, "old_cluster_id", pc.coalesce(first, later["old_cluster_id"]))
    earlier = earlier.filter(pc.invert(pc.is_in(earlier["id"], later["id"].combine_chunks())))
    # A forgotten id that has come back must not be deleted downstream: it counts as edited.
    present = cluster_ids.take(pc.index_in(earlier["id"], ids))
    is_back = pc.and_(present.is_valid(), earlier["cluster_id"].is_null())
    columns = [pc.coalesce(earlier["cluster_id"], present), pc.if_else(is_back, "edited", earlier["cause"])]
    return pa.concat_tables([pa.table([*earlier.columns[:2], *columns], schema=earlier.schema), later])
