"""The flags that `sts evaluate` and `sts calibrate` share, and their reading of labelled pairs."""

import json
import math
from typing import TYPE_CHECKING, Any

import click

from sts_encoder.cli import options
from sts_encoder.cli.startup import load_arrow_without_pandas
from sts_encoder.progress import Progress

if TYPE_CHECKING:
    from sts_encoder.evaluation import Pairs

labelled_pairs = options.together(
    options.input_path("Labelled pairs, or a SICK, STS, MRPC or Quora file as published"),
    click.option("--a-column", metavar="NAME", help="The first text of a pair.  [default: a]"),
    click.option("--b-column", metavar="NAME", help="The second text of a pair.  [default: b]"),
    click.option("--label-column", metavar="NAME", help="The label.  [default: score or label]"),
    click.option(
        "--scale", metavar="LOW HIGH", type=float, nargs=2, help="The range of the labels.  [default: 0 1]"
    ),
    options.model,
    click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON."),
    options.reading,
    options.quiet,
    options.config,
)


def read_labelled_pairs(progress: Progress, input_path: str, **flags: Any) -> "Pairs":
    load_arrow_without_pandas()
    from sts_encoder.evaluation import PairColumns, read_pairs
    from sts_encoder.io import ReadOptions

    names = ("a_column", "b_column", "label_column", "scale")
    columns = PairColumns(**{name: flags.pop(name) for name in names})
    return read_pairs(input_path, ReadOptions(**flags), columns, progress.warn)


def echo_json(figures: dict[str, Any]) -> None:
    """An undefined figure is null, since JSON has no NaN."""
    click.echo(json.dumps(json.loads(json.dumps(figures), parse_constant=lambda _: None), indent=2))


def figure(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.4f}"
