from typing import Any

import click

from sts_encoder.cli import options


@click.command("recluster")
@click.argument("run")
@click.option("--output", metavar="DIR", required=True, help="The folder to write.")
@click.option(
    "--threshold", type=float, metavar="SCORE", help="At least the run's own.  [default: the run's]"
)
@click.option("--overlap", type=float, metavar="SHARE", help="At least the run's own.  [default: the run's]")
@click.option(
    "--confidence", type=float, metavar="SHARE", help="At least the run's own.  [default: the run's]"
)
@click.option(
    "--keep", metavar="RULE", help="first, longest, min:COLUMN or max:COLUMN.  [default: the run's]"
)
@click.option(
    "--verdicts", metavar="FILE", help="Labelled pairs (a, b, score) that bind: 0 never match, 1 always do."
)
@click.option("--linkage", metavar="[keeper|connected]", help="[default: the run's]")
@click.option(
    "--saved-pairs-only",
    is_flag=True,
    help="Go on although the run, with a state or a very dense group, saved only its deciding pairs.",
)
@click.option("--model", metavar="DIR", help="The run's model, if it has moved.")
@options.writing
@click.option("--json", is_flag=True, help="Print run.json instead of the summary.")
@options.overwrite
@options.quiet
@options.config
def command(
    run: str,
    output: str,
    output_format: str | None,
    raw_csv: bool,
    json: bool,
    overwrite: bool,
    quiet: bool,
    **changes: Any,
) -> None:
    """Decide again from a run's saved pairs.

    RUN is the output folder of sts dedup. Neither the input nor a new search is needed.
    """
    from sts_encoder.cli.summary import print_summary
    from sts_encoder.pipeline.job import Destination
    from sts_encoder.pipeline.recluster import recluster
    from sts_encoder.progress import Progress

    destination = Destination(output, overwrite, output_format or "parquet", raw_csv)
    print_summary(recluster(run, destination, Progress(quiet=quiet), **changes), as_json=json)
