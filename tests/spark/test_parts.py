"""Pieces of the engine that a whole run of a test's size would not reach."""

import datetime
import decimal
import math
import uuid

import numpy as np
import pyarrow as pa
import pytest

from sts_encoder import neighbours as nb
from sts_encoder.neighbours import cells
from sts_encoder.progress import Progress
from sts_encoder.store.locations import Location
from tests.neighbours.test_join import clumps, make_rows

pytest.importorskip("pyspark")

from sts_encoder.spark.engine import routing
from sts_encoder.spark.engine.components import label_components
from sts_encoder.spark.runtime.cluster import Sizing
from sts_encoder.spark.runtime.columns import from_bytes, packed, to_bytes
from sts_encoder.spark.runtime.hadoop import canonical
from sts_encoder.spark.runtime.shuffle import in_blocks
from sts_encoder.spark.runtime.work import work_folder


@pytest.fixture
def work(spark, tmp_path):
    with work_folder(spark, Location.of(tmp_path / "out"), Progress()) as opened:
        yield opened


@pytest.mark.parametrize(
    "rising",
    [
        pa.array([-(2**63), -1, 0, 256]),
        pa.array([0, 255, 2**63, 2**64 - 1], pa.uint64()),
        pa.array([-math.inf, -2.5, -1e-300, 0.0, 7.0]),
        pa.array([False, True]),
        pa.array(["", "Z", "a", "é"]),
        pa.array([decimal.Decimal("-1.10"), decimal.Decimal("0.05")]),
        pa.array([datetime.date(1960, 1, 1), datetime.date(2024, 1, 1)]),
        pa.array([-5, 5], pa.timestamp("ns", "Asia/Tokyo")),
        pa.array([uuid.UUID(int=1).bytes, uuid.UUID(int=1 << 127).bytes], pa.uuid()),
    ],
)
def test_values_come_back_from_bytes_that_sort_as_they_do(rising):
    column = pa.concat_arrays([rising[:1], rising, pa.nulls(1, rising.type)])[1:]
    *present, absent = to_bytes(column).to_pylist()
    assert present == sorted(set(present)) and absent is None
    assert from_bytes(pa.table({"id": to_bytes(column)}), "id", column.type) == column


def test_one_place_has_one_spelling(tmp_path):
    assert canonical("s3://b/a b/") == canonical("s3a://b/a%20b") == canonical("s3n://b//a b")
    assert canonical("dbfs:/x") == canonical("dbfs:///x") != canonical("s3://x")
    (tmp_path / "link").symlink_to(tmp_path / "real")
    assert canonical(f"file:{tmp_path}/link") == canonical((tmp_path / "real").as_uri())


@pytest.mark.parametrize("nodes", [[[0, 1, 4], [], [7, 9]], [[7, 9], [4, 0, 1]]], ids=["rising", "mixed"])
def test_marks_meet_their_rows_in_any_layout(work, nodes):
    parts = [{"node": np.array(each, np.int64), "hash": 10 * np.array(each, np.uint64)} for each in nodes]
    table = work.put("rows", parts, "node hash")
    marks = work.put("marks", [{"a": np.array(each)} for each in ([9, 1, 1], [5, 9])], "a").scan("a")

    def found(name, plan):
        return sorted(work.save(name, plan, "hash").read("hash")["hash"].to_pylist())

    assert found("joined", table.joined("hash", [marks], "a", "a")) == [10, 10, 90, 90]
    assert found("among", table.among("hash", [marks], "a", "a")) == [10, 90]
    assert found("others", table.among("hash", [marks], "a", "a", others=True)) == [0, 40, 70]


def test_only_rows_out_of_order_travel(work):
    nodes = [[*range(9), 25], [], [*range(10, 19), -1], [*range(20, 25), *range(30, 35)]]
    table = work.put("rows", [{"node": np.array(each, np.int64)} for each in nodes], "node")
    side = table.side("node", "node", lambda rows: np.asarray(rows["node"]) // 10)
    blocks = in_blocks([side], 4).each(lambda block: sorted(block[1][0]["node"].to_pylist())).gather(list)
    assert blocks == [[[*range(9)]], [[*range(10, 19)]], [[*range(20, 26)]], [[*range(30, 35)]]]
    assert [each.to_pylist() for each in side.saved.strays(range(3))] == [[{"node": 25}]]


def test_a_chain_too_long_for_a_task_takes_few_rounds(work, monkeypatch):
    monkeypatch.setattr(Sizing, "pairs_per_task", 300)
    chains = work.session.range(2000).where("id != 700").selectExpr("id AS a", "id + 1 AS b")
    labels = dict(label_components(chains, work).collect())
    assert len(labels) == 2001
    assert len({labels[node] for node in range(701)}) == len({labels[node] for node in range(701, 2001)}) == 1
    assert labels[0] != labels[2000]
    assert len(list(work.root.children())) < 8 * math.log2(2000 / 300) + 10


def test_subregions_are_cut_on_the_cluster_as_on_one_machine(work, monkeypatch):
    # Executors do not see these, so the cells keep their real size: 40 of them, in 5 subregions.
    monkeypatch.setattr(cells, "TWO_LEVEL_CELLS", 10)
    monkeypatch.setattr(cells, "SUBREGION_CELLS", 8)
    rows = make_rows(clumps(10_240))
    parts = (rows.take(some) for some in np.array_split(np.arange(len(rows)), 3))
    columns = ({"hash": each.hashes, "key": each.keys, "vector": packed(each.vectors)} for each in parts)
    ours = routing.fit_routing(work.put("texts", columns, "hash key vector"), "key", False, work).layout.cells
    assert ours.subregions is not None
    np.testing.assert_equal(ours.arrays(), nb.Cells.fit(rows).arrays())


def test_a_hot_cell_is_split_and_all_its_blocks_get_its_visitors():
    rows = make_rows(np.ones((4000, 8)))
    hot = routing.Routing(nb.Layout(nb.Cells.fit(rows), rows.keys[:1]), np.zeros(1), np.ones(1))
    batch = pa.table(
        {"node": np.arange(4000), "key": np.zeros(4000, np.int64), "vector": packed(rows.vectors)}
    )
    homes, _, visited = hot.blocks(hot.heads(batch, "key", 8, visits=True), 8, 4, visits=True)
    homes, visitors = np.bincount(homes), np.bincount(visited)
    assert homes.max() < 1100 and (homes + visitors == 4000).all()
