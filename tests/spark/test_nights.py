"""Real Spark gives the local engine's nights: their outputs, and the state that they leave."""

import numpy as np
import pyarrow as pa
import pytest

from sts_encoder import InputError, dedup
from sts_encoder.state.folder import reading
from sts_encoder.state.state import State
from tests.spark.same import assert_same
from tests.state.nights import MODEL, changes_of, sentence, table
from tests.state.test_properties import random_text

_OF_THE_SEARCH = ("estimated_recall", "recall_pairs")


def stored(folder):
    """What counts in a state, whatever its files."""
    with reading(folder) as opened:
        state = State.read(opened)
    rows, keepers = (
        pa.Table.from_batches([each.batch for each in log.parts], log.schema)
        for log in (state.rows, state.keepers)
    )
    manifest = state.manifest
    own = [manifest.serials, manifest.request, manifest.rules, manifest.fit.keepers, state.verdicts]
    return [
        *own,
        list(map(repr, rows.filter(state.live_rows).sort_by("serial").to_pylist())),  # which equates NaNs
        keepers.filter(state.live_keepers),
    ]


@pytest.fixture
def night(spark, tmp_path):
    """Runs a night on each engine's own state, in tasks of so many rows. With none, both run locally."""

    def run(rows, rows_per_task=250_000, **flags):
        spark.conf.set("spark.sts.rowsPerTask", str(rows_per_task))
        ours = dedup(rows, state=tmp_path / "spark", engine="spark" if rows_per_task else "local", **flags)
        local = dedup(rows, state=tmp_path / "local", **flags)
        for each in (ours, local):
            each.summary.update(dict.fromkeys(_OF_THE_SEARCH))
        assert_same(ours, local)
        assert ours.changes.schema == local.changes.schema
        assert sorted(changes_of(ours), key=repr) == sorted(changes_of(local), key=repr)
        for own, expected in zip(stored(tmp_path / "spark"), stored(tmp_path / "local"), strict=True):
            assert own == expected
        return ours

    return run


def shuffled_bytes(spark):
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    return context.statusStore().executorList(True).head().totalShuffleWrite()


def shops(texts):
    ids = np.array(list(texts))
    return table(texts, shop=ids % 2, brand=pa.array(ids % 3, mask=ids % 5 > 0))


def test_a_snapshot_with_edits_and_labels_after_a_run_that_was_cut_short(night, tmp_path, monkeypatch):
    monkeypatch.setattr("sts_encoder.state.log.PART_BYTES", 8000)
    random = np.random.default_rng(0)
    texts = {key: random_text(random) for key in random.permutation(200).tolist()}
    texts |= {300: "a secret", 302: sentence(8), 304: sentence(9)}
    night(shops(texts), 0, model=MODEL, group_by="shop", distinct="brand", keep="longest", exact=True)
    with monkeypatch.context() as patch:
        patch.setattr("sts_encoder.state.night.note_delivery", lambda *_: None)
        night(shops({key: text for key, text in texts.items() if key > 20}), 0, snapshot=True)

    later = {key: text for key, text in texts.items() if key % 7 and key != 300}
    later |= {key: random_text(random) for key in range(160, 260)}
    verdicts = pa.table({"a": [sentence(8)], "b": [sentence(9)], "score": [1]})
    rows = shops(later)
    result = night(
        rows.set_column(2, "shop", rows["shop"].cast(pa.float64())), 40, snapshot=True, verdicts=verdicts
    )
    assert set(result.changes["cause"].to_pylist()) == {
        "forgotten",
        "edited",
        "keeper_forgotten",
        "keeper_edited",
        "verdict",
    }
    assert not any(b"a secret" in file.read_bytes() for file in (tmp_path / "spark").glob("*.arrow"))


def test_own_vectors_get_cells_and_outlast_their_keeper_and_texts_stay_in_place(night, spark):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(8400, 8)).astype(np.float32).repeat([2] + [1] * 8399, axis=0)
    texts, before = (
        {2**40 + row: random.bytes(1000).hex() for row in range(len(vectors))},
        shuffled_bytes(spark),
    )
    rows = table(texts, vector=list(vectors))
    first = night(rows, vector_column="vector", guard=False, threshold=0.9999)
    assert first.summary["state"]["retrained"] and first.removed.num_rows == 1
    again = rows[2:60].set_column(0, "id", pa.array(range(58)))
    again = again.set_column(1, "text", pa.array([f"again {row}" for row in range(58)]))
    second = night(pa.concat_tables([rows[1:], again]), snapshot=True)
    assert second.removed.num_rows == 58 and changes_of(second)[1][2:] == (2**40 + 1, "keeper_forgotten")
    assert 0 < shuffled_bytes(spark) - before < rows["text"].nbytes / 2


def test_a_large_night_is_sieved_in_the_stored_cells(night):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(10_000, 96)).astype(np.float32)
    vectors[9800:] = vectors[:200] + random.normal(0, 0.01, (200, 96))
    rows = table({row: f"text {row}" for row in range(len(vectors))}, vector=list(vectors))
    night(rows[:9000], 0, vector_column="vector", guard=False, threshold=0.99)
    assert night(rows[9000:], 3000).removed.num_rows == 200


def test_ids_of_another_kind_are_refused_and_a_narrower_kind_is_widened(night, tmp_path):
    night(table({2**40: "Close my account"}), 0, match="identical")
    narrow = pa.table({"id": pa.array([1, 2], pa.int32()), "text": ["Close my account", None]})
    assert night(narrow).clusters["kept_id"].to_pylist() == [2**40, 2]
    with pytest.raises(InputError, match="the state's ids are int64"):
        dedup(table({"1": "a"}), state=tmp_path / "spark", engine="spark")
