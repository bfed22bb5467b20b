import numpy as np
import pytest

from sts_encoder import Encoder, state
from sts_encoder.progress import Progress
from tests.state.nights import (
    MODEL,
    changes_of,
    clusters_of,
    contents,
    forget,
    holds,
    manifest_of,
    night,
    sentence,
)

ROWS = {"ann@example.org": sentence(1), "b": sentence(1, 0), "c": sentence(1, 0, 1), "d": sentence(2)}


def traces(text):
    return text.encode(), Encoder.load(MODEL).encode([text]).astype(np.float16).tobytes()


def test_forgetting_erases_the_id_and_every_version_of_its_text_and_vector(folder):
    night(folder, ROWS | {f"x{number}": sentence(10 + number) for number in range(20)})
    night(folder, {"ann@example.org": sentence(1, 7)})
    needles = [b"ann@example.org", *traces(sentence(1)), *traces(sentence(1, 7))]
    assert all(holds(folder, needle) for needle in needles)
    forget(folder, "ann@example.org")
    assert not any(holds(folder, needle) for needle in needles)


def test_dependants_are_judged_again_in_their_first_order(folder):
    night(folder, ROWS | {"c": sentence(1, 0).upper()})
    assert changes_of(forget(folder, "ann@example.org")) == [
        ("ann@example.org", "ann@example.org", None, "forgotten"),
        ("b", "ann@example.org", "b", "keeper_forgotten"),
        ("c", "ann@example.org", "b", "keeper_forgotten"),
    ]
    back = night(folder, {"ann@example.org": sentence(1)})
    assert (clusters_of(back), back.clusters["first_run"].to_pylist()) == ({"ann@example.org": "b"}, [2])


def test_a_snapshot_forgets_the_ids_that_it_lacks(folder):
    night(folder, ROWS)
    snapshot = {"b": ROWS["b"], "d": ROWS["d"]}
    result = night(folder, snapshot, snapshot=True)
    assert [change[0] for change in changes_of(result)] == ["ann@example.org", "b", "c"]
    assert clusters_of(result) == {"b": "b", "d": "d"}
    assert not any(holds(folder, needle) for needle in traces(sentence(1)))
    assert changes_of(night(folder, snapshot, snapshot=True)) == changes_of(result)
    state.compact(folder, Progress())
    assert not holds(folder, b"ann@example.org")


def test_a_snapshot_with_skipped_rows_forgets_nothing(folder, tmp_path):
    night(folder, ROWS)
    (tmp_path / "rows.jsonl").write_text(f'{{"id": "d", "text": "{ROWS["d"]}"}}\n{{"id": "b", "text": "cut\n')
    summary = night(folder, tmp_path / "rows.jsonl", snapshot=True, on_error="skip").summary
    assert summary["state"]["rows"] == 4 and "broken rows, whose ids are unknown" in str(summary["warnings"])


def test_unknown_ids_are_named_and_change_nothing(folder):
    night(folder, {7: sentence(1)})
    before = contents(folder)
    assert forget(folder, "8", "seven").unknown.to_pylist() == ["8", "seven"]
    assert contents(folder) == before
    assert forget(folder, "7").rows_left == 0
    assert clusters_of(night(folder, {8: sentence(1)})) == {8: 8}


def test_changes_that_were_not_delivered_are_listed_again(folder):
    night(folder, ROWS)
    ids = night(folder, ROWS).clusters["id"][:1]
    with pytest.raises(BrokenPipeError), state.forget(folder, ids, Progress()) as first:
        raise BrokenPipeError
    assert not holds(folder, sentence(1).encode())
    assert changes_of(forget(folder, "ann@example.org")) == changes_of(first) != []


def test_forgetting_writes_only_the_parts_that_hold_the_row(folder, small_scale):
    night(folder, {number: sentence(number) for number in range(3000)})
    before = set(manifest_of(folder)["files"])
    forget(folder, 1500)
    assert len(before - set(manifest_of(folder)["files"])) == 2 < len(before) - 5


def test_a_centroid_made_from_a_forgotten_vector_goes_too(folder, monkeypatch):
    monkeypatch.setattr("sts_encoder.state.retraining.SMALL_PARTITION", 2)
    monkeypatch.setattr("sts_encoder.neighbours.cells.CELL_ROWS", 1)
    night(folder, {number: sentence(number) for number in range(9)})
    (cells,) = folder.glob("cells-*")
    forget(folder, 4)
    assert not cells.exists()


def test_compacting_erases_old_texts_and_moves_no_cluster(folder):
    rows = {number: sentence(number // 2, number % 2) for number in range(20)}
    night(folder, rows)
    old, rows[0] = rows[0], sentence(99)
    expected = night(folder, rows).clusters
    assert holds(folder, old.encode()) and state.describe(folder)["outdated_entries"] > 0
    before, after = state.compact(folder, Progress())
    assert after < before and not holds(folder, old.encode())
    assert night(folder, rows).clusters == expected
