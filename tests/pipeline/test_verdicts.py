"""`--verdicts`: the user's labels bind, in every mode."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sts_encoder import InputError, dedup
from tests.pipeline.cases import numbered

TEXTS = [
    "I can't log in",
    "Hi, I cannot log in",
    "The lift is out of order",
    "Elevator 2 isn't working",
    "HI, I CANNOT LOG IN",
    "elevator 2 isn't working",
    "Nothing goes up or down",
]


def labels(*triples):
    return [{"a": TEXTS[a], "b": TEXTS[b], "score": score} for a, b, score in triples]


def keepers(result):
    return result.clusters["kept_id"].to_pylist()


def test_without_labels():
    assert keepers(dedup(TEXTS)) == [0, 0, 2, 3, 0, 3, 6]


@pytest.mark.parametrize(
    "flags", [{}, {"guard": False}, {"linkage": "connected"}, {"match": "overlap", "keep": "first"}]
)
def test_labels_bind_and_hold_for_copies(flags, encoder):
    result = dedup(TEXTS, verdicts=labels((4, 0, 0), (2, 3, 1)), **flags)
    assert keepers(result) == [0, 1, 2, 2, 1, 2, 6]
    assert result.clusters["score"][3].as_py() == pytest.approx(
        encoder.score(TEXTS[2:3], TEXTS[3:4])[0], 1e-5
    )


def test_a_bound_text_goes_where_its_partner_went(encoder):
    result = dedup(TEXTS, verdicts=labels((1, 2, 1), (2, 6, 1)))
    assert keepers(result) == [0, 0, 0, 3, 0, 3, 0]
    assert result.clusters["score"][6].as_py() == pytest.approx(encoder.score(TEXTS[:1], TEXTS[6:])[0], 1e-5)


def test_against_a_reference():
    result = dedup([TEXTS[1], TEXTS[3]], against=[TEXTS[0], TEXTS[2]], verdicts=labels((0, 1, 0), (2, 3, 1)))
    assert result.clusters["reference_id"].to_pylist() == [None, 1]


def test_recluster_takes_them_keeps_them_and_explain_names_them(cli, tmp_path):
    dedup(TEXTS, output="run")
    (tmp_path / "labels.csv").write_text(
        f'A;B;Score\r\n{TEXTS[0]};"{TEXTS[1]}";0\r\n{TEXTS[2]};{TEXTS[3]};1,0\r\n'
    )
    cli("recluster", "run", "--verdicts", "labels.csv", "--output", "second")
    cli("recluster", "second", "--threshold", 0.8, "--output", "third")
    for run in ("second", "third"):
        assert pq.read_table(f"{run}/clusters.parquet")["kept_id"].to_pylist() == [0, 1, 2, 2, 1, 2, 6]
    assert "--verdicts calls them the same" in cli("explain", "third", 3).stdout
    assert "--verdicts calls them different" in cli("explain", "third", 0, 1).stdout


def test_a_state_judges_the_named_rows_again_and_remembers(tmp_path):
    state, rows = tmp_path / "state", numbered(TEXTS)
    dedup(rows[:6], state=state)
    second = dedup(rows[:1], state=state, verdicts=labels((0, 1, 0), (2, 3, 1), (3, 6, 1)))
    assert [tuple(row.values()) for row in second.changes.to_pylist()] == [
        (1, 0, 1, "verdict"),
        (3, 3, 2, "verdict"),
        (4, 0, 1, "verdict"),
        (5, 3, 2, "verdict"),
    ]
    third = dedup(rows, state=state)
    assert keepers(third) == [0, 1, 2, 2, 1, 2, 2]
    assert third.changes.num_rows == 0
    assert keepers(dedup(rows, state=state, verdicts=labels((0, 1, 1)))) == [0, 0, 2, 2, 0, 2, 2]


@pytest.mark.parametrize(
    ("triples", "message"),
    [
        ([(0, 1, 1), (4, 0, 0)], r"row 1 .*CANNOT.* contradicts .* row 0"),
        ([(0, 2, 1), (2, 3, 1), (0, 3, 0)], r"row 2 .*Elevator.* contradicts those at .*row 0.* and .*row 1"),
        ([(1, 4, 0)], "two copies of one text"),
        ([(0, 1, 0.5)], "row 0 has the score 0.5"),
    ],
)
def test_bad_labels_are_refused_by_name(triples, message):
    with pytest.raises(InputError, match=message):
        dedup(TEXTS, verdicts=labels(*triples))


def test_a_file_of_other_columns_is_refused():
    with pytest.raises(InputError, match="needs the columns a, b and score"):
        dedup(TEXTS, verdicts=pa.table({"left": ["x"], "right": ["y"]}))
