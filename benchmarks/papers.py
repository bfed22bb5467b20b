"""Trains every model of both papers, and writes the results into docs/papers.md.

    python -m benchmarks.papers --data DIR --vectors FILE

Finished models stay in the cache folder, so a second run trains only what has changed.
"""

import csv
import functools
import hashlib
import itertools
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks import harness
from benchmarks import papers_models as models
from benchmarks.papers_models import Model
from sts_encoder import Encoder
from sts_encoder.encoder.folder import MANIFEST
from sts_encoder.evaluation import Pairs, Scorer, agreement, read_pairs
from sts_encoder.machine import cache_folder
from sts_encoder.progress import Progress
from sts_encoder.training.distil.train import train as distil
from sts_encoder.training.papers import train as siamese
from sts_encoder.training.papers.schedule import Schedule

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
            progress.log(f"== {model.name}, from {model.base}")
            shutil.rmtree(partial, ignore_errors=True)
            train = distil if recipe["kind"] == "distil" else functools.partial(siamese, vectors=vectors)
            train(recipe, data=self.data, output=partial, device=self.device, progress=progress)
            partial.rename(folder)
        return folder

    def about(self, model: Model) -> dict[str, Any]:
        about: dict[str, Any] = json.loads((self.folder(model) / MANIFEST).read_text())["about"]
        return about

    def test_pairs(self, name: str) -> Pairs:
        return read_pairs(self.data / "test" / f"{name}.parquet")

    def figures(self, model: Model, test: str) -> list[float]:
        """Pearson, Spearman and MSE of the plain score."""
        pairs = self.test_pairs(test)
        return list(
            agreement(Scorer.load(self.folder(model)).score(pairs), pairs.labels, SICK_SCALE).values()
        )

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


def variants_table(bench: Bench) -> str:
    rows = []
    for variant in models.VARIANTS:
        sick, sts = variant.on_sick(), variant.on_sts()
        cells = [joined(*bench.figures(sick, "sick")), joined(*sick.published)]
        cells += [joined(bench.figures(sts, "sts17")[0]), joined(*sts.published)]
        rows.append([variant.name, *training_cells(bench, sick), *cells])
    published, nothing = models.VARIANTS[0].published, ["", ""]
    sick_best = [spread(bench, models.SICK_BEST, "sick"), joined(published[0])]
    sts_best = [spread(bench, models.STS_BEST, "sts17"), joined(published[3])]
    rows.append(
        ["*distilled:* `sick-best`", *training_cells(bench, models.SICK_BEST[0]), *sick_best, *nothing]
    )
    rows.append(["*distilled:* `sts-best`", *nothing, *nothing, *sts_best])
    header = ["SICK Pearson / Spearman / MSE", "published", "STS 2017 Pearson", "published"]
    return harness.markdown_table(["model", "SICK epoch", "SICK dev Pearson", *header], rows)


def spread(bench: Bench, seeds: list[Model], test: str) -> str:
    pearsons = [bench.figures(model, test)[0] for model in seeds]
    return f"{np.mean(pearsons):.4f} ± {np.std(pearsons, ddof=1):.4f}"


def training_cells(bench: Bench, model: Model) -> list[str]:
    dev = [epoch["dev_pearson"] for epoch in bench.about(model)["epochs"]["training"]]
    kept = Schedule(**model.recipe()["training"]).kept_epoch(dev)
    return [f"{kept} of {len(dev)}", f"{dev[kept - 1]:.4f}"]


def joined(*figures: float) -> str:
    return " / ".join(f"{figure:.4f}" for figure in figures)


def probe_tables(bench: Bench) -> str:
    with (harness.ROOT / "benchmarks" / "cases" / "probes.tsv").open(encoding="utf-8") as file:
        probes = list(csv.DictReader(file, delimiter="\t"))
    shown = (models.ICHIDA_GRU, models.VARIANTS[0].on_sick(), models.SICK_BEST[0])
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
    parser.add_argument("--extras", action="store_true", help="also print ablations and the papers' examples")
    arguments = parser.parse_args()
    bench = Bench(arguments.data.resolve(), arguments.vectors, arguments.device)
    curves = f"![Learning curves of the GRU and the LSTM]({CURVES})"
    sections = {
        "Ichida et al., SICK test": f"{sick_table(bench, models.ICHIDA)}\n\n{curves}",
        "Ranasinghe et al., SICK and STS 2017 test": variants_table(bench),
    }
    draw_curves(bench, PAGE.with_name(CURVES))
    results = "".join(f"\n### {title}\n\n{body}\n" for title, body in sections.items())
    provenance = f"\nTrained with `{bench.vectors.name}` on {harness.hardware()}.\n"
    introduction = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    PAGE.write_text(introduction + MARKER + provenance + results, encoding="utf-8")
    print(results)
    if arguments.extras:
        print(sick_table(bench, models.ABLATIONS), probe_tables(bench), sep="\n\n")


if __name__ == "__main__":
    main()
