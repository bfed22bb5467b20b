"""Finds each new row's best match among the stored keepers, whose vectors stay in their files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.neighbours import (
    Layout,
    Pairs,
    Plan,
    Rows,
    choose_cross_plan,
    lowest_hashes,
    sample_size,
    sort_by_bucket,
    tally_pairs,
)
from sts_encoder.neighbours.join import PASS_VISITS
from sts_encoder.neighbours.layout import bucket_labels, visits
from sts_encoder.neighbours.recall import PROBE_STEPS
from sts_encoder.progress import Progress
from sts_encoder.state.engine import Engine
from sts_encoder.state.log import Log
from sts_encoder.state.state import State
from sts_encoder.state.tables import vectors_of

PIECE_ROWS = 1 << 15
PIECE_VISITS = 1 << 16
POOLED_PAIRS = 4000  # beyond these, older nights' samples count half

_WIDTHS = [str(probes) for probes in (*PROBE_STEPS, 0)]


@dataclass(frozen=True)
class _StoredVectors:
    """Stands in for a matrix, of which the stages only ask the length and some rows."""

    log: Log
    positions: np.ndarray

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        if (np.diff(rows) < 0).any():
            rising, places = np.unique(rows, return_inverse=True)
            return self[rising][places]
        vectors = np.empty((len(rows), self.log.schema.field("vector").type.list_size), np.float16)
        for batch, own_rows, span in self.log.locate(self.positions[rows]):
            # Any other mode copies through a buffer.
            vectors_of(batch).take(own_rows, axis=0, out=vectors[span], mode="clip")
        return vectors


@dataclass(frozen=True)
class Keepers:
    """Some of a state's keepers, oldest first, and their `positions` in its log."""

    rows: Rows
    homes: np.ndarray
    positions: np.ndarray

    @classmethod
    def at(cls, log: Log, positions: np.ndarray) -> Self:
        keys, hashes, homes = (log.numbers(name)[positions] for name in ("key", "hash", "home"))
        return cls(Rows(cast(np.ndarray, _StoredVectors(log, positions)), keys, hashes), homes, positions)


@dataclass(frozen=True)
class Matches:
    """`pairs` holds queries (a) and keepers (b); `found` is `Fit.found` with tonight's sample added."""

    pairs: Pairs
    recall: float | None
    recall_pairs: int
    found: dict[str, int]


def match_keepers(
    queries: Rows, keepers: Keepers, state: State, exact: bool, engine: Engine, progress: Progress
) -> Matches:
    threshold, found, base = state.manifest.rules.threshold, state.manifest.fit.found, keepers.rows
    if not len(queries) or not len(base):
        return Matches(Pairs.concat([]), None, 0, found)
    layout = Layout.brute_force() if exact or state.cells is None else Layout.fit(base, state.cells)
    plan, probes = Plan(0, 0, None, 0), 0
    if len(layout.large_keys):
        with progress.stage("recall"):
            sample = queries.take(lowest_hashes(queries, sample_size(len(queries), len(base))))
            truth = _search(sample, keepers, Layout.brute_force(), 0, threshold, engine)
            tally = tally_pairs(sample, base, truth, layout, mutual=False)
        plan, found = choose_cross_plan(tally), _pooled(found, tally)
        # One night's sample may hold too few true pairs to show a need that many nights have shown.
        widths = plan.probes, pooled_plan(found).probes
        probes = max(widths) if all(widths) else 0
    with progress.stage("match"):
        pairs = _search(
            queries, keepers, layout if probes else Layout.brute_force(), probes, threshold, engine
        )
    return Matches(pairs, plan.recall, plan.recall_pairs, found)


def pooled_plan(found: Mapping[str, int]) -> Plan:
    return choose_cross_plan(np.array([[found.get(width, 0) for width in _WIDTHS]]))


def _pooled(found: Mapping[str, int], tally: np.ndarray) -> dict[str, int]:
    counts = np.array([found.get(width, 0) for width in _WIDTHS])
    counts = counts // (2 if counts.sum() > POOLED_PAIRS else 1) + tally.sum(axis=0)
    return {width: count for width, count in zip(_WIDTHS, counts.tolist(), strict=True) if count}


def _search(
    queries: Rows, keepers: Keepers, layout: Layout, probes: int, threshold: float, engine: Engine
) -> Pairs:
    """Each query's best match in the buckets that it visits; of two equal ones, the older keeper."""
    base = keepers.rows
    labels = bucket_labels(base.keys, np.where(np.isin(base.keys, layout.large_keys), keepers.homes, 0))
    numbering: list[tuple[np.ndarray, np.ndarray]] = []

    def pieces() -> Iterator[tuple[Rows, Rows]]:
        step = PASS_VISITS // max(probes, 1)
        for start in range(0, len(queries), step):
            some = queries.take(slice(start, start + step))
            visitors, visited = visits(some.keys, layout.route(some.vectors, some.keys, probes))
            for asking, held in _meetings(visited, labels):
                rows = visitors[asking]
                numbering.append((start + rows, held))
                yield (
                    Rows(some.vectors[rows], visited[asking], some.hashes[rows]),
                    Rows(base.vectors[held], labels[held], base.hashes[held]),
                )

    pairs = Pairs.concat(
        Pairs(numbering[number][0][found.a], numbering[number][1][found.b], found.score)
        for number, found in enumerate(engine.nearest(pieces(), threshold))
    )
    pairs = pairs.take(np.lexsort((pairs.b, -pairs.score, pairs.a)))
    return pairs.take(pairs.ranks() == 0)


def _meetings(visited: np.ndarray, labels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Bounded lists of visits and of rows, such that each visit meets every row of its label in one of them.

    Cutting by bucket, not by file, lets a night cost the same however many parts the state has.
    """
    buckets = pa.array(visited).dictionary_encode()
    count = len(buckets.dictionary)
    by_bucket, visit_starts = sort_by_bucket(np.arange(len(visited)), np.asarray(buckets.indices), count)
    numbers = np.asarray(pc.index_in(labels, value_set=buckets.dictionary).fill_null(count))
    rows, starts = sort_by_bucket(np.arange(len(labels)), numbers, count + 1)
    for start in range(0, starts[count], PIECE_ROWS):
        chosen = rows[start : min(start + PIECE_ROWS, starts[count])]
        asking = by_bucket[visit_starts[numbers[chosen[0]]] : visit_starts[numbers[chosen[-1]] + 1]]
        held = np.sort(chosen)
        for first in range(0, len(asking), PIECE_VISITS):
            yield asking[first : first + PIECE_VISITS], held
