"""`sts plot`."""

from pathlib import Path
from typing import Any

import click

from sts_encoder.cli import options
from sts_encoder.errors import InputError, require_extra
from sts_encoder.progress import Progress, printable

PICTURES = (".png", ".svg", ".pdf")


@click.command()
@options.input_path()
@click.option("--output", metavar="FILE", help="A .png, .svg or .pdf file.  [default: <input>-plot.png]")
@click.option("--color-by", metavar="COLUMN", help="Colour the points by this column's commonest values.")
@click.option(
    "--sample", type=click.IntRange(2), default=5000, show_default=True, help="The most texts to draw."
)
@options.columns
@options.model
@options.reading
@options.overwrite
@options.quiet
@options.config
def command(
    input_path: str,
    output: str | None,
    color_by: str | None,
    sample: int,
    text_column: tuple[str, ...],
    id_column: str | None,
    model: str | None,
    overwrite: bool,
    quiet: bool,
    **reading: Any,
) -> None:
    """Draw a corpus's vectors in two dimensions."""
    if output is not None and Path(output).suffix.lower() not in PICTURES:
        raise InputError(f"cannot tell a picture format from {output}: end it with {', '.join(PICTURES)}")
    require_extra("train", "sts plot", "matplotlib")
    from sts_encoder.encoder import Encoder
    from sts_encoder.evaluation.plot import draw, sample_rows
    from sts_encoder.io import Corpus, OutputFile, ReadOptions

    progress = Progress(quiet=quiet)
    corpus = Corpus.open(
        input_path, text_column=text_column, id_column=id_column, options=ReadOptions(**reading)
    )
    source = corpus.source
    for warning in source.warnings:
        progress.warn(warning)
    picture = OutputFile(output or f"{source.stem}-plot.png", overwrite=overwrite, inputs=[source, model])
    rows, distinct = sample_rows(corpus, sample)
    if distinct < 2:
        raise InputError(f"{source.name} has fewer than two distinct texts: give a larger corpus")
    groups = None
    if color_by is not None:
        values = source.take(rows, [source.find(color_by, "--color-by")]).column(0).to_pylist()
        groups = ["(empty)" if value in (None, "") else str(value) for value in values]
    texts = corpus.take_texts(rows)
    drawn = f"{len(rows):,} of {distinct:,} distinct texts"
    with picture.staged() as path:
        draw(
            path,
            Encoder.load(model).encode(texts),
            texts.to_pylist(),
            groups,
            f"{source.stem}: {drawn}",
            progress,
        )
    if not quiet:
        click.echo(printable(f"Drew {drawn} in {picture.location}"))
