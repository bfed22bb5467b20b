import click


# An id may be a negative number, which would otherwise be read as a flag.
@click.command("explain", context_settings={"ignore_unknown_options": True})
@click.argument("run")
@click.argument("row_id", metavar="ID")
def command(run: str, row_id: str) -> None:
    """Say why a row was removed or kept.

    RUN is the output folder of sts dedup.
    """
    from sts_encoder.pipeline.explain import explain
    from sts_encoder.pipeline.saved import SavedRun

    click.echo("\n".join(explain(SavedRun.open(run), row_id)))
