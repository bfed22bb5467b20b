"""The report's figures, drawn in plain HTML so that they follow the page's width and colours."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence

from sts_encoder.report.markup import Html, counted, join, percent, tag

_REASONS = {
    "unique": "kept, with no duplicate",
    "keeper": "kept for their group",
    "empty": "kept, blank",
    "exact": "exact copies",
    "near": "near duplicates",
    "reference": "found in the reference",
}
_STEPS = 1000
_MOST_BARS = 50
_SIZE_BANDS = (2, 3, 4, 6, 11, 101, 1001)


def breakdown(reasons: Mapping[str, int]) -> Html:
    present = [(reason, label, reasons[reason]) for reason, label in _REASONS.items() if reasons.get(reason)]
    bar = (tag(f"span.{reason}", style=f"flex-grow:{count}") for reason, _, count in present)
    legend = (
        tag("li", tag(f"i.{reason}"), tag("b", f"{count:,}"), f" {label}") for reason, label, count in present
    )
    return join([tag("div.breakdown", bar, aria_hidden="true"), tag("ul.legend", legend)])


def score_histogram(removed_scores: Mapping[int, int], threshold: float) -> Html:
    """The near matches by score, over a slider on the same axis."""
    low = min(math.floor(threshold * _STEPS + 1e-9), _STEPS - 1)
    # Under connected linkage a row may score below the threshold against its keeper.
    counts = Counter[int]()
    for step, count in removed_scores.items():
        counts[min(max(int(step), low), _STEPS)] += int(count)
    width = math.ceil((_STEPS - low) / _MOST_BARS)
    totals = Counter[int]()
    for step, count in counts.items():
        totals[min(step, _STEPS - 1) - (min(step, _STEPS - 1) - low) % width] += count
    tallest = max(totals.values(), default=0) or 1
    bars = (
        _score_bar(start, min(start + width, _STEPS), totals[start], tallest)
        for start in range(low, _STEPS, width)
    )
    slider = tag(
        "input",
        id="threshold",
        type="range",
        min=low / _STEPS,
        max=1,
        step=1 / _STEPS,
        value=low / _STEPS,
        autocomplete="off",
        aria_label="A stricter threshold",
        data_counts=json.dumps([counts[step] for step in range(low, _STEPS + 1)], separators=(",", ":")),
    )
    ticks = (tag("span", f"{(low + (_STEPS - low) * i / 4) / _STEPS:.3f}") for i in range(5))
    plot = tag("div.plot", bars, tag("span.peak", counted(tallest, "row")), tag("div.spared"))
    return tag("div.histogram", plot, slider, tag("div.ticks", ticks))


def cluster_sizes(sizes: Mapping[int, int]) -> Html:
    rows = []
    for low, end in zip(_SIZE_BANDS, (*_SIZE_BANDS[1:], math.inf), strict=True):
        band = {size: count for size, count in sizes.items() if low <= size < end}
        if band:
            label = f"{low:,}" + ("+" if end == math.inf else f"–{end - 1:,}" if end > low + 1 else "")
            removed = sum((size - 1) * count for size, count in band.items())
            rows.append(([f"{label} rows", f"{sum(band.values()):,}", f"{removed:,}"], removed))
    return _bar_table(["Size", "Groups", "Removed"], rows)


def timings(seconds: Mapping[str, float]) -> Html:
    stages = {stage: time for stage, time in seconds.items() if stage != "total"}
    total = sum(stages.values())
    rows = [([stage, f"{time:,.2f}", percent(time, total)], time) for stage, time in stages.items()]
    return _bar_table(["Stage", "Seconds", "Share"], rows)


def _score_bar(start: int, end: int, count: int, tallest: int) -> Html:
    height = max(100 * count / tallest, 1.5 if count else 0)
    title = f"{start / _STEPS:.3f} to {end / _STEPS:.3f}: {counted(count, 'row')}"
    return tag("span.bar", style=f"flex-grow:{end - start};height:{height:.1f}%", title=title)


def _bar_table(header: list[str], rows: Sequence[tuple[list[str], float]]) -> Html:
    if not rows:
        return tag("p.none", "None.")
    longest = max(value for _, value in rows) or 1
    body = (
        tag(
            "tr",
            (tag("td", cell) for cell in cells),
            tag("td", tag("span.bar", style=f"width:{value / longest:.1%}")),
        )
        for cells, value in rows
    )
    return tag("table.bars", tag("tr", (tag("th", name) for name in [*header, ""])), body)
