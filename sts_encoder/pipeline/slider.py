"""The report's slider: how many rows `sts recluster` would spare at each stricter limit.

A row that loses its match may find another, or take rows of its own, so the pairs are linked again.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from sts_encoder.match.verifier import Verifier
from sts_encoder.pipeline.documents import rare_clusters
from sts_encoder.pipeline.linkage import Linked, link_matches
from sts_encoder.pipeline.order import comparable
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.verify import Matches

LEAKED = -1
MOST_STOPS = 60


def stops(settings: Settings, verifier: Verifier) -> np.ndarray:
    """The run's own limit, then round values up to 1. None under `--match identical`."""
    if settings.match == "identical":
        return np.zeros(0)
    own = settings.floor if verifier.column is None else round(verifier.limit, 7)
    steps = next((steps for steps in (1000, 200) if (1 - own) * steps <= MOST_STOPS), 100)
    return np.array([own, *np.arange(math.floor(own * steps + 1e-9) + 1, steps + 1) / steps])


def limits(settings: Settings, verifier: Verifier) -> np.ndarray:
    """The least strength that passes at each stop. The run's own pairs have all passed."""
    values = stops(settings, verifier)
    values[:1] = 0
    # As `Overlap` does, so that 7 words in 10 meet 0.7.
    return np.minimum(values, values.astype(np.float32)) if verifier.column == "overlap" else values


def rows_spared(
    linked: Linked, settings: Settings, verifier: Verifier, copies: np.ndarray | None = None
) -> np.ndarray:
    """For each stop, how many fewer rows go than in the run.

    It adds up over parts that hold whole components, their spare pairs included. `copies` is each text's
    number of rows, which only `--only-against` needs: elsewhere a text's copies go even if it stays.
    """
    graph = Graph.of(Matches.concat([linked.pairs, linked.spare]), linked.to_kept)
    weights = copies[graph.texts] if settings.only_against and copies is not None else None
    removed = graph.texts_removed(settings, verifier, weights)
    return removed[:1] - removed


def sentences_spared(
    linked: Linked,
    settings: Settings,
    verifier: Verifier,
    copies: np.ndarray,
    of_row: np.ndarray,
    documents: pa.Array | pa.ChunkedArray,
) -> np.ndarray:
    """`rows_spared` under `--min-count`, where a cluster that splits may become too rare to lose any row.

    `of_row` and `documents` give each row's text and document. Past `--min-count` documents, a text's
    other rows may be left out.
    """
    graph = Graph.of(Matches.concat([linked.pairs, linked.spare]), linked.to_kept)
    rows = np.flatnonzero(np.isin(of_row, graph.texts))
    texts, counts = np.searchsorted(graph.texts, of_row[rows]), []
    documents = comparable(documents.take(rows)).dictionary_encode().indices
    for keepers in graph.keepers(settings, verifier):
        is_rare = rare_clusters(keepers[texts], documents, settings.min_count or 1)
        common = np.setdiff1d(keepers[texts][~is_rare], LEAKED)
        counts.append(copies[graph.texts] @ np.isin(keepers, np.append(common, LEAKED)) - len(common))
    removed = np.array(counts, np.int64)
    return removed[:1] - removed


@dataclass(frozen=True)
class Graph:
    """Matches, numbered by their places among the `texts` that are in any."""

    texts: np.ndarray
    pairs: Matches
    to_kept: Matches

    @classmethod
    def of(cls, pairs: Matches, to_kept: Matches) -> Self:
        texts, places = np.unique(np.concatenate([pairs.a, pairs.b, to_kept.a]), return_inverse=True)
        a, b, leaked = np.split(places, [len(pairs), 2 * len(pairs)])
        return cls(texts, replace(pairs, a=a, b=b).undirected(), replace(to_kept, a=leaked))

    def keepers(self, settings: Settings, verifier: Verifier) -> Iterator[np.ndarray]:
        """At each stop, every text's keeper, or LEAKED. As in `recluster`, a state counts as a reference."""

        def no_scores(rows: np.ndarray, _: np.ndarray) -> np.ndarray:
            return np.zeros(len(rows), np.float32)

        pairs, to_kept = self.pairs, self.to_kept
        for limit in limits(settings, verifier):
            pairs, to_kept = (
                each.take(np.flatnonzero(each.strength.astype(np.float64) >= limit))
                for each in (pairs, to_kept)
            )
            linked = link_matches(
                len(self.texts), pairs, settings.linkage, no_scores, None, to_kept, len(to_kept) > 0
            )
            linked.links.keeper[linked.to_kept.a] = LEAKED
            yield linked.links.keeper

    def texts_removed(
        self, settings: Settings, verifier: Verifier, weights: np.ndarray | None = None
    ) -> np.ndarray:
        own = np.arange(len(self.texts))
        gone = (keepers != own for keepers in self.keepers(settings, verifier))
        return np.array(
            [np.count_nonzero(each) if weights is None else weights @ each for each in gone], np.int64
        )


def match_strengths(linked: Linked) -> np.ndarray:
    """For each text, the strength of the pair that removed it, or 1."""
    pairs, via = linked.pairs, linked.links.via
    strengths = np.ones(len(via), np.float32)
    for own, other in [(pairs.a, pairs.b), (pairs.b, pairs.a)]:
        decides = via[own] == other
        strengths[own[decides]] = pairs.strength[decides]
    strengths[linked.to_kept.a] = linked.to_kept.strength
    return strengths
