"""The `kept` and `removed` tables: the input's rows, untouched, and why each removed one went."""

import json
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.io import Source
from sts_encoder.io.columns import RECORD, fold_name

_CLASH_PREFIX = "dedup_"
# What a verifier may add to `clusters`.
_EVIDENCE = ("confidence", "overlap", "overlap_start", "overlap_end")


def removal_columns(clusters: pa.RecordBatch, match_texts: pa.Array, has_ids: bool) -> dict[str, pa.Array]:
    """What `removed` holds beside the input's columns, from the same rows of `clusters`."""
    is_reference = pc.equal(clusters["reason"], "reference")
    columns = {} if has_ids else {"id": clusters["id"]}
    columns |= {
        "kept_id": clusters["kept_id"],
        "kept_text": pc.if_else(is_reference, None, match_texts),
        "score": clusters["score"],
        "reason": clusters["reason"],
    }
    if "via_id" in clusters.schema.names:
        columns["via_id"] = clusters["via_id"]
    if "reference_id" in clusters.schema.names:
        columns["reference_id"] = clusters["reference_id"]
        columns["reference_text"] = pc.if_else(is_reference, match_texts, None)
    return columns | {name: clusters[name] for name in _EVIDENCE if name in clusters.schema.names}


def free_name(name: str, taken: Sequence[str], prefix: str = _CLASH_PREFIX) -> str:
    """`name`, prefixed until no reader could take it for one of the columns that are there already."""
    folded = set(map(fold_name, taken))
    while fold_name(name) in folded:
        name = prefix + name
    return name


def removed_rows(
    rows: pa.RecordBatch, clusters: pa.RecordBatch, match_texts: pa.Array, has_ids: bool
) -> pa.RecordBatch:
    """Input rows with the reasons for their removal. In a clash, the input's column keeps its name."""
    names = rows.schema.names
    for name, column in removal_columns(clusters, match_texts, has_ids).items():
        rows = rows.append_column(free_name(name, names), column)
    return rows


def saved_records(kept: Source, removed: Source, first_added: str) -> pa.ChunkedArray:
    """The input's records, from a run's `kept.jsonl` and then its `removed.jsonl`, less the keys we added."""
    key = json.dumps(first_added, ensure_ascii=False) + ":"
    own = [source.read([RECORD.name])[0] for source in (kept, removed) if source.num_rows]
    if removed.num_rows:
        heads = (line.rpartition(key)[0].removesuffix(",") + "}" for line in own[-1].to_pylist())
        own[-1] = pa.chunked_array([list(heads)], RECORD.type)
    return pa.chunked_array([chunk for each in own for chunk in each.chunks], RECORD.type)
