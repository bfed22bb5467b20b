import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from sts_encoder import state
from sts_encoder.machine import release_buffer
from sts_encoder.state import log
from sts_encoder.state.log import SMALL_PARTS
from tests.neighbours.test_spill import resident
from tests.state.nights import WORDS, clusters_of, night, sentence


def topical(random, count, topics):
    """Word numbers for texts that share three words with their topic, which cells can then find."""
    words = 2 * random.integers(len(WORDS), size=(count, 10))
    words[:, :3] = 2 * (random.choice(topics, (count, 1)) * [1, 7, 31] + [0, 1, 2]) % (2 * len(WORDS))
    return words


def rows_of(words, first_id):
    spellings = [each for both in WORDS for each in both]
    return {first_id + number: " ".join(spellings[each] for each in row) for number, row in enumerate(words)}


def edited(random, words, count):
    edits = words[random.choice(len(words), count, replace=False)]
    edits[:, -1] += 1  # its other spelling
    return edits


def recall_of(folder, rows):
    shutil.copytree(folder, folder.with_name("copy"))
    truth = clusters_of(night(folder.with_name("copy"), rows, exact=True))
    result = night(folder, rows)
    found = [keeper == truth[row] for row, keeper in clusters_of(result).items() if truth[row] != row]
    assert len(found) > 0.9 * len(rows)
    return np.mean(found), result.summary["estimated_recall"]


def test_recall_holds_after_hundredfold_growth(folder, small_scale):
    random = np.random.default_rng(0)
    words, cells = topical(random, 30_000, range(300)), []
    for start, stop in [(0, 300), (300, 700), (700, 2000), (2000, 7000), (7000, 14_000), (14_000, 30_000)]:
        night(folder, rows_of(words[start:stop], start), threshold=0.62)
        cells.append(state.describe(folder)["cells"])
    assert cells[0] == cells[1] < 10 and cells[-1] > 400
    recall, estimate = recall_of(folder, rows_of(edited(random, words, 1500), 30_000))
    assert recall >= 0.99 and estimate >= 0.995


def test_drift_alone_brings_new_cells(folder, small_scale):
    random = np.random.default_rng(1)
    night(folder, rows_of(topical(random, 4000, range(100)), 0), threshold=0.62)
    assert not night(folder, rows_of(topical(random, 1500, range(100)), 4000)).summary["state"]["retrained"]
    drifted = topical(random, 3200, [500])
    drifted[:, 3:5] = [20, 22]
    assert night(folder, rows_of(drifted, 5500)).summary["state"]["retrained"]
    assert recall_of(folder, rows_of(edited(random, drifted, 500), 9000))[0] >= 0.99


def test_probing_finds_live_keepers_and_no_outdated_ones(folder, small_scale):
    """Dead entries lie between the live ones, and the keepers have many parts and keys."""
    rows = {number: f"{sentence(number)} {'7' * (number % 5 == 0)}" for number in range(3000)}
    night(folder, rows)
    night(folder, {number: sentence(9000 + number) for number in range(0, 3000, 7)})
    queries = {5000 + number: f"please {rows[number]}" for number in range(0, 3000, 3)}
    found = clusters_of(night(folder, queries))
    assert all(keeper != row - 5000 for row, keeper in found.items() if (row - 5000) % 7 == 0)
    assert np.mean([keeper == row - 5000 for row, keeper in found.items() if (row - 5000) % 7]) >= 0.99


def test_many_nights_leave_few_files(folder):
    for number in range(2 * SMALL_PARTS):
        night(folder, {number: sentence(number)})
        assert len(list(folder.glob("rows-*"))) <= SMALL_PARTS
    assert clusters_of(night(folder, {100: sentence(0, 1), 101: sentence(12, 1)})) == {100: 0, 101: 12}


def test_windows_change_no_result(folder, small_scale, monkeypatch):
    monkeypatch.setattr(log, "PART_BYTES", 40_000)
    rows = {number: sentence(number) for number in range(3000)}
    night(folder, rows)
    assert len(list(folder.glob("keepers-*"))) > log.WINDOWS
    queries = {5000 + number: f"please {rows[number]}" for number in range(0, 3000, 3)}
    found = clusters_of(night(shutil.copytree(folder, folder.with_name("copy")), queries))
    monkeypatch.setattr(log, "WINDOWS", 1)
    assert found == clusters_of(night(folder, queries))
    assert np.mean([keeper == row - 5000 for row, keeper in found.items()]) >= 0.99


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux")
def test_what_was_read_of_a_state_does_not_stay_in_memory(tmp_path):
    def mapped(number):
        np.ones(1 << 19, np.int64).tofile(file := tmp_path / str(number))
        content = pa.memory_map(str(file)).read_buffer()
        batch = pa.record_batch({"serial": pa.Array.from_buffers(pa.int64(), 1 << 19, [None, content])})
        return log.Part(batch, lambda: release_buffer(content))

    parts = list(map(mapped, range(10)))
    stored, before = log.Log(parts[0].batch.schema, parts, 2), resident()
    assert stored.take("serial", np.arange(0, len(stored), 100)).to_numpy().all()
    assert resident() - before < 3 * parts[0].batch.nbytes
