"""Calibration of scores to the labels' scale, by local linear regression (Mueller and Thyagarajan 2016)."""

from dataclasses import dataclass

import numpy as np

KNOTS = 41
BANDWIDTH = 0.15
"""As a share of the range of the scores."""


@dataclass(frozen=True)
class ScoreMap:
    """The expected label, from 0 to 1, at each of some scores. It never falls."""

    scores: list[float]
    labels: list[float]

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray) -> "ScoreMap":
        knots = np.linspace(float(scores.min()), float(scores.max()), KNOTS)
        width = BANDWIDTH * (np.ptp(knots) or 1)
        fitted = [_local_line((scores - knot) / width, labels) for knot in knots]
        return cls(knots.round(6).tolist(), np.maximum.accumulate(np.clip(fitted, 0, 1)).round(4).tolist())

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(scores, self.scores, self.labels)


def _local_line(offsets: np.ndarray, labels: np.ndarray) -> float:
    root_weights = np.exp(-(offsets**2) / 4)
    terms = np.column_stack([root_weights, root_weights * offsets])
    return float(np.linalg.lstsq(terms, root_weights * labels)[0][0])
