"""Decides again from a run's saved pairs, under a stricter threshold or another keep rule or linkage."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from sts_encoder.errors import InputError
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.job import Destination
from sts_encoder.pipeline.memory import Budget
from sts_encoder.pipeline.outputs import write_run
from sts_encoder.pipeline.replay import AGAIN, Replay
from sts_encoder.pipeline.saved import SavedRun
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.summary import place_label
from sts_encoder.pipeline.verdicts_file import read_verdicts
from sts_encoder.pipeline.verifiers import match_problems
from sts_encoder.progress import Progress
from sts_encoder.report import Report
from sts_encoder.store.locations import PathLike

_PREVIEW = f"{AGAIN}, or pass --saved-pairs-only to see which rows come back"


def recluster(
    path: PathLike,
    destination: Destination,
    progress: Progress,
    model: PathLike | None = None,
    saved_pairs_only: bool = False,
    verdicts: PathLike | None = None,
    **changes: Any,
) -> Report:
    """`changes` are new values for settings such as `threshold`; None leaves the run's own."""
    run, changes = SavedRun.open(path), {name: value for name, value in changes.items() if value is not None}
    settings, stored = replace(run.settings, **changes), run.summary["settings"]
    problems = [*settings.problems(), *match_problems(settings, changes)]
    if problems := problems or list(_obstacles(run, settings, saved_pairs_only)):
        raise InputError("; ".join(problems))
    if run.summary["pairs_thinned"]:
        progress.warn(
            f"{run.location} saved only the pairs that decided, so rows that come back may match others"
        )
    output = destination.folder(run.location.name, [run.location, *_original_inputs(run), model, verdicts])
    labels = read_verdicts(verdicts, run.text, settings.normaliser, run.verdicts)
    description: dict[str, Any] = {name: value for name, value in run.summary.items() if name != "state"}
    description |= {
        "threshold": settings.floor,
        "settings": stored | changes | {"output_format": destination.output_format},
        "output": output.location.label,
        "reclustered_from": run.location.label,
    }
    if verdicts is not None:
        description["settings"]["verdicts"] = place_label(verdicts)
    if stored.get("state"):
        description["settings"] |= {"against": stored["state"], "state": None}
        description["reference_is_state"] = True
    if settings.unit == "sentence":
        progress.warn(
            "documents.parquet needs the input, so it is not written: for that, run sts dedup again"
        )
    encoder, has_reference = run.model(model), bool(stored.get("against") or stored.get("state"))
    with output.staged() as folder:
        verifier, budget = run.verifier(settings, encoder), Budget(None, folder.parent)
        replay = Replay(
            run, Context(settings, encoder, verifier, budget, progress, has_reference, verdicts=labels)
        )
        return write_run(folder, replay.corpus, replay.outcome(), description, destination, progress)


def _obstacles(run: SavedRun, settings: Settings, saved_pairs_only: bool) -> Iterator[str]:
    if settings.floor < (old := run.settings.floor):
        yield f"{run.location} saved only the pairs at or above {old:g}: give that or more, or {AGAIN}"
    if settings.overlap and settings.overlap < (old := run.settings.overlap or 0):
        yield f"{run.location} was made with --overlap {old:g}: give that or more, or {AGAIN}"
    if (old := run.settings.confidence or 0) > (settings.confidence or 0):
        yield f"{run.location} saved only the pairs from confidence {old:g}: give that or more, or {AGAIN}"
    if saved_pairs_only:
        return
    if run.summary["settings"].get("state"):
        yield f"{run.location} was made with a state, whose clusters never move: {_PREVIEW}"
    elif run.summary["pairs_thinned"]:
        yield f"the pairs of {run.location} were thinned, as it has a very dense group: {_PREVIEW}"


def _original_inputs(run: SavedRun) -> list[str]:
    names = (run.summary["input"], *map(run.summary["settings"].get, ("against", "state")))
    return [name for name in names if name and Path(name).exists()]
