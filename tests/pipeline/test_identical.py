"""`--match identical`."""

import pyarrow.parquet as pq
import pytest

from sts_encoder import Encoder, InputError, dedup
from tests.pipeline.cases import numbered

TEXTS = ["x = 1", "X = 1", "x  = 1", "x = 1", "x = 1\n", " ", " ", None, "é", "e\u0301"]


@pytest.fixture(autouse=True)
def no_model(monkeypatch):
    monkeypatch.delattr(Encoder, "load")


def keepers(result):
    return result.clusters["kept_id"].to_pylist()


def test_only_the_same_string_goes(cli):
    result = dedup(TEXTS, match="identical", output="run")
    assert keepers(result) == [0, 1, 2, 0, 4, 5, 6, 7, 8, 9]
    assert result.summary["model_fingerprint"] is None
    assert "not the same string" in cli("explain", "run", 0, 1).stdout
    cli("recluster", "run", "--keep", "longest", "--output", "again")
    assert pq.read_table("again/clusters.parquet") == result.clusters


def test_against_a_reference():
    result = dedup(TEXTS, against=["y", "X = 1", "x = 1\n", "X = 1"], match="identical")
    assert result.clusters["reference_id"].to_pylist()[:5] == [None, 1, None, None, 2]


def test_with_a_state_a_change_of_case_is_an_edit(tmp_path, cli):
    dedup(numbered(TEXTS[:3]), match="identical", state="state")
    assert keepers(dedup(numbered(TEXTS)[3:5], state="state")) == [0, 4]
    edited = dedup([{"id": 3, "text": "X = 1"}], state="state")
    assert (edited.summary["state"]["edited"], keepers(edited)) == (1, [1])
    assert "identical" in cli("state", "info", "state").stdout
    with pytest.raises(InputError, match="begun with --match identical, not --match wording"):
        dedup(numbered(TEXTS), match="wording", state="state")


def test_a_threshold_is_refused():
    with pytest.raises(InputError, match="--threshold plays no part"):
        dedup(TEXTS, match="identical", threshold=0.9)
