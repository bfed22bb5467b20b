import itertools
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from sts_encoder import Encoder
from sts_encoder.errors import InputError
from sts_encoder.evaluation import Scorer, evaluate, read_pairs
from sts_encoder.progress import Progress
from sts_encoder.training.papers import train
from sts_encoder.training.papers.distil import Neighbourhoods, edited_sentences
from sts_encoder.training.papers.examples import Examples
from sts_encoder.training.papers.recipe import Recipe
from sts_encoder.training.papers.schedule import Schedule
from sts_encoder.training.papers.synonyms import augment
from sts_encoder.training.recipe import parse, read_recipe
from sts_encoder.training.wordnet import WordNet

CONF = Path(__file__).parents[3] / "conf"
SUBJECTS, VERBS = ["man", "dog", "child", "cat"], ["runs", "eats", "sleeps", "sings"]
SCHEDULE = {"optimiser": "adam", "learning_rate": 0.03, "batch": 32, "epochs": 12}
RECIPE = {
    "data": {"train": "train.parquet", "dev": "dev.parquet"},
    "network": {"units": 8},
    "training": SCHEDULE,
}


@pytest.fixture
def fit(tmp_path, monkeypatch):
    """Trains on pairs whose label is the share of their two content words that agree."""
    monkeypatch.setenv("STS_CACHE", str(tmp_path / "cache"))
    random = np.random.default_rng(0)
    rows = [
        {"a": f"The {s} {v}.", "b": f"The {t} {w}", "score": 0.1 + 0.45 * (s == t) + 0.45 * (v == w)}
        for s, v, t, w in itertools.product(SUBJECTS, VERBS, repeat=2)
    ]
    table = pa.Table.from_pylist(rows).take(random.permutation(len(rows)))
    pq.write_table(table[:200], tmp_path / "train.parquet")
    pq.write_table(table[200:], tmp_path / "dev.parquet")
    lines = [
        f"{word} {' '.join(map(str, random.normal(size=12)))}\n" for word in ["the", *SUBJECTS, *VERBS, "fox"]
    ]
    (tmp_path / "glove.txt").write_text("".join(lines))

    def fit(name="model", vectors=("glove.txt",), progress=None, **changes):
        files, output = [tmp_path / file for file in vectors], tmp_path / name
        progress = progress or Progress()
        figures = train(
            RECIPE | changes, data=tmp_path, output=output, vectors=files, device="cpu", progress=progress
        )
        return output, figures

    return fit


def examples(a, b, labels):
    return Examples.of(pa.array(a), pa.array(b), np.array(labels))


@pytest.mark.parametrize("path", sorted(CONF.glob("sick-*.toml")), ids=lambda path: path.name)
def test_the_shipped_recipes_are_valid_and_name_no_test_data(path):
    assert "test" not in repr(parse(Recipe, read_recipe(path)))


def test_the_saved_model_has_learned_and_scores_as_it_did_in_training(fit, tmp_path):
    folder, figures = fit(words={"tune": True})
    served = evaluate(Scorer.load(folder), read_pairs(tmp_path / "dev.parquet"))
    assert figures["pearson"] > 0.9
    assert served["pearson"] == pytest.approx(figures["pearson"], abs=0.002)
    assert served["calibrated"]["mse"] < served["mse"]
    assert "fox" in (folder / "words.txt").read_text().split()


@pytest.mark.parametrize(
    "changes",
    [
        {"network": {"cell": "lstm", "units": 8, "bidirectional": True}},
        {"network": {"units": 8, "pooling": "attention"}, "vectors": ["glove.txt", "glove.txt"]},
        {"network": {"units": 8, "pooling": "capsule"}, "training": SCHEDULE | {"rate": "cyclical"}},
        {"network": {"units": 8, "distance": "euclidean"}, "training": SCHEDULE | {"rate": "plateau"}},
        {"training": SCHEDULE | {"optimiser": "adagrad", "learning_rate": 0.1}},
        {"training": SCHEDULE | {"optimiser": "adadelta", "learning_rate": 5}},
        {"vectors": [], "words": {"skip_gram_size": 16}},
        {"words": {"add_skip_gram": True, "skip_gram_size": 4}},
    ],
)
def test_every_variant_learns(fit, changes):
    folder, _ = fit(**changes)
    epochs = json.loads((folder / "model.json").read_text())["about"]["epochs"]["training"]
    assert epochs[-1]["loss"] < 0.8 * epochs[0]["loss"]


@pytest.mark.parametrize("optimiser", ["adam", "adadelta", "adagrad"])
def test_a_killed_run_resumes_to_the_same_model(fit, tmp_path, monkeypatch, optimiser):
    class Killed(Progress):
        def stage(self, name, *arguments):
            if name.startswith("training, epoch 3"):
                raise KeyboardInterrupt
            return super().stage(name, *arguments)

    schedule = SCHEDULE | {"optimiser": optimiser, "rate": "linear", "epochs": 4}
    changes = {
        "training": schedule,
        "pretraining": {"pairs": "dev.parquet", "training": SCHEDULE | {"epochs": 1}},
    }
    unbroken, _ = fit("unbroken", **changes)
    monkeypatch.setenv("STS_CACHE", str(tmp_path / "another-cache"))
    with pytest.raises(KeyboardInterrupt):
        fit(progress=Killed(), **changes)
    resumed, _ = fit(progress=(progress := Progress()), **changes)
    assert list(progress.seconds) == ["training, epoch 3 of 4", "training, epoch 4 of 4"]
    assert Encoder.load(resumed).fingerprint == Encoder.load(unbroken).fingerprint


def test_another_seed_does_not_resume_from_the_first(fit):
    first, second = (fit(f"seed-{seed}", seed=seed, training=SCHEDULE | {"epochs": 1})[0] for seed in (1, 2))
    assert Encoder.load(first).fingerprint != Encoder.load(second).fingerprint


def test_a_tuned_teacher_gives_word_vectors_and_further_pairs(fit, tmp_path):
    from transformers import BertConfig, BertModel, BertTokenizer

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "the", *SUBJECTS, *VERBS]
    (tmp_path / "teacher").mkdir()
    (tmp_path / "teacher" / "vocab.txt").write_text("\n".join(pieces))
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(pieces), **sizes)).save_pretrained(tmp_path / "teacher")
    BertTokenizer.from_pretrained(tmp_path / "teacher").save_pretrained(tmp_path / "teacher")
    teacher = {
        "model": str(tmp_path / "teacher"),
        "training": SCHEDULE | {"learning_rate": 0.01},
        "edited_sentences": 5,
    }
    folder, figures = fit(vectors=[], teacher=teacher, floor=0.7, network={"units": 8, "pooling": "features"})
    served = evaluate(Scorer.load(folder), read_pairs(tmp_path / "dev.parquet"))
    assert figures["pearson"] > 0.8
    assert served["mse"] == pytest.approx(figures["mse"], abs=0.002)
    assert 0.65 < Encoder.load(folder).score(["the man runs"], ["the cat eats"])[0] < 0.8


def test_the_teachers_cosine_labels_groups_of_neighbours():
    pairs = examples(["a"], ["b"], [0.125])
    vectors = torch.nn.functional.normalize(torch.rand(40, 3, generator=torch.Generator().manual_seed(0)))
    sentences = pa.array(["a", "b", *map(str, range(38))], pa.large_string())
    batches = Neighbourhoods.of(pairs, sentences, vectors).batches(8, np.random.default_rng(0))
    a, b, labels = map(np.concatenate, zip(*batches, strict=True))
    taught = labels != 0.125
    assert (np.count_nonzero(taught), np.count_nonzero(~taught)) == (5 * 32, 1)
    assert labels[taught] == pytest.approx((vectors[a] * vectors[b]).sum(1).numpy()[taught], abs=1e-6)


def test_values_out_of_range_are_reported_together(fit):
    with pytest.raises(InputError, match=r"training\.batch must be above 0, not 0; network\.units must be"):
        fit(training=SCHEDULE | {"batch": 0}, network={"units": -1})


def test_learning_rates_and_early_stopping():
    def schedule(rate):
        return Schedule("adam", 1.0, 1, 100, rate, patience=2)

    assert [schedule("cyclical").rate_at(epoch, []) for epoch in (0, 2, 4)] == pytest.approx([0.1, 1, 0.1])
    assert [schedule("linear").rate_at(epoch, []) for epoch in (0, 8, 100)] == [0, 1, 0]
    assert [schedule("plateau").rate_at(0, [0.9] + [0.8] * stale) for stale in (2, 3, 6)] == [1, 0.5, 0.25]
    assert [schedule(rate).kept_epoch([0.7, 0.9, 0.8]) for rate in ("constant", "linear")] == [2, 3]
    assert [schedule("constant").is_over([0.7, 0.9, 0.8, 0.8][:count]) for count in (3, 4)] == [False, True]


def test_an_edit_between_training_pairs_is_made_to_other_sentences():
    pairs = examples(
        ["a man is riding", "a man is cooking"], ["there is no man riding", "rain fell"], [0.6, 0]
    )
    assert edited_sentences(pairs, 20, np.random.default_rng(0)).to_pylist() == ["there is no man cooking"]


def test_augmentation_swaps_one_word_and_keeps_the_partner_and_label():
    if not Path("/usr/share/wordnet").is_dir():
        pytest.skip("WordNet is missing; install wordnet-base")
    pairs = examples(["they are on a sofa", "of the"], ["it is", "the car"], [0.25, 0.75])
    more = augment(pairs, WordNet(Path("/usr/share/wordnet")), 6, np.random.default_rng(0))
    rows = set(
        zip(
            more.sentences.take(more.a[2:]).to_pylist(),
            more.sentences.take(more.b[2:]).to_pylist(),
            more.labels[2:],
            strict=True,
        )
    )
    cars = {(f"the {word}", "of the", 0.75) for word in ("auto", "automobile", "motorcar")}
    assert len(more.labels) == 8
    assert rows - cars <= {(f"they are on a {word}", "it is", 0.25) for word in ("couch", "lounge")}
