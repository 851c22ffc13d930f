from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hdbscan import HDBSCAN
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics import adjusted_rand_score

from odpipeline.clustering import boruvka
from odpipeline.clustering.discovery import cut, discover, spanning_tree
from odpipeline.clustering.runtime import read_only
from odpipeline.clustering.workers import Workers


def package(x, size, samples, epsilon, **options):
    settings = {"min_samples": samples, "cluster_selection_epsilon": epsilon, "core_dist_n_jobs": 1}
    return HDBSCAN(size, approx_min_span_tree=False, **settings, **options).fit(x)


def brute_force_heights(x, min_samples):
    distances = cdist(x, x)
    core = np.sort(distances, axis=1)[:, min(min_samples, len(x) - 1)]
    reach = np.maximum(distances, np.maximum.outer(core, core))
    return linkage(squareform(reach, checks=False), "single")[:, 2]


@pytest.mark.parametrize("min_samples", [1, 5, 40])
def test_every_edge_of_the_tree_equals_brute_force(awkward, min_samples):
    x = awkward(900)
    tree = spanning_tree(x, min_samples)
    repeats = np.bincount(tree.point_of_row)
    core, reach = np.split(tree.dendrogram.heights, [len(repeats)])
    expected = brute_force_heights(x, min_samples)
    np.testing.assert_allclose(np.sort(np.r_[reach, np.repeat(core, repeats - 1)]), expected, rtol=1e-13)
    assert tree.weight == pytest.approx(expected.sum(), rel=1e-12, abs=0)


@pytest.mark.parametrize("noise", [1e-7, 1e-12])
def test_nearly_equal_rows_are_told_apart_by_the_screen(rng, monkeypatch, noise):
    """Rows that pass the screen together are compared pair by pair, so that the time grows with their square."""
    trees, search = [], boruvka.neighbourhoods
    monkeypatch.setattr(boruvka, "neighbourhoods", lambda tree, *given: trees.append(tree) or search(tree, *given))
    x = rng.normal(size=(3, 4))[rng.integers(3, size=2000)] + rng.normal(0, noise, (2000, 4))
    assert discover(x).tree_weight == pytest.approx(brute_force_heights(x, 16).sum(), rel=1e-13)
    assert (trees[0].points.dtype, boruvka.blurred_points(trees[0])) == (np.float64, 0)
    discover(rng.normal(size=(2000, 4)))
    assert trees[1].points.dtype == np.float32


def test_one_vast_outlier_does_not_let_every_row_pass_the_screen(rng):
    x = np.r_[rng.normal(size=(2000, 3)), [[1e60, 0, 0]]]
    with Workers() as workers:
        tree, slack = boruvka._searchable(read_only(x), workers)
    assert slack.max() / tree.projection.scale < 1e-6


def test_rows_that_differ_along_an_axis_that_the_screen_drops_are_exact(rng, monkeypatch):
    """The screen takes such rows for near neighbours, so its first limit is too low."""
    flat = np.c_[rng.normal(size=(900, 2)), np.zeros(900)]
    monkeypatch.setattr(boruvka, "projection_of", lambda _, fitted=boruvka.projection_of: fitted(flat))
    x = flat + [0, 0, 1] * rng.normal(size=(900, 1))
    assert discover(x).tree_weight == pytest.approx(brute_force_heights(x, 16).sum(), rel=1e-13)


@pytest.mark.parametrize("jitter", [1e-3, 1e-5, 1e-7])
@pytest.mark.parametrize("min_samples", [2, 6, 16])
def test_neighbours_that_the_screen_cannot_order_are_exact(rng, monkeypatch, jitter, min_samples):
    """On a shaken lattice, many neighbours of a point agree in distance to four digits or more."""
    found, search = [], boruvka.neighbourhoods
    monkeypatch.setattr(
        boruvka, "neighbourhoods", lambda *given: found.append((given[1], search(*given))) or found[0][1]
    )
    discover(np.indices((30, 30)).reshape(2, -1).T + rng.normal(0, jitter, (900, 2)), min_samples=min_samples)
    [(points, near)] = found
    squared = cdist(points, points, "sqeuclidean")
    np.testing.assert_array_equal(near.neighbours[:, :min_samples], squared.argsort(axis=1)[:, 1 : min_samples + 1])
    np.testing.assert_allclose(near.core, np.sort(squared, axis=1)[:, min_samples], rtol=1e-14)


def test_small_weighted_inputs_equal_brute_force(rng):
    for _ in range(150):
        x = rng.integers(0, 5, (rng.integers(2, 70), rng.integers(1, 4))).astype(float)
        weights, min_samples = rng.geometric(0.4, len(x)), int(rng.integers(1, 25))
        expected = brute_force_heights(np.repeat(x, weights, axis=0), min_samples).sum()
        assert discover(x, 5, min_samples, weights=weights).tree_weight == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("columns", "size", "samples", "epsilon"),
    [(2, 100, 16, 0.1), (2, 15, 5, 0.0), (2, 10, 3, 0.15), (3, 2, 1, 0.0), (5, 30, 30, 0.5), (15, 100, 16, 0.1)],
)
def test_labels_and_weight_match_the_package(blobs, rng, columns, size, samples, epsilon):
    x = np.r_[blobs(2700, columns), rng.uniform(-5, 5, (300, columns))]
    theirs, ours = package(x, size, samples, epsilon), discover(x, size, samples, epsilon)
    assert ours.tree_weight == pytest.approx(theirs.single_linkage_tree_.to_numpy()[:, 2].sum(), rel=1e-12)
    assert adjusted_rand_score(ours.labels, theirs.labels_) >= 0.99
    assert ours.labels.dtype == np.int32
    assert set(ours.labels) - {-1} == set(range(ours.k))


def test_epsilon_merges_nested_clusters_as_the_package_does(rng):
    centres = np.array([[far + near + close, 0] for far in (0, 30) for near in (0, 3) for close in (0, 0.5)])
    x = np.repeat(centres, 150, axis=0) + rng.normal(0, 0.02, (1200, 2))
    tree = spanning_tree(x, 8)
    for epsilon, k in [(0.0, 8), (0.1, 8), (1.0, 4), (5.0, 2), (100.0, 2)]:
        ours = cut(tree, 50, epsilon)
        assert ours.k == k
        assert adjusted_rand_score(ours.labels, package(x, 50, 8, epsilon).labels_) == 1


def test_a_split_at_exactly_epsilon_is_kept_as_in_the_package():
    x = np.add.outer([0, 1.5, 20], np.arange(5) / 8).reshape(-1, 1)
    for epsilon, k in [(1.0, 3), (1.01, 2)]:
        assert discover(x, 5, 1, epsilon).k == package(x, 5, 1, epsilon).labels_.max() + 1 == k


def test_a_real_month_agrees_with_the_package_up_to_ties(edinburgh):
    # Reordering these rows moves the package's own noise share between 8.4% and 10%.
    ours, theirs = discover(edinburgh), discover(edinburgh, engine="reference")
    assert ours.tree_weight == pytest.approx(theirs.tree_weight, rel=1e-12)
    assert abs(ours.k - theirs.k) <= 2
    assert (ours.labels < 0).mean() == pytest.approx((theirs.labels < 0).mean(), abs=0.03)
    assert adjusted_rand_score(ours.labels, theirs.labels) >= 0.95


def test_labels_ignore_row_order_threads_and_how_repeats_are_given(rng, on_threads):
    x = rng.poisson(1.5, (20_000, 6)).astype(float)
    expected = on_threads(1, lambda: discover(x, 20, 5))
    assert expected.k > 10
    order = rng.permutation(len(x))
    shuffled = on_threads(5, lambda: discover(x[order], 20, 5))
    np.testing.assert_array_equal(shuffled.labels, expected.labels[order])
    assert shuffled.tree_weight == expected.tree_weight
    distinct, inverse, counts = np.unique(x, axis=0, return_inverse=True, return_counts=True)
    np.testing.assert_array_equal(discover(distinct, 20, 5, weights=counts).labels[inverse], expected.labels)
    signed_zeros = np.where((x == 0) & (rng.random(x.shape) < 0.5), -0.0, x)
    np.testing.assert_array_equal(discover(signed_zeros, 20, 5).labels, expected.labels)


def test_concurrent_callers_get_the_same_answer(blobs):
    x = blobs(5000, 4)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: discover(x).labels, range(4)))
    np.testing.assert_array_equal(results, [discover(x).labels] * 4)


@pytest.mark.parametrize("engine", ["compiled", "reference"])
def test_a_heavy_point_is_a_cluster_and_a_light_one_is_not(engine):
    found = discover([[0], [10], [30]], 100, 16, weights=[2000, 100, 99], engine=engine)
    assert (found.k, sorted(found.labels[:2]), found.labels[2], found.tree_weight) == (2, [0, 1], -1, 30)


def test_heavy_points_closer_than_epsilon_merge():
    labels = discover([[0], [0.05], [10]], weights=[500, 500, 500]).labels
    assert labels[0] == labels[1] != labels[2]


def test_repeats_that_are_too_few_to_be_dense_form_no_cluster():
    # Each point needs the other to reach 16 neighbours, so neither ever stands apart.
    assert discover([[0], [1]], 5, 16, 0, weights=[10, 10]).k == 0


@pytest.mark.parametrize("engine", ["compiled", "reference"])
@pytest.mark.parametrize(
    "x",
    [np.ones((1, 3)), np.eye(2), np.ones((3000, 3)), np.arange(99.0)[:, None], np.linspace(0, 1, 400)[:, None] ** 2],
    ids=["one row", "two rows", "identical rows", "fewer rows than a cluster", "one cluster"],
)
def test_without_a_split_everything_is_noise(x, engine):
    found = discover(x, engine=engine)
    assert (found.k, found.labels.tolist()) == (0, [-1] * len(x))
