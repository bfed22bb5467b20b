"""`sts embed`."""

from typing import Any

import click

from sts_encoder.cli import options
from sts_encoder.cli.startup import load_arrow_without_pandas


@click.command()
@options.input_path()
@click.option("--output", metavar="PATH", required=True, help="The Parquet file to write.")
@options.corpus
@options.model
@options.reading
@options.overwrite
@options.quiet
@options.config
def command(
    input_path: str,
    output: str,
    text_column: tuple[str, ...],
    id_column: str | None,
    row_ids: bool,
    role: tuple[str, ...],
    clean: tuple[str, ...],
    mask: tuple[str, ...],
    model: str | None,
    overwrite: bool,
    quiet: bool,
    **reading: Any,
) -> None:
    """Write each row's id and embedding to Parquet.

    `sts dedup` and `sts index` take the file as --embeddings, and then do not encode again.
    """
    load_arrow_without_pandas()
    from sts_encoder.encoder import Encoder
    from sts_encoder.encoder.embeddings import embed_corpus, embedding_schema
    from sts_encoder.io import Corpus, ReadOptions, TableFile, format_of
    from sts_encoder.progress import Progress

    if format_of(output) not in (None, "parquet"):
        raise click.UsageError(f"embeddings are written as Parquet: end --output with .parquet, not {output}")
    progress = Progress(quiet=quiet)
    table = TableFile(output, format="parquet", overwrite=overwrite, inputs=[input_path, model])
    encoder = Encoder.load(model)
    with progress.stage("read"):
        corpus = Corpus.open(
            input_path,
            text_column=text_column,
            role=role,
            clean=clean,
            mask=mask,
            id_column=id_column,
            row_ids=row_ids,
            options=ReadOptions(**reading),
        )
    for warning in corpus.source.warnings:
        progress.warn(warning)
    table.write(
        embedding_schema(corpus.ids.type), embed_corpus(encoder, corpus, progress), corpus.source, progress
    )
    if not quiet:
        click.echo(
            f"Wrote {corpus.num_rows:,} embeddings of {encoder.dimensions} dimensions to {table.location}"
        )
