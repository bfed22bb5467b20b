"""Puts an outcome together from the links between a corpus's distinct texts."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.io import Corpus
from sts_encoder.machine import map_on_threads
from sts_encoder.match.overlap import Overlap
from sts_encoder.match.verdicts import Verdicts
from sts_encoder.match.verifier import Verifier
from sts_encoder.neighbours import Pairs
from sts_encoder.pipeline import slider
from sts_encoder.pipeline.borderline import Borderline
from sts_encoder.pipeline.collapse import Distinct
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.decisions import (
    NO_ROW,
    Decisions,
    cluster_sizes,
    clusters_table,
    decide,
    pairs_table,
    spare_copies,
    verifier_columns,
)
from sts_encoder.pipeline.documents import rare_clusters
from sts_encoder.pipeline.linkage import Linked
from sts_encoder.pipeline.outcome import Outcome, Search, TextsOf
from sts_encoder.pipeline.report_data import shown_pairs
from sts_encoder.pipeline.sentences import with_places
from sts_encoder.pipeline.texts import TextStore
from sts_encoder.pipeline.verdicts_file import VERDICTS
from sts_encoder.report import Pair

SPARE_PAIRS = "spare_pairs"
BOILERPLATE = "boilerplate"


@dataclass(frozen=True)
class Reference:
    """The `ids` and `texts` of a reference's rows, and the `rows` that stand for its distinct texts."""

    ids: pa.Array
    texts: TextStore
    rows: np.ndarray


def build_outcome(
    corpus: Corpus,
    distinct: Distinct,
    linked: Linked,
    reference: Reference | None,
    search: Search,
    context: Context,
) -> Outcome:
    settings, verifier, ids = context.settings, context.verifier, corpus.ids.take(distinct.rows)
    leaks = replace(linked.to_kept, b=reference.rows[linked.to_kept.b]) if reference else None
    decisions = decide(distinct.rows, distinct.of_row, linked.links, leaks)
    copies = np.bincount(distinct.of_row + 1)[1:]
    if settings.only_against:
        decisions = spare_copies(decisions)
    if settings.min_count and not settings.only_against:
        documents = corpus.source.read(["document_id"]).column(0)
        decisions = spare_copies(decisions, rare_clusters(decisions.keeper, documents, settings.min_count))
        spared = slider.sentences_spared(linked, settings, verifier, copies, distinct.of_row, documents)
    else:
        spared = slider.rows_spared(linked, settings, verifier, copies)
    clusters = clusters_table(corpus.ids, decisions, settings.linkage, reference and reference.ids)
    if settings.unit == "sentence":
        clusters = with_places(clusters, corpus)
    has_spare = reference is not None and not settings.only_against
    outcome = Outcome(
        clusters.append_column("cluster_size", cluster_sizes(decisions.keeper)),
        pairs_table(ids, linked.pairs, verifier),
        distinct.texts.take,
        _match_texts(decisions, distinct.texts, reference),
        search,
        more_tables={SPARE_PAIRS: pairs_table(ids, linked.spare, verifier)} if has_spare else {},
        spared=spared,
        strengths=np.append(slider.match_strengths(linked), np.float32(1))[distinct.of_row],
    )
    return with_verifier(outcome, distinct.texts, context)


def with_verifier(outcome: Outcome, texts: TextStore, context: Context) -> Outcome:
    """Adds the verifier, its columns, and the tables from which a later command builds it again."""
    clusters, verifier = outcome.clusters, context.verifier

    def columns(span: slice) -> pa.Table:
        rows, some = np.arange(span.start, span.stop), clusters[span]
        return pa.table(verifier_columns(some, outcome.texts(rows), outcome.match_texts(rows), verifier))

    if verifier.column is not None:
        spans = [slice(0, 0), *texts.spans(np.arange(len(clusters)))]
        added = pa.concat_tables(map_on_threads(columns, spans))
        for name in added.schema.names:
            clusters = clusters.append_column(name, added[name])
    tables = outcome.more_tables | stored_tables(verifier, context.verdicts)
    return replace(
        outcome, clusters=clusters, verifier=verifier, verdicts=context.verdicts, more_tables=tables
    )


def stored_tables(verifier: Verifier, verdicts: Verdicts) -> dict[str, pa.Table]:
    tables = {BOILERPLATE: pa.table(verifier.stored())} if isinstance(verifier, Overlap) else {}
    return tables | ({VERDICTS: pa.table(verdicts.stored())} if verdicts else {})


def with_borderline(outcome: Outcome, borderline: Borderline, input_rows: np.ndarray, guard: bool) -> Outcome:
    """Adds the sampled pairs that ended in two groups. They number the `input_rows`, which may be NO_ROW."""
    keepers = outcome.clusters["kept_id"]

    def shown(pairs: Pairs) -> list[Pair]:
        pairs = Pairs(input_rows[pairs.a], input_rows[pairs.b], pairs.score)
        pairs = pairs.take((pairs.a != NO_ROW) & (pairs.b != NO_ROW))
        ends = zip(keepers.take(pairs.a).to_pylist(), keepers.take(pairs.b).to_pylist(), strict=True)
        pairs = pairs.take(np.array([a is None or a != b for a, b in ends], bool))
        return shown_pairs(pairs, outcome.clusters["id"], outcome.texts)

    search = outcome.search
    if guard and borderline.guard_refusals is not None:
        search = replace(
            search,
            guard_refusals=borderline.guard_refusals,
            guard_refusal_share=borderline.guard_refusal_share,
        )
    return replace(outcome, search=search, apart=shown(borderline.apart), refused=shown(borderline.refused))


def _match_texts(decisions: Decisions, texts: TextStore, reference: Reference | None) -> TextsOf:
    def take(store: TextStore, rows: np.ndarray) -> pa.Array:
        return store.take(pa.array(rows, mask=rows == NO_ROW))

    def of_matches(rows: np.ndarray) -> pa.Array:
        kept = take(texts, decisions.keeper[rows])
        return (
            kept if reference is None else pc.coalesce(kept, take(reference.texts, decisions.reference[rows]))
        )

    return of_matches
