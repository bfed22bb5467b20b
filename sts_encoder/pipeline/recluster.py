"""Decides again from a run's saved pairs, under a stricter threshold or another keep rule or linkage."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.encoder import Encoder
from sts_encoder.errors import InputError
from sts_encoder.io import Corpus, open_source
from sts_encoder.io.locations import PathLike
from sts_encoder.neighbours import Pairs, pair_scores
from sts_encoder.pipeline.assemble import build_outcome, with_misses
from sts_encoder.pipeline.borderline import Misses, best_pairs
from sts_encoder.pipeline.collapse import Distinct, collapse
from sts_encoder.pipeline.job import Destination
from sts_encoder.pipeline.linkage import Links, link
from sts_encoder.pipeline.memory import Budget
from sts_encoder.pipeline.order import comparable
from sts_encoder.pipeline.outcome import Search
from sts_encoder.pipeline.outputs import write_run
from sts_encoder.pipeline.reference import Leaks
from sts_encoder.pipeline.saved import SavedRun
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.tables import free_name
from sts_encoder.pipeline.texts import TextStore
from sts_encoder.pipeline.vectors import encode_rows
from sts_encoder.progress import Progress
from sts_encoder.report import Report

_AGAIN = "run sts dedup with the new settings instead"


def recluster(
    path: PathLike,
    destination: Destination,
    progress: Progress,
    model: PathLike | None = None,
    **changes: Any,
) -> Report:
    """`changes` are new values for `threshold`, `keep` and `linkage`; None leaves the run's own."""
    run = SavedRun.open(path)
    settings = replace(run.settings, **{name: value for name, value in changes.items() if value is not None})
    if problems := [*settings.problems()] or _obstacles(run, settings):
        raise InputError("; ".join(problems))
    threshold = settings.threshold_or(run.summary["threshold"])
    output = destination.folder(run.location.name, [run.location, *_original_inputs(run), model])
    with output.staged() as folder:
        corpus, removed = _restore_input(run)
        distinct = collapse(corpus, settings, folder.parent, progress)
        with progress.stage("cluster"):
            saved = _saved_pairs(run, corpus, distinct)
            is_match = saved.score.astype(np.float64) >= threshold
            pairs = saved.take(is_match)
            links = link(len(distinct), pairs, settings.linkage)
        if len(links.indirect):
            links = _score_indirect(links, distinct, _load_model(run, model), folder.parent, progress)
        leaks = _saved_leaks(run, removed, corpus, distinct, threshold, folder.parent)
        outcome = build_outcome(corpus, distinct, settings, pairs, links, leaks, _search(run, threshold))
        misses = Misses(best_pairs(saved.take(~is_match)), Pairs.concat([]), 0, 0.0)
        outcome = with_misses(outcome, misses, distinct.rows, guard=False)
        changed = {"threshold": threshold, "keep": settings.keep, "linkage": settings.linkage}
        description = run.summary | {
            "threshold": threshold,
            "settings": run.summary["settings"] | changed | {"output_format": destination.output_format},
            "output": output.location.label,
            "reclustered_from": run.location.label,
        }
        return write_run(folder, corpus, outcome, description, destination, progress)


def _obstacles(run: SavedRun, settings: Settings) -> list[str]:
    if run.summary["settings"].get("state"):
        return [f"{run.location} is one night of a state, whose clusters never move: {_AGAIN}"]
    old, obstacles = run.summary["threshold"], []
    if settings.threshold_or(old) < old:
        obstacles.append(
            f"{run.location} saved only the pairs at or above {old:g}: give that or more, or {_AGAIN}"
        )
    if run.summary["pairs_thinned"]:
        obstacles.append(f"the pairs of {run.location} were thinned, as it has a very dense group: {_AGAIN}")
    return obstacles


def _original_inputs(run: SavedRun) -> list[str]:
    names = (run.summary["input"], run.summary["settings"].get("against"))
    return [name for name in names if name and Path(name).exists()]


def _restore_input(run: SavedRun) -> tuple[Corpus, pa.Table]:
    """The input as the run saw it, from its kept and removed rows; and the removed rows."""
    kept, removed = run.table("kept").read(), run.table("removed").read()
    clusters = run.table("clusters").read(["id", "kept"])
    rows = pa.concat_tables([kept, removed.select(kept.schema.names)], promote_options="permissive")
    if run.id_column is None:
        order = np.argsort(np.argsort(~clusters["kept"].to_numpy(), kind="stable"))
    else:
        order = _rows_of(clusters["id"], rows[run.id_column], run)
    return Corpus.open(
        open_source(rows).take(order), text_column=run.text_columns, id_column=run.id_column
    ), removed


def _rows_of(wanted: pa.ChunkedArray, ids: pa.Array | pa.ChunkedArray, run: SavedRun) -> np.ndarray:
    rows = pc.index_in(comparable(wanted), comparable(ids))
    if rows.null_count:
        raise InputError(f"the tables in {run.location} are not from one run: {_AGAIN}")
    return np.asarray(rows)


def _saved_pairs(run: SavedRun, corpus: Corpus, distinct: Distinct) -> Pairs:
    table = run.table("pairs").read()
    a, b = (distinct.of_row[_rows_of(table[name], corpus.ids, run)] for name in ("id_a", "id_b"))
    return Pairs(a, b, table["score"].to_numpy().astype(np.float32)).undirected()


def _saved_leaks(
    run: SavedRun, removed: pa.Table, corpus: Corpus, distinct: Distinct, threshold: float, scratch: Path
) -> Leaks | None:
    if not run.summary["settings"].get("against"):
        return None

    def ours(name: str) -> str:
        return free_name(name, corpus.source.schema.names)

    leaked = removed.filter(pc.equal(removed[ours("reason")], "reference"))
    scores = leaked[ours("score")].to_numpy().astype(np.float32)
    still = np.flatnonzero(scores.astype(np.float64) >= threshold)
    if len(still) < len(leaked) and not run.settings.only_against:
        raise InputError(
            f"at {threshold:g}, {len(leaked) - len(still):,} rows no longer match the reference, and "
            f"{run.location} never compared them with the other rows: {_AGAIN}"
        )
    texts = distinct.of_row[_rows_of(leaked[run.id_column or "id"], corpus.ids, run)]
    store = TextStore(leaked[ours("reference_text")].chunks, scratch)
    return Leaks(
        Pairs(texts[still], still, scores[still]),
        Search(),
        leaked[ours("reference_id")].combine_chunks(),
        store,
    )


def _search(run: SavedRun, threshold: float) -> Search:
    """Closer pairs are found more surely, so the run's recall still holds. Its guard estimate does not."""
    search = Search(**{each.name: run.summary.get(each.name, each.default) for each in fields(Search)})
    is_same = threshold == run.summary["threshold"]
    return search if is_same else replace(search, guard_refusals=None, guard_refusal_share=None)


def _load_model(run: SavedRun, model: PathLike | None) -> Encoder:
    encoder = Encoder.load(model or run.summary["settings"].get("model"))
    if encoder.fingerprint != run.summary["model_fingerprint"]:
        raise InputError(f"connected linkage needs the model that made {run.location}: name it with --model")
    return encoder


def _score_indirect(
    links: Links, distinct: Distinct, encoder: Encoder, scratch: Path, progress: Progress
) -> Links:
    """No saved pair holds the score of a row that reaches its keeper through others, so these are encoded."""
    rows = links.indirect
    needed, places = np.unique([rows, links.keeper[rows]], return_inverse=True)
    vectors = encode_rows(distinct.texts, distinct.rows[needed], encoder, Budget(None, scratch), progress)
    score = links.score.copy()
    score[rows] = pair_scores(vectors, places[0], vectors, places[1])
    return replace(links, score=score)
