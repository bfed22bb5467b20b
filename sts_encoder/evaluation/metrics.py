"""How well scores agree with labels. A figure that the pairs leave undefined is NaN."""

import math
from dataclasses import dataclass

import numpy as np


def pearson(scores: np.ndarray, labels: np.ndarray) -> float:
    if len(scores) < 2 or np.ptp(scores) == 0 or np.ptp(labels) == 0:
        return math.nan
    return float(np.corrcoef(scores, labels)[0, 1])


def spearman(scores: np.ndarray, labels: np.ndarray) -> float:
    return pearson(_ranks(scores), _ranks(labels))


def mean_squared_error(scores: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean((np.asarray(scores, np.float64) - labels) ** 2))


def agreement(scores: np.ndarray, labels: np.ndarray, scale: tuple[float, float]) -> dict[str, float]:
    """The SemEval figures for scores and labels from 0 to 1. The error is in the units of `scale`."""
    return {
        "pearson": pearson(scores, labels),
        "spearman": spearman(scores, labels),
        "mse": mean_squared_error(scores, labels) * (scale[1] - scale[0]) ** 2,
    }


def average_precision(scores: np.ndarray, labels: np.ndarray) -> float:
    """The precision at each distinct score, weighted by the recall gained there. Labels are 0 or 1."""
    curve = precision_curve(scores, labels)
    if curve.positives == 0:
        return math.nan
    return float(np.sum(curve.precision * np.diff(curve.recall, prepend=0.0)))


def precision_recall(matched: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Of the pairs that a boolean mask, such as `scores >= threshold`, calls duplicates."""
    hits = np.count_nonzero(labels[matched])
    return _share(hits, np.count_nonzero(matched)), _share(hits, np.count_nonzero(labels))


@dataclass(frozen=True)
class Curve:
    """At each distinct score, from the highest down: the pairs that reach it, and the true ones of those."""

    thresholds: np.ndarray
    matches: np.ndarray
    hits: np.ndarray
    positives: int

    @property
    def precision(self) -> np.ndarray:
        return self.hits / self.matches

    @property
    def recall(self) -> np.ndarray:
        return self.hits / self.positives


def precision_curve(scores: np.ndarray, labels: np.ndarray) -> Curve:
    thresholds, place, counts = np.unique(scores, return_inverse=True, return_counts=True)
    hits = np.bincount(place[labels != 0], minlength=len(thresholds))
    return Curve(thresholds[::-1], np.cumsum(counts[::-1]), np.cumsum(hits[::-1]), int(hits.sum()))


def _ranks(values: np.ndarray) -> np.ndarray:
    """Ties share their mean rank."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[place]


def _share(part: int | np.integer, whole: int | np.integer) -> float:
    return float(part / whole) if whole else math.nan
