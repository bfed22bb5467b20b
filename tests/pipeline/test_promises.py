"""The five promises, on seeded corpora, against brute force."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sts_encoder import dedup
from sts_encoder.io import batches, parts
from sts_encoder.pipeline import collapse, texts
from tests.pipeline.cases import numbered
from tests.pipeline.oracle import (
    STEP,
    assert_clusters,
    expected_clusters,
    normal,
    random_corpus,
    threshold_for,
    word,
    write_embeddings,
)


def random_flags(seed):
    random = np.random.default_rng(seed)
    return {
        "threshold": threshold_for(int(random.integers(0, 4))),
        "keep": str(random.choice(["first", "longest", "min:votes", "max:votes"])),
        "linkage": ["keeper", "keeper", "connected"][seed % 3],
        "guard": bool(random.integers(2)),
        "group_by": random.choice([None, None, "shop"]),
    }


@pytest.fixture
def run(encoder, tmp_path, by_score):
    def on_points(table, points, **flags):
        return dedup(
            table, embeddings=write_embeddings(tmp_path / "vectors.parquet", encoder, table, points), **flags
        )

    return on_points


@pytest.mark.parametrize("seed", range(18))
def test_every_decision_is_the_oracles_and_is_explained(run, seed):
    (table, points), flags = random_corpus(seed), random_flags(seed)
    result = run(table, points, **flags)
    assert_clusters(result.clusters, expected_clusters(table, points, **flags))

    text_of = {row["id"]: row["text"] for row in table.to_pylist()}
    kept_ids, keepers = set(result.kept["id"].to_pylist()), set(result.removed["kept_id"].to_pylist())
    for row in result.removed.to_pylist():
        assert row["kept_id"] in kept_ids
        assert row["kept_text"] == text_of[row["kept_id"]]
        assert row["reason"] == ("exact" if normal(row["text"]) == normal(row["kept_text"]) else "near")
        match = text_of[row.get("via_id", row["kept_id"])]
        assert (
            np.exp(-np.abs(points[normal(row["text"])] - points[normal(match)]).sum() * STEP)
            >= flags["threshold"]
        )
    for row in result.clusters.to_pylist():
        assert row["kept"] == (row["id"] in kept_ids) == (row["cluster_id"] == row["id"])
        if row["kept"]:
            blank = not normal(text_of[row["id"]])
            assert row["reason"] == ("keeper" if row["id"] in keepers else "empty" if blank else "unique")


def test_the_real_models_scores_are_exact(encoder):
    rows = [f"{who} lost {what}" for who in ("I", "We") for what in ("the key", "a key", "a key!", "hope")]
    removed = dedup(rows, threshold=0.3).removed
    assert removed.num_rows
    np.testing.assert_allclose(
        removed["score"], encoder.score(removed["text"], removed["kept_text"]), rtol=1e-5
    )


@pytest.mark.parametrize("linkage", ["keeper", "connected"])
def test_no_cap_on_a_group_too_dense_to_list(run, linkage):
    random = np.random.default_rng(0)
    cloud = random.integers(0, 4, (5000, 6))
    points = {word(row): point for row, point in enumerate(cloud)}
    result = run(numbered(list(points)), points, threshold=threshold_for(8), linkage=linkage)
    kept, expected = [], []
    for row, point in enumerate(cloud):
        distances = np.abs(cloud[kept] - point).sum(axis=1)
        kept += [row] * int(distances.min(initial=99) > 8)
        expected.append(row if kept[-1] == row else kept[distances.argmin()])
    assert result.summary["pairs_thinned"]
    assert result.clusters["kept_id"].to_pylist() == (expected if linkage == "keeper" else [0] * len(cloud))


def test_the_estimated_recall_is_near_the_true_one(run):
    random = np.random.default_rng(0)
    centres = random.integers(-8, 9, (6000, 24))
    cloud = np.concatenate([centres, centres + random.integers(-1, 2, centres.shape)])
    points = {word(row): point for row, point in enumerate(cloud)}
    result = run(numbered(list(points)), points, threshold=threshold_for(24))
    assert result.summary["recall_pairs"] >= 100
    assert result.pairs.num_rows / 6000 >= 0.99
    assert result.summary["estimated_recall"] == pytest.approx(result.pairs.num_rows / 6000, abs=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_threads_batches_and_row_order_change_nothing(run, monkeypatch, seed):
    table, points = random_corpus(seed)
    flags = random_flags(seed) | {"keep": "max:votes"}
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    first = run(table, points, **flags)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setattr(texts, "_BATCH_BYTES", 200)
    monkeypatch.setattr(batches, "BATCH_ROWS", 7)
    monkeypatch.setattr(parts, "rows_per_batch", lambda size: 7)
    second = run(table.take(np.random.default_rng(seed).permutation(len(table))), points, **flags)
    assert first.pairs == second.pairs
    for name in ("kept", "removed", "clusters"):
        assert getattr(first, name).sort_by("id") == getattr(second, name).sort_by("id")


def test_texts_whose_hashes_collide_are_not_copies(monkeypatch):
    monkeypatch.setattr(collapse, "hash_texts", lambda texts: np.zeros(len(texts), np.uint64))
    clusters = dedup(["red apples", "a slow train", "A slow  train", "RED apples", "winter"]).clusters
    assert clusters["kept_id"].to_pylist() == [0, 1, 1, 0, 4]


@pytest.mark.parametrize("seed", range(3))
def test_every_row_is_kept_or_removed_unchanged(encoder, tmp_path, seed):
    table, points = random_corpus(seed)
    source, output = tmp_path / "rows.parquet", tmp_path / "out"
    pq.write_table(table, source)
    before = source.read_bytes()
    vectors = write_embeddings(tmp_path / "vectors.parquet", encoder, table, points)
    result = dedup(source, embeddings=vectors, output=output, **random_flags(seed))
    together = pa.concat_tables([result.kept, result.removed.select(table.schema.names)])
    assert together.sort_by("id") == table.sort_by("id")
    assert source.read_bytes() == before
    assert json.loads((output / "run.json").read_text()) == result.summary
    assert (output / "run.json").stat().st_mtime_ns == max(
        file.stat().st_mtime_ns for file in output.iterdir()
    )
