import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import Birch
from sklearn.metrics import adjusted_rand_score

from odpipeline.clustering import characterisation
from odpipeline.clustering.characterisation import characterise, partition, restore_summary, summarise


def assert_same_subclusters(x, threshold, branching_factor):
    ours = summarise(x, threshold, branching_factor)
    theirs = Birch(threshold=threshold, branching_factor=branching_factor, n_clusters=None).fit(x)
    leaves = theirs._get_leaves()
    assert (len(ours.counts), ours.leaf_nodes) == (len(theirs.subcluster_centers_), len(leaves))
    counts = np.array([subcluster.n_samples_ for leaf in leaves for subcluster in leaf.subclusters_])
    gaps = cdist(np.c_[ours.centroids, ours.counts], np.c_[theirs.subcluster_centers_, counts])
    assert max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) < 1e-9
    np.testing.assert_allclose(ours.centroids[ours.nearest], theirs.subcluster_centers_[theirs.labels_], atol=1e-9)


@pytest.mark.parametrize(
    ("columns", "threshold", "branching_factor"),
    [
        (2, 0.02, 50),
        (24, 0.1, 50),
        (5, 0.3, 16),
        (5, 0.3, 15),
        (3, 0.1, 4),
        (4, 0.2, 200),
        (1, 0.01, 7),
        (3, 0.2, 10**6),
    ],
)
def test_subclusters_are_scikit_learns(blobs, columns, threshold, branching_factor):
    assert_same_subclusters(blobs(3000, columns), threshold, branching_factor)


def test_runs_of_equal_rows_give_scikit_learns_subclusters(blobs, rng):
    x = np.repeat(blobs(1000, 3), rng.geometric(0.15, 1000), axis=0)
    assert_same_subclusters(x, 0.1, 6)


def test_lopsided_splits_outgrow_the_first_allocation():
    # Each row is so far from the last that a split parts just one entry from the rest.
    x = np.cumprod(np.full((150, 1), 0.3), axis=0) * 1e80
    assert_same_subclusters(x[:14] / 1e73, 1e-3, 5)
    summary = summarise(x, 1e-3, 5)
    np.testing.assert_array_equal(summary.centroids[summary.member], x)
    assert summary.leaf_nodes > len(x) / 2


def test_a_real_month_gives_scikit_learns_subclusters(edinburgh):
    ours, theirs = summarise(edinburgh), summarise(edinburgh, engine="reference")
    assert len(ours.counts) == pytest.approx(len(theirs.counts), rel=0.01)
    assert adjusted_rand_score(ours.nearest, theirs.nearest) > 0.999


def test_the_radius_is_within_the_threshold_and_labels_are_exact(awkward):
    x = awkward(1500)
    summary = summarise(x, 0.3, 5)
    squared = cdist(x, summary.centroids, "sqeuclidean")
    np.testing.assert_array_equal(summary.nearest, squared.argmin(axis=1))
    np.testing.assert_array_equal(summary.counts, np.bincount(summary.member))
    radii = np.sqrt(np.bincount(summary.member, squared[np.arange(len(x)), summary.member]) / summary.counts)
    assert (radii <= 0.3001 + 1e-14 * np.abs(summary.centroids).max(axis=1)).all()


def test_a_row_at_exactly_the_threshold_is_absorbed():
    assert summarise([[0], [1]], 0.5).counts.tolist() == [2]
    assert summarise([[0], [1]], 0.499).counts.tolist() == [1, 1]


@pytest.mark.parametrize("rows", [1, 5000])
def test_identical_rows_are_one_subcluster_even_where_sums_of_squares_would_cancel(rows):
    result = characterise(np.full((rows, 3), 1e8 + 0.1), 10, threshold=1e-6, branching_factor=2)
    assert (result.subclusters, result.leaf_nodes, set(result.labels)) == (1, 1, {0})


def test_splits_among_repeated_rows_lose_nothing(rng):
    x = rng.integers(0, 3, (4000, 3)).astype(float)
    summary = summarise(x, 1e-6, 2)
    assert len(summary.counts) > 27
    np.testing.assert_array_equal(summary.centroids[summary.member], x)
    assert len(set(summary.nearest)) == 27


@pytest.mark.parametrize("engine", ["compiled", "reference"])
def test_with_fewer_subclusters_than_k_each_is_a_cluster(engine):
    result = characterise(np.repeat(np.eye(4), 30, axis=0), 100, engine=engine)
    assert result.subclusters == 4
    assert adjusted_rand_score(result.labels, np.repeat(range(4), 30)) == 1


def test_both_engines_give_the_same_labels(blobs):
    x = blobs(4000, 4)
    ours, theirs = characterise(x, 30, 0.2), characterise(x, 30, 0.2, engine="reference")
    assert ours.labels.dtype == theirs.labels.dtype == np.int32
    np.testing.assert_array_equal(ours.labels, theirs.labels)


def test_clusters_follow_the_counts():
    # Unweighted, the three light subclusters would outvote the two heavy ones, and take a centre.
    x = np.repeat([[0.0], [10.0], [30.0], [31.0], [32.0]], [50_000, 50_000, 1, 1, 1], axis=0)
    labels = characterise(x, 2).labels
    assert labels[0] != labels[50_000] == labels[-1]


@pytest.mark.parametrize("most_sorted", [0, 10**6])
def test_a_restored_summary_is_identical(blobs, monkeypatch, on_threads, most_sorted):
    monkeypatch.setattr(characterisation, "_MOST_SORTED", most_sorted)
    x = blobs(8000, 4)
    result = on_threads(1, lambda: characterise(x, 60, seed=3))
    summary = on_threads(5, lambda: summarise(x))
    restored = restore_summary(x, summary.member.astype(np.uint32), summary.nearest.tolist(), summary.leaf_nodes)
    for field in ("centroids", "counts", "leaf_nodes", "member", "nearest"):
        np.testing.assert_array_equal(getattr(restored, field), getattr(result.summary, field), strict=True)
    np.testing.assert_array_equal(partition(restored, 60, seed=3), result.labels)
