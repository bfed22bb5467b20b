"""`--unit sentence`: each task turns its split of documents into a file of their sentences."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from sts_encoder.io import Corpus
from sts_encoder.pipeline.sentences import sentence_rows
from sts_encoder.progress import Progress
from sts_encoder.spark.cluster import Cluster, Sizing, Step
from sts_encoder.spark.corpus import SplitCorpus
from sts_encoder.spark.inputs import open_written
from sts_encoder.spark.mail import Inbox, Mail
from sts_encoder.spark.parts import PartedTable
from sts_encoder.spark.work import Work


def split_documents(
    documents: SplitCorpus, sizing: Sizing, cluster: Cluster, work: Work, progress: Progress
) -> SplitCorpus:
    def run() -> None:
        table = PartedTable(work, {"parquet": "sentences"})
        cluster.run(Step(len(documents), partial(_write_sentences, documents, table)))

    work.stage("split", progress, run)
    opened = open_written(work.place("sentences"), "the sentences")
    return SplitCorpus.of(opened, Corpus.open(opened.without_rows()), sizing)


def _write_sentences(documents: SplitCorpus, table: PartedTable, split: int, _: Inbox) -> Sequence[Mail]:
    columns = documents.text_columns, documents.id_column
    no_rows = pa.RecordBatch.from_pylist([], documents.splits.schema)
    schema = sentence_rows(no_rows, pa.nulls(0, documents.id_type), *columns).schema
    table.write(split, schema, (sentence_rows(*each, *columns) for each in documents.batches(split)))
    return ()
