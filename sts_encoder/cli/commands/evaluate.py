"""`sts evaluate`."""

from collections.abc import Iterator
from typing import Any

import click

from sts_encoder.cli.pair_options import echo_json, figure, labelled_pairs, read_labelled_pairs
from sts_encoder.progress import Progress


@click.command()
@labelled_pairs
@click.option(
    "--threshold", type=float, help="Where to measure precision and recall.  [default: the model's]"
)
def command(model: str | None, threshold: float | None, as_json: bool, quiet: bool, **flags: Any) -> None:
    """Measure a model on labelled pairs.

    Graded labels give Pearson, Spearman and mean squared error. Yes-or-no labels, or any labels with
    --threshold, give average precision, and precision and recall with the guard on and off.
    """
    from sts_encoder.evaluation import Scorer, evaluate

    if threshold is not None and not 0 < threshold <= 1:
        raise click.UsageError(f"--threshold is {threshold}: give a score above 0 and at most 1")
    progress = Progress(quiet=quiet)
    pairs = read_labelled_pairs(progress, **flags)
    figures = evaluate(Scorer.load(model), pairs, threshold)
    if pairs.labels.min() == pairs.labels.max():
        progress.warn("every pair has the same label, so the figures say little: add pairs of the other kind")
    if as_json:
        echo_json(figures)
    else:
        click.echo("\n".join(f"{name:<18} {value}" for name, value in _rows(figures)))


def _rows(figures: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "pairs", f"{figures['pairs']:,}"
    if "pearson" in figures:
        yield "labels", "{:g} to {:g}".format(*figures["scale"])
        for name, key in (("Pearson", "pearson"), ("Spearman", "spearman"), ("MSE", "mse")):
            calibrated = (
                f"  ({figure(figures['calibrated'][key])} calibrated)" if "calibrated" in figures else ""
            )
            yield name, figure(figures[key]) + calibrated
    if "threshold" in figures:
        yield "duplicates", f"{figures['duplicates']:,}"
        yield "average precision", figure(figures["average_precision"])
        yield "threshold", f"{figures['threshold']:g}"
        for name, key in (("with the guard", "with_guard"), ("with --no-guard", "without_guard")):
            precision, recall = figure(figures[key]["precision"]), figure(figures[key]["recall"])
            yield name, f"precision {precision}  recall {recall}  matches {figures[key]['matches']:,}"
