"""A model's quality on labelled pairs, and the threshold that gives a wanted precision."""

from sts_encoder.evaluation.metrics import (
    average_precision,
    mean_squared_error,
    pearson,
    precision_curve,
    precision_recall,
    spearman,
)

__all__ = [
    "average_precision",
    "mean_squared_error",
    "pearson",
    "precision_curve",
    "precision_recall",
    "spearman",
]
