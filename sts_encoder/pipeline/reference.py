"""`--against`: finds the rows that match another corpus."""

from dataclasses import dataclass

import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.errors import InputError
from sts_encoder.io import Corpus, ReadOptions, open_source, resolve_text_columns
from sts_encoder.io.columns import match_column, wanted_text_columns
from sts_encoder.neighbours import Pairs, Rows, cross_join
from sts_encoder.pipeline.collapse import collapse
from sts_encoder.pipeline.job import Job
from sts_encoder.pipeline.memory import Budget
from sts_encoder.pipeline.outcome import Search
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.texts import TextStore
from sts_encoder.pipeline.vectors import encode_rows, guard_rows
from sts_encoder.progress import Progress


@dataclass(frozen=True)
class Leaks:
    """`pairs` holds each matching distinct text (a) with the number of its best reference row (b)."""

    pairs: Pairs
    search: Search
    ids: pa.Array
    texts: TextStore


def open_reference(job: Job) -> Corpus:
    """The reference has the input's text columns unless told otherwise, and its id column if it has one."""
    wanted = wanted_text_columns(job.against_text_column or job.text_column)
    # The other reading flags describe the input's files; the reference's form is detected.
    source = open_source(
        job.against, ReadOptions(on_error=job.reading.on_error), [*wanted, job.id_column or "id"]
    )
    try:
        columns = resolve_text_columns(source.schema, wanted, "--against-text-column")
    except InputError as error:
        raise InputError(f"the reference {source.name}: {error}") from None
    id_column = job.id_column and match_column(source.schema.names, job.id_column, "--id-column")
    return Corpus.open(source, text_column=columns, id_column=id_column)


def find_leaks(
    queries: Rows, reference: Corpus, settings: Settings, encoder: Encoder, budget: Budget, progress: Progress
) -> Leaks:
    """`queries` are keyed by the guard alone: every group is checked against the whole reference."""
    distinct = collapse(reference, Settings(), budget.scratch, progress)
    guards = guard_rows(distinct.texts, distinct.rows, settings.guard, progress)
    base = Rows(
        encode_rows(distinct.texts, distinct.rows, encoder, budget, progress), guards, distinct.hashes
    )
    join = cross_join(
        queries, base, settings.threshold_or(encoder.threshold), exact=settings.exact, progress=progress
    )
    pairs = Pairs(join.pairs.a, distinct.rows[join.pairs.b], join.pairs.score)
    return Leaks(pairs, Search(join.plan.recall, join.plan.recall_pairs), reference.ids, distinct.texts)
