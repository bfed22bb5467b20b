"""A state's tables. Changing anything here makes a new version."""

import numpy as np
import pyarrow as pa

from sts_encoder.neighbours import Cells
from sts_encoder.store.migrations import with_subregions

KEPT, EXACT_COPY, NEAR_COPY, BLANK_TEXT = range(4)


def verdicts_of_copies(originals: np.ndarray) -> np.ndarray:
    return np.where(originals == KEPT, EXACT_COPY, originals)


def distinct_names(count: int) -> list[str]:
    return [f"distinct_{place}" for place in range(count)]


def rows_schema(id_type: pa.DataType, distinct: int) -> pa.Schema:
    """Every row. `serial` numbers ids in the order in which they first came, and `keeper` is a serial."""
    return pa.schema(
        {
            "serial": pa.int64(),
            "id": id_type,
            "first_run": pa.int32(),
            "hash": pa.uint64(),  # of the normal form, or 0 for a blank text
            "group": pa.uint64(),
            **dict.fromkeys(distinct_names(distinct), pa.uint64()),  # a key for each --distinct, or 0
            "text": pa.large_string(),
            "keeper": pa.int64(),
            "score": pa.float32(),
            "verdict": pa.uint8(),
            "strength": pa.float32(),
        }
    )


def keepers_schema(dimensions: int) -> pa.Schema:
    """The kept rows' vectors, since nothing is matched against a removed row.

    The rows' own vectors cannot be made again, so a state has those of removed rows too.
    """
    return pa.schema(
        {
            "serial": pa.int64(),
            "key": pa.uint64(),  # group and guard
            "hash": pa.uint64(),
            "home": pa.int32(),  # a cell
            "vector": pa.list_(pa.float16(), dimensions),
        }
    )


def changes_schema(id_type: pa.DataType) -> pa.Schema:
    """The cluster ids that the last commit changed. A forgotten row's `cluster_id` is null."""
    return pa.schema({"id": id_type, "old_cluster_id": id_type, "cluster_id": id_type, "cause": pa.string()})


def vectors_column(vectors: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(vectors.reshape(-1), vectors.shape[1])


def vectors_of(batch: pa.RecordBatch) -> np.ndarray:
    return np.asarray(batch["vector"].flatten()).reshape(len(batch), -1)


def cells_batch(cells: Cells) -> pa.RecordBatch:
    """One row, with each array flat in a list."""
    arrays = cells.arrays().items()
    return pa.record_batch(
        {name: pa.ListArray.from_arrays([0, each.size], each.ravel()) for name, each in arrays}
    )


def cells_of(batch: pa.RecordBatch) -> Cells:
    batch = with_subregions(batch)
    arrays = {name: np.asarray(batch[name].flatten()) for name in batch.schema.names}
    for name in {"regions", "centroids", "subregions"} & arrays.keys():
        arrays[name] = arrays[name].reshape(-1, len(arrays["centre"]))
    return Cells(**arrays)
