"""A mode of a user's own, rows that must stay apart, and the rows' own vectors: as on one machine."""

import random

import pytest

from sts_encoder import dedup
from tests import toy_mode as toy
from tests.encoder.test_foreign import BY_COSINE, clustered, transformer, with_vectors  # noqa: F401
from tests.pipeline.test_constraints import ASKED, OTHER, different, keepers, rows
from tests.texts import word
from tests.toy_mode import toy_mode  # noqa: F401


def test_the_toy_mode(both, toy_mode):  # noqa: F811
    pytest.importorskip("pyspark.cloudpickle").register_pickle_by_value(toy)
    result = both(toy.TEXTS[1:], 2, match="opening", opening=0.6, against=toy.TEXTS[:1])
    assert result.removed["reason"].to_pylist() == ["reference", "near", "reference"]


def test_distinct_keys_the_central_row_and_a_rescue(both):
    rng = random.Random(0)
    table = rows(rng.choices([*ASKED, OTHER], k=30), rng.choices([None, "x", "y"], k=30))
    result = both(table, 8, distinct="doi", keep="central", verdicts=different(ASKED[1:]))
    assert 4 < len(set(keepers(result))) < 12 and len(result.groups) > 3


def test_the_rows_own_vectors_with_a_reference(both):
    table = with_vectors(clustered(120, 16))
    reasons = both(table[10:], 50, against=table[:10], **BY_COSINE).summary["reasons"]
    assert reasons["near"] and reasons["reference"]


def test_a_transformer_reaches_the_executors(spark, transformer):  # noqa: F811
    texts = [word(1), word(2), f"Hi, {word(1)}", " ".join(map(word, range(20)))]
    ours, local = (
        dedup(texts, model=transformer[0], threshold=0.3, engine=each) for each in ("spark", "local")
    )
    assert keepers(ours) == keepers(local) == [0, 1, 0, 3]
    assert ours.summary["warnings"] == local.summary["warnings"] != []
