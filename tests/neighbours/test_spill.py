import errno
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sts_encoder import neighbours as nb
from sts_encoder.neighbours import buckets, cells, join, layout, recall, spill
from sts_encoder.pipeline import memory


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(layout, "SMALL_PARTITION", 200)
    monkeypatch.setattr(cells, "CELL_ROWS", 16)
    monkeypatch.setattr(buckets, "TASK_COMPARISONS", 1 << 15)
    monkeypatch.setattr(buckets, "SPAN_ROWS", 100)
    monkeypatch.setattr(spill, "STRETCH_BYTES", 20_000)


def make_rows(count, seed):
    """Clumps of three, and one of 150 rows."""
    rng = np.random.default_rng(seed)
    clump = np.maximum(rng.integers(0, count // 3, count) - 50, 0)
    vectors = np.random.default_rng(0).normal(size=(1000, 48))[clump] + rng.normal(0, 0.4, (count, 48))
    keys = (rng.random(count) < 0.05).astype(np.uint64)
    return nb.Rows((vectors / 24).astype(np.float16), keys, rng.integers(0, 2**64, count, np.uint64))


def spilled(rows, folder):
    vectors = spill.spilled_vectors(folder, *rows.vectors.shape, window_rows=300)
    vectors[:] = rows.vectors
    return replace(rows, vectors=vectors)


def resident():
    """The bytes of files that are mapped into memory."""
    return int(Path("/proc/self/statm").read_text().split()[2]) * os.sysconf("SC_PAGE_SIZE")


def as_lists(pairs):
    return [values.tolist() for values in vars(pairs).values()]


@pytest.mark.parametrize("steps", [recall.PROBE_STEPS, (40,)])
def test_windows_and_passes_do_not_change_a_join(tmp_path, monkeypatch, steps):
    monkeypatch.setattr(recall, "PROBE_STEPS", steps)
    monkeypatch.setattr(recall, "MATCH_LIMIT", 64)
    rows = make_rows(1500, 1)
    whole = nb.self_join(rows, 0.4)
    monkeypatch.setattr(join, "NEAR_PASS_VISITS", 3000)
    found = nb.self_join(spilled(rows, tmp_path), 0.4)
    assert len(whole.pairs) > 500 and len(whole.dense) > 20
    assert (as_lists(found.pairs), found.plan) == (as_lists(whole.pairs), whole.plan)
    assert found.dense.tolist() == whole.dense.tolist()


def test_either_side_of_a_search_may_be_spilled(tmp_path):
    queries, base = make_rows(700, 1), make_rows(1500, 2)
    expected = nb.cross_join(queries, base, 0.4, k=3).pairs
    assert len(expected) > 500
    for asking, held in [(spilled(queries, tmp_path), base), (queries, spilled(base, tmp_path))]:
        assert as_lists(nb.cross_join(asking, held, 0.4, k=3).pairs) == as_lists(expected)
        scores = nb.pair_scores(asking.vectors, expected.a, held.vectors, expected.b)
        assert scores.tolist() == expected.score.tolist()


@pytest.mark.parametrize("rows", [[], [7], [900, 3, 3, 999, 0], range(0, 1000, 3)])
def test_take_is_indexing(tmp_path, rows):
    held, rows = make_rows(1100, 1), np.array(rows, np.int32)
    vectors = spilled(held, tmp_path).vectors[100:]
    np.testing.assert_array_equal(spill.take(vectors, rows), held.vectors[100:][rows])
    with pytest.raises(IndexError):
        spill.take(vectors, np.array([1000]))


def test_what_was_put_is_there(tmp_path):
    vectors, rows = spill.spilled_vectors(tmp_path, 50, 3, 10), np.arange(30.0).reshape(10, 3)
    spill.put(vectors[20:], 5, rows)
    spill.put(vectors, 50, rows[:0])
    np.testing.assert_array_equal(vectors, np.pad(rows, [(25, 15), (0, 0)]))


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux")
def test_what_was_taken_does_not_stay_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "STRETCH_BYTES", 1 << 22)
    vectors = spill.spilled_vectors(tmp_path, 50_000, 320, 1000)
    vectors[:] = 1
    full = resident()
    assert spill.take(vectors, np.arange(0, 50_000, 100)).all()
    assert full - resident() > 0.9 * vectors.nbytes
    assert vectors.view(np.uint16).all()


def test_many_vectors_are_spilled_unless_a_limit_has_room_or_the_disk_has_none(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def is_spilled(limit, rows):
        return spill.window_rows(memory.Budget(limit, tmp_path).vectors(rows, 50)) is not None

    monkeypatch.setattr(memory, "SPILL_BYTES", 1000)
    assert is_spilled(None, 11) and is_spilled(memory.FIXED_BYTES + 1, 1)
    assert not is_spilled(None, 10) and not is_spilled("1GB", 11)
    monkeypatch.setattr(spill, "_reserve", full_disk)
    assert not is_spilled(None, 11)
    with pytest.raises(OSError, match="No space"):
        is_spilled(memory.FIXED_BYTES + 1, 1)
