import json
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

from sts_encoder.cli.app import sts
from sts_encoder.errors import InputError, RunError
from sts_encoder.evaluation.plot import principal_plane

SAME = "Where is my parcel?,where is my PARCEL?"
UNRELATED = "Where is my parcel?,Volcanoes shape the ocean floor."
OTHER_NUMBER = "Please cancel my order 48213 today,Please cancel my order 48231 today"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, rows, *flags, header="a,b,score"):
        (tmp_path / "input.csv").write_text("\n".join([header, *rows, ""]))
        return CliRunner().invoke(sts, [command, "--input", "input.csv", *flags], catch_exceptions=False)

    return run


def test_evaluate_reports_precision_with_the_guard_on_and_off(run):
    done = run("evaluate", [f"{SAME},1", f"{OTHER_NUMBER},0"], "--threshold", "0.001", "--json")
    figures = json.loads(done.stdout)
    assert figures["average_precision"] == 1
    assert figures["with_guard"] == {"precision": 1, "recall": 1, "matches": 1}
    assert figures["without_guard"] == {"precision": 0.5, "recall": 1, "matches": 2}


def test_pairs_are_judged_place_by_place_as_in_a_run(run):
    page = "The parcel left our warehouse in the morning and reached the depot by noon. " * 10
    rows = [f"{SAME},1", f"{page}Anna signed for it.,{page}Boris signed for it.,0"]
    figures = json.loads(run("evaluate", rows, "--json").stdout)
    assert (figures["with_guard"]["matches"], figures["without_guard"]["matches"]) == (1, 2)
    curve = json.loads(run("calibrate", rows, "--json").stdout)["curve"]
    assert {point["matches"] for point in curve if point["threshold"] > 0.7} == {1}


def test_evaluate_reports_correlation_for_graded_labels(run):
    lines = run("evaluate", [f"{SAME},4.5", f"{UNRELATED},1"], "--scale", "1", "5").stdout.splitlines()
    assert [line.split() for line in lines[2:4]] == [["Pearson", "1.0000"], ["Spearman", "1.0000"]]


def test_an_undefined_figure_is_null_and_explained(run):
    done = run("evaluate", [f"{UNRELATED},0"], "--json")
    assert json.loads(done.stdout)["average_precision"] is None
    assert "same label" in done.stderr


@pytest.mark.parametrize(("copies", "too_few"), [(5, True), (60, False)])
def test_calibrate_gives_a_threshold_and_says_when_pairs_are_too_few(run, copies, too_few):
    done = run("calibrate", [f"{SAME},1", f"{UNRELATED},0"] * copies, "--precision", "0.95")
    assert "use --threshold 1.0 (precision 1.000, recall 1.000)" in done.stdout
    assert ("too few pairs" in done.stderr) == too_few


def test_calibrate_tells_what_the_guard_costs(run):
    result = json.loads(
        run("calibrate", [f"{SAME},1", f"{OTHER_NUMBER},1", f"{UNRELATED},0"], "--json").stdout
    )
    assert (result["best"]["recall"], result["with_guard_switched"]["recall"]) == (0.5, 1)


def test_calibrate_refuses_what_it_cannot_answer(run):
    with pytest.raises(RunError, match="no threshold reaches"):
        run("calibrate", [f"{SAME},0", f"{UNRELATED},1"])
    with pytest.raises(InputError, match="no distinct pairs"):
        run("calibrate", [f"{SAME},1"])
    with pytest.raises(InputError, match="--precision is 95"):
        run("calibrate", [f"{SAME},1"], "--precision", "95")


def test_plot_draws_distinct_texts_as_text(run, tmp_path):
    rows = [r"It costs $\frac{ or $5,_cheap", "<b>Rain</b> later,$x^$", "<B>RAIN</B> later,copy", ",blank"]
    done = run("plot", rows, "--color-by", "kind", "--output", "plot.svg", header="text,kind")
    assert "2 of 2 distinct texts" in done.stdout
    assert ElementTree.parse(tmp_path / "plot.svg").getroot().tag.endswith("svg")
    assert "_cheap" in (tmp_path / "plot.svg").read_text()


def test_plot_leaves_nothing_after_bad_input(run, tmp_path):
    with pytest.raises(InputError, match="fewer than two"):
        run("plot", ["alone"], header="text")
    assert [path.name for path in tmp_path.iterdir()] == ["input.csv"]


def test_the_plane_keeps_the_distances_of_flat_data():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(20, 2)) @ random.normal(size=(2, 9)) + 3
    points, shares = principal_plane(vectors)
    assert shares.sum() == pytest.approx(1)
    assert np.linalg.norm(points - points[0], axis=1) == pytest.approx(
        np.linalg.norm(vectors - vectors[0], axis=1)
    )
