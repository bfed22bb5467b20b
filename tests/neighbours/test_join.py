import numpy as np
import pytest

from sts_encoder import neighbours as nb
from sts_encoder.native.kernel import runnable_variants
from sts_encoder.neighbours import cells, join, layout, recall
from sts_encoder.neighbours.pairs import radius_of, score_of


@pytest.fixture(params=runnable_variants())
def build(request, monkeypatch):
    monkeypatch.setenv("STS_KERNEL", request.param)


@pytest.fixture
def small_cells(monkeypatch):
    """Brings out, on a few thousand rows, what happens on millions."""
    monkeypatch.setattr(layout, "SMALL_PARTITION", 200)
    monkeypatch.setattr(cells, "CELL_ROWS", 16)
    monkeypatch.setattr(join, "PASS_VISITS", 10_000)


def make_rows(vectors, keys=0, seed=0):
    keys = np.broadcast_to(keys, len(vectors)).astype(np.uint64)
    hashes = np.random.default_rng(seed).integers(0, 2**64, len(vectors), np.uint64)
    return nb.Rows(vectors.astype(np.float16), keys, hashes)


def clumps(count, dimensions=48, noise=0.3, seed=0, size=3):
    """Unrelated rows lie about 2.3 apart, and rows of a clump up to `noise` times that."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(count // size + 1, dimensions))[rng.integers(0, count // size + 1, count)]
    return (centres + rng.normal(size=centres.shape) * rng.uniform(0, noise, (count, 1))) * 2 / dimensions


def all_scores(left, right):
    """Every score under equal keys, and -1 elsewhere."""
    a, b = np.indices((len(left), len(right))).reshape(2, -1)
    scores = nb.pair_scores(left.vectors, a, right.vectors, b).reshape(len(left), len(right))
    return np.where(left.keys[:, None] == right.keys, scores.astype(np.float64), -1)


def true_pairs(rows, threshold):
    return set(zip(*np.nonzero(np.triu(all_scores(rows, rows) >= threshold, 1)), strict=True))


def as_set(pairs):
    return set(zip(pairs.a, pairs.b, strict=True))


@pytest.mark.parametrize("dimensions", [1, 7, 32, 50, 320, 601])
def test_scores_are_exp_of_minus_l1(build, dimensions):
    vectors = clumps(40, dimensions).astype(np.float16)
    vectors[0, 0] = 6e-8  # subnormal
    a, b = np.arange(40), np.arange(40)[::-1]
    expected = np.exp(-np.abs(vectors[a].astype(np.float64) - vectors[b]).sum(axis=1))
    np.testing.assert_allclose(nb.pair_scores(vectors, a, vectors, b), expected, rtol=2e-6)


def test_scores_refuse_rows_that_do_not_exist():
    vectors = np.zeros((3, 8), np.float16)
    with pytest.raises(IndexError):
        nb.pair_scores(vectors, np.array([3]), vectors, np.array([0]))


@pytest.mark.parametrize("threshold", [1e-9, 0.1, 0.5, 0.7, 0.999999, 1.0])
def test_the_radius_is_the_last_distance_that_meets_the_threshold(threshold):
    radius = np.float32(radius_of(threshold))
    inside, outside = score_of(np.array([radius, np.nextafter(radius, np.float32("inf"))])).tolist()
    assert inside >= threshold > outside


@pytest.mark.parametrize("seed", range(12))
def test_brute_force_misses_nothing_at_any_scale(build, seed):
    rng = np.random.default_rng(seed)
    dimensions = int(rng.choice([3, 50, 64, 200]))
    vectors = clumps(300, dimensions, seed=seed) * rng.choice([0.01, 1, 10])
    vectors *= rng.lognormal(0, rng.choice([0, 1.5]), dimensions)
    vectors += rng.choice([0, 0.5])
    vectors[:3] *= 40  # far outside any grid
    vectors[3:6] = vectors[:3]
    rows = make_rows(vectors, rng.integers(0, rng.choice([1, 3, 100]), 300))
    scores = all_scores(rows, rows)
    # A threshold that is some pair's own score puts that pair on the very edge.
    for threshold in (1.0, np.sort(scores[scores > 0])[-500:][0]):
        found = nb.self_join(rows, threshold, exact=True)
        assert as_set(found.pairs) == true_pairs(rows, threshold)
        assert (found.pairs.score == scores[found.pairs.a, found.pairs.b]).all()


@pytest.mark.parametrize("dimensions", [70, 320, 601])
def test_folded_codes_miss_no_pair_whose_differences_all_add_up(build, dimensions):
    """Near pairs among far rows make the scan fold, and a difference of one sign survives that whole."""
    rng = np.random.default_rng(dimensions)
    far = rng.normal(size=(200, dimensions)) * 2 / dimensions
    rows = make_rows(np.vstack([far, far + rng.uniform(0.98, 1.02, (200, 1)) * 0.3 / dimensions]))
    expected = true_pairs(rows, np.exp(-0.3))
    assert 50 < len(expected) < 150
    assert as_set(nb.self_join(rows, np.exp(-0.3), exact=True).pairs) == expected
    assert len(nb.exact_nearest(rows, rows, np.exp(-0.3), 2)) == 400 + 2 * len(expected)


@pytest.mark.parametrize("probes", [1, 8, 13, 40])
def test_every_build_routes_alike(small_cells, monkeypatch, probes):
    rows, routes = make_rows(clumps(1500, 70)), set()
    for name in runnable_variants():
        monkeypatch.setenv("STS_KERNEL", name)
        routes.add(nb.Cells.fit(rows).route(rows.vectors, probes).tobytes())
    assert len(routes) == 1


@pytest.mark.parametrize("count", [0, 1, 2])
def test_tiny_inputs(count):
    rows = make_rows(np.ones((count, 8)))
    found = nb.self_join(rows, 0.5)
    assert (len(found.pairs), found.plan.recall, found.plan.probes) == (count // 2, None, 0)
    assert len(nb.cross_join(rows, rows, 0.5).pairs) == count
    assert len(nb.cross_join(make_rows(np.ones((3, 8))), rows, 0.5).pairs) == (3 if count else 0)
    assert len(nb.sample_matches(rows, 0.5)) == count // 2 * 2


@pytest.mark.parametrize(("noise", "threshold", "wide"), [(0.1, 0.75, False), (0.8, 0.22, True)])
def test_the_reported_recall_is_the_real_one(small_cells, noise, threshold, wide, monkeypatch):
    monkeypatch.setattr(recall, "ROUND_ENDS", (2000,))
    rows = make_rows(clumps(2000, noise=noise), np.arange(2000) // 1900)
    found, expected = nb.self_join(rows, threshold), true_pairs(rows, threshold)
    assert as_set(found.pairs) <= expected
    # Here the sample is every row, and sees each pair from both ends.
    assert found.plan.recall_pairs == 2 * len(expected)
    assert found.plan.recall == pytest.approx(len(found.pairs) / len(expected))
    assert found.plan.recall >= 0.995
    assert (found.plan.probes > cells.NEAR_PROBES) == wide


def test_order_threads_and_build_do_not_change_the_answer(small_cells, monkeypatch):
    rows = make_rows(clumps(3000, noise=0.8))
    order = np.random.default_rng(1).permutation(len(rows))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    first = nb.self_join(rows, 0.22)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setenv("STS_KERNEL", "portable")
    second = nb.self_join(rows.take(order), 0.22)
    restored = nb.Pairs(order[second.pairs.a], order[second.pairs.b], second.pairs.score).undirected()
    assert first.plan == second.plan and first.plan.recall < 1
    assert as_set(restored) == as_set(first.pairs)
    assert (restored.score == first.pairs.score).all()


@pytest.mark.parametrize("steps", [recall.PROBE_STEPS, (40,)])
def test_the_stages_in_batches_give_the_same_join(small_cells, monkeypatch, steps):
    monkeypatch.setattr(recall, "MATCH_LIMIT", 200)
    monkeypatch.setattr(recall, "PROBE_STEPS", steps)
    vectors = np.vstack([clumps(2000, noise=0.6), clumps(400, noise=0.6, size=1000, seed=1)])
    rows = make_rows(vectors, np.arange(2400) < 150)
    whole = nb.self_join(rows, 0.3)

    fitted = nb.Layout.fit(rows)
    sample = rows.take(nb.lowest_hashes(rows, nb.sample_size(2400, 2400)))
    batches = np.array_split(np.arange(2400), 7)
    plan = nb.choose_plan(sum(nb.tally_matches(sample, rows.take(b), fitted, 0.3) for b in batches), 2400)
    routes = fitted.route(rows.vectors, rows.keys, plan.probes)
    visitors, labels = nb.visits(rows.keys, routes)
    homes = nb.bucket_labels(rows.keys, routes[:, 0])
    counts, parts = np.zeros(2400), []
    for shard in range(5):
        here, seen = labels % 5 == shard, np.zeros(2400, np.int32)
        buckets = nb.Buckets.group(
            rows.vectors, np.flatnonzero(homes % 5 == shard), homes[homes % 5 == shard]
        )
        parts.append(buckets.within(rows.vectors, visitors[here], labels[here], 0.3, plan.limit, seen))
        counts += seen
    pairs = nb.Pairs.concat(parts)

    assert plan == whole.plan and len(whole.dense) > 100
    assert np.flatnonzero(counts > plan.limit).tolist() == whole.dense.tolist()
    assert as_set(pairs.take(counts[pairs.a] <= plan.limit).undirected()) == as_set(whole.pairs)


@pytest.mark.parametrize(
    ("matched_share", "probes", "rounds"),
    [
        (1, 8, [512]),
        (0.1, 8, [512, 1536, 2048]),
        (0.1, 2, [512, 1536]),
        (0.02, 2, [512, 1536, 2048]),
        (0, 2, [512, 1536, 2048, 904]),
    ],
)
def test_the_sample_grows_until_it_has_enough_pairs_or_is_sure(matched_share, probes, rounds):
    rows, asked = make_rows(np.zeros((5000, 1))), []

    def tally(sample):
        asked.append(len(sample))
        counts = np.zeros((len(sample), len(recall.PROBE_STEPS) + 1), int)
        counts[: int(matched_share * len(sample)), recall.PROBE_STEPS.index(probes)] = 2
        return counts

    recall.tally_sample(rows, len(rows), tally)
    assert asked == rounds


@pytest.mark.parametrize(("late_pairs", "probes"), [(0, 4), (1, 8)])
def test_one_pair_that_needs_more_than_two_probes_rules_out_four(late_pairs, probes):
    tally = np.zeros((2048, len(recall.PROBE_STEPS) + 1), int)
    tally[-200:, 0], tally[0, 1] = 1, late_pairs
    assert recall.choose_plan(tally, 10**6).probes == probes


def test_brute_force_takes_over_where_cells_cannot_reach_the_target(small_cells, monkeypatch):
    monkeypatch.setattr(recall, "PROBE_STEPS", (8,))
    rows = make_rows(clumps(1500, size=1, noise=1))
    found = nb.self_join(rows, 0.14)
    assert (found.plan.probes, found.plan.recall) == (0, 1)
    assert as_set(found.pairs) == true_pairs(rows, 0.14)


@pytest.mark.parametrize("k", [1, 5])
def test_exact_cross_join_ranks_like_the_oracle(build, k):
    vectors = clumps(700, size=8)
    vectors[650:] = vectors[600:650]  # ties
    rows = make_rows(vectors, np.arange(700) % 2)
    queries, base = rows.take(slice(200)), rows.take(slice(200, None))
    scores = all_scores(queries, base)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    expected = [(a, b) for a in range(200) for b in best[a] if scores[a, b] >= 0.5]
    pairs = nb.cross_join(queries, base, 0.5, exact=True, k=k).pairs
    assert list(zip(pairs.a, pairs.b, strict=True)) == expected


def test_cross_join_through_stored_cells(small_cells):
    rows = make_rows(clumps(3000), np.arange(3000) % 20 == 0)
    queries, base = rows.take(slice(600)), rows.take(slice(600, None))
    stored = nb.Cells(**nb.Cells.fit(base).arrays())
    found = nb.cross_join(queries, base, 0.5, cells=stored, base_homes=stored.route(base.vectors, 1)[:, 0])
    expected = as_set(nb.cross_join(queries, base, 0.5, exact=True).pairs)
    assert found.plan.probes > 0
    assert len(as_set(found.pairs) & expected) / len(expected) == pytest.approx(found.plan.recall)
    assert found.plan.recall >= 0.995


def test_sampled_matches_are_the_best_other_rows():
    rows = make_rows(clumps(400, size=10))
    scores = all_scores(rows, rows)
    np.fill_diagonal(scores, -1)
    pairs = nb.sample_matches(rows, 0.4, queries=30, k=3)
    for row in nb.lowest_hashes(rows, 30):
        best = np.sort(scores[row])[::-1][:3]
        assert pairs.score[pairs.a == row].tolist() == best[best >= 0.4].tolist()


def test_a_wider_route_extends_a_narrower_one(small_cells):
    rows = make_rows(clumps(2000))
    fitted = nb.Cells.fit(rows)
    widest = fitted.route(rows.vectors[:50], len(fitted) + 5)
    assert (np.sort(widest[:, : len(fitted)]) == np.arange(len(fitted))).all()
    assert (widest[:, len(fitted) :] == -1).all()
    for probes in (1, 8, 9, 30):
        assert (fitted.route(rows.vectors[:50], probes) == widest[:, :probes]).all()


def test_a_tight_group_is_spread_over_many_cells():
    rows = make_rows(np.vstack([clumps(10_000), clumps(20_000, noise=0.2, size=10**6, seed=1)]))
    homes = nb.Cells.fit(rows).route(rows.vectors, 1)
    assert np.bincount(homes[:, 0]).max() < 10 * cells.CELL_ROWS


def test_identical_vectors_train_cells_and_are_dense():
    found = nb.self_join(make_rows(np.ones((9000, 16))), 1.0)
    assert (len(found.pairs), len(found.dense)) == (0, 9000)


def test_damaged_cells_are_refused():
    arrays = nb.Cells.fit(make_rows(clumps(100))).arrays()
    with pytest.raises(ValueError, match="do not describe cells"):
        nb.Cells(**{**arrays, "starts": arrays["starts"] * 2})


def keepers(count, pairs, rank):
    """Each row's keeper under keeper linkage."""
    scores = np.zeros((count, count))
    scores[pairs.a, pairs.b] = scores[pairs.b, pairs.a] = pairs.score
    kept, keeper = [], np.arange(count)
    for row in np.argsort(rank):
        if scores[row, kept].any():
            keeper[row] = kept[scores[row, kept].argmax()]
        else:
            kept.append(row)
    return keeper.tolist()


def components(count, pairs):
    labels = np.arange(count)
    while (labels[pairs.a] != labels[pairs.b]).any():
        np.minimum.at(labels, pairs.a, labels[pairs.b])
        np.minimum.at(labels, pairs.b, labels[pairs.a])
    return labels.tolist()


@pytest.mark.parametrize("seed", range(8))
def test_deciding_pairs_give_the_clusters_of_all_pairs(build, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    vectors = clumps(800, int(rng.choice([2, 4, 40])), noise=0.5, size=60, seed=seed)
    vectors[:40] = vectors[40:80]
    rows, rank = make_rows(vectors, rng.integers(0, 2, 800)), rng.permutation(800)
    threshold = 0.75 if vectors.shape[1] < 40 else 0.5
    every = nb.self_join(rows, threshold, exact=True).pairs
    monkeypatch.setattr(recall, "MATCH_LIMIT", 6)
    monkeypatch.setattr(recall, "THINNED_MATCH_LIMIT", 6)
    thin = nb.self_join(rows, threshold, exact=True)
    assert 50 < len(thin.dense) < 790

    deciding = nb.keeper_pairs(rows, thin.dense, thin.pairs, rank, threshold)
    spanning = nb.spanning_pairs(rows, thin.dense, threshold)
    assert as_set(deciding) | as_set(spanning) <= as_set(every)
    assert max(len(deciding), len(spanning)) < len(thin.dense)
    assert keepers(800, nb.Pairs.concat([thin.pairs, deciding]), rank) == keepers(800, every, rank)
    assert components(800, nb.Pairs.concat([thin.pairs, spanning])) == components(800, every)


def test_the_plan_does_not_depend_on_how_the_rows_are_batched():
    vectors = np.random.default_rng(0).normal(size=(21_000, 16))
    vectors[::10] = vectors[0]
    rows, whole = make_rows(vectors), nb.Layout.brute_force()
    sample = rows.take(nb.lowest_hashes(rows, 2048))

    def plan(count):
        batches = map(rows.take, np.array_split(np.arange(len(rows)), count))
        return nb.choose_plan(sum(nb.tally_matches(sample, each, whole, 0.72) for each in batches), len(rows))

    assert plan(1) == plan(2)
