"""The Spark engine's tasks give the local engine's result, however the work is cut up."""

import datetime
import decimal
import gzip
import json
import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sts_encoder import InputError, RunError, dedup
from sts_encoder.pipeline import summary
from sts_encoder.spark import components, engine
from sts_encoder.spark.cluster import Sizing
from tests.pipeline.cases import Cases, numbered
from tests.pipeline.oracle import random_corpus, threshold_for, word, write_embeddings
from tests.spark.serial import assert_same

TEXTS = [
    "Close my account",
    "It is raining",
    "close my  account",
    None,
    "Where is my parcel?",
    "IT IS RAINING",
]


class TestCasesInManyParts(Cases):
    @pytest.fixture
    def engine(self, serially, monkeypatch):
        monkeypatch.setattr(Sizing, "width", lambda self, rows, size=0: 3)
        return lambda data, **flags: serially(data, rows_per_task=2000, **flags)


@pytest.fixture
def both(serially):
    def compare(data, rows_per_task=25, **flags):
        ours = serially(data, rows_per_task, **flags)
        assert_same(ours, dedup(data, **flags))
        return ours

    return compare


@pytest.fixture
def placed(encoder, tmp_path):
    """Flags that put each text at a point."""
    return lambda table, points: {
        "embeddings": write_embeddings(tmp_path / "v.parquet", encoder, table, points)
    }


def cloud(points):
    named = {word(row): point for row, point in enumerate(points)}
    return numbered(list(named)), named


@pytest.mark.parametrize("seed", range(8))
def test_random_corpora_and_flags(both, placed, seed):
    table, points = random_corpus(seed)
    flags = {
        "keep": ["first", "longest", "min:votes", "max:votes"][seed % 4],
        "linkage": ["keeper", "keeper", "connected"][seed % 3],
        "group_by": [None, "shop"][seed // 4],
        "guard": seed % 5 > 0,
    }
    both(
        table,
        [1000, 60, 40][seed % 3],
        threshold=threshold_for(1 + seed % 2),
        **placed(table, points),
        **flags,
    )


@pytest.mark.parametrize("flags", [{}, {"exact": True}])
def test_cells_find_the_same_pairs(both, placed, flags):
    random = np.random.default_rng(0)
    centres = random.integers(-8, 9, (4500, 24))
    table, points = cloud(np.concatenate([centres, centres + random.integers(-1, 2, centres.shape)]))
    result = both(table, 2000, threshold=threshold_for(24), **placed(table, points), **flags)
    assert result.summary["recall_pairs"] >= 100
    assert result.pairs.num_rows >= 0.99 * len(centres)


@pytest.mark.parametrize("linkage", ["keeper", "connected"])
def test_a_dense_group_and_its_sparse_fringe(serially, placed, linkage):
    random = np.random.default_rng(0)
    table, points = cloud(
        np.concatenate([random.integers(0, 2, (2300, 6)), random.integers(-9, 9, (500, 6))])
    )
    table = table.take(random.permutation(len(table)))
    flags = {"threshold": threshold_for(9), "linkage": linkage, **placed(table, points)}
    ours, local = serially(table, 2000, **flags), dedup(table, **flags)
    assert ours.summary["pairs_thinned"]
    assert ours.clusters.select(["id", "kept_id", "score"]) == local.clusters.select(
        ["id", "kept_id", "score"]
    )


@pytest.mark.parametrize("linkage", ["keeper", "connected"])
def test_a_chain_too_long_for_a_task_takes_few_rounds(both, placed, monkeypatch, linkage):
    rounds, label = [], components.label_components
    monkeypatch.setattr(Sizing, "pairs_per_task", 200)
    monkeypatch.setattr(
        "sts_encoder.spark.linkage.label_components", lambda *a: rounds.append(label(*a)) or rounds[0]
    )
    table, points = cloud([[link] for link in range(2000)])
    result = both(table, 700, threshold=threshold_for(1), linkage=linkage, **placed(table, points))
    assert result.kept.num_rows == (1000 if linkage == "keeper" else 1)
    assert 1 < rounds[0] <= math.log2(2000)


@pytest.mark.parametrize(
    "values",
    [
        ["9", "10", " ", "8"],
        ["9", "10", "9.5", None],
        ["9", "10", "x", "8"],
        ["2024-01-02", "2024-01-10", "3", "4"],
    ],
)
def test_a_text_column_has_one_order_in_all_splits(both, values):
    both(pa.table({"text": ["same"] * 4, "rank": values}), 2, keep="max:Rank")


@pytest.mark.parametrize("flags", [{}, {"only_against": True}, {"group_by": "shop", "linkage": "connected"}])
def test_against_a_reference(both, flags):
    reference = pa.table(
        {"id": ["x", "y", "z"], "text": ["It is raining.", "it is raining.", "Unrelated words"]}
    )
    table = numbered(TEXTS * 2).append_column("shop", pa.array([1, 2, 2] * 4))
    assert (
        "x" in both(table, 4, against=reference, threshold=0.3, **flags).removed["reference_id"].to_pylist()
    )


def test_against_a_reference_large_enough_for_cells(both):
    reference = [f"{word(number)} {word(number * 7919)}" for number in range(8500)]
    queries = [f"{text}." for text in reference[::40]]
    assert both(queries, 3000, against=reference, guard=False, only_against=True).removed.num_rows


@pytest.mark.parametrize("flags", [{}, {"group_by": "id"}, {"against": ["We met today. Bye."]}])
def test_sentences(both, flags):
    documents = numbered(
        ["We met today. It rained. It rained.", None, "It rained. We left.", "We met today."]
    )
    assert both(documents, 2, unit="sentence", **flags).removed.num_rows


def test_every_type_passes_through_a_partitioned_folder(both, tmp_path):
    columns = {
        "id": pa.array([2**64 - 1 - row for row in range(6)], pa.uint64()),
        "text": pa.array(TEXTS).dictionary_encode(),
        "at": pa.array(range(6), pa.timestamp("ns", "Asia/Tokyo")),
        "time": [datetime.time(row) for row in range(6)],
        "price": [decimal.Decimal("1.10")] * 6,
        "nested": [{"tags": ["a"] * row} for row in range(6)],
        "a.b c": pa.array(list("abcdef"), pa.string_view()),
    }
    for name, rows in [("day=1/a", slice(4)), ("day=2/a", slice(0)), ("day=2/b", slice(4, 6))]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(columns)[rows], tmp_path / f"{name}.parquet", row_group_size=3)
    assert both(tmp_path, 3).kept["day"].to_pylist() == [1, 1, 1, 2]


def test_csv_and_json_lines_as_people_save_them(both, tmp_path):
    (tmp_path / "a.csv").write_bytes(
        'Export\r\nID;Text\r\n007;"two\r\nlines"\r\n8;NA\r\nbroken\r\n'.encode("utf-16")
    )
    (tmp_path / "b.csv").touch()
    lines = [{"id": "9", "text": "na", "more": 1}, {"id": "10", "text": "=1+1", "more": [2]}]
    (tmp_path / "c.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, lines)).encode()))
    result = both(tmp_path, 2, on_error="skip", output_format="csv", raw_csv=True)
    assert result.kept["ID"].to_pylist() == ["007", "8", "10"]
    assert result.summary["rejected_rows"] == 1


def test_rows_without_ids_go_by_their_number(both):
    assert both(TEXTS, 2).removed["id"].to_pylist() == [2, 5]


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        ({"id": [1, 2, 3, 1], "text": list("abcd")}, {}, "repeated id 1, in rows 0 and 3"),
        ({"id": ["a", "b", "", "d"], "text": list("abcd")}, {}, "null or empty in row 2"),
        ({"body": ["a"]}, {}, "no column 'text'"),
        ({"text": ["a"]}, {"keep": "min:votes"}, "no column 'votes'"),
        ({"text": ["a"]}, {"group_by": "shop"}, "no column 'shop'"),
        ({"text": ["a"]}, {"memory": "1GB"}, "--memory"),
    ],
)
def test_refusals_leave_nothing(serially, tmp_path, data, flags, message):
    with pytest.raises(InputError, match=message):
        serially(data, 2, output=tmp_path / "out", **flags)
    assert not list(tmp_path.iterdir())


def test_max_removed_leaves_nothing(serially, tmp_path):
    with pytest.raises(RunError, match="--max-removed"):
        serially(TEXTS, output=tmp_path / "out", max_removed=0.1)
    assert not list(tmp_path.iterdir())


def test_embeddings_of_other_texts_are_refused(serially, placed):
    table, points = cloud([[1], [2]])
    with pytest.raises(InputError, match="the text of id 1 is not the one embedded"):
        serially(numbered([word(0), "changed"]), 1, **placed(table, points))


def test_the_report_shows_what_the_local_one_does(serially, placed, monkeypatch):
    reports = []
    monkeypatch.setattr(summary, "write_report", lambda path, report: reports.append(report) or path.touch())
    table, points = random_corpus(1)
    flags = {"threshold": threshold_for(1) * 0.999, **placed(table, points)}
    serially(table, 40, **flags), dedup(table, **flags)
    ours, local = reports
    for name in ("reasons", "removed_scores", "cluster_sizes", "merged", "guard_refusals"):
        assert getattr(ours, name) == getattr(local, name)
    assert sorted(map(repr, ours.groups)) == sorted(map(repr, local.groups))
    assert [pair.score for pair in ours.refused[:5]] == [pair.score for pair in local.refused[:5]] != []


@pytest.mark.parametrize("change", [None, "input", "threshold"])
def test_a_rerun_reuses_stages_only_if_nothing_changed(serially, monkeypatch, tmp_path, change):
    pq.write_table(numbered(TEXTS), tmp_path / "in.parquet")
    flags = {"output": tmp_path / "out", "threshold": 0.9}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(engine, "self_join", interrupt)
        serially(tmp_path / "in.parquet", 2, **flags)
    assert not (tmp_path / "out").exists()
    if change == "input":
        pq.write_table(numbered(TEXTS[::-1]), tmp_path / "in.parquet")
    flags["threshold"] = 0.95 if change == "threshold" else 0.9
    result = serially(tmp_path / "in.parquet", 3, **flags)
    assert ("encode" in result.summary["seconds"]) == (change is not None)
    assert_same(result, dedup(tmp_path / "in.parquet", threshold=flags["threshold"]))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.parquet", "out"]


def interrupt(*_):
    raise KeyboardInterrupt


def test_nights_match_the_local_engines(serially, tmp_path):
    texts = [
        f"{who} lost {what}{end}"
        for end in ("", "!", " today")
        for who in ("I", "We")
        for what in ("a key", "it")
    ]
    for night in (numbered(texts)[:5], numbered(texts)[5:]):
        ours = serially(night, 3, state=tmp_path / "ours", threshold=0.5)
        assert ours.clusters == dedup(night, state=tmp_path / "local", threshold=0.5).clusters
    assert ours.removed.num_rows
