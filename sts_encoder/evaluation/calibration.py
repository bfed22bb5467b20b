"""All that `sts calibrate` reports."""

from dataclasses import dataclass

import numpy as np

from sts_encoder.encoder import Encoder
from sts_encoder.errors import InputError
from sts_encoder.evaluation.pairs import Pairs
from sts_encoder.evaluation.scoring import Scorer, strengths, text_pairs
from sts_encoder.evaluation.threshold import OperatingPoint, find_threshold, matches_needed, operating_points
from sts_encoder.match.meaning import Meaning, default_threshold
from sts_encoder.match.wording import Wording
from sts_encoder.progress import Progress
from sts_encoder.text.normalise import normalise

CURVE_POINTS = 12
WARNING_SAMPLE = 2000


@dataclass(frozen=True)
class Calibration:
    """A point is None where no threshold reaches the precision."""

    pairs: int
    duplicates: int
    precision: float
    guard: bool
    best: OperatingPoint | None
    cautious: OperatingPoint | None
    with_guard_switched: OperatingPoint | None
    too_few_pairs: bool
    matches_needed: int
    curve: list[OperatingPoint]
    setting: str = "threshold"
    """The flag that the points' `threshold` is for."""
    candidate_threshold: float | None = None


def calibrate(
    encoder: Encoder,
    pairs: Pairs,
    precision: float,
    *,
    guard: bool = True,
    match: str = "wording",
    threshold: float | None = None,
    judge: str | None = None,
    progress: Progress | None = None,
) -> Calibration:
    """The `--threshold` for a precision or, with `match="meaning"`, the `--confidence` at `threshold`."""
    if match not in ("wording", "meaning"):
        raise InputError(f"--match is {match!r}: only wording and meaning can be calibrated")
    if match != "meaning" and (threshold is not None or judge is not None):
        raise InputError("--threshold and --judge go with --match meaning, which calibrates --confidence")
    if threshold is not None and not 0 < threshold <= 1:
        raise InputError(f"--threshold is {threshold}: give a number above 0 and at most 1")
    if not 0 < precision < 1:
        raise InputError(f"--precision is {precision}: give a share between 0 and 1, such as 0.95")
    duplicates = pairs.duplicates()
    positives = int(duplicates.sum())
    if positives in (0, len(pairs)):
        missing = "distinct" if positives else "duplicate"
        raise InputError(f"{pairs.name} has no {missing} pairs, too few to calibrate on: label both kinds")
    plain = Scorer(encoder).score(pairs)
    if match == "meaning":
        threshold = threshold or default_threshold(judge)
        guarded, unguarded = _confidences(encoder, pairs, plain, threshold, judge, progress or Progress())
    else:
        guarded, unguarded = strengths(Wording(encoder, 0.0), pairs, plain), plain
    scores, switched = (guarded, unguarded) if guard else (unguarded, guarded)
    best = find_threshold(scores, duplicates, precision)
    needed = matches_needed(precision)
    curve = {*operating_points(scores, duplicates, CURVE_POINTS), *([best] if best else [])}
    return Calibration(
        pairs=len(pairs),
        duplicates=positives,
        precision=precision,
        guard=guard,
        best=best,
        cautious=find_threshold(scores, duplicates, precision, cautious=True),
        with_guard_switched=find_threshold(switched, duplicates, precision),
        too_few_pairs=min(best.matches if best else positives, len(pairs) - positives) < needed,
        matches_needed=needed,
        curve=sorted(curve, key=lambda point: -point.threshold),
        setting="confidence" if match == "meaning" else "threshold",
        candidate_threshold=threshold,
    )


def _confidences(
    encoder: Encoder,
    pairs: Pairs,
    scores: np.ndarray,
    threshold: float,
    judge: str | None,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """With the guard and without."""
    guarded, unguarded = (Meaning(encoder, 0.0, judge, guard, threshold) for guard in (True, False))
    for warning in guarded.warnings(normalise(pairs.a[:WARNING_SAMPLE])):
        progress.warn(warning)
    unguarded.prepare([text_pairs(pairs, scores, np.flatnonzero(scores >= threshold))], progress)
    return strengths(guarded, pairs, scores, threshold), strengths(unguarded, pairs, scores, threshold)
