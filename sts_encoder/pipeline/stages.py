"""The order of the stages, for every mode and both engines. docs/development.md follows a row through it.

    units → collapse → encode → candidates → verify → link → decide → write

Modes differ only in what `Engine.kept` gives and in where the candidates come from.
"""

from dataclasses import dataclass, field, replace
from typing import Generic, Protocol, TypeVar

import numpy as np

from sts_encoder.match.verdicts import Verdicts
from sts_encoder.match.verifier import Verifier
from sts_encoder.pipeline import crowds
from sts_encoder.pipeline.outcome import Search
from sts_encoder.pipeline.settings import Settings
from sts_encoder.progress import Progress

# What an engine holds sets of distinct texts and of pairs in: arrays, or DataFrames.
Texts = TypeVar("Texts")
Pairs = TypeVar("Pairs")
Result = TypeVar("Result", covariant=True)


@dataclass(frozen=True)
class Found(Generic[Texts, Pairs]):
    """Pairs, and the `crowded` texts, if any, which may be in more pairs than are listed."""

    pairs: Pairs
    crowded: Texts | None = None
    search: Search = field(default_factory=Search)


class Engine(Protocol[Texts, Pairs, Result]):
    """Runs each stage over its parts. None stands for a set of no texts."""

    settings: Settings
    verifier: Verifier
    verdicts: Verdicts
    progress: Progress

    def collapse(self) -> Texts:
        """The distinct texts of the units that are to be judged."""

    def kept(self) -> Texts | None:
        """What stands as kept before them: a reference, or a state's keepers. Encoded, like the texts."""

    def encode(self, texts: Texts) -> Texts:
        """With what proposes pairs, such as vectors, and with the verifier's keys."""

    def within(self, texts: Texts) -> Found[Texts, Pairs]:
        """The candidates among the texts, but for those between two crowded ones."""

    def nearest(self, queries: Texts, base: Texts, depth: int, exact: bool) -> Found[Texts, Pairs]:
        """Each query's `depth` best candidates in `base`, itself aside. One that has so many is crowded."""

    def verify(self, candidates: Pairs) -> Pairs:
        """Those that the verifier passes, unless the user's verdicts overrule it."""

    def bound(self, texts: Texts, base: Texts) -> Pairs:
        """The matches that the verdicts demand, whatever they score. `base` is the texts, or those kept."""

    def ranks(self, matches: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """For verified pairs of a sample from `nearest`: their query, and their place in its list from 0."""

    def count(self, texts: Texts) -> int: ...

    def sample(self, texts: Texts, count: int) -> Texts:
        """The texts with the lowest hashes."""

    def matched(self, queries: Texts, matches: Pairs, least: int) -> Texts | None:
        """The queries that have at least so many of these pairs from `nearest`."""

    def unmatched(self, queries: Texts, matches: Pairs) -> Texts | None:
        """The queries that have none."""

    def union(self, first: Pairs, second: Pairs) -> Pairs: ...

    def finish(
        self, texts: Texts, among: Found[Texts, Pairs] | None, with_kept: Pairs | None, search: Search
    ) -> Result:
        """Links. The crowded texts of `among` are dense, and linkage searches them itself."""


def run_stages(engine: Engine[Texts, Pairs, Result]) -> Result:
    texts = engine.encode(engine.collapse())
    among, with_kept, search = None, None, Search()
    if (kept := engine.kept()) is not None:
        found = _matches_with(engine, texts, kept)
        with_kept, search = _with_bound(engine, found.pairs, texts, kept), found.search
    if not engine.settings.only_against:
        among = _matches_among(engine, texts)
        among = replace(among, pairs=_with_bound(engine, among.pairs, texts, texts))
        search = among.search.with_lower_recall(search)
    return engine.finish(texts, among, with_kept, search)


def can_refuse(engine: Engine[Texts, Pairs, Result]) -> bool:
    return engine.verifier.can_refuse or engine.verdicts.can_refuse


def _with_bound(engine: Engine[Texts, Pairs, Result], matches: Pairs, texts: Texts, base: Texts) -> Pairs:
    return engine.union(matches, engine.bound(texts, base)) if engine.verdicts else matches


def _matches_among(engine: Engine[Texts, Pairs, Result], texts: Texts) -> Found[Texts, Pairs]:
    found = engine.within(texts)
    matches, crowd, search = engine.verify(found.pairs), found.crowded, found.search
    if crowd is not None and can_refuse(engine) and not engine.settings.exact:
        # Texts under one prompt are all candidates of each other, and a true match is among the nearest.
        depth, sampled = _choose_depth(engine, crowd, crowd, among=True)
        if depth:
            near = engine.nearest(crowd, crowd, depth, False)
            more = engine.verify(near.pairs)
            matches, crowd = (
                engine.union(matches, more),
                engine.matched(crowd, more, crowds.dense_from(depth)),
            )
            search = search.with_lower_recall(near.search).with_lower_recall(sampled)
    return Found(matches, crowd, replace(search, pairs_thinned=search.pairs_thinned or crowd is not None))


def _matches_with(engine: Engine[Texts, Pairs, Result], texts: Texts, kept: Texts) -> Found[Texts, Pairs]:
    """At least the best match of each text that has one."""
    exact, refuses = engine.settings.exact, can_refuse(engine)
    depth = crowds.DEPTHS[0] if refuses else 1
    found = engine.nearest(texts, kept, depth, exact)
    matches, search = engine.verify(found.pairs), found.search
    while refuses and found.crowded is not None:
        if (left := engine.unmatched(found.crowded, matches)) is None:
            break
        wider, sampled = (8 * depth, Search()) if exact else _choose_depth(engine, left, kept, among=False)
        if wider <= depth:
            return Found(matches, None, search.with_lower_recall(sampled))
        depth, found = wider, engine.nearest(left, kept, wider, exact)
        matches = engine.union(matches, engine.verify(found.pairs))
    return Found(matches, None, search)


def _choose_depth(
    engine: Engine[Texts, Pairs, Result], crowd: Texts, base: Texts, *, among: bool
) -> tuple[int, Search]:
    if (count := engine.count(crowd)) <= crowds.SMALL_CROWD:
        return crowds.SMALL_CROWD, Search()
    sample = engine.sample(crowd, crowds.sample_size(count))
    matches = engine.verify(engine.nearest(sample, base, crowds.DEPTHS[-1], True).pairs)
    return crowds.choose_depth(*engine.ranks(matches), count, among, engine.progress)
