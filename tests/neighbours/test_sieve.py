import numpy as np
import pytest

from sts_encoder import neighbours as nb
from sts_encoder.native.kernel import runnable_variants
from sts_encoder.neighbours.sieve import Sieve, as_vectors
from tests.neighbours.test_join import build, clumps, make_rows, true_pairs  # noqa: F401


def passing(sieve, rows, limit=2048):
    codes, every = as_vectors(sieve.codes(rows.vectors)), np.arange(len(rows))
    buckets = nb.Buckets.group(codes, every, rows.keys)
    return [set(each) for each in sieve.sift(buckets, buckets.vectors, every, rows.keys, limit)]


@pytest.mark.parametrize("dimensions", [1, 50, 320, 601])
@pytest.mark.parametrize("threshold", [0.01, 0.72, 0.95, 1])
def test_no_match_is_lost_whatever_the_sample(build, dimensions, threshold):  # noqa: F811
    vectors = clumps(150, dimensions)
    rows = make_rows(np.concatenate([vectors, vectors[:5], 100 * vectors[[5, 5]]]))
    matched = {row for pair in true_pairs(rows, threshold) for row in pair}
    for sample in (rows.vectors[:150], rows.vectors[:1], rows.vectors / 1000, rows.vectors + 50):
        queries, homes = passing(Sieve.fit(sample, threshold), rows)
        assert matched and matched <= queries & homes


def test_pairs_at_the_very_threshold_pass(build):  # noqa: F811
    # A shift in one direction loses nothing to folding.
    vectors = clumps(200, 320, size=1, noise=1)
    rows, every = make_rows(np.concatenate([vectors, vectors + 0.001]), np.arange(400) % 200), np.arange(200)
    threshold = nb.pair_scores(rows.vectors, every, rows.vectors, every + 200).min()
    assert passing(Sieve.fit(rows.vectors, threshold), rows)[0] == set(range(400))


def test_codes_are_short_and_stop_most_rows():
    vectors = np.random.default_rng(0).normal(0, 0.004, (600, 320))  # as the default model's
    rows = make_rows(np.concatenate([vectors, vectors[:1] + 0.001]))
    sieve = Sieve.fit(rows.vectors, 0.72)
    assert sieve.width == 160 and passing(sieve, rows) == [{0, 600}] * 2


def test_a_query_past_the_limit_passes_with_all_that_it_visits():
    vectors = clumps(60, size=1, noise=1)
    vectors[:10] = vectors[0]
    rows = make_rows(vectors, np.arange(60) // 30)
    assert passing(Sieve.fit(rows.vectors, 1), rows, limit=4) == [set(range(10)), set(range(30))]


def test_every_build_writes_the_same_codes(monkeypatch):
    vectors, codes = clumps(100, 300), set()
    for variant in runnable_variants():
        monkeypatch.setenv("STS_KERNEL", variant)
        codes.add(Sieve.fit(vectors, 0.8).codes(vectors).tobytes())
    assert len(codes) == 1
