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
ADAGRAD = {"training.optimiser": "adagrad", "training.learning_rate": 0.03}
STOP_EARLY = {"training.patience": 15}
ON_STS = {
    "data.train": "pairs-research/stsb.parquet",
    "data.dev": "dev/stsb.parquet",
    "pretraining": None,
    "augmentation": None,
    "training.epochs": 20,
}

ICHIDA_GRU = Model("GRU", "sick-gru", published=(0.8448, 0.7902, 0.3032))
ICHIDA_LSTM = Model("LSTM", "sick-gru", LSTM | STOP_EARLY, (0.7983, 0.7492, 0.3779))
ICHIDA = [
    ICHIDA_GRU,
    ICHIDA_LSTM,
    Model("GRU without `--vectors` (skip-gram)", "sick-gru", STOP_EARLY, pretrained_vectors=False),
]
BEST = Model("`sick-best`", "sick-best", pretrained_vectors=False)

# Name, changes, then the published Pearson, Spearman and MSE on SICK and Pearson on STS 2017.
_VARIANTS: list[tuple[str, dict[str, Any], tuple[float, ...]]] = [
    ("GRU", {}, (0.8901, 0.8396, 0.2112, 0.8792)),
    ("BiGRU", BOTH_WAYS, (0.8896, 0.8390, 0.2125, 0.8750)),
    ("GRU, attention", ATTENTION, (0.8843, 0.8372, 0.2163, 0.8725)),
    ("GRU, capsule and flatten", {"network.pooling": "capsule"}, (0.8786, 0.8286, 0.2301, 0.8545)),
    ("LSTM (MaLSTM)", LSTM, (0.8822, 0.8345, 0.2286, 0.8651)),
    ("LSTM, Adagrad", LSTM | ADAGRAD, (0.8831, 0.8364, 0.2195, 0.8692)),
    ("BiLSTM", LSTM | BOTH_WAYS, (0.8743, 0.8251, 0.2391, 0.8540)),
    ("LSTM, attention", LSTM | ATTENTION, (0.8886, 0.8386, 0.2142, 0.8743)),
]
RANASINGHE_SICK = [Model(name, "sick-variants", changes, known[:3]) for name, changes, known in _VARIANTS]
RANASINGHE_STS = [
    Model(name, "sick-variants", ON_STS | changes, known[3:]) for name, changes, known in _VARIANTS
]
ABLATIONS = [
    RANASINGHE_SICK[0],
    Model(
        "without synonyms",
        "sick-variants",
        {"augmentation": None, "training.epochs": 32, "training.patience": 10},
    ),
    Model("without pre-training", "sick-variants", {"pretraining": None}),
    Model("skip-gram vectors concatenated", "sick-variants", {"words.add_skip_gram": True}),
    Model("cyclical learning rate", "sick-variants", {"training.rate": "cyclical"}),
    Model(
        "learning rate halved on a plateau",
        "sick-variants",
        {"training.rate": "plateau", "training.epochs": 20, "training.patience": 7},
    ),
    Model("Euclidean distance", "sick-variants", {"network.distance": "euclidean"}),
]
