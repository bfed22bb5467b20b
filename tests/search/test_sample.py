import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.sample import intents_covered, skewed
from sts_encoder.neighbours import Rows, cells
from sts_encoder.search import spread
from tests.search.test_index import call

CARDS = [
    f"{start} my card {end}" for start in ("Where is", "I lost", "Send") for end in ("now", "today", "?")
]
TRAINS = [f"The train to Oslo {end}" for end in ("is late", "was late", "is delayed", "is very late")]
ODD = "Photosynthesis converts sunlight; quarks bind gluons."


def clouds(count, seed=0):
    """Thirty clouds of very different sizes, with each row's cloud and all the distances."""
    random = np.random.default_rng(seed)
    homes = np.append(np.arange(30).repeat(4), random.integers(0, 3, count - 120))
    vectors = (random.normal(0, 0.1, (30, 16))[homes] + random.normal(0, 0.01, (count, 16))).astype("f2")
    rows = Rows(vectors, np.zeros(count, np.uint64), random.permutation(count).astype(np.uint64))
    return rows, homes, np.abs(vectors.astype("f8")[:, None] - vectors).sum(axis=2)


def around(rows):
    return spread.Neighbourhood.of(rows, np.ones(len(rows), int), lambda done: None)


def test_the_kernel_picks_what_a_plain_traversal_picks(monkeypatch):
    monkeypatch.setattr(spread, "_STEPS", 7)
    rows, _, distances = clouds(300)
    isolation = np.sort(distances)[:, 1 : spread.NEIGHBOURS + 1].mean(axis=1)
    picks = [isolation.argmin()]
    while len(picks) < 60:
        gains = distances[picks].min(axis=0) - spread.ISOLATION_WEIGHT * isolation
        picks.append(np.where(np.isin(np.arange(300), picks), -np.inf, gains).argmax())
    assert around(rows).covering(60, lambda done: None).tolist() == picks
    assert sorted(around(rows).covering(999, lambda done: None)) == list(range(300))


def test_a_corpus_cut_into_cells_and_groups_is_covered_and_its_outliers_are_exact(monkeypatch):
    for name, value in {
        "EXACT_TEXTS": 0,
        "EXACT_WORK": 0,
        "PICKS_PER_GROUP": 10,
        "BATCH_ROWS": 100,
        "PROBES": 1,
    }.items():
        monkeypatch.setattr(spread, name, value)
    monkeypatch.setattr(cells, "CELL_ROWS", 10)
    rows, homes, distances = clouds(600)
    picks = around(rows).covering(50, lambda done: None)
    assert len(set(picks)) == 50 and len(set(homes[picks])) == 30
    isolation = np.sort(distances)[:, 1 : spread.NEIGHBOURS + 1].sum(axis=1)
    assert around(rows).outliers(10).tolist() == np.argsort(-isolation)[:10].tolist()


def sample(tmp_path, texts, *flags):
    pq.write_table(
        pa.table({"id": [7] * len(texts), "text": pa.array(texts, pa.string())}), tmp_path / "in.parquet"
    )
    done = call(
        "sample",
        "--input",
        tmp_path / "in.parquet",
        "--output",
        tmp_path / "out.parquet",
        "--overwrite",
        *flags,
    )
    return pq.read_table(tmp_path / "out.parquet")["text"].to_pylist(), done.stderr


def test_a_rare_kind_gets_its_row_whatever_the_order(tmp_path):
    texts = CARDS * 20 + TRAINS
    (card, train), _ = sample(tmp_path, texts, "-n", 2)
    assert card in CARDS and train in TRAINS
    assert sample(tmp_path, texts[::-1], "-n", 2)[0] == [train, card]


def test_a_text_with_many_copies_is_no_outlier(tmp_path):
    found, _ = sample(
        tmp_path, [*CARDS, *["Zebras hum Bach"] * 4, *TRAINS, ODD, None], "-n", 14, "--outliers"
    )
    assert found[0] == ODD and sorted(found[1:]) == sorted(CARDS + TRAINS)


@pytest.mark.parametrize(
    ("texts", "count", "expected", "warning"),
    [
        (["a", "A", "a", "b", None, "b"], 4, ["a", "A", "b", "b"], "the rest of the sample are copies"),
        (["a", " ", "b"], 5, ["a", "b"], "the sample is smaller"),
        ([], 1, [], "only 0 distinct"),
    ],
)
def test_a_sample_of_more_than_there_is_says_so(tmp_path, texts, count, expected, warning):
    found, shown = sample(tmp_path, texts, "-n", count)
    assert found == expected and warning in shown


def test_records_come_out_as_they_went_in(tmp_path):
    records = [{"m": [{"role": "user", "content": text}], "n": 1} for text in CARDS]
    records += [{"m": [{"role": "user", "content": f"<p>{ODD}</p>"}], "n": 1.5, "more": {"a": 2**70}}]
    lines = [json.dumps(record) for record in records]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    flags = ["--text-column", "m", "--role", "user", "--clean", "html", "-n", 2]
    call("sample", "--input", tmp_path / "in.jsonl", "--output", tmp_path / "out.jsonl", *flags)
    first, second = (tmp_path / "out.jsonl").read_text().splitlines()
    assert first in lines and second == lines[-1]


def test_a_hundred_support_messages_cover_most_of_their_rare_intents(data_dir, encoder):
    ours, random = intents_covered(skewed(data_dir, 0), 100, encoder, 0)
    assert ours >= 45 > random
