"""Every model of the two papers as a change to a recipe in conf/, with its published figures."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks.harness import ROOT
from sts_encoder.training.recipe import read_recipe


@dataclass(frozen=True)
class Model:
    """`changes` maps dotted recipe keys to values, and None removes a key."""

    name: str
    base: str
    changes: dict[str, Any] = field(default_factory=dict)
    published: tuple[float, ...] = ()
    pretrained_vectors: bool = True

    def recipe(self) -> dict[str, Any]:
        recipe = read_recipe(ROOT / "conf" / f"{self.base}.toml")
        for dotted, value in self.changes.items():
            section, _, key = dotted.rpartition(".")
            table = recipe[section] if section else recipe
            if value is None:
                del table[key]
            else:
                table[key] = value
        return recipe


LSTM = {"network.cell": "lstm"}
BOTH_WAYS = {"network.bidirectional": True}
ATTENTION = {"network.pooling": "attention"}
CAPSULES = {"network.pooling": "linear-capsule"}
STOP_EARLY = {"training.patience": 15}
ON_STS = {
    "data.train": "pairs-research/stsb.parquet",
    "data.dev": "dev/stsb.parquet",
    "pretraining": None,
    "augmentation": None,
}
SEEDS = (1, 2, 3)

ICHIDA_GRU = Model("GRU", "sick-gru", published=(0.8448, 0.7902, 0.3032))
ICHIDA_LSTM = Model("LSTM", "sick-gru", LSTM | STOP_EARLY | {"words.centre": False}, (0.7983, 0.7492, 0.3779))
ICHIDA = [
    ICHIDA_GRU,
    ICHIDA_LSTM,
    Model("GRU without `--vectors` (skip-gram)", "sick-gru", STOP_EARLY, pretrained_vectors=False),
]
SICK_BEST = [Model("`sick-best`", "sick-best", {"seed": seed}, pretrained_vectors=False) for seed in SEEDS]
STS_BEST = [
    Model("`sts-best`", "sts-best", {"schedule.seed": seed}, pretrained_vectors=False) for seed in SEEDS
]


@dataclass(frozen=True)
class Variant:
    """One of Ranasinghe's. `sick` and `sts` hold its learning rate, memory bias and words' length there."""

    name: str
    changes: dict[str, Any]
    optimiser: str
    sick: tuple[float, float, float]
    sts: tuple[float, float, float]
    published: tuple[float, float, float, float]
    """Pearson, Spearman and MSE on SICK, and Pearson on STS 2017."""

    def on_sick(self) -> Model:
        earlier = {"optimiser": self.optimiser, "learning_rate": self.sick[0], "batch": 64, "epochs": 3}
        changes = self._changes(*self.sick) | {"pretraining.training": earlier}
        return Model(self.name, "sick-variants", changes, self.published[:3])

    def on_sts(self) -> Model:
        return Model(self.name, "sick-variants", self._changes(*self.sts) | ON_STS, self.published[3:])

    def _changes(self, rate: float, bias: float, length: float) -> dict[str, Any]:
        return self.changes | {
            "training.optimiser": self.optimiser,
            "training.learning_rate": rate,
            "network.memory_bias": bias,
            "words.length": length,
        }


VARIANTS = [
    Variant("GRU", {}, "adam", (0.003, 5.0, 5.0), (0.006, 3.0, 5.0), (0.8901, 0.8396, 0.2112, 0.8792)),
    Variant("BiGRU", BOTH_WAYS, "adam", (0.003, 5.0, 2.5), (0.006, 4.0, 2.5), (0.8896, 0.839, 0.2125, 0.875)),
    Variant(
        "GRU, attention",
        ATTENTION,
        "adam",
        (0.006, 4.0, 2.5),
        (0.006, 4.0, 2.5),
        (0.8843, 0.8372, 0.2163, 0.8725),
    ),
    Variant(
        "GRU, capsule and flatten",
        CAPSULES,
        "adam",
        (0.003, 0.0, 2.5),
        (0.003, 0.0, 2.5),
        (0.8786, 0.8286, 0.2301, 0.8545),
    ),
    Variant(
        "LSTM (MaLSTM)",
        LSTM,
        "adadelta",
        (16.0, 2.0, 5.0),
        (16.0, 2.0, 5.0),
        (0.8822, 0.8345, 0.2286, 0.8651),
    ),
    Variant(
        "LSTM, Adagrad",
        LSTM,
        "adagrad",
        (0.015, 3.0, 5.0),
        (0.015, 4.0, 5.0),
        (0.8831, 0.8364, 0.2195, 0.8692),
    ),
    Variant(
        "BiLSTM",
        LSTM | BOTH_WAYS,
        "adam",
        (0.006, 3.0, 2.5),
        (0.006, 4.0, 2.5),
        (0.8743, 0.8251, 0.2391, 0.854),
    ),
    Variant(
        "LSTM, attention",
        LSTM | ATTENTION,
        "adam",
        (0.0015, 2.0, 2.5),
        (0.0015, 2.0, 2.5),
        (0.8886, 0.8386, 0.2142, 0.8743),
    ),
]
ABLATIONS = [
    Model(name, "sick-variants", changes)
    for name, changes in {
        "without synonyms": {"augmentation": None},
        "without pre-training": {"pretraining": None},
        "skip-gram vectors concatenated": {"words.add_skip_gram": True},
        "cyclical learning rate": {"training.rate": "cyclical"},
        "constant learning rate": {"training.rate": "constant"},
        "Euclidean distance": {"network.distance": "euclidean"},
    }.items()
]
