"""The links between texts go back to the rows, for `decide`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.match.verifier import EDITS
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.decisions import COLUMNS, UNIQUE, decide
from sts_encoder.spark.engine.collapse import Distinct
from sts_encoder.spark.engine.linkage import NODE
from sts_encoder.spark.runtime.cluster import Plan
from sts_encoder.spark.runtime.columns import Batch, Columns, array, beside, from_bytes, values
from sts_encoder.spark.runtime.shipping import Shipped
from sts_encoder.spark.runtime.shuffle import Side, by_hash, in_blocks
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work

# `content` holds the names of the `edits`, joined by commas.
DECISIONS = f"{COLUMNS} reason content"
PLACES = "document start end"
_LINKS = "node keeper kept_id via_id reference_id match_text score strength size"

IdTypes = Mapping[str, tuple[pa.DataType, pa.DataType]]
"""For each column of ids, the type whose bytes it holds, and the type in which it is written."""


@dataclass(frozen=True)
class Decided:
    """`links` has the pairs and the returning rows, as in `LINKED`.

    If `clusters` gets `more` columns, the `decisions` have them, and a row for each unique unit too.
    """

    decisions: Table
    links: Table
    id_types: IdTypes
    has_spare: bool = False
    more: Mapping[str, pa.DataType] = field(default_factory=dict)


def as_saved(decisions: pa.Table) -> dict[str, Any]:
    return beside(decisions, content=pc.binary_join(decisions["edits"], ","))


def as_decided(saved: Batch, types: IdTypes) -> pa.Table:
    """As `decide` gave them."""
    saved = saved.filter(values(saved, "reason") != UNIQUE)
    columns = {
        name: ids_of(saved, name, types) if name in types else array(saved, name)
        for name in DECISIONS.split()
    }
    joined = columns.pop("content")
    lists = pc.split_pattern(joined.cast(pa.string()), ",").cast(EDITS)
    edits = pc.if_else(pc.equal(pc.binary_length(joined), 0), pa.scalar([], EDITS), lists)
    return pa.table(columns | {"edits": edits})


def ids_of(saved: Batch, name: str, types: IdTypes) -> pa.Array:
    return from_bytes(saved, name, types[name][0]).cast(types[name][1])


def decide_units(links: Table, distinct: Distinct, shipped: Shipped[Context], work: Work) -> Table:
    """A row for each unit that is not simply unique."""
    marks = unit_links(links, distinct, work)
    rows = distinct.units.joined(f"row id text {PLACES}", [marks], f"rank {_LINKS}", "rank")

    def run(batch: Batch) -> Columns:
        is_keeper = pc.equal(batch["keeper"], batch["rank"]).fill_null(False)
        own = {
            "is_blank": batch["node"].is_null(),
            "is_keeper": is_keeper,
            "size": batch["size"].fill_null(1),
        }
        own |= {"is_copy": pc.equal(batch["keeper"], batch["node"]).fill_null(False)}
        facts = beside(batch, **own, group_size=pc.if_else(is_keeper, batch["size"], 0))
        return facts | as_saved(decide(facts, shipped.get()))

    return work.save("decide", rows.each(run), f"{DECISIONS} {PLACES}")


def unit_links(links: Table, distinct: Distinct, work: Work) -> Plan:
    """A text's link for each of its copies, by `rank`, and nulls for a blank unit."""
    width = work.sizing.width(0, links.size + distinct.copies.size)
    own = links.scan(f"kind {_LINKS}").each(lambda rows: rows.filter(values(rows, "kind") == NODE))
    # A blank row has no node. It gets a negative one of its own, so that such rows spread over the blocks.
    copied = distinct.copies.scan("rank node").each(
        lambda rows: beside(rows, node=pc.coalesce(rows["node"], pc.bit_wise_not(rows["rank"])))
    )
    sides = [Side(own, _LINKS, by_hash("node", width)), Side(copied, "rank node", by_hash("node", width))]
    return in_blocks(sides, width).each(lambda block: _of_each_unit(*block[1]))


def _of_each_unit(links: pa.Table, copies: pa.Table) -> pa.Table:
    alone = links["node"].filter(pc.invert(pc.is_in(links["node"], array(copies, "node"))))
    ranks, nodes = (pa.chunked_array([*alone.chunks, array(copies, name)]) for name in ("rank", "node"))
    places = pc.index_in(nodes, array(links, "node"))
    is_shown = pc.or_(places.is_valid(), pc.less(nodes, 0))
    return links.take(places.filter(is_shown)).append_column("rank", ranks.filter(is_shown))
