"""Real Spark gives the local engine's result, however the work is cut up. Each run takes several flags."""

import datetime
import decimal
import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sts_encoder.neighbours.sieve import Sieve
from tests.pipeline.cases import numbered
from tests.pipeline.oracle import random_corpus, threshold_for, word, write_embeddings
from tests.spark.same import TEXTS


@pytest.fixture
def placed(encoder, tmp_path):
    """Flags that put each text at a point, and let the score alone decide."""
    return lambda table, points: {
        "embeddings": write_embeddings(tmp_path / "v.parquet", encoder, table, points),
        "guard": False,
    }


def cloud(points):
    named = {word(row): point for row, point in enumerate(points)}
    return numbered(list(named)), named


def test_a_ranked_and_grouped_corpus(both, placed):
    table, points = random_corpus(0)
    table = table.set_column(
        2, "votes", pa.array([each and str(each * 5) for each in table["votes"].to_pylist()])
    )
    flags = {"threshold": threshold_for(2), "keep": "max:votes", "linkage": "connected", "group_by": "shop"}
    assert both(table, 40, **flags, **placed(table, points)).summary["reasons"]["near"]


def test_cells_in_several_blocks_and_components_in_several_tasks(both, placed):
    random = np.random.default_rng(0)
    centres = random.integers(-8, 9, (4500, 24))
    table, points = cloud(np.concatenate([centres, centres + random.integers(-1, 2, centres.shape)]))
    result = both(table, 2500, threshold=threshold_for(24), **placed(table, points))
    assert result.summary["recall_pairs"] >= 100
    assert result.pairs.num_rows >= 0.99 * len(centres)


def test_a_dense_group_and_its_sparse_fringe(both, placed):
    random = np.random.default_rng(0)
    table, points = cloud(
        np.concatenate([random.integers(0, 2, (2300, 6)), random.integers(-9, 9, (500, 6))])
    )
    table = table.take(random.permutation(len(table)))
    assert both(table, 1500, threshold=threshold_for(9), **placed(table, points)).summary["pairs_thinned"]


def test_the_sieve_loses_nothing_among_rows_or_against_a_reference(both, monkeypatch):
    random, fitted, fit = np.random.default_rng(0), [], Sieve.fit
    monkeypatch.setattr(Sieve, "fit", lambda *given: fitted.append(fit(*given)) or fitted[-1])
    vectors = random.normal(size=(18_000, 128)).astype(np.float32)
    # Pairs on both sides of the threshold, and a row with more matches in the reference than are listed.
    for start, originals in [(0, range(9000, 9600)), (1200, range(600, 1200)), (9700, [2000] * 200)]:
        noise = random.normal(0, 0.14, (len(originals), 128))
        vectors[start : start + len(originals)] = vectors[originals] + noise
    table = numbered([word(row) for row in range(len(vectors))]).append_column("v", pa.array(list(vectors)))
    result = both(table[:9000], 3000, against=table[9000:], vector_column="v", guard=False, threshold=0.99)
    assert [each.width for each in fitted] == [64, 64]
    assert all(200 < result.summary["reasons"][each] < 500 for each in ("near", "reference"))


def test_rows_under_one_prompt_against_a_reference_with_verdicts(both):
    prompt = "You are a helpful assistant who answers briefly, politely and in plain words. " * 12
    questions = [
        f"{prompt}Who is {word(row * 7919).title()}{end}" for row in range(1100) for end in ("?", "??")
    ]
    verdicts = pa.table({"a": [questions[2], TEXTS[0]], "b": [questions[3], TEXTS[4]], "score": [0, 1]})
    result = both(numbered(questions + TEXTS), against=[questions[9] + "?", TEXTS[1]], verdicts=verdicts)
    reasons = result.clusters["reason"].to_pylist()
    assert reasons[8:10] == ["reference"] * 2 and reasons[-2] == "near"
    assert result.clusters["kept"].to_pylist()[:4] == [True, False, True, True]


def test_chats_by_meaning_with_row_numbers(both):
    asked = ["How much does it cost? [T-1]", "Where is my parcel?", "What is the price? [T-2]"]
    asked += ["How can I lose weight fast?", "How do I lose weight quickly?", "How do I gain weight quickly?"]
    chats = [
        [{"role": "user", "content": each}, {"role": "assistant", "content": each[::-1]}] for each in asked
    ]
    rows = pa.table({"id": [7] * len(chats), "log": [{"turns": each} for each in chats]})
    flags = {"text_column": "log.turns", "role": "user", "mask": r"\[T-\d\]", "row_ids": True}
    result = both(rows, 2, match="meaning", **flags)
    assert result.removed.num_rows and min(result.removed["confidence"].to_pylist()) < 1


def test_overlap_with_boilerplate_and_a_reference(both):
    footer = " This message and all of its attachments are meant for the named reader only."
    bodies = [" ".join(word(row * 100 + place) for place in range(30)) for row in range(150)]
    texts = [body + footer for body in bodies] + [body[20:] + footer for body in bodies[:120]]
    result = both(numbered(texts), 100, match="overlap", against=[bodies[140][:150], "Nothing like it"])
    assert result.summary["reasons"] | {"near": 120, "reference": 1} == result.summary["reasons"]


def test_sentences_of_files_as_people_save_them(both, tmp_path):
    (tmp_path / "in").mkdir()
    csv = 'Export\r\nID;Text\r\n007;"We met today.\r\nIt rained. It rained."\r\n8;\r\nbroken\r\n'
    (tmp_path / "in/a.csv").write_bytes(csv.encode("utf-16"))
    (tmp_path / "in/b.csv").touch()
    lines = [
        {"id": "9", "text": "We left. We met <b>today</b>.", "more": 1},
        {"id": "10", "text": "=1+1", "more": [2]},
    ]
    (tmp_path / "in/c.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, lines)).encode()))
    flags = {"unit": "sentence", "min_count": 2, "clean": "html", "on_error": "skip", "output_format": "csv"}
    result = both(tmp_path / "in", 2, **flags)
    assert result.documents["Text"].to_pylist()[2] == "We left."
    assert result.summary["rejected_rows"] == 1


def test_every_type_passes_through_a_partitioned_folder_under_match_identical(both, tmp_path):
    columns = {
        "id": pa.array([2**64 - 1 - row for row in range(6)], pa.uint64()),
        "text": pa.array([*TEXTS[:5], TEXTS[0]]).dictionary_encode(),
        "at": pa.array(range(6), pa.timestamp("ns", "Asia/Tokyo")),
        "time": [datetime.time(row) for row in range(6)],
        "price": [decimal.Decimal("1.10")] * 6,
        "nested": [{"tags": ["a"] * row} for row in range(6)],
        "a.b c": pa.array(list("abcdef"), pa.string_view()),
    }
    for name, rows in [("day=1/a", slice(4)), ("day=2/a", slice(0)), ("day=2/b", slice(4, 6))]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(columns)[rows], tmp_path / f"{name}.parquet", row_group_size=3)
    result = both(tmp_path, 3, match="identical", keep="max:at", against=[TEXTS[4]])
    assert result.kept["day"].to_pylist() == [1, 1, 1, 2]


def test_one_text_many_times_without_ids_only_against_a_reference(both):
    result = both([*TEXTS[:2]] * 10_000, against=TEXTS[2:], only_against=True, exact=True, threshold=1)
    assert result.kept.num_rows == result.removed.num_rows == 10_000


def test_no_rows(both):
    assert both(numbered([])).kept.num_rows == 0
