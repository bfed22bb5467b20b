"""The Spark engine: the stages of `dedup`, each skipped if a rerun finds it finished."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.io import Corpus, OutputFolder, ReadOptions
from sts_encoder.io.columns import DEFAULT_ID_COLUMN, find_column, wanted_text_columns
from sts_encoder.neighbours import Pairs
from sts_encoder.pipeline.decisions import pairs_table
from sts_encoder.pipeline.job import RUN_FILE, Job
from sts_encoder.pipeline.outcome import Search
from sts_encoder.pipeline.outputs import warn_of_clashes
from sts_encoder.pipeline.reference import open_reference
from sts_encoder.pipeline.sentences import sentence_settings
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.summary import check_removed_share, count_rows, describe_job, finish_run
from sts_encoder.progress import Progress
from sts_encoder.report import Report
from sts_encoder.spark.cluster import Cluster, Sizing
from sts_encoder.spark.collapse import collapse
from sts_encoder.spark.corpus import SplitCorpus, check_ids
from sts_encoder.spark.evidence import report_content
from sts_encoder.spark.inputs import Input, Opened, open_input
from sts_encoder.spark.join import cross_join, self_join
from sts_encoder.spark.linkage import Linker
from sts_encoder.spark.misses import sample_misses, shown_misses
from sts_encoder.spark.nodes import Nodes
from sts_encoder.spark.outputs import Writer, output_table
from sts_encoder.spark.parts import save_rejects, warn_of_escapes
from sts_encoder.spark.ranks import rank_rows
from sts_encoder.spark.recall import plan_cross_join, plan_self_join
from sts_encoder.spark.sentences import split_documents
from sts_encoder.spark.shipping import code_digest
from sts_encoder.spark.vectors import encode_nodes, load_nodes
from sts_encoder.spark.work import Work, work_folder


def run_spark(job: Job, progress: Progress, cluster: Cluster) -> Report:
    encoder, inputs = Encoder.load(job.model), _inputs_of(job)
    sources = [each.source for each in inputs.values()]
    output = job.destination.folder(sources[0].stem, [*sources, *job.other_inputs()])
    with work_folder(output.location, _identity(job, inputs, encoder)) as work:
        opened = {name: open_input(each, cluster, work / name, progress) for name, each in inputs.items()}
        return Run(job, encoder, cluster, work, progress).finish(opened, output)


def _inputs_of(job: Job) -> dict[str, Input]:
    id_column = job.id_column or DEFAULT_ID_COLUMN
    inputs = {"input": Input.of(job.data, job.reading, [*wanted_text_columns(job.text_column), id_column])}
    if job.against is not None:
        expected = [*wanted_text_columns(job.against_text_column or job.text_column), id_column]
        inputs["reference"] = Input.of(job.against, ReadOptions(on_error=job.reading.on_error), expected)
    if job.embeddings is not None:
        inputs["embeddings"] = Input.of(job.embeddings, ReadOptions(format="parquet"), ["id"])
    return inputs


def _identity(job: Job, inputs: dict[str, Input], encoder: Encoder) -> list[Any] | None:
    """All that the stages depend on, or None if an input could have changed unseen."""
    files = {name: each.identity() for name, each in inputs.items()}
    columns = [job.text_column, job.id_column, job.against_text_column]
    formats = [asdict(job.reading), job.destination.output_format, job.destination.raw_csv]
    identity = [code_digest(), encoder.fingerprint, files, asdict(job.settings), columns, formats]
    return identity if all(files.values()) else None


@dataclass
class Run:
    job: Job
    encoder: Encoder
    cluster: Cluster
    work: Work
    progress: Progress

    @property
    def settings(self) -> Settings:
        return self.job.settings

    @property
    def threshold(self) -> float:
        return self.settings.threshold_or(self.encoder.threshold)

    @property
    def sizing(self) -> Sizing:
        """A rerun keeps the first run's, whatever cluster it gets, since the saved parts follow it."""
        return Sizing(**self.work.remember("sizing", lambda: asdict(self.cluster.sizing())))

    def finish(self, opened: dict[str, Opened], output: OutputFolder) -> Report:
        """Runs all stages on the `input`, with any `reference` and `embeddings`, and publishes the output."""
        columns = self._choose_columns(opened)
        description = describe_job(
            self.job,
            threshold=self.threshold,
            fingerprint=self.encoder.fingerprint,
            text_columns=columns["input"].text_columns,
            id_column=columns["input"].id_column,
        ) | {"output": output.location.label, "rejected_rows": opened["input"].source.rejects.num_rows}
        corpora = {name: self._admit(name, opened[name], each) for name, each in columns.items()}
        corpus = corpora["input"]
        nodes = self._collapse(corpus, self.work / "input", self.settings)
        if warning := self._encode(nodes, opened.get("embeddings")):
            self.progress.warn(warning)
        searches, linked, misses = [], {"pairs": 0, "escaped": 0}, {}
        if "reference" in corpora:
            searches.append(self._find_leaks(nodes, corpora["reference"]))
            nodes = replace(nodes, leaked=True)
        if self.settings.only_against:
            no_pairs = pairs_table(pa.nulls(0, corpus.id_type), Pairs.concat([]))
            output_table("pairs", self.work, self.job.destination).write(0, no_pairs.schema, [])
        else:
            search, linked = self._match(nodes, corpus)
            searches, misses = [search, *searches], shown_misses(nodes)
        search = searches[0] if len(searches) == 1 else searches[0].with_lower_recall(searches[1])
        return self._publish(self._write(corpus, nodes, description, search, linked, misses), output)

    def _choose_columns(self, opened: dict[str, Opened]) -> dict[str, Corpus]:
        """Corpora without rows. Whatever a flag can get wrong is refused here, before any stage."""
        columns = {"input": replace(self.job, data=opened["input"].without_rows()).open_corpus()}
        if "reference" in opened:
            columns["reference"] = open_reference(
                replace(self.job, against=opened["reference"].without_rows())
            )
        if self.settings.unit == "sentence":
            self.job = replace(self.job, settings=sentence_settings(self.settings, columns["input"]))
        else:
            _settings_columns(self.settings, columns["input"].source.schema.names)
        return columns

    def _admit(self, name: str, opened: Opened, columns: Corpus) -> SplitCorpus:
        """The units to compare: a corpus's rows, or their sentences."""
        corpus, work = SplitCorpus.of(opened, columns, self.sizing), self.work / name
        save_rejects(opened.source, self.work, f"output/{'reference-' * (name != 'input')}rejects.csv")
        check_ids(corpus, self.cluster, work, self.progress)
        if self.settings.unit == "sentence":
            return split_documents(corpus, self.sizing, self.cluster, work, self.progress)
        return corpus

    def _collapse(self, corpus: SplitCorpus, work: Work, settings: Settings) -> Nodes:
        keep_column, group_by = _settings_columns(settings, corpus.splits.schema.names)
        if is_ranked := settings.keep_rule != "first":
            rank = partial(rank_rows, corpus, settings.keep_rule, keep_column, self.cluster, work)
            for warning in work.stage("order", self.progress, rank):
                self.progress.warn(warning)
        run = partial(collapse, corpus, group_by, is_ranked, self.cluster, work)
        return Nodes(work, work.stage("collapse", self.progress, run))

    def _encode(self, nodes: Nodes, embeddings: Opened | None = None) -> str | None:
        """Returns any warning about the language."""

        def run() -> str | None:
            means = self.cluster.ship(self.encoder), self.settings.guard, self.cluster
            if embeddings is None:
                return self.encoder.language_warning(encode_nodes(nodes, *means))
            saved, name = embeddings.split(self.sizing), embeddings.source.name
            return self.encoder.language_warning(load_nodes(nodes, saved, name, *means))

        return nodes.work.stage("encode", self.progress, run)

    def _find_leaks(self, nodes: Nodes, reference: SplitCorpus) -> Search:
        base = self._collapse(reference, self.work / "reference", Settings())
        self._encode(base)
        sides = replace(nodes, grouped=False), base, self.threshold
        plan = plan_cross_join(*sides, self.settings.exact, self.cluster, self.progress)
        base.work.stage("join", self.progress, lambda: cross_join(*sides, plan, self.cluster))
        return Search(plan.recall, plan.recall_pairs)

    def _match(self, nodes: Nodes, corpus: SplitCorpus) -> tuple[Search, dict[str, int]]:
        cluster, progress, threshold = self.cluster, self.progress, self.threshold
        plan = plan_self_join(nodes, threshold, self.settings.exact, cluster, progress)
        found = nodes.work.stage("join", progress, lambda: self_join(nodes, threshold, plan, cluster))
        refusals = nodes.work.stage("sample", progress, lambda: sample_misses(nodes, threshold, cluster))
        pairs = output_table("pairs", self.work, self.job.destination)
        linker = Linker(nodes, self.settings.linkage, threshold, plan, self.sizing, pairs)
        sizes = corpus.splits.size / max(corpus.splits.num_rows, 1), self.encoder.dimensions
        linked = self.work.stage("cluster", progress, lambda: linker.run(found, *sizes, cluster))
        guarded = refusals if self.settings.guard else {}
        return Search(plan.recall, plan.recall_pairs, found["dense"] > 0, **guarded), linked

    def _write(
        self,
        corpus: SplitCorpus,
        nodes: Nodes,
        description: dict[str, Any],
        search: Search,
        linked: dict[str, int],
        misses: dict[str, Any],
    ) -> Report:
        warn_of_clashes(corpus.splits.schema.names, self.progress)
        writer = Writer(corpus, nodes, self.settings, self.work, self.job.destination)
        totals = self.work.stage("write", self.progress, lambda: writer.run(self.cluster))
        run = description | count_rows(totals["reasons"], linked["pairs"], search)
        check_removed_share(run, self.job.max_removed)
        run["escaped_cells"] = totals["cells"]["escaped"] + linked["escaped"]
        warn_of_escapes(run["escaped_cells"], self.progress)
        content = report_content(self.work, totals) | misses
        return Report(run, run["input"], run["reasons"], **content, guard_refusals=search.guard_refusals)

    def _publish(self, report: Report, output: OutputFolder) -> Report:
        with (
            self.work.writing(f"output/{RUN_FILE}") as marker,
            self.work.writing("output/report.html") as page,
        ):
            report = finish_run(page.parent, report, self.progress)
            page.with_name(RUN_FILE).replace(marker)
        # On an object store, a publication that is cut short takes some of the parts with it.
        self.work.forget("cluster", "write")
        output.publish(self.work.place("output"))
        return report


def _settings_columns(settings: Settings, names: list[str]) -> tuple[str | None, list[str]]:
    """The real names of the columns of `--keep` and `--group-by`."""
    keep = settings.keep_column and find_column(names, settings.keep_column, "--keep")
    return keep, [find_column(names, name, "--group-by") for name in settings.group_by]
