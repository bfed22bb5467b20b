"""All that `sts calibrate` reports."""

from dataclasses import dataclass

from sts_encoder.encoder import Encoder
from sts_encoder.errors import InputError
from sts_encoder.evaluation.pairs import Pairs
from sts_encoder.evaluation.scoring import Scorer, guarded
from sts_encoder.evaluation.threshold import OperatingPoint, find_threshold, matches_needed, operating_points

CURVE_POINTS = 12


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


def calibrate(encoder: Encoder, pairs: Pairs, precision: float, *, guard: bool = True) -> Calibration:
    if not 0 < precision < 1:
        raise InputError(f"--precision is {precision}: give a share between 0 and 1, such as 0.95")
    duplicates = pairs.duplicates()
    positives = int(duplicates.sum())
    if positives in (0, len(pairs)):
        missing = "distinct" if positives else "duplicate"
        raise InputError(f"{pairs.name} has no {missing} pairs, too few to calibrate on: label both kinds")
    plain = Scorer(encoder).score(pairs)
    scores, switched = (guarded(plain, pairs), plain) if guard else (plain, guarded(plain, pairs))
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
    )
