"""Puts an outcome together from the links between a corpus's distinct texts."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.io import Corpus
from sts_encoder.neighbours import Pairs
from sts_encoder.pipeline.borderline import Misses
from sts_encoder.pipeline.collapse import Distinct
from sts_encoder.pipeline.decisions import (
    NO_ROW,
    Decisions,
    clusters_table,
    decide,
    pairs_table,
    spare_copies,
)
from sts_encoder.pipeline.linkage import Links
from sts_encoder.pipeline.outcome import Outcome, Search, TextsOf
from sts_encoder.pipeline.reference import Leaks
from sts_encoder.pipeline.report_data import shown_pairs
from sts_encoder.pipeline.sentences import with_places
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.texts import TextStore
from sts_encoder.report import Pair


def build_outcome(
    corpus: Corpus,
    distinct: Distinct,
    settings: Settings,
    pairs: Pairs,
    links: Links,
    leaks: Leaks | None,
    search: Search,
) -> Outcome:
    decisions = decide(distinct.rows, distinct.of_row, links, leaks.pairs if leaks else None)
    if settings.only_against:
        decisions = spare_copies(decisions)
    clusters = clusters_table(corpus.ids, decisions, settings.linkage, leaks.ids if leaks else None)
    return Outcome(
        with_places(clusters, corpus) if settings.unit == "sentence" else clusters,
        pairs_table(corpus.ids.take(distinct.rows), pairs),
        distinct.texts.take,
        _match_texts(decisions, distinct.texts, leaks),
        search,
    )


def with_misses(outcome: Outcome, misses: Misses, input_rows: np.ndarray, guard: bool) -> Outcome:
    """Adds near misses, whose pairs number the `input_rows`."""

    def shown(pairs: Pairs) -> list[Pair]:
        in_input = Pairs(input_rows[pairs.a], input_rows[pairs.b], pairs.score)
        return shown_pairs(in_input, outcome.clusters["id"], outcome.texts)

    search = outcome.search
    if guard:
        search = replace(
            search, guard_refusals=misses.guard_refusals, guard_refusal_share=misses.guard_refusal_share
        )
    return replace(outcome, search=search, apart=shown(misses.apart), refused=shown(misses.refused))


def _match_texts(decisions: Decisions, texts: TextStore, leaks: Leaks | None) -> TextsOf:
    def take(store: TextStore, rows: np.ndarray) -> pa.Array:
        return store.take(pa.array(rows, mask=rows == NO_ROW))

    def of_matches(rows: np.ndarray) -> pa.Array:
        kept = take(texts, decisions.keeper[rows])
        return kept if leaks is None else pc.coalesce(kept, take(leaks.texts, decisions.reference[rows]))

    return of_matches
