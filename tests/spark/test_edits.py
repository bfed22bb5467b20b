import pytest

from sts_encoder import spark as api
from tests.pipeline import test_edits
from tests.pipeline.test_edits import EDITS, FLAGS, TEXTS, marks  # noqa: F401


def test_both_engines_name_the_same_rules(both, spark, tmp_path):
    pytest.importorskip("pyspark.cloudpickle").register_pickle_by_value(test_edits)
    verdicts = [{"a": TEXTS[0], "b": TEXTS[4], "score": 1}]
    assert both(TEXTS, 2, verdicts=verdicts, **FLAGS).removed["edits"].to_pylist() == [*EDITS, None]
    frame = spark.createDataFrame(list(enumerate(TEXTS)), "id long, text string")
    assert [row.edits for row in api.dedup(frame, tmp_path / "run", **FLAGS).removed.collect()] == EDITS
