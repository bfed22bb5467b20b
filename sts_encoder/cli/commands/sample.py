"""`sts sample`."""

import tempfile
from pathlib import Path
from typing import Any

import click

from sts_encoder.cli import options
from sts_encoder.cli.startup import load_arrow_without_pandas


@click.command()
@options.input_path()
@click.option("-n", metavar="N", type=click.IntRange(1), required=True, help="How many rows to pick.")
@click.option("--output", metavar="FILE", required=True, help="Where to write them, with all their columns.")
@click.option("--outliers", is_flag=True, help="Pick the rows that are least like any other instead.")
@options.corpus
@options.model
@click.option(
    "--embeddings", metavar="PATH", help="Reuse the vectors that `sts embed` wrote for this corpus."
)
@options.vector_column
@options.reading
@options.writing
@options.overwrite
@options.quiet
@options.config
def command(
    input_path: str,
    n: int,
    output: str,
    outliers: bool,
    model: str | None,
    embeddings: str | None,
    vector_column: str | None,
    output_format: str | None,
    raw_csv: bool,
    overwrite: bool,
    quiet: bool,
    **flags: Any,
) -> None:
    """Pick rows that cover a corpus, to label them or to cut it to a size.

    Rare kinds of text get a place beside the common ones. The same corpus always gives the same rows.
    """
    load_arrow_without_pandas()
    from sts_encoder.io import Corpus, ReadOptions, TableFile
    from sts_encoder.pipeline.memory import Budget
    from sts_encoder.progress import Progress, printable
    from sts_encoder.search.intake import Intake, choose_encoder
    from sts_encoder.search.sample import choose_rows, rows_of

    progress, inputs = Progress(quiet=quiet), [input_path, model, embeddings]
    table = TableFile(output, format=output_format, raw_csv=raw_csv, overwrite=overwrite, inputs=inputs)
    columns = {
        name: flags.pop(name) for name in ("text_column", "role", "clean", "mask", "id_column", "row_ids")
    }
    # Ids only serve to find the embeddings, so without those they may repeat.
    columns["row_ids"] |= embeddings is None and columns["id_column"] is None
    corpus = Corpus.open(
        input_path, options=ReadOptions(**flags, keep_records=table.format == "jsonl"), **columns
    )
    encoder = choose_encoder(corpus.source, model, embeddings, vector_column)
    with tempfile.TemporaryDirectory() as scratch:
        budget = Budget(None, Path(scratch))
        budget.admit(corpus.num_rows)
        intake = Intake(encoder, embeddings, vector_column, budget, progress)
        numbers = choose_rows(corpus, n, intake, outliers)
    table.write(corpus.source.written_schema, rows_of(corpus.source, numbers), corpus.source, progress)
    if not quiet:
        kind = "the outliers" if outliers else "a sample"
        click.echo(
            printable(f"Wrote {kind}, {len(numbers):,} of {corpus.num_rows:,} rows, to {table.location}")
        )
