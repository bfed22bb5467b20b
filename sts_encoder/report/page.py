"""Puts the sections, the style and the script into one file."""

import base64
import hashlib
import json
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from sts_encoder.report import charts
from sts_encoder.report.content import Report
from sts_encoder.report.markup import Content, Html, counted, join, percent, shorten, tag
from sts_encoder.report.samples import group_list, pair_list

_MOST_WARNINGS = 50
_LONGEST_NOTE = 1000


def write_report(path: Path, report: Report) -> None:
    path.write_text(render(report), encoding="utf-8")


def render(report: Report) -> str:
    run, script = report.run, _asset("report.js")
    # Under connected linkage a removed row may be far from its keeper; the groups show those.
    matches = (pair for pair in report.merged if pair.score >= run["threshold"])
    rising = sorted(matches, key=lambda pair: pair.score)
    falling, refused = (
        sorted(pairs, key=lambda pair: -pair.score) for pairs in (report.apart, report.refused)
    )
    sections: dict[str, Content] = {
        "source": shorten(report.source, _LONGEST_NOTE),
        "headline": f"Removed {run['removed']:,} of {counted(run['rows'], 'row')}",
        "totals": _totals(run),
        "breakdown": charts.breakdown(report.reasons),
        "warnings": _warnings(run.get("warnings") or []),
        "histogram": charts.score_histogram(report.removed_scores, run["threshold"]),
        "threshold": repr(float(run["threshold"])),
        "rows": str(run["rows"]),
        "removed": str(run["removed"]),
        "merged": pair_list("merged", rising, "No sampled pair scores this high."),
        "apart": pair_list("apart", falling, "The sample held no pair just below the threshold."),
        "guard": _guard_note(report),
        "refused": pair_list("refused", refused, "None in the sample."),
        "groups": group_list(report.groups),
        "sizes": charts.cluster_sizes(report.cluster_sizes),
        "timings": charts.timings(run.get("seconds") or {}),
        "settings": _settings(
            {**(run.get("settings") or {}), "model_fingerprint": run.get("model_fingerprint")}
        ),
    }
    return Template(_asset("report.html")).substitute(
        {name: join(content) for name, content in sections.items()},
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _totals(run: Mapping[str, Any]) -> Content:
    recall = run.get("estimated_recall")
    tiles = [
        ("Kept", f"{run['kept']:,}", f"{percent(run['kept'], run['rows'])} of the rows"),
        ("Removed", f"{run['removed']:,}", f"{percent(run['removed'], run['rows'])} of the rows"),
        ("Threshold", f"{run['threshold']:.4g}", "the lowest score that matches"),
        ("Recall", "n/a", "too few true pairs to measure")
        if recall is None
        else (
            "Recall",
            percent(recall, 1),
            f"of {counted(run.get('recall_pairs') or 0, 'true pair')} sampled",
        ),
    ]
    return (tag("div", tag("dt", name), tag("dd", value, tag("small", note))) for name, value, note in tiles)


def _warnings(warnings: list[str]) -> Html | None:
    items = [tag("li", shorten(warning, _LONGEST_NOTE)) for warning in warnings[:_MOST_WARNINGS]]
    if len(warnings) > _MOST_WARNINGS:
        items.append(tag("li", "The rest are in run.json."))
    return (
        tag("aside.warnings", tag("h2", counted(len(warnings), "warning")), tag("ul", items))
        if items
        else None
    )


def _guard_note(report: Report) -> Content:
    if not report.guard_refusals:
        return None
    return ["It stopped about ", tag("b", counted(report.guard_refusals, "match")), "."]


def _settings(settings: Mapping[str, object]) -> Content:
    return (
        tag("div", tag("dt", name.replace("_", " ")), tag("dd", shorten(_setting(value), _LONGEST_NOTE)))
        for name, value in settings.items()
        if value not in (None, [], ())
    )


def _setting(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_setting, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _asset(name: str) -> str:
    return resources.files("sts_encoder.report").joinpath("assets", name).read_text(encoding="utf-8")
