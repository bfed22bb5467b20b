"""`sts score`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from sts_encoder.cli import options
from sts_encoder.cli.startup import load_arrow_without_pandas

if TYPE_CHECKING:
    from sts_encoder.io.texts import TextColumns


@click.command()
@click.argument("texts", nargs=-1, metavar="[TEXT TEXT]")
@options.input_path("Pairs in columns a and b", required=False)
@click.option("--output", metavar="FILE", help="Where to write the pairs with their similarity.")
@click.option("--a-column", metavar="NAME", default="a", show_default=True, help="The first text of a pair.")
@click.option("--b-column", metavar="NAME", default="b", show_default=True, help="The second text of a pair.")
@options.role
@options.clean
@options.mask
@options.model
@options.reading
@options.writing
@options.overwrite
@options.quiet
@options.config
def command(
    texts: tuple[str, ...], input_path: str | None, output: str | None, model: str | None, **flags: Any
) -> None:
    """Score two texts, or a table of pairs.

    A score is exp(-L1) between the two vectors: 1 for the same text, and towards 0 for unrelated ones.
    """
    load_arrow_without_pandas()
    from sts_encoder.io.texts import TextColumns

    text = TextColumns.from_flags(None, flags.pop("role"), flags.pop("clean"), flags.pop("mask"))
    if len(texts) == 2 and input_path is None and output is None:
        _score_texts(texts[0], texts[1], text, model)
    elif not texts and input_path is not None and output is not None:
        _score_table(input_path, output, text, model, **flags)
    else:
        raise click.UsageError("give either two texts, each in quotes, or both --input and --output")


def _score_texts(a: str, b: str, text: "TextColumns", model: str | None) -> None:
    import pyarrow as pa

    from sts_encoder.encoder import Encoder

    if any("\ud800" <= character <= "\udfff" for character in a + b):
        raise click.UsageError("a text is not valid UTF-8: check the terminal's encoding")
    texts = text.cleaned(pa.array([a, b], pa.large_string()))
    click.echo(f"{Encoder.load(model).score(texts[:1], texts[1:])[0]:.6f}")


def _score_table(
    input_path: str,
    output: str,
    text: "TextColumns",
    model: str | None,
    *,
    a_column: str,
    b_column: str,
    output_format: str | None,
    raw_csv: bool,
    overwrite: bool,
    quiet: bool,
    **reading: Any,
) -> None:
    from sts_encoder.encoder import Encoder
    from sts_encoder.io import ReadOptions, TableFile
    from sts_encoder.io.pairs import PairTable
    from sts_encoder.progress import Progress

    progress = Progress(quiet=quiet)
    table = TableFile(
        output, format=output_format, raw_csv=raw_csv, overwrite=overwrite, inputs=[input_path, model]
    )
    encoder = Encoder.load(model)
    a, b = (replace(text, columns=(column,)) for column in (a_column, b_column))
    with progress.stage("read"):
        pairs = PairTable.open(input_path, a, b, ReadOptions(**reading, keep_records=table.format == "jsonl"))
    for warning in pairs.source.warnings:
        progress.warn(warning)
    table.write(pairs.scored_schema, pairs.scored(encoder.score, progress), pairs.source, progress)
    if not quiet:
        click.echo(f"Wrote {pairs.source.num_rows:,} scored pairs to {table.location}")
