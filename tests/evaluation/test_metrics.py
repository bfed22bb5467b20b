import math

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score

from sts_encoder.evaluation import (
    ScoreMap,
    agreement,
    average_precision,
    find_threshold,
    pearson,
    precision_recall,
    spearman,
)
from sts_encoder.evaluation.threshold import matches_needed


def tied_scores_and_labels(seed, count=300):
    random = np.random.default_rng(seed)
    scores = random.random(count).round(2).astype(np.float32)
    return scores, random.random(count) < scores**0.7


@pytest.mark.parametrize("seed", range(3))
def test_figures_equal_scipys_and_scikit_learns_despite_ties(seed):
    scores, labels = tied_scores_and_labels(seed)
    labels = labels.astype(float)
    assert pearson(scores, labels) == pytest.approx(stats.pearsonr(scores, labels).statistic)
    assert spearman(scores, labels) == pytest.approx(stats.spearmanr(scores, labels).statistic)
    assert average_precision(scores, labels) == pytest.approx(average_precision_score(labels, scores))


def test_the_error_is_on_the_labels_own_scale():
    assert agreement(np.array([0.0, 0.5]), np.array([0.25, 0.75]), (1, 5))["mse"] == 1


def test_undefined_figures_are_nan():
    assert math.isnan(pearson(np.ones(3), np.arange(3)))
    assert math.isnan(average_precision(np.ones(3), np.zeros(3)))
    precision, recall = precision_recall(np.zeros(2, bool), np.ones(2))
    assert math.isnan(precision)
    assert recall == 0


@pytest.mark.parametrize("seed", range(5))
def test_the_threshold_has_the_most_recall_of_all_that_reach_the_precision(seed):
    scores, labels = tied_scores_and_labels(seed)
    tried = [precision_recall(scores >= threshold, labels) for threshold in scores]
    found = find_threshold(scores, labels, 0.8)
    assert precision_recall(scores >= found.threshold, labels) == (found.precision, found.recall)
    assert found.precision >= 0.8
    assert found.recall == max(recall for precision, recall in tried if precision >= 0.8)


def test_a_short_threshold_still_parts_two_close_scores():
    found = find_threshold(np.array([0.7123456, 0.7123451]), np.array([True, False]), 0.9)
    assert 0.7123451 < found.threshold <= 0.7123456


def test_pairs_that_the_guard_stops_match_at_no_threshold():
    assert find_threshold(np.array([0.9, 0, 0, 0]), np.array([False, True, True, True]), 0.7) is None


def test_caution_needs_exactly_the_stated_number_of_matches():
    def cautious(count):
        return find_threshold(np.full(count, 0.9), np.ones(count, bool), 0.95, cautious=True)

    assert cautious(matches_needed(0.95)) is not None
    assert cautious(matches_needed(0.95) - 1) is None


def test_the_score_map_learns_a_bend_and_never_falls():
    scores = np.random.default_rng(0).random(400)
    mapped = ScoreMap.fit(scores, scores**2)
    assert np.abs(mapped(scores) - scores**2).max() < 0.03
    assert np.all(np.diff(ScoreMap.fit(scores, np.sin(9 * scores) ** 2).labels) >= 0)
