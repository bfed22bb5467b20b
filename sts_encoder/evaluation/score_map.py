"""Calibration of scores to the labels' scale, by local linear regression (Mueller and Thyagarajan 2016)."""

from dataclasses import dataclass

import numpy as np

KNOTS = 41
BANDWIDTH = 0.15


@dataclass(frozen=True)
class ScoreMap:
    """The expected label, from 0 to 1, at evenly spaced scores from 0 to 1. It never falls."""

    labels: tuple[float, ...]

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray) -> "ScoreMap":
        fitted = [_local_line(scores - knot, labels) for knot in np.linspace(0, 1, KNOTS)]
        return cls(tuple(np.maximum.accumulate(np.clip(fitted, 0, 1)).round(4).tolist()))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(scores, np.linspace(0, 1, len(self.labels)), self.labels)


def _local_line(offsets: np.ndarray, labels: np.ndarray) -> float:
    root_weights = np.exp(-((offsets / BANDWIDTH) ** 2) / 4)
    terms = np.column_stack([root_weights, root_weights * offsets])
    return float(np.linalg.lstsq(terms, root_weights * labels)[0][0])
