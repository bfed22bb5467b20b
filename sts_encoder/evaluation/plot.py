"""A corpus's vectors in two dimensions, by principal components."""

import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sts_encoder.io import Corpus
from sts_encoder.progress import Progress, printable
from sts_encoder.text.normalise import hash_texts, normalise

MOST_GROUPS = 9
MOST_CAPTIONS = 40
# matplotlib's own cycle, without the grey that stands for the remaining groups.
COLOURS = [f"C{number}" for number in range(10) if number != 7]


def sample_rows(corpus: Corpus, count: int) -> tuple[np.ndarray, int]:
    """Rows of up to `count` distinct, non-blank texts, chosen by content, and how many there were in all."""
    parts = [np.zeros(0, np.uint64), *(hash_texts(normalise(texts)) for texts in corpus.texts())]
    hashes, rows = np.unique(np.concatenate(parts), return_index=True)
    rows = rows[hashes != hash_texts(pa.array([""]))[0]]
    return np.sort(rows[:count]), len(rows)


def principal_plane(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's two coordinates, and the share of the variance that each axis holds."""
    centred = np.pad(vectors - vectors.mean(axis=0, dtype=np.float64), ((0, 0), (0, 1)))
    variances, axes = np.linalg.eigh(centred.T @ centred)
    return centred @ axes[:, :-3:-1], variances[:-3:-1].clip(0) / (variances.sum() or 1)


def draw(
    path: Path,
    vectors: np.ndarray,
    texts: Sequence[str],
    groups: Sequence[str] | None,
    title: str,
    progress: Progress,
) -> None:
    points, shares = principal_plane(vectors)
    # Users' dollar signs are text, not formulas.
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = Figure(figsize=(11, 7.5), layout="constrained")
        axes = figure.subplots()
        axes.set_title(printable(title))
        axes.set_xlabel(f"first principal component ({shares[0]:.0%} of the variance)")
        axes.set_ylabel(f"second principal component ({shares[1]:.0%})")
        _scatter(axes, points, groups)
        if len(points) <= MOST_CAPTIONS:
            _caption(axes, points, texts)
        figure.savefig(path, dpi=130)
    if any("missing from" in str(warning.message) for warning in caught):
        progress.warn(
            "matplotlib's font lacks some characters, which show as boxes: set font.family in matplotlibrc"
        )


def _scatter(axes: Axes, points: np.ndarray, groups: Sequence[str] | None) -> None:
    size = float(np.clip(20_000 / len(points), 5, 40))
    if groups is None:
        axes.scatter(points[:, 0], points[:, 1], s=size, alpha=0.6, linewidths=0)
        return
    names, counts = np.array(groups, object), Counter(groups)
    largest = [name for name, _ in counts.most_common(MOST_GROUPS)]
    layers = [
        (names == name, colour, printable(name, 40)) for name, colour in zip(largest, COLOURS, strict=False)
    ]
    if len(counts) > len(largest):
        layers.append((~np.isin(names, largest), "0.85", f"{len(counts) - len(largest):,} more"))
    marks = [
        axes.scatter(
            points[chosen, 0], points[chosen, 1], size, colour, linewidths=0, zorder=2 - place / len(layers)
        )
        for place, (chosen, colour, _) in enumerate(layers)
    ]
    labels = [label for _, _, label in layers]
    axes.legend(marks, labels, loc="upper left", bbox_to_anchor=(1, 1), markerscale=(40 / size) ** 0.5)


def _caption(axes: Axes, points: np.ndarray, texts: Sequence[str]) -> None:
    for (x, y), text in zip(points, texts, strict=True):
        side = "right" if x > 0 else "left"
        axes.annotate(printable(text, 50), (x, y), (0, 5), textcoords="offset points", ha=side, fontsize=8)
