"""Every change of a cluster id reaches an output, whatever comes after a run that was cut short."""

import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from sts_encoder import state
from sts_encoder.progress import Progress
from tests.conftest import ROOT
from tests.state.nights import changes_of, forget, holds, night, sentence, table

MONDAY = {"a": sentence(1), "b": sentence(1, 0), "c": sentence(2), "gone": sentence(3)}
TUESDAY = {"a": sentence(2), "b": sentence(1, 0), "c": sentence(2)}
CHANGES = [("a", "a", "c", "edited"), ("b", "a", "b", "keeper_edited"), ("gone", "gone", None, "forgotten")]


@pytest.fixture
def cut_short(folder, monkeypatch):
    """A state that has committed Tuesday's snapshot, whose output never appeared."""
    night(folder, MONDAY)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("sts_encoder.io.outputs.publish_folder", interrupt)
        night(folder, TUESDAY, snapshot=True)
    assert state.describe(folder)["undelivered_changes"] == 3
    return folder


def test_after_a_kill_at_any_step_another_input_lists_what_no_output_holds(tmp_path):
    (start := tmp_path / "start").mkdir()
    pq.write_table(table(TUESDAY), start / "tuesday.parquet")
    night(start / "state", MONDAY)
    flags = ["--input", "tuesday.parquet", "--state", "state", "--snapshot", "--output", "out", "--quiet"]
    crash = [sys.executable, "-m", "tests.state.crash", start, tmp_path / "cases", "dedup", *flags]
    subprocess.run(crash, cwd=ROOT, check=True, capture_output=True)
    seen = set()
    for case in (tmp_path / "cases").iterdir():
        later = night(case / "state", {"new": sentence(4)})
        assert changes_of(later) in ([], CHANGES)
        seen.add((later.summary["state"]["run"] == 3, (case / "out").exists(), bool(changes_of(later))))
    # Committed, with an output, listed again.
    assert seen == {(False, False, False), (True, False, True), (True, True, True), (True, True, False)}


@pytest.mark.parametrize("rows", [{"new": sentence(4)}, {"c": sentence(2)}], ids=["news", "nothing new"])
def test_they_are_listed_once_and_again_only_on_a_repeat(cut_short, rows):
    state.compact(cut_short, Progress())
    result = night(cut_short, rows)
    assert changes_of(result) == CHANGES and "cut short" in str(result.summary["warnings"])
    assert changes_of(night(cut_short, rows)) == CHANGES
    assert changes_of(night(cut_short, {"b": sentence(1, 0)})) == []


def test_an_id_that_changes_again_has_one_row_from_its_first_cluster_to_its_last(cut_short):
    result = night(cut_short, {"b": sentence(2), "gone": sentence(2)})
    assert sorted(changes_of(result)) == [
        ("a", "a", "c", "edited"),
        ("b", "a", "c", "edited"),
        ("gone", "gone", "c", "edited"),
    ]


def test_forgetting_passes_them_on_before_it_erases_the_list(cut_short):
    assert changes_of(forget(cut_short, "unknown")) == CHANGES
    assert not holds(cut_short, b"gone") and changes_of(night(cut_short, {"new": sentence(4)})) == []


def test_a_forgetting_that_was_cut_short_is_listed_by_the_next_run(folder):
    night(folder, MONDAY)
    with pytest.raises(KeyboardInterrupt), state.forget(folder, table({"gone": ""})["id"], Progress()):
        raise KeyboardInterrupt
    assert changes_of(night(folder, {"new": sentence(4)})) == CHANGES[2:]
