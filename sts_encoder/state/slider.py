"""The report's slider for a run that reads its results from a state, and so has no strengths."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from sts_encoder.neighbours import Pairs
from sts_encoder.pipeline.collapse import Distinct
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.order import comparable
from sts_encoder.pipeline.outcome import Outcome
from sts_encoder.pipeline.slider import Graph
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.texts import TextStore
from sts_encoder.state.log import ABSENT
from sts_encoder.text.normalise import hash_texts


def with_slider(outcome: Outcome, distinct: Distinct, context: Context) -> Outcome:
    """Verifies the pairs that `recluster --saved-pairs-only` would: each removed text with its keeper."""
    clusters, texts, of_row = outcome.clusters, distinct.as_set(), distinct.of_row
    if not context.settings.needs_model:
        return outcome
    kept_ids, scores = comparable(clusters["kept_id"]), np.asarray(clusters["score"])
    keepers = np.asarray(
        pc.index_in(kept_ids, comparable(clusters["id"]).cast(kept_ids.type)).fill_null(ABSENT)
    )

    is_near = np.asarray(pc.equal(clusters["reason"], "near")) & (keepers != ABSENT)
    rows = distinct.rows[is_near[distinct.rows]]
    among = context.checker(texts, texts)(Pairs(of_row[keepers[rows]], of_row[rows], scores[rows]))

    rows = np.flatnonzero(keepers == ABSENT)
    outside = Pairs(of_row[rows], rows, scores[rows]).best()
    kept = _keepers_of(outside.b, outcome, distinct, context)
    to_kept = context.checker(texts, kept)(replace(outside, b=kept.numbers))

    copies = len(distinct.order) - len(distinct)
    removed = copies + Graph.of(among, to_kept).texts_removed(context.settings, context.verifier)
    # A row that the first release removed may not pass today, and then comes back at every stop.
    strengths = np.zeros(len(distinct) + 1, np.float32)
    strengths[among.b], strengths[to_kept.a] = among.strength, to_kept.strength
    spared = np.count_nonzero(~np.asarray(clusters["kept"])) - removed
    spared[0] = 0
    return replace(outcome, spared=spared, strengths=strengths[of_row])


def _keepers_of(rows: np.ndarray, outcome: Outcome, distinct: Distinct, context: Context) -> TextSet:
    spans, numbers = list(distinct.texts.spans(rows)), np.arange(len(rows))
    batches = (outcome.match_texts(rows[span]) for span in spans)
    store = TextStore(batches, context.budget.scratch, context.settings.normaliser)
    hashes = np.empty(len(rows), np.uint64)
    for span in spans:
        hashes[span] = hash_texts(store.normalised(numbers[span]))
    return TextSet(store, numbers, hashes, np.zeros_like(hashes))
