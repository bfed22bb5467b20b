"""A model's quality on labelled pairs, and the threshold that gives a wanted precision."""

from sts_encoder.evaluation.calibration import calibrate
from sts_encoder.evaluation.layouts import PairColumns
from sts_encoder.evaluation.metrics import (
    agreement,
    average_precision,
    mean_squared_error,
    pearson,
    precision_curve,
    precision_recall,
    spearman,
)
from sts_encoder.evaluation.pairs import Pairs, read_pairs
from sts_encoder.evaluation.score_map import ScoreMap
from sts_encoder.evaluation.scoring import Scorer, evaluate, guarded
from sts_encoder.evaluation.threshold import find_threshold

__all__ = [
    "PairColumns",
    "Pairs",
    "ScoreMap",
    "Scorer",
    "agreement",
    "average_precision",
    "calibrate",
    "evaluate",
    "find_threshold",
    "guarded",
    "mean_squared_error",
    "pearson",
    "precision_curve",
    "precision_recall",
    "read_pairs",
    "spearman",
]
