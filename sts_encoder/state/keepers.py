"""Finds each new row's best match among the stored keepers, whose vectors stay in their files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.machine import map_on_threads
from sts_encoder.match.proposer import Search
from sts_encoder.neighbours import (
    Layout,
    Pairs,
    Plan,
    Rows,
    bucket_labels,
    choose_cross_plan,
    exact_nearest,
    lowest_hashes,
    sample_size,
    settle_plan,
    sort_by_bucket,
    tally_pairs,
    visits,
)
from sts_encoder.neighbours.buckets import places_among
from sts_encoder.neighbours.join import PASS_VISITS, Truth
from sts_encoder.neighbours.recall import PROBE_STEPS
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.state.log import Log
from sts_encoder.state.state import State
from sts_encoder.state.tables import KEPT, vectors_of

PIECE_ROWS = 1 << 15
PIECE_VISITS = 1 << 16
SAMPLE_COMPARISONS = 1 << 28
POOLED_PAIRS = 4000  # beyond these, older runs' samples count half

_WIDTHS = [str(probes) for probes in (*PROBE_STEPS, 0)]

# Some queries with the labels that they visit, and some keepers with the labels that they live under.
_Meeting = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class StoredVectors:
    """Stands in for a matrix, of which the stages only ask the length and some rows."""

    log: Log
    positions: np.ndarray

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        positions = self.positions[rows]
        order = np.argsort(positions, kind="stable") if (np.diff(positions) < 0).any() else None
        vectors = np.empty((len(rows), self.log.schema.field("vector").type.list_size), np.float16)
        for batch, own_rows, span in self.log.locate(positions if order is None else positions[order]):
            if order is not None:
                vectors[order[span]] = vectors_of(batch)[own_rows]
            elif len(own_rows) == len(rows) and (np.diff(own_rows) == 1).all():
                return vectors_of(batch)[own_rows[0] : own_rows[-1] + 1]
            else:
                # Any other mode copies through a buffer.
                vectors_of(batch).take(own_rows, axis=0, out=vectors[span], mode="clip")
        return vectors


@dataclass(frozen=True)
class Keepers:
    """Some of a state's keepers, oldest first, and their `positions` in its `log`."""

    rows: Rows
    homes: np.ndarray
    log: Log
    positions: np.ndarray

    @classmethod
    def at(cls, log: Log, positions: np.ndarray) -> Self:
        keys, hashes, homes = (log.numbers(name)[positions] for name in ("key", "hash", "home"))
        return cls(Rows(cast(np.ndarray, StoredVectors(log, positions)), keys, hashes), homes, log, positions)

    @property
    def serials(self) -> np.ndarray:
        return self.log.serial[self.positions]


@dataclass(frozen=True)
class StoredTexts:
    """By serial."""

    state: State
    scratch: Path

    def take(self, rows: np.ndarray) -> pa.LargeStringArray:
        return self.state.texts(rows)

    def sizes(self, rows: np.ndarray) -> np.ndarray:
        return self._sizes[self.state.rows.position_of[rows]]

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.asarray(pc.binary_length(self.state.rows.column("text")))


def kept_texts(state: State, stands: np.ndarray, keepers: Keepers | None, scratch: Path) -> TextSet:
    """The standing keepers, oldest first, with their vectors and their clusters' `--distinct` keys."""
    rows = state.rows
    is_standing = state.live_rows & stands[rows.serial]
    serials = (
        keepers.serials if keepers else np.sort(rows.serial[is_standing & (rows.numbers("verdict") == KEPT)])
    )
    hashes, groups = (rows.numbers(name)[rows.position_of[serials]] for name in ("hash", "group"))
    distinct = None
    if names := state.distinct_names:
        distinct = np.zeros((rows.serials, len(names)), np.uint64)
        for place, name in enumerate(names):
            has_key = is_standing & ((keys := rows.numbers(name)) != 0)
            distinct[rows.numbers("keeper")[has_key], place] = keys[has_key]
        distinct = distinct[serials]
    vectors = keepers.rows.vectors if keepers else None
    return TextSet(StoredTexts(state, scratch), serials, hashes, groups, distinct=distinct, vectors=vectors)


class KeeperSearch:
    """`found` is `Fit.found` with this run's sample added."""

    def __init__(self, context: Context, state: State, keepers: Keepers) -> None:
        self.context, self._cells, self._keepers, self.found = (
            context,
            state.cells,
            keepers,
            state.manifest.fit.found,
        )

    def nearest(self, queries: Rows, threshold: float, k: int, truth: Truth | None) -> tuple[Pairs, Search]:
        """Exactly, if there is no `truth` to measure the recall by."""
        progress, held = self.context.progress, self._keepers.rows
        layout = (
            Layout.brute_force() if truth is None or self._cells is None else Layout.fit(held, self._cells)
        )
        plan = Plan(0, 0, None, 0)
        if truth and len(layout.large_keys):
            with progress.stage("recall"):
                some = lowest_hashes(queries, _sample_size(len(queries), len(held)))
                sample = queries.take(some)
                needed = truth(some, self._nearest(sample, layout, 0, threshold, k))
                tally = tally_pairs(sample, held, needed, layout, mutual=False)
            plan, self.found = choose_cross_plan(tally), _pooled(self.found, tally)
            # One run's sample may hold too few true pairs to show a need that many runs have shown.
            widths = plan.probes, pooled_plan(self.found).probes
            plan = settle_plan(replace(plan, probes=max(widths) if all(widths) else 0), layout, progress)
        with progress.stage("match"):
            return self._nearest(queries, layout, plan.probes, threshold, k), Search(
                plan.recall, plan.recall_pairs
            )

    def _nearest(self, queries: Rows, layout: Layout, probes: int, threshold: float, k: int) -> Pairs:
        """By brute force if there are no probes. Of two equal matches the older wins."""
        keepers = self._keepers
        numbering: list[tuple[np.ndarray, np.ndarray]] = []

        def pieces() -> Iterator[tuple[Rows, Rows]]:
            meetings = _by_bucket(queries, keepers, layout, probes) if probes else _by_part(queries, keepers)
            for asking, visited, held, labels in meetings:
                numbering.append((asking, held))
                yield (
                    replace(queries.take(asking), keys=visited),
                    replace(keepers.rows.take(held), keys=labels),
                )

        best, more = Pairs.none(), []
        for number, found in enumerate(
            map_on_threads(lambda two: exact_nearest(*two, threshold, k), pieces())
        ):
            asking, held = numbering[number]
            more.append(Pairs(asking[found.a], held[found.b], found.score))
            if sum(map(len, more)) > max(len(best), PASS_VISITS):
                best, more = Pairs.concat([best, *more]).best(k), []
        return Pairs.concat([best, *more]).best(k)


def pooled_plan(found: Mapping[str, int]) -> Plan:
    return choose_cross_plan(np.array([[found.get(width, 0) for width in _WIDTHS]]))


def _pooled(found: Mapping[str, int], tally: np.ndarray) -> dict[str, int]:
    counts = np.array([found.get(width, 0) for width in _WIDTHS])
    counts = counts // (2 if counts.sum() > POOLED_PAIRS else 1) + tally.sum(axis=0)
    return {width: count for width, count in zip(_WIDTHS, counts.tolist(), strict=True) if count}


def _sample_size(queries: int, keepers: int) -> int:
    """Smaller than a full run's: each sampled row meets the whole state, and runs pool their samples."""
    return min(sample_size(queries, keepers), max(queries // 128, SAMPLE_COMPARISONS // keepers, 1))


def _by_part(queries: Rows, keepers: Keepers) -> Iterator[_Meeting]:
    for _, _, span in keepers.log.locate(keepers.positions):
        for held in _cut(np.arange(span.start, span.stop), PIECE_ROWS):
            for asking in _cut(np.arange(len(queries)), PIECE_VISITS):
                yield asking, queries.keys[asking], held, keepers.rows.keys[held]


def _by_bucket(queries: Rows, keepers: Keepers, layout: Layout, probes: int) -> Iterator[_Meeting]:
    """Gathers each bucket from all parts of a window, so that many small parts cost no more than a few."""
    for some in _cut(np.arange(len(queries)), PASS_VISITS // probes):
        routes = layout.route(queries.vectors[some], queries.keys[some], probes)
        visitors, visited = visits(queries.keys[some], routes)
        buckets = pa.array(visited).dictionary_encode()
        count = len(buckets.dictionary)
        order, visit_starts = sort_by_bucket(np.arange(len(visited)), np.asarray(buckets.indices), count)
        visit_counts = np.diff(visit_starts)
        for window in keepers.log.windows(keepers.positions):
            keys = keepers.rows.keys[window]
            labels = bucket_labels(keys, np.where(np.isin(keys, layout.large_keys), keepers.homes[window], 0))
            numbers = places_among(labels, buckets.dictionary)
            rows, starts = sort_by_bucket(np.arange(len(labels)), numbers, count + 1)
            for chosen in _cut(rows[: starts[count]], PIECE_ROWS):
                held, is_held = np.sort(chosen), np.bincount(numbers[chosen], minlength=count) > 0
                for asking in _cut(order[is_held.repeat(visit_counts)], PIECE_VISITS):
                    yield some[visitors[asking]], visited[asking], window.start + held, labels[held]


def _cut(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
