"""`sts index`."""

from typing import Any

import click

from sts_encoder.cli import options
from sts_encoder.cli.startup import load_arrow_without_pandas


@click.command()
@options.input_path()
@click.option("--output", metavar="DIR", required=True, help="Where to save the index.")
@options.columns
@options.model
@click.option(
    "--embeddings", metavar="PATH", help="Reuse the vectors that `sts embed` wrote for this corpus."
)
@options.reading
@options.overwrite
@options.quiet
@options.config
def command(input_path: str, output: str, quiet: bool, **flags: Any) -> None:
    """Save a corpus as an index for `sts search`.

    The index holds the ids, the texts and a copy of the model, so it needs nothing else later.
    """
    load_arrow_without_pandas()
    from sts_encoder.io import Location
    from sts_encoder.progress import Progress, printable
    from sts_encoder.search.build import build_index

    made = build_index(input_path, output, Progress(quiet=quiet), **flags)
    if quiet:
        return
    place = printable(str(Location.of(output)))
    click.echo(f"Indexed {made.rows - made.blank:,} rows ({made.texts:,} distinct texts) in {place}")
    if made.blank:
        click.echo(f"Left out {made.blank:,} without text")
    if made.margin is not None:
        click.echo(f"Searches find {made.recall:.1%} of the true top 10 of a sample; --exact finds all")
