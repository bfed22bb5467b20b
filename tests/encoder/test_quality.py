"""Floors on the dev sets, a little under the shipped model's figures."""

from pathlib import Path

import pytest

from sts_encoder.evaluation import average_precision, guarded, read_pairs, spearman

FLOORS = {"sick": 0.78, "stsb": 0.82, "qqp": 0.7, "paws": 0.79, "abt-buy": 0.69, "dblp-acm": 0.98}


@pytest.mark.parametrize("name", FLOORS)
def test_dev_sets(encoder, data_dir, name):
    pairs = read_pairs(data_dir / "dev" / f"{name}.parquet")
    metric = average_precision if pairs.is_binary else spearman
    assert metric(encoder.score(pairs.a, pairs.b), pairs.labels) >= FLOORS[name]


def test_rewrites_merge_and_near_misses_do_not(encoder):
    cases = read_pairs(Path(__file__).parents[2] / "benchmarks" / "cases" / "dev.tsv")
    merged = guarded(encoder.score(cases.a, cases.b), cases) >= encoder.threshold
    assert merged[cases.labels == 1].mean() >= 0.75
    assert merged[cases.labels == 0].mean() <= 0.15
