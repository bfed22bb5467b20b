"""A run over a whole corpus on this machine, with or without `--against`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.encoder.own_vectors import read_vectors, vector_length
from sts_encoder.io import Corpus, Location
from sts_encoder.machine import beside
from sts_encoder.neighbours import SMALL_PARTITION
from sts_encoder.neighbours.cells import load_faiss
from sts_encoder.pipeline.collapse import BLANK, Distinct, collapse
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.decisions import decide
from sts_encoder.pipeline.engine import Matched, Output, Sum, Summariser, Written
from sts_encoder.pipeline.job import Job
from sts_encoder.pipeline.linkage import Linked
from sts_encoder.pipeline.links import NONE
from sts_encoder.pipeline.local import LocalEngine
from sts_encoder.pipeline.memory import Budget
from sts_encoder.pipeline.order import comparable
from sts_encoder.pipeline.outputs import Results, write_results
from sts_encoder.pipeline.reference import open_reference
from sts_encoder.pipeline.sentences import sentence_corpus, sentence_settings
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.stricter import returning_rows
from sts_encoder.pipeline.summary import describe_job
from sts_encoder.pipeline.tables import SPARE_PAIRS, Tables
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.vectors import load_vectors, with_vectors
from sts_encoder.pipeline.verdicts_file import read_verdicts
from sts_encoder.progress import Progress
from sts_encoder.store.locations import PathLike


@contextmanager
def open_local(job: Job, progress: Progress) -> Iterator[tuple["CorpusRun", Output]]:
    corpus = job.open_corpus()
    encoder = job.load_model(partial(vector_length, corpus.source))
    reference = None if job.against is None else open_reference(job)
    sources = [each.source for each in (corpus, reference) if each is not None]
    output = job.destination.folder(corpus.source.stem, [*sources, *job.other_inputs()])
    settings = job.settings.with_defaults(encoder)
    documents = corpus if settings.unit == "sentence" else None
    settings = sentence_settings(settings, documents) if documents else settings
    verdicts = read_verdicts(job.verdicts, corpus.text, settings.normaliser)
    description = describe_job(replace(job, settings=settings), corpus, encoder, output.location.label)
    with output.staged() as folder:
        context = Context(
            settings, encoder, verdicts, reference is not None, progress, Budget(job.memory, folder.parent)
        )
        corpus = _units(corpus, folder / "rejects.csv", context)
        reference = reference and _units(reference, folder / "reference-rejects.csv", context)
        context.admit(corpus.num_rows + (reference.num_rows if reference else 0))
        run = CorpusRun(context, corpus, reference, job.embeddings, job.vector_column, documents)
        yield run, Output(Location.of(folder), job.destination, description)


def _units(corpus: Corpus, rejects: Path, context: Context) -> Corpus:
    """Reports what went wrong in reading, and gives the units to compare."""
    for warning in corpus.source.warnings:
        context.progress.warn(warning)
    corpus.source.save_rejects(rejects)
    if context.settings.unit == "sentence":
        corpus = sentence_corpus(corpus, context.budget.scratch, context.progress)
    return corpus


@dataclass
class CorpusRun(LocalEngine):
    """Decides all rows of a corpus. What stands as kept is the reference, if there is one."""

    context: Context
    corpus: Corpus
    against: Corpus | None = None
    embeddings: PathLike | None = None
    vector_column: str | None = None
    documents: Corpus | None = None

    def read(self) -> tuple[TextSet, TextSet | None]:
        context, settings = self.context, self.context.settings
        self.distinct = collapse(self.corpus, settings, context.budget.scratch, context.progress)
        texts = self.distinct.as_set(self.corpus.ids)
        if self.embeddings is not None:
            vectors = context.budget.vectors(len(texts), context.model.metric.width)
            load_vectors(self.embeddings, texts, context, vectors)
            texts = replace(texts, vectors=vectors)
        return self._encoded(texts, self.corpus), self.read_kept(settings.for_reference())

    def read_kept(self, settings: Settings) -> TextSet | None:
        if self.against is None:
            return None
        distinct = collapse(
            self.against, settings, self.context.budget.scratch, self.context.progress, lenient=True
        )
        return self._encoded(distinct.as_set(self.against.ids), self.against)

    def _encoded(self, texts: TextSet, corpus: Corpus) -> TextSet:
        context = self.context
        if self.vector_column is not None:
            out = context.budget.vectors(len(texts), context.model.metric.width)
            texts = replace(
                texts, vectors=read_vectors(corpus, self.vector_column, texts.rows, context.model, out)
            )
        if context.proposer.needs_vectors:
            # An import keeps only one core busy, so it runs while the other encodes.
            with beside(load_faiss) if len(texts) > SMALL_PARTITION else nullcontext():
                context.budget.tidy()
                texts = with_vectors(texts, context)
            context.budget.tidy()
        return texts

    def link(self, matched: Matched) -> Results:
        """The results hold no vectors, which are most of a run's memory."""
        context, documents = self.context, None
        if context.settings.min_count:
            ids = comparable(self.corpus.source.values("document_id"))
            has_text = self.distinct.of_row != BLANK
            documents = self.distinct.of_row[has_text], ids.dictionary_encode().indices.to_numpy()[has_text]
        linked, texts = self.link_all(matched, documents), self.distinct.as_set(self.corpus.ids)
        kept = replace(matched.kept, vectors=None) if isinstance(matched.kept, TextSet) else None
        pairs = {"pairs": linked.pairs} | (
            {SPARE_PAIRS: linked.spare} if kept is not None and matched.among else {}
        )
        table = Tables(context, True).pairs
        rows = _Rows(self.distinct, texts, kept, linked)
        return Results(
            self.corpus,
            lambda numbers: decide(rows.not_unique(numbers), context),
            lambda numbers: pa.table(rows.of(numbers)),
            {name: table(texts.ids_of(each.a), texts.ids_of(each.b), each) for name, each in pairs.items()},
            returning_rows(context, linked.graph, documents),
            documents=self.documents,
        )

    def write(self, linked: Results, output: Output, summariser: Summariser[Sum]) -> Written[Sum]:
        self.context.budget.tidy()
        return write_results(linked, self.context, output, summariser)


@dataclass(frozen=True)
class _Rows:
    """Gives input rows their texts' links, as `decide` takes them."""

    distinct: Distinct
    texts: TextSet
    kept: TextSet | None
    linked: Linked

    def not_unique(self, rows: np.ndarray) -> dict[str, Any]:
        numbers = self.distinct.of_row[rows]
        is_shared = (_at(self.linked.size, numbers, 0) > 1) | (_at(self.linked.kept, numbers, NONE) != NONE)
        return self.of(rows[is_shared | (numbers == BLANK)])

    def of(self, rows: np.ndarray) -> dict[str, Any]:
        texts, linked, numbers = self.texts, self.linked, self.distinct.of_row[rows]
        keeper, via, outside = (_at(each, numbers, NONE) for each in (linked.keeper, linked.via, linked.kept))
        keeper_rows, size = _at(texts.rows, keeper, NONE), _at(linked.size, numbers, 1)
        matches, references = (
            self.distinct.texts.take(pa.array(keeper_rows, mask=keeper == NONE)),
            pa.nulls(len(rows)),
        )
        if self.kept is not None:
            theirs = self.kept.source.take(pa.array(_at(self.kept.rows, outside, NONE), mask=outside == NONE))
            matches, references = pc.coalesce(matches, theirs), self.kept.ids_of(outside)
        assert texts.ids is not None
        return {
            "row": rows,
            "id": texts.ids.take(rows),
            "kept_id": texts.ids_of(keeper),
            "via_id": texts.ids_of(via),
            "reference_id": references,
            "text": self.distinct.texts.take(rows),
            "match_text": matches,
            "score": _at(linked.score, numbers, 1),
            "strength": _at(linked.strength, numbers, 1),
            "size": size,
            "group_size": size * (keeper_rows == rows),
            "is_blank": numbers == BLANK,
            "is_keeper": keeper_rows == rows,
            "is_copy": keeper == numbers,
        }


def _at(values: np.ndarray, places: np.ndarray, missing: int) -> np.ndarray:
    """`values[places]`, and `missing` at a negative place."""
    return np.where(
        places < 0, values.dtype.type(missing), values[places] if len(values) else values.dtype.type(0)
    )
