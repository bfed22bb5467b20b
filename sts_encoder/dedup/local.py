"""The local engine: runs the stages on this machine's cores."""

from dataclasses import replace

from sts_encoder.corpus import Corpus
from sts_encoder.dedup.assemble import build_outcome, with_misses
from sts_encoder.dedup.collapse import collapse
from sts_encoder.dedup.job import Job
from sts_encoder.dedup.keys import combine_keys
from sts_encoder.dedup.linkage import Links, deciding_pairs, link
from sts_encoder.dedup.memory import Budget
from sts_encoder.dedup.misses import sample_misses
from sts_encoder.dedup.outcome import Outcome, Search
from sts_encoder.dedup.outputs import write_run
from sts_encoder.dedup.reference import find_leaks, open_reference
from sts_encoder.dedup.sentences import sentence_corpus, sentence_settings
from sts_encoder.dedup.settings import Settings
from sts_encoder.dedup.summary import describe_job
from sts_encoder.dedup.vectors import encode_rows, guard_rows, load_vectors, warn_of_language
from sts_encoder.encoder import Encoder
from sts_encoder.neighbours import Pairs, Rows, self_join
from sts_encoder.progress import Progress
from sts_encoder.report import Report


def run_local(job: Job, progress: Progress) -> Report:
    encoder = Encoder.load(job.model)
    corpus = job.open_corpus()
    reference = None if job.against is None else open_reference(job)
    sources = [each.source for each in (corpus, reference) if each is not None]
    output = job.destination.folder(corpus.source.stem, [*sources, *job.other_inputs()])
    for warning in (warning for source in sources for warning in source.warnings):
        progress.warn(warning)
    description = describe_job(
        job,
        threshold=job.settings.threshold_or(encoder.threshold),
        fingerprint=encoder.fingerprint,
        text_columns=corpus.text_columns,
        id_column=corpus.id_column,
    )
    with output.staged() as folder:
        budget = Budget(job.memory, folder.parent)
        corpus.source.save_rejects(folder / "rejects.csv")
        description |= {"output": output.location.label, "rejected_rows": corpus.source.rejects.num_rows}
        if reference is not None:
            reference.source.save_rejects(folder / "reference-rejects.csv")
        if job.settings.unit == "sentence":
            job = replace(job, settings=sentence_settings(job.settings, corpus))
            description["settings"] |= {"keep": job.settings.keep, "group_by": list(job.settings.group_by)}
            corpus = sentence_corpus(corpus, budget.scratch / "sentences.parquet", progress)
            reference = reference and sentence_corpus(
                reference, budget.scratch / "reference.parquet", progress
            )
        budget.admit(corpus.num_rows + (reference.num_rows if reference else 0))
        outcome = _judge(job, corpus, reference, encoder, budget, progress)
        return write_run(folder, corpus, outcome, description, job.destination, progress, job.max_removed)


def _judge(
    job: Job, corpus: Corpus, reference: Corpus | None, encoder: Encoder, budget: Budget, progress: Progress
) -> Outcome:
    settings, threshold = job.settings, job.settings.threshold_or(encoder.threshold)
    distinct = collapse(corpus, settings, budget.scratch, progress)
    warn_of_language(distinct, encoder, progress)
    guards = guard_rows(distinct.texts, distinct.rows, settings.guard, progress)
    if job.embeddings is None:
        vectors = encode_rows(distinct.texts, distinct.rows, encoder, budget, progress)
    else:
        vectors = load_vectors(job.embeddings, distinct, corpus.ids, encoder, budget, progress)
    rows, groups = Rows(vectors, guards, distinct.hashes), distinct.groups.copy()
    leaks = reference and find_leaks(rows, reference, settings, encoder, budget, progress)
    if leaks is not None:
        # In a group of its own a leaked row matches nothing more, and no vector has to be moved.
        groups[leaks.pairs.a] = combine_keys(groups[leaks.pairs.a], distinct.hashes[leaks.pairs.a])
        if settings.only_against:
            no_pairs, no_links = Pairs.concat([]), Links.none(len(distinct))
            return build_outcome(corpus, distinct, settings, no_pairs, no_links, leaks, leaks.search)
    pairs, links, search = _match(
        replace(rows, keys=combine_keys(groups, guards)), settings, threshold, progress
    )
    outcome = build_outcome(corpus, distinct, settings, pairs, links, leaks, search)
    with progress.stage("sample"):
        misses = sample_misses(replace(rows, keys=groups), guards, threshold)
    return with_misses(outcome, misses, distinct.rows, settings.guard)


def _match(
    rows: Rows, settings: Settings, threshold: float, progress: Progress
) -> tuple[Pairs, Links, Search]:
    join = self_join(rows, threshold, exact=settings.exact, progress=progress)
    with progress.stage("cluster"):
        pairs = deciding_pairs(rows, join, settings.linkage, threshold)
        links = link(len(rows), pairs, settings.linkage).scored_against_keepers(rows.vectors)
    return pairs, links, Search(join.plan.recall, join.plan.recall_pairs, pairs_thinned=len(join.dense) > 0)
