"""What the commands print about a state."""

from collections.abc import Iterator, Mapping
from typing import Any

_RUNS_SHOWN = 5


def night_lines(night: Mapping[str, Any]) -> Iterator[str]:
    """From the `state` part of run.json."""
    counts = ", ".join(
        f"{night[name]:,} {name}" for name in ("new", "known", "edited", "forgotten") if night[name]
    )
    if night["new"] or night["edited"] or night["forgotten"]:
        yield f"Run {night['run']} of the state: {counts}; it now holds {counted(night['rows'], 'row')}"
    else:
        yield f"Nothing new: the state stays at run {night['run']}, with {counted(night['rows'], 'row')}"
    if night["cluster_changes"]:
        yield f"{counted(night['cluster_changes'], 'row')} changed or lost a cluster id: see changes.parquet"


def info_lines(info: Mapping[str, Any]) -> Iterator[str]:
    settings = info["settings"]
    recall = info["estimated_recall"]
    facts = {
        "state": f"{info['path']}, format version {info['format_version']}, all checksums right",
        "rows": f"{info['rows']:,}: {info['kept']:,} kept, {info['removed']:,} removed",
        "size": f"{megabytes(info['bytes'])} in {info['files']:,} files",
        "outdated": info["outdated_entries"]
        and f"{info['outdated_entries']:,} entries, which compact erases",
        "model": info["model_fingerprint"],
        "threshold": f"{settings['threshold']:g}" + ", every pair compared" * settings["exact"],
        "keep": settings["keep"],
        "guard": f"version {info['guard_version']}" if settings["guard"] else "off",
        "text": ", ".join(settings["text_column"]) + f" (normaliser version {info['normaliser_version']})",
        "id": settings["id_column"],
        "group by": ", ".join(settings["group_by"]),
        "cells": info["cells"] and f"{info['cells']:,}",
        "recall": recall and f"{recall:.3f}, from {info['recall_pairs']:,} pairs sampled on recent nights",
    }
    yield from (f"{name:<10} {value}" for name, value in facts.items() if value)
    for run in info["runs"][-_RUNS_SHOWN:]:
        counts = ", ".join(f"{run[name]:,} {name}" for name in ("new", "edited", "forgotten") if run[name])
        yield f"run {run['run']:<6} {run['time']}  {run['input']}: {counts}"


def change_line(change: Mapping[str, Any]) -> str:
    if change["cluster_id"] is None:
        return f"{change['id']}: forgotten"
    fate = (
        "is now kept" if change["cluster_id"] == change["id"] else f"moves to cluster {change['cluster_id']}"
    )
    return f"{change['id']}: leaves cluster {change['old_cluster_id']} and {fate}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
