import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import MiniBatchKMeans

from odpipeline.clustering.kmeans import minibatch_kmeans


def stock(x, k, weights, seed, batch_size):
    return MiniBatchKMeans(k, batch_size=batch_size, n_init=3, random_state=seed).fit(x, sample_weight=weights)


@pytest.mark.parametrize(("k", "batch_size"), [(1, 100), (12, 5000), (40, 256), (100, 500), (70, 20)])
def test_it_follows_scikit_learn_draw_for_draw(blobs, rng, k, batch_size):
    x, weights = blobs(4000, 6), rng.lognormal(0, 1, 4000)
    ours, theirs = minibatch_kmeans(x, k, weights=weights, batch_size=batch_size), stock(x, k, weights, 42, batch_size)
    np.testing.assert_allclose(ours.centres, theirs.cluster_centers_, atol=1e-9)
    np.testing.assert_array_equal(ours.labels, theirs.labels_)
    assert ours.inertia == pytest.approx(theirs.inertia_)


def test_inertia_is_scikit_learns_where_ties_part_the_two(rng):
    x, weights = rng.poisson(2, (8000, 6)).astype(float), rng.geometric(0.3, 8000)
    ours = [minibatch_kmeans(x, 400, weights=weights, seed=seed, batch_size=1000).inertia for seed in range(3)]
    theirs = [stock(x, 400, weights, seed, 1000).inertia_ for seed in range(3)]
    assert np.mean(ours) == pytest.approx(np.mean(theirs), rel=0.02)


def test_labels_and_inertia_belong_to_the_centres(awkward):
    x = awkward(1500)
    centres, labels, inertia = minibatch_kmeans(x, 90, batch_size=300)
    squared = cdist(x, centres, "sqeuclidean")
    np.testing.assert_array_equal(labels, squared.argmin(axis=1))
    assert inertia == pytest.approx(squared.min(axis=1).sum(), abs=0)


def test_weights_pull_the_centre():
    x = np.repeat([[0.0], [1.0]], 2000, axis=0)
    assert minibatch_kmeans(x, 1, weights=np.repeat([9, 1], 2000)).centres[0, 0] == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("distinct", [1, 3])
def test_fewer_distinct_rows_than_centres_leaves_labels_unused(distinct):
    fit = minibatch_kmeans(np.repeat(np.eye(3)[:distinct] / 10, 100, axis=0), 50)
    assert (len(set(fit.labels)), fit.inertia) == (distinct, 0)


def test_the_seed_matters_and_the_thread_count_does_not(blobs, on_threads):
    x = blobs(6000, 5)
    one, five = (on_threads(count, lambda: minibatch_kmeans(x, 200)) for count in (1, 5))
    np.testing.assert_array_equal(one.centres, five.centres)
    assert one.inertia == five.inertia != minibatch_kmeans(x, 200, seed=1).inertia
