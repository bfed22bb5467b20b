"""`sts submit`."""

import os
import shlex
import sys

import click


@click.command()
@click.argument("job", type=click.Choice(["embed", "dedup", "search"]))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="-- ARGS")
@click.option("--master", metavar="URL", help="The cluster.  [default: Spark's own setting, else local[*]]")
@click.option("--properties-file", metavar="FILE", help="Spark settings.  [default: conf/spark.conf]")
@click.option("--conf", metavar="KEY=VALUE", multiple=True, help="One Spark setting; wins over the file.")
@click.option("--environment", metavar="ARCHIVE", help="A packed Python environment for the executors.")
@click.option("--dry-run", is_flag=True, help="Print the spark-submit command instead of running it.")
def command(
    job: str,
    arguments: tuple[str, ...],
    master: str | None,
    properties_file: str | None,
    conf: tuple[str, ...],
    environment: str | None,
    dry_run: bool,
) -> None:
    """Run embed, dedup or search with spark-submit.

    ARGS are the flags of the command of that name. The job ships its code and its model to the executors,
    and its exit status is this command's.
    """
    from sts_encoder.spark.runtime.submit import submit_command

    words = submit_command(job, arguments, master, properties_file, conf, environment)
    if dry_run:
        click.echo(shlex.join(words))
        return
    from sts_encoder.spark.runtime.session import DRIVER_JVM, require_spark

    require_spark()
    # Spark's scripts look for their own home with this Python. No process is left to swallow a signal.
    os.execve(words[0], words, {"PYSPARK_DRIVER_PYTHON": sys.executable, **DRIVER_JVM, **os.environ})
