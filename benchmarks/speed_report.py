"""The tables and the picture of benchmarks.speed, from whichever measurements exist."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import gigabytes, markdown_table
from benchmarks.peers import LABELS

Results = dict[str, dict[str, Any]]

# What is measured, the figure, its numerator and denominator, the unit, what it must reach and the aim.
TARGETS = [
    (
        "`sts dedup` on the questions, against semhash",
        "seconds",
        "questions/semhash",
        "questions/sts",
        "×",
        6,
        10,
    ),
    ("the same on a million rows", "seconds", "million/semhash", "million/sts", "×", 10, 20),
    ("`Encoder.encode` against MiniLM int8", "per_second", "encode/sts", "encode/minilm", "×", 50, 100),
    ("time for ten times the rows", "seconds", "whole/sts", "tenth/sts", "×", 15, 12),
    ("peak memory at 1.9M rows", "peak_bytes", "whole/sts", None, " GB", 3, 1.5),
    ("`sts --help`", "seconds", "help/sts", None, " s", 0.3, 0.15),
    ("`sts score A B`", "seconds", "score/sts", None, " s", 1.5, 0.5),
    ("two cores against one", "ratio", "cores/sts", None, "×", 1.7, 1.9),
]


def tables(results: Results, quality: dict[str, float]) -> str:
    header = ["tool", "rows", "seconds", "peak memory", "kept", "pair recall", "mean quality", "runs"]
    sections = [
        "\n".join(sorted({figures["hardware"] for figures in results.values()})),
        "\n".join(
            sorted({f"{key.split('/')[1]} model: {f['model']}" for key, f in results.items() if "model" in f})
        ),
        markdown_table(["measure", "measured", "must", "aim", "reached"], _targets(results)),
        markdown_table(header, _runs(results, quality)),
        markdown_table(["encoder", "texts a second", "mean quality"], _encoders(results, quality)),
    ]
    if "whole/sts" in results:
        stages = [
            (key[9:], f"{value:.1f}") for key, value in results["whole/sts"].items() if "seconds: " in key
        ]
        sections.append(
            markdown_table([f"stage at {results['whole/sts']['rows']:,.0f} rows", "seconds"], stages)
        )
    if rates := results.get("arithmetic/sts"):
        names = {"gemm": "float32 GEMM", "recurrence": "recurrence", "join": "join, as the GEMM it replaces"}
        shares = [
            (label, f"{rates[key]:.0f}", f"{rates[key] / rates['gemm']:.0%}") for key, label in names.items()
        ]
        sections.append(markdown_table(["on one core", "GFLOP/s", "share of GEMM"], shares))
    return "\n\n".join(sections)


def draw(results: Results, quality: dict[str, float], path: Path) -> None:
    from matplotlib.figure import Figure

    tools = [tool for tool in LABELS if tool in quality and f"questions/{tool}" in results]
    if not tools:
        raise SystemExit("the picture needs the part `questions` and the results of benchmarks.quality")
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for tool in tools:
        run, colour = results[f"questions/{tool}"], "#0b6bcb" if tool == "sts" else "#666666"
        point = run["rows"] / run["seconds"], quality[tool]
        axes.scatter(*point, s=70, color=colour, zorder=2)
        label = f"{LABELS[tool]}\n{run['seconds']:.3g} s"
        axes.annotate(label, point, (0, 8), textcoords="offset points", ha="center", color=colour)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.tick_params(which="minor", labelbottom=False)
    axes.margins(0.2, 0.25)
    axes.set_title(f"Deduplicating {run['rows']:,.0f} questions on two cores", loc="left")
    axes.set_xlabel("rows a second, whole process")
    axes.set_ylabel("mean quality on nine test sets")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.savefig(path, dpi=130)


def _targets(results: Results) -> Iterator[list[str]]:
    for label, figure, top, bottom, unit, must, aim in TARGETS:
        if top not in results or (bottom and bottom not in results):
            yield [label, "not run", f"{must}{unit}", f"{aim}{unit}", ""]
            continue
        value = results[top][figure] / (results[bottom][figure] if bottom else 1e9 if unit == " GB" else 1)
        better = 1 if aim > must else -1
        reached = (
            "aim" if better * value >= better * aim else "must" if better * value >= better * must else "no"
        )
        yield [label, f"{value:.3g}{unit}", f"{must}{unit}", f"{aim}{unit}", reached]


def _runs(results: Results, quality: dict[str, float]) -> Iterator[list[str]]:
    corpora = {"questions": "questions", "tenth": "sentences", "million": "sentences", "whole": "sentences"}
    for (name, kind), tool in itertools.product(corpora.items(), LABELS):
        if run := results.get(f"{name}/{tool}"):
            size = [f"{run['rows']:,.0f} {kind}", f"{run['seconds']:.1f}", gigabytes(run["peak_bytes"])]
            outcome = [f"{run['kept']:,.0f}", _share(run.get("recall")), _share(quality.get(tool))]
            yield [LABELS[tool], *size, *outcome, run["runs"]]


def _encoders(results: Results, quality: dict[str, float]) -> Iterator[list[str]]:
    for tool, label in LABELS.items():
        if rate := results.get(f"encode/{tool}"):
            yield [label.removesuffix(" + FAISS"), f"{rate['per_second']:,.0f}", _share(quality.get(tool))]


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"
