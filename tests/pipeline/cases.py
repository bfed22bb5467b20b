"""Cases that break other tools. Each engine subclasses `Cases` and overrides the `engine` fixture."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sts_encoder import InputError, dedup
from tests.pipeline.oracle import (
    assert_clusters,
    expected_clusters,
    random_corpus,
    threshold_for,
    word,
    write_embeddings,
)


def numbered(texts):
    return pa.table({"id": np.arange(len(texts)), "text": pa.array(texts, pa.string())})


def column(table, name):
    """In the order of the ids, which no engine's partitioning can change."""
    return table.sort_by("id")[name].to_pylist()


class Cases:
    @pytest.fixture
    def engine(self):
        """What takes `dedup`'s arguments and gives its result."""
        return dedup

    @pytest.fixture
    def run(self, engine, tmp_path):
        def on_a_file(rows, **flags):
            pq.write_table(numbered(rows) if isinstance(rows, list) else rows, tmp_path / "input.parquet")
            return engine(tmp_path / "input.parquet", **flags)

        return on_a_file

    @pytest.fixture
    def run_on_points(self, run, encoder, tmp_path, by_score):
        def with_embeddings(table, points, **flags):
            return run(
                table,
                embeddings=write_embeddings(tmp_path / "vectors.parquet", encoder, table, points),
                **flags,
            )

        return with_embeddings

    def test_a_chain_removes_no_row_that_matches_no_kept_row(self, run_on_points):
        points = {word(link): [link] for link in range(26)}
        result = run_on_points(numbered(list(points)), points, threshold=threshold_for(1))
        assert column(result.clusters, "kept_id") == [link - link % 2 for link in range(26)]

    def test_connected_linkage_follows_the_chain_and_names_each_step(self, run_on_points):
        points = {word(link): [link] for link in range(26)}
        result = run_on_points(
            numbered(list(points)), points, threshold=threshold_for(1), linkage="connected"
        )
        assert column(result.clusters, "kept_id") == [0] * 26
        assert column(result.clusters, "via_id") == [None, *range(25)]
        assert column(result.clusters, "score") == pytest.approx(np.exp(-np.arange(26) / 16))

    @pytest.mark.parametrize("threshold", [None, 1])
    def test_500_copies_each_of_five_texts(self, run, threshold):
        texts = [
            "Where is my parcel?",
            "The kettle leaks",
            "Close my account",
            "Nice weather",
            "Is it vegan?",
        ]
        result = run(texts * 500, threshold=threshold)
        assert column(result.kept, "text") == texts
        assert column(result.clusters, "reason") == ["keeper"] * 5 + ["exact"] * 2495
        assert column(result.removed, "kept_text") == column(result.removed, "text")
        assert set(column(result.removed, "score")) == {1}
        assert result.pairs.num_rows == 0

    @pytest.mark.parametrize("flags", [{}, {"guard": False}, {"guard": False, "linkage": "connected"}])
    def test_near_copies_of_one_template(self, run, encoder, flags):
        texts = [f"Your parcel {number} has left our warehouse and is on its way" for number in range(4000)]
        result = run(texts, threshold=float(encoder.score(texts[:1] * 4000, texts).min()) ** 2, **flags)
        is_guarded = flags.get("guard", True)
        assert result.kept.num_rows == (4000 if is_guarded else 1)
        assert result.summary["pairs_thinned"] is not is_guarded
        assert result.pairs.num_rows < 2 * len(texts)

    def test_short_foreign_and_coded_texts_stay_apart(self, run):
        texts = ["hi", "ok", "refund", "今天的天气非常好", "请把发票寄到公司", "pallet 1", "pallet 2"]
        texts += ["C++", "C#", "-5", "5", "😀", "😡", "!!!", "???", "10⁵", "105"]
        assert column(run(texts).kept, "text") == texts

    def test_a_long_shared_opening_hides_no_ending(self, run, encoder):
        opening = "The committee met again and agreed that the minutes were fair and complete. " * 46
        endings = [
            "Heavy rain flooded the valley, and farmers drove their cattle up into the hills. " * 60,
            "Our compiler now inlines small functions, which makes most programs run faster. " * 60,
        ]
        texts = [opening + ending for ending in endings]
        assert (np.diff(encoder.encode(texts), axis=0) != 0).any()
        assert run(texts).kept.num_rows == 2

    def test_1100_rows_beside_a_part_with_none(self, engine, tmp_path):
        rows = numbered([f"{word(number)} {word(number * 7919)}" for number in range(1100)])
        (tmp_path / "parts").mkdir()
        pq.write_table(rows[:0], tmp_path / "parts/0.parquet")
        pq.write_table(rows, tmp_path / "parts/1.parquet")
        assert engine(tmp_path / "parts", threshold=0.999).kept.num_rows == 1100

    @pytest.mark.parametrize(
        ("texts", "reasons"),
        [([], []), (["alone"], ["unique"]), ([None, "", " \n", None], ["empty"] * 4)],
    )
    def test_corpora_with_nothing_to_compare(self, run, texts, reasons):
        result = run(texts)
        assert column(result.clusters, "reason") == reasons
        assert column(result.kept, "text") == texts
        assert result.removed.num_rows == result.pairs.num_rows == 0
        assert result.summary["estimated_recall"] is None

    def test_a_50_mb_cell_is_refused_by_row_and_limit(self, run, tmp_path):
        with pytest.raises(InputError, match=r"row 1 .* limit of \d+ MB"):
            run(["short", "x" * 50_000_000, "short too"], output=tmp_path / "out")
        assert not (tmp_path / "out").exists()

    def test_a_reused_output_holds_nothing_stale(self, run, tmp_path):
        output = tmp_path / "out"
        run(["old", "old", "older"], output=output, output_format="csv")
        with pytest.raises(InputError, match="--overwrite"):
            run(["new"], output=output)
        result = run(["new"], output=output, overwrite=True)
        assert column(result.kept, "text") == ["new"]
        assert result.removed.num_rows == 0
        assert not list(output.glob("*.csv"))
        assert json.loads((output / "run.json").read_text())["rows"] == 1

    def test_the_input_is_never_overwritten(self, run, engine, tmp_path):
        run(["one text", "one text"], output=tmp_path / "out")
        with pytest.raises(InputError, match="destroy the input"):
            engine(tmp_path / "out/kept.parquet", output=tmp_path / "out", overwrite=True)
        assert pq.read_table(tmp_path / "out/kept.parquet").num_rows == 1

    def test_input_columns_with_our_names_lose_nothing(self, run):
        theirs = {"score": ["a", "b"], "Reason": [1, 2], "kept_id": [0.5, 1.5], "dedup_score": [True, False]}
        result = run(pa.table({"id": [7, 8], "text": ["same", "Same"], **theirs}))
        (removed,) = result.removed.to_pylist()
        assert {name: removed[name] for name in theirs} == {name: each[1] for name, each in theirs.items()}
        assert (removed["dedup_kept_id"], removed["dedup_dedup_score"], removed["dedup_reason"]) == (
            7,
            1,
            "exact",
        )

    @pytest.mark.parametrize(
        "flags",
        [
            {},
            {"keep": "longest", "guard": False},
            {"keep": "max:votes", "group_by": "shop"},
            {"keep": "min:votes", "linkage": "connected"},
        ],
    )
    def test_the_decisions_are_the_oracles(self, run_on_points, flags):
        table, points = random_corpus(seed=0)
        result = run_on_points(table, points, threshold=threshold_for(2), **flags)
        assert_clusters(result.clusters, expected_clusters(table, points, threshold_for(2), **flags))
