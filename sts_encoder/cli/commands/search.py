"""`sts search`."""

from typing import Any

import click

from sts_encoder.cli import options
from sts_encoder.cli.startup import load_arrow_without_pandas

SHOWN_CHARACTERS = 200


@click.command()
@click.argument("text", required=False)
@click.option("--index", "index_path", metavar="DIR", required=True, help="A folder that `sts index` wrote.")
@click.option("-k", metavar="N", default=10, show_default=True, help="The most rows to return for a query.")
@click.option("--min-score", metavar="SCORE", default=0.0, help="Return only rows that score at least this.")
@click.option("--exact", is_flag=True, help="Compare with every row, so that none is missed.")
@click.option(
    "--where",
    metavar="NAME=VALUE",
    multiple=True,
    help="Search only rows with this value in a kept column; repeat a name for any of several values.",
)
@click.option("--json", "as_json", is_flag=True, help="Print a list of {id, text, score} and kept columns.")
@click.option("--queries", metavar="PATH", help="A table of queries to answer instead of TEXT.")
@click.option("--output", metavar="FILE", help="Where to write query_id, rank, id and score for --queries.")
@options.corpus
@options.model
@options.reading
@options.writing
@options.overwrite
@options.quiet
@options.config
def command(text: str | None, as_json: bool, queries: str | None, output: str | None, **flags: Any) -> None:
    """Find the rows of an index that are most like a text.

    Rows are ranked by exp(-L1), as in `sts score`. The column and reading flags describe --queries.
    Queries are cleaned as the index's rows were, and by --clean and --mask besides.
    """
    load_arrow_without_pandas()
    if text is not None and queries is None and output is None:
        _search_text(text, as_json, **flags)
    elif text is None and queries is not None and output is not None:
        if as_json:
            raise click.UsageError("--json prints one query's rows; for --queries, end --output with .jsonl")
        _search_table(queries, output, **flags)
    else:
        raise click.UsageError("give either one text, in quotes, or both --queries and --output")


def _search_text(
    text: str,
    as_json: bool,
    *,
    index_path: str,
    model: str | None,
    k: int,
    min_score: float,
    exact: bool,
    where: tuple[str, ...],
    clean: tuple[str, ...],
    mask: tuple[str, ...],
    **_: Any,
) -> None:
    import json

    from sts_encoder.progress import printable
    from sts_encoder.search import Index

    index, is_cleaned = Index.open(index_path, model=model), bool(clean or mask)
    if is_cleaned:
        import pyarrow as pa

        from sts_encoder.search.queries import query_text

        given = pa.array([text.encode(errors="replace")], pa.large_string())
        text = query_text(index, clean=clean, mask=mask).cleaned(given)[0].as_py()
    matches = index.search(text, k, min_score=min_score, exact=exact, where=where, cleaned=is_cleaned)
    if as_json:
        click.echo(json.dumps([match.to_dict() for match in matches], indent=2, default=str))
        return
    ids = [printable(str(match.id)) for match in matches]
    width = max(map(len, ids), default=0)
    for shown_id, match in zip(ids, matches, strict=True):
        kept = (f"{name}={'' if value is None else value}" for name, value in match.columns.items())
        cells = [printable(each, SHOWN_CHARACTERS) for each in (match.text, *kept)]
        click.echo("  ".join([f"{match.score:.3f}", f"{shown_id:>{width}}", *cells]))
    if not matches:
        is_filtered_out = where and not index.count(where)
        click.echo(
            printable(_no_row(where)) if is_filtered_out else f"no row scores at least {min_score:g}",
            err=True,
        )


def _search_table(
    queries: str,
    output: str,
    *,
    index_path: str,
    model: str | None,
    k: int,
    min_score: float,
    exact: bool,
    where: tuple[str, ...],
    clean: tuple[str, ...],
    mask: tuple[str, ...],
    text_column: tuple[str, ...],
    id_column: str | None,
    row_ids: bool,
    role: tuple[str, ...],
    output_format: str | None,
    raw_csv: bool,
    overwrite: bool,
    quiet: bool,
    **reading: Any,
) -> None:
    from sts_encoder.io import ReadOptions, TableFile
    from sts_encoder.progress import Progress
    from sts_encoder.search.index import Index, check_limits
    from sts_encoder.search.queries import answer_queries, open_queries

    check_limits(k, min_score)
    progress, inputs = Progress(quiet=quiet), [queries, index_path, model]
    table = TableFile(output, format=output_format, raw_csv=raw_csv, overwrite=overwrite, inputs=inputs)
    index = Index.open(index_path, model=model)
    if where and not index.count(where):
        progress.warn(_no_row(where))
    corpus = open_queries(
        index,
        queries,
        text_column,
        id_column,
        ReadOptions(**reading),
        row_ids=row_ids,
        role=role,
        clean=clean,
        mask=mask,
    )
    for warning in corpus.source.warnings:
        progress.warn(warning)
    answers = answer_queries(index, corpus, progress, k=k, min_score=min_score, exact=exact, where=where)
    table.write(index.result_schema(corpus.ids.type), answers, corpus.source, progress)
    if not quiet:
        click.echo(f"Wrote the best rows for {corpus.num_rows:,} queries to {table.location}")


def _no_row(where: tuple[str, ...]) -> str:
    return f"no row of the index passes --where {' --where '.join(where)}"
