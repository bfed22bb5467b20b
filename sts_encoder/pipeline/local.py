"""The local engine: runs the stages on this machine's cores."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sts_encoder.encoder import Encoder
from sts_encoder.io import Corpus
from sts_encoder.neighbours import Pairs, Rows, self_join
from sts_encoder.pipeline.assemble import build_outcome, with_misses
from sts_encoder.pipeline.borderline import sample_misses
from sts_encoder.pipeline.collapse import Distinct, collapse
from sts_encoder.pipeline.job import Job
from sts_encoder.pipeline.keys import combine_keys
from sts_encoder.pipeline.linkage import Links, deciding_pairs, link
from sts_encoder.pipeline.memory import Budget
from sts_encoder.pipeline.outcome import Outcome, Search
from sts_encoder.pipeline.outputs import write_run
from sts_encoder.pipeline.reference import find_leaks, open_reference
from sts_encoder.pipeline.sentences import sentence_corpus, sentence_settings
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.summary import describe_job
from sts_encoder.pipeline.vectors import encode_rows, guard_rows, load_vectors, warn_of_language
from sts_encoder.progress import Progress
from sts_encoder.report import Report


def run_local(job: Job, progress: Progress) -> Report:
    encoder = Encoder.load(job.model)
    corpus = job.open_corpus()
    reference = None if job.against is None else open_reference(job)
    sources = [each.source for each in (corpus, reference) if each is not None]
    output = job.destination.folder(corpus.source.stem, [*sources, *job.other_inputs()])
    if job.settings.unit == "sentence":
        job = replace(job, settings=sentence_settings(job.settings, corpus))
    description = describe_job(
        job,
        threshold=job.settings.threshold_or(encoder.threshold),
        fingerprint=encoder.fingerprint,
        text_columns=corpus.text_columns,
        id_column=corpus.id_column,
    ) | {"output": output.location.label, "rejected_rows": corpus.source.rejects.num_rows}
    with output.staged() as folder:
        run = _Run(job, encoder, Budget(job.memory, folder.parent), progress)
        corpus = run.admit(corpus, folder / "rejects.csv")
        if reference is not None:
            reference = run.admit(reference, folder / "reference-rejects.csv")
        outcome = run.judge(corpus, reference)
        return write_run(folder, corpus, outcome, description, job.destination, progress, job.max_removed)


@dataclass(frozen=True)
class _Run:
    job: Job
    encoder: Encoder
    budget: Budget
    progress: Progress

    @property
    def settings(self) -> Settings:
        return self.job.settings

    @property
    def threshold(self) -> float:
        return self.settings.threshold_or(self.encoder.threshold)

    def admit(self, corpus: Corpus, rejects: Path) -> Corpus:
        """Reports what went wrong in reading, and gives the units to compare if there is room for them."""
        for warning in corpus.source.warnings:
            self.progress.warn(warning)
        corpus.source.save_rejects(rejects)
        if self.settings.unit == "sentence":
            corpus = sentence_corpus(corpus, self.budget.scratch, self.progress)
        self.budget.admit(corpus.num_rows)
        return corpus

    def judge(self, corpus: Corpus, reference: Corpus | None) -> Outcome:
        distinct = collapse(corpus, self.settings, self.budget.scratch, self.progress)
        warn_of_language(distinct, self.encoder, self.progress)
        rows, groups, leaks = self._encode(corpus, distinct), distinct.groups, None
        if reference is not None:
            leaks = find_leaks(rows, reference, self.settings, self.encoder, self.budget, self.progress)
            if self.settings.only_against:
                pairs, links = Pairs.concat([]), Links.none(len(distinct))
                return build_outcome(corpus, distinct, self.settings, pairs, links, leaks, leaks.search)
            # In a group of its own a leaked row matches nothing more, and no vector has to be moved.
            groups = np.where(
                np.isin(np.arange(len(rows)), leaks.pairs.a), combine_keys(groups, rows.hashes), groups
            )
        pairs, links, search = self._match(replace(rows, keys=combine_keys(groups, rows.keys)))
        with self.progress.stage("sample"):
            misses = sample_misses(replace(rows, keys=groups), rows.keys, self.threshold)
        del rows  # The vectors are most of the memory.
        if leaks is not None:
            search = search.with_lower_recall(leaks.search)
        outcome = build_outcome(corpus, distinct, self.settings, pairs, links, leaks, search)
        return with_misses(outcome, misses, distinct.rows, self.settings.guard)

    def _encode(self, corpus: Corpus, distinct: Distinct) -> Rows:
        """The distinct texts' vectors, keyed by the guard."""
        guards = guard_rows(distinct.texts, distinct.rows, self.settings.guard, self.progress)
        means = (self.encoder, self.budget, self.progress)
        if self.job.embeddings is None:
            vectors = encode_rows(distinct.texts, distinct.rows, *means)
        else:
            vectors = load_vectors(self.job.embeddings, distinct, corpus.ids, *means)
        return Rows(vectors, guards, distinct.hashes)

    def _match(self, rows: Rows) -> tuple[Pairs, Links, Search]:
        join = self_join(rows, self.threshold, exact=self.settings.exact, progress=self.progress)
        with self.progress.stage("cluster"):
            pairs = deciding_pairs(rows, join, self.settings.linkage, self.threshold)
            links = link(len(rows), pairs, self.settings.linkage).scored_against_keepers(rows.vectors)
        return pairs, links, Search(join.plan.recall, join.plan.recall_pairs, len(join.dense) > 0)
