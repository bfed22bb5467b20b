"""The threshold that gives a wanted precision, and how far the pairs can be trusted to show it."""

import itertools
import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from sts_encoder.evaluation.metrics import Curve, precision_curve

CONFIDENCE = 0.95
_Z = NormalDist().inv_cdf(CONFIDENCE)


@dataclass(frozen=True)
class OperatingPoint:
    threshold: float
    precision: float
    precision_at_least: float
    """With `CONFIDENCE`, for further pairs drawn like these."""
    recall: float
    matches: int


def find_threshold(
    scores: np.ndarray, duplicates: np.ndarray, precision: float, *, cautious: bool = False
) -> OperatingPoint | None:
    """The lowest threshold whose precision, or if `cautious` its lower bound, reaches `precision`.

    A pair that scores 0, as one stopped by the guard does, matches at no threshold.
    """
    curve = precision_curve(scores, duplicates)
    shown = _lower_bound(curve.hits, curve.matches) if cautious else curve.precision
    good = np.flatnonzero((shown >= precision) & (curve.thresholds > 0))
    if not len(good):
        return None
    # Lower thresholds that add only false matches are no gain.
    return _point(curve, int(np.searchsorted(curve.hits, curve.hits[good[-1]])))


def operating_points(scores: np.ndarray, duplicates: np.ndarray, count: int) -> list[OperatingPoint]:
    """Up to `count` points of the curve, spread evenly over recall."""
    curve = precision_curve(scores, duplicates)
    reachable = curve.hits[curve.thresholds > 0].max(initial=0)
    wanted = np.ceil(np.linspace(0, reachable, count + 1)[1:])
    return [_point(curve, place) for place in np.unique(np.searchsorted(curve.hits, wanted[wanted > 0]))]


def matches_needed(precision: float) -> int:
    """How many matches, all of them right, it takes to show `precision`."""
    return math.ceil(_Z**2 * precision / (1 - precision))


def _point(curve: Curve, place: int) -> OperatingPoint:
    below = curve.thresholds[place + 1] if place + 1 < len(curve.thresholds) else 0.0
    return OperatingPoint(
        _short_number(float(below), float(curve.thresholds[place])),
        float(curve.precision[place]),
        float(_lower_bound(curve.hits, curve.matches)[place]),
        float(curve.recall[place]),
        int(curve.matches[place]),
    )


def _lower_bound(hits: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """Wilson's one-sided bound on a share."""
    spread = _Z * np.sqrt(hits * (matches - hits) / matches + _Z**2 / 4)
    return (hits + _Z**2 / 2 - spread) / (matches + _Z**2)


def _short_number(above: float, at_most: float) -> float:
    """A threshold that is easy to type and still splits the same pairs."""
    candidates = (math.floor(at_most * 10**digits) / 10**digits for digits in itertools.count(3))
    return next(value for value in candidates if above < value <= at_most)
