"""All that is known of older formats. A manifest passes through here as it is read, so others see today's.

To add a version, raise it in the kind's `Format` and append a step to `STEPS`. Stored files never change: a
step says in today's terms what they mean, and the next commit writes the manifest in today's version.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

Content = dict[str, Any]


def _index_2(index: Content) -> None:
    """Version 1 could not be changed, so it has one segment, whose fields stand in the manifest itself."""
    index["rows_read"] = index.pop("rows")
    only = {name: index.pop(name) for name in ("texts", "margin", "recall", "files")}
    index["segments"] = [only | {"suffix": "", "rows": index["rows_read"] - index.pop("blank")}]


def _index_3(index: Content) -> None:
    """Earlier indexes have no terms, so they rank by vector, also once rows are added.

    Their segments have cells in the place of signs, and are searched exactly until they are written again.
    """
    index["has_keywords"] = False
    index["segments"] = [each | {"margin": None, "recall": 1.0} for each in index["segments"]]


def _state_2(state: Content) -> None:
    """Version 1 had one match mode, and no record of whether its changes had reached an output."""
    state["rules"] = {"match": "wording", "options": {}} | state["rules"]
    state |= {"first_version": 1, "undelivered": False}


def _state_3(state: Content) -> None:
    """Rows gained a strength, which `with_strengths` gives to the files of earlier versions."""


def _run_2(run: Content) -> None:
    """The first runs had one match mode, and none noted the flags that it was given."""
    run["settings"] = {"match": "wording"} | run["settings"]
    run["flags"] = {}


# A kind's first step makes version 2 of version 1, its second version 3, and so on.
STEPS: dict[str, list[Callable[[Content], None]]] = {
    "index": [_index_2, _index_3],
    "state": [_state_2, _state_3],
    "run": [_run_2],
}


def with_column_ends(texts: pa.Array, columns: int, end: str) -> pa.Array:
    """A state's rows from before columns counted have newlines between them, and no `end`.

    Where a text has no other newline, its columns are known. The others stay one field.
    """
    if columns < 2:
        return texts
    is_known = pc.and_not(pc.equal(pc.count_substring(texts, "\n"), columns - 1), pc.ends_with(texts, end))
    closed = pc.binary_join_element_wise(texts, *(pa.scalar(each, texts.type) for each in ("\n", "")))
    return pc.if_else(is_known, pc.replace_substring(closed, "\n", end), texts)


def with_strengths(rows: pa.RecordBatch) -> pa.RecordBatch:
    """A state's rows from before version 3 do not say how strong their match was: NaN."""
    if "strength" in rows.schema.names:
        return rows
    return rows.append_column("strength", _nans(len(rows).bit_length())[: len(rows)])


@cache
def _nans(bits: int) -> pa.Array:
    """All parts share them."""
    return pa.repeat(pa.scalar(float("nan"), pa.float32()), 1 << bits)


def with_subregions(cells: pa.RecordBatch) -> pa.RecordBatch:
    """Before version 3, a state's cells called their middle level districts."""
    return cells.rename_columns([name.replace("district", "subregion") for name in cells.schema.names])


def migrate(kind: str, content: Content) -> None:
    """Brings a manifest up to today's version. If that changes it, `stored_version` says which it had."""
    version = content["format_version"]
    for step in STEPS.get(kind, [])[version - 1 :]:
        step(content)
        content |= {"format_version": content["format_version"] + 1, "stored_version": version}
