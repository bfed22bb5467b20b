"""Trains every model of both papers, and writes the results into docs/papers.md.

    python -m benchmarks.papers --data DIR --vectors FILE

Finished models stay in the cache folder, so a second run trains only what has changed.
"""

import csv
import hashlib
import itertools
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks import harness
from benchmarks import papers_models as models
from benchmarks.papers_models import Model
from sts_encoder import Encoder
from sts_encoder.encoder.folder import MANIFEST
from sts_encoder.evaluation import Pairs, Scorer, agreement, read_pairs
from sts_encoder.machine import cache_folder
from sts_encoder.progress import Progress
from sts_encoder.training.papers import train

PAGE = harness.ROOT / "docs" / "papers.md"
CURVES = "papers-curves.png"
MARKER = "<!-- Written by benchmarks/papers.py from here on. -->\n"
SICK_SCALE = (1.0, 5.0)


@dataclass(frozen=True)
class Bench:
    data: Path
    vectors: Path
    device: str

    def folder(self, model: Model) -> Path:
        """The trained model."""
        folder = self._place(model)
        if not folder.exists():
            recipe, vectors = model.recipe(), [self.vectors] * model.pretrained_vectors
            progress, partial = Progress(quiet=False), folder.with_suffix(".partial")
            progress.log(f"== {model.name}, from {model.base} on {recipe['data']['train']}")
            shutil.rmtree(partial, ignore_errors=True)
            train(
                recipe, data=self.data, output=partial, vectors=vectors, device=self.device, progress=progress
            )
            partial.rename(folder)
        return folder

    def about(self, model: Model) -> dict[str, Any]:
        about: dict[str, Any] = json.loads((self.folder(model) / MANIFEST).read_text())["about"]
        return about

    def test_pairs(self, name: str) -> Pairs:
        return read_pairs(self.data / "test" / f"{name}.parquet")

    def _place(self, model: Model) -> Path:
        vectors = [(self.vectors.name, self.vectors.stat().st_size)] * model.pretrained_vectors
        inputs = json.dumps([model.recipe(), str(self.data), vectors], sort_keys=True)
        return cache_folder() / "benchmarks" / "papers" / hashlib.sha256(inputs.encode()).hexdigest()[:16]


def sick_table(bench: Bench, chosen: list[Model]) -> str:
    pairs, rows = bench.test_pairs("sick"), []
    for model in chosen:
        scorer = Scorer.load(bench.folder(model))
        scores = scorer.score(pairs)
        plain = agreement(scores, pairs.labels, SICK_SCALE)
        mapped = agreement(scorer.score_map(scores), pairs.labels, SICK_SCALE) if scorer.score_map else plain
        ours = [f"{value:.4f}" for value in plain.values()]
        calibrated = joined(mapped["pearson"], mapped["mse"])
        rows.append([model.name, *training_cells(bench, model), *ours, calibrated, joined(*model.published)])
    header = ["Pearson", "Spearman", "MSE", "calibrated Pearson / MSE", "published Pearson / Spearman / MSE"]
    return harness.markdown_table(["model", "epoch", "dev Pearson", *header], rows)


def sts_table(bench: Bench) -> str:
    pairs, rows = bench.test_pairs("sts17"), []
    for model in models.RANASINGHE_STS:
        figures = agreement(Scorer.load(bench.folder(model)).score(pairs), pairs.labels, (0, 5))
        ours = [f"{figures[name]:.4f}" for name in ("pearson", "spearman")]
        rows.append([model.name, *training_cells(bench, model), *ours, joined(*model.published)])
    header = ["model", "epoch", "dev Pearson", "Pearson", "Spearman", "published Pearson"]
    return harness.markdown_table(header, rows)


def training_cells(bench: Bench, model: Model) -> list[str]:
    dev = [epoch["dev_pearson"] for epoch in bench.about(model)["epochs"]["training"]]
    return [f"{dev.index(max(dev)) + 1} of {len(dev)}", f"{max(dev):.4f}"]


def joined(*figures: float) -> str:
    return " / ".join(f"{figure:.4f}" for figure in figures)


def stage_table(bench: Bench) -> str:
    stages = bench.about(models.BEST)["epochs"]
    rows = [
        [name, len(epochs), f"{max(e['dev_pearson'] for e in epochs):.4f}"] for name, epochs in stages.items()
    ]
    return harness.markdown_table(["stage", "epochs", "dev Pearson after it"], rows)


def probe_tables(bench: Bench) -> str:
    with (harness.ROOT / "benchmarks" / "cases" / "probes.tsv").open(encoding="utf-8") as file:
        probes = list(csv.DictReader(file, delimiter="\t"))
    shown = (models.ICHIDA_GRU, models.RANASINGHE_SICK[0], models.BEST)
    encoders = {f"`{model.base}`": Encoder.load(bench.folder(model)) for model in shown}
    tables = []
    for title, group in itertools.groupby(probes, lambda probe: probe["table"]):
        rows = []
        for probe in group:
            scores = [float(encoder.score([probe["a"]], [probe["b"]])[0]) for encoder in encoders.values()]
            ours = [f"{1 + 4 * score if probe['top'] == '5' else score:.2f}" for score in scores]
            rows.append([probe["a"], probe["b"], probe["published"], *ours])
        tables.append(f"**{title}**\n\n" + harness.markdown_table(["a", "b", "their GRU", *encoders], rows))
    return "\n\n".join(tables)


def draw_curves(bench: Bench, path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    errors, correlations = figure.subplots(1, 2)
    for colour, model in (("C0", models.ICHIDA_GRU), ("C1", models.ICHIDA_LSTM)):
        history = bench.about(model)["epochs"]["training"]
        epochs = range(1, len(history) + 1)
        errors.plot(epochs, [e["loss"] for e in history], f"{colour}--", label=f"{model.name}, train")
        errors.plot(epochs, [e["dev_loss"] for e in history], colour, label=f"{model.name}, dev")
        correlations.plot(epochs, [e["dev_pearson"] for e in history], colour, label=model.name)
    errors.set(xlabel="epoch", ylabel="mean squared error, labels 0 to 1", ylim=(0, 0.06))
    correlations.set(xlabel="epoch", ylabel="dev Pearson", ylim=(0.7, 0.88))
    errors.legend()
    correlations.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--vectors", type=Path, required=True, help="pretrained 300-d word vectors")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    bench = Bench(arguments.data.resolve(), arguments.vectors, arguments.device)
    curves = f"![Learning curves of the GRU and the LSTM]({CURVES})"
    sections = {
        "Ichida et al., SICK test": f"{sick_table(bench, models.ICHIDA)}\n\n{curves}",
        "The best recipe, SICK test": f"{sick_table(bench, [models.BEST])}\n\n{stage_table(bench)}",
        "Ranasinghe et al., SICK test": sick_table(bench, models.RANASINGHE_SICK),
        "Ranasinghe et al., STS 2017 test": sts_table(bench),
        "Ablations of their GRU, SICK test": sick_table(bench, models.ABLATIONS),
        "Probe cases": probe_tables(bench),
    }
    draw_curves(bench, PAGE.with_name(CURVES))
    results = "".join(f"\n### {title}\n\n{body}\n" for title, body in sections.items())
    provenance = f"\nTrained with `{bench.vectors.name}` on {harness.hardware()}.\n"
    introduction = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    PAGE.write_text(introduction + MARKER + provenance + results, encoding="utf-8")
    print(results)


if __name__ == "__main__":
    main()
