"""Judges pending rows as one run would, had it met the state's rows first."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.encoder.embeddings import read_embeddings
from sts_encoder.io.locations import PathLike
from sts_encoder.machine import map_on_threads
from sts_encoder.neighbours import Join, Pairs, Rows, keeper_pairs
from sts_encoder.pipeline.borderline import Misses, sample_misses
from sts_encoder.pipeline.collapse import first_copies
from sts_encoder.pipeline.keys import combine_keys
from sts_encoder.pipeline.linkage import Links, link
from sts_encoder.pipeline.memory import Budget
from sts_encoder.pipeline.outcome import Search
from sts_encoder.pipeline.vectors import guard_rows
from sts_encoder.progress import Progress
from sts_encoder.state.engine import Engine
from sts_encoder.state.keepers import Keepers, match_keepers
from sts_encoder.state.log import ABSENT
from sts_encoder.state.pending import BLANK_HASH, Pending, same_texts
from sts_encoder.state.state import State
from sts_encoder.state.tables import BLANK_TEXT, EXACT_COPY, KEPT, NEAR_COPY


@dataclass(frozen=True)
class Means:
    """What a run works with. `embeddings` is a file that holds the vectors of its new rows."""

    engine: Engine
    budget: Budget
    progress: Progress
    exact: bool
    embeddings: PathLike | None = None


@dataclass(frozen=True)
class Verdicts:
    """One value per pending row, as in the `rows` table."""

    keeper: np.ndarray
    score: np.ndarray
    verdict: np.ndarray

    def set(self, rows: np.ndarray, keeper: np.ndarray, score: np.ndarray, verdict: np.ndarray) -> None:
        self.keeper[rows], self.score[rows], self.verdict[rows] = keeper, score, verdict

    def set_copies(
        self, rows: np.ndarray, keeper: np.ndarray, score: np.ndarray, verdict: np.ndarray
    ) -> None:
        """Copies share the fate of their originals, but that a kept row's copy is removed."""
        self.set(rows, keeper, score, np.where(verdict == KEPT, EXACT_COPY, verdict))


@dataclass(frozen=True)
class Judgement:
    """`novel` numbers the pending rows whose texts were not met before, which `rows` and `misses` follow."""

    verdicts: Verdicts
    novel: np.ndarray
    rows: Rows
    misses: Misses
    search: Search
    found: dict[str, int]


def judge(state: State, standing: np.ndarray, pending: Pending, means: Means) -> Judgement:
    """`standing` flags the serials of the stored rows whose verdicts hold."""
    serials, hashes, groups = map(pending.numbers, ("serial", "hash", "group"))
    rules, progress = state.manifest.rules, means.progress
    verdicts = Verdicts(
        serials.copy(), np.ones(len(pending), np.float32), np.full(len(pending), BLANK_TEXT, np.uint8)
    )
    with progress.stage("copies"):
        order = np.argsort(serials, kind="stable")
        order = order[hashes[order] != BLANK_HASH]
        originals = first_copies(order, combine_keys(groups, hashes), pending.texts)
        novel = _settle_stored_copies(state, standing, pending, order[originals == order], verdicts)
    guards = guard_rows(pending.texts, novel, rules.guard, progress, state.manifest.guard_version)
    rows = Rows(_vectors(state, pending, novel, means), combine_keys(groups[novel], guards), hashes[novel])
    search, found = _settle_novel(state, standing, rows, novel, verdicts, means)
    copies = originals != order
    verdicts.set_copies(order[copies], *(each[originals[copies]] for each in vars(verdicts).values()))
    with progress.stage("sample"):
        misses = sample_misses(replace(rows, keys=groups[novel]), guards, rules.threshold)
    return Judgement(verdicts, novel, rows, misses, search, found)


def _settle_stored_copies(
    state: State, standing: np.ndarray, pending: Pending, rows: np.ndarray, verdicts: Verdicts
) -> np.ndarray:
    """Judges those of the distinct `rows` whose text the state holds, and returns the others."""
    stored = combine_keys(state.rows.numbers("group"), state.rows.numbers("hash"))
    keys = combine_keys(pending.numbers("group")[rows], pending.numbers("hash")[rows])
    places = np.asarray(pc.index_in(stored, value_set=pa.array(keys)).fill_null(ABSENT))
    entries = np.flatnonzero(places != ABSENT)
    entries = entries[state.live_rows[entries] & standing[state.rows.serial[entries]]]
    places, first = np.unique(places[entries], return_index=True)
    originals = state.rows.serial[entries[first]]
    same = same_texts(state, originals, pending.texts, rows[places])
    fates = (np.asarray(state.take(name, originals[same])) for name in ("keeper", "score", "verdict"))
    verdicts.set_copies(rows[places[same]], *fates)
    return np.delete(rows, places[same])


def _vectors(state: State, pending: Pending, rows: np.ndarray, means: Means) -> np.ndarray:
    encoder, texts = state.encoder, pending.texts
    vectors = means.budget.vectors(len(rows), encoder.dimensions)
    # Stored rows that are judged again come first, and tonight's embeddings need not cover them.
    count = len(rows)
    if means.embeddings is not None:
        count = int(np.count_nonzero(pending.numbers("serial")[rows] < state.manifest.serials))
    with means.progress.stage("encode", len(rows)) as advance:
        if count:
            batches = map_on_threads(lambda span: texts.normalised(rows[span]), texts.spans(rows[:count]))
            means.engine.encode(batches, encoder, vectors[:count], advance)
        if means.embeddings is not None and len(new := rows[count:]):
            ids = pending.rows["id"].take(new)
            read_embeddings(means.embeddings, encoder, ids, texts.normalised(new), vectors[count:], advance)
    return vectors


def _settle_novel(
    state: State, standing: np.ndarray, rows: Rows, novel: np.ndarray, verdicts: Verdicts, means: Means
) -> tuple[Search, dict[str, int]]:
    if not len(rows):
        return Search(pairs_thinned=True), state.manifest.fit.found
    threshold, progress = state.manifest.rules.threshold, means.progress
    keepers = Keepers.at(state.keepers, np.flatnonzero(state.live_keepers & standing[state.keepers.serial]))
    matches = match_keepers(rows, keepers, state, means.exact, means.engine, progress)
    join = means.engine.self_join(rows, threshold, exact=means.exact, progress=progress)
    with progress.stage("cluster"):
        elders, links = _link(keepers.rows, matches.pairs, rows, join, threshold)
    own = verdicts.keeper[novel]
    serials = np.concatenate([state.keepers.serial[keepers.positions[elders]], own])
    keeper = serials[links.keeper[len(elders) :]]
    verdicts.set(novel, keeper, links.score[len(elders) :], np.where(keeper == own, KEPT, NEAR_COPY))
    search = Search(join.plan.recall, join.plan.recall_pairs, pairs_thinned=True)
    return search.with_lower_recall(Search(matches.recall, matches.recall_pairs)), matches.found


def _link(
    keepers: Rows, matches: Pairs, rows: Rows, join: Join, threshold: float
) -> tuple[np.ndarray, Links]:
    """Numbers the matched keepers before the rows. No pair joins two of them, so they all stay kept."""
    elders, places = np.unique(matches.b, return_inverse=True)
    first, among = len(elders), join.pairs
    pairs = Pairs.concat(
        [
            Pairs(places, first + matches.a, matches.score),
            Pairs(first + among.a, first + among.b, among.score),
        ]
    )
    if len(join.dense):
        both = zip(vars(keepers.take(elders)).values(), vars(rows).values(), strict=True)
        every = Rows(*map(np.concatenate, both)) if first else rows
        pairs = Pairs.concat(
            [pairs, keeper_pairs(every, first + join.dense, pairs, np.arange(len(every)), threshold)]
        )
    return elders, link(first + len(rows), pairs, "keeper")
