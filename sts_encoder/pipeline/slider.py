"""The report's slider: how many rows `sts recluster` would spare at each stricter limit.

A row that loses its match may find another, or take rows of its own, so the pairs are linked again.
"""

import math

import numpy as np

from sts_encoder.match.verifier import Verifier
from sts_encoder.neighbours import Pairs
from sts_encoder.pipeline.linkage import Linked
from sts_encoder.pipeline.links import link
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.verify import Matches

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
    pairs = Matches.concat([linked.pairs, linked.spare])
    weights = copies if settings.only_against else None
    removed = texts_removed(pairs, linked.to_kept, settings.linkage, limits(settings, verifier), weights)
    return removed[:1] - removed


def texts_removed(
    pairs: Matches, to_kept: Matches, linkage: str, limits: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """The texts that go at each limit. One of `to_kept` (a) goes first, and then removes no other."""
    texts, numbers = np.unique(np.concatenate([pairs.a, pairs.b, to_kept.a]), return_inverse=True)
    a, b, leaked = np.split(numbers, [len(pairs), 2 * len(pairs)])
    leak = np.full(len(texts), -1.0)
    leak[leaked] = to_kept.strength
    order = np.argsort(pairs.strength)
    edges, strengths = Pairs(a, b, pairs.score).take(order), pairs.strength[order].astype(np.float64)
    own, counts = np.arange(len(texts)), []
    for limit in limits:
        goes, passing = leak >= limit, edges.take(slice(np.searchsorted(strengths, limit), None))
        if len(to_kept):
            passing = passing.take(~(goes[passing.a] | goes[passing.b]))
        goes |= link(len(texts), passing, linkage).keeper != own
        counts.append(np.count_nonzero(goes) if weights is None else weights[texts[goes]].sum())
    return np.array(counts, np.int64)


def match_strengths(linked: Linked) -> np.ndarray:
    """For each text, the strength of the pair that removed it, or 1."""
    pairs, via = linked.pairs, linked.links.via
    strengths = np.ones(len(via), np.float32)
    for own, other in [(pairs.a, pairs.b), (pairs.b, pairs.a)]:
        decides = via[own] == other
        strengths[own[decides]] = pairs.strength[decides]
    strengths[linked.to_kept.a] = linked.to_kept.strength
    return strengths
