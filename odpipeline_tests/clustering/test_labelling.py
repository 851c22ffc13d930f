import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from odpipeline.clustering.inputs import as_rows
from odpipeline.clustering.labelling import nearest_points


@pytest.mark.parametrize("points", [1, 32, 33, 1500])
def test_the_nearest_point_equals_brute_force_whatever_the_guess(awkward, rng, points):
    x = as_rows(awkward(2500))
    guesses = rng.integers(-1, points, len(x)).astype(np.int32)
    expected = cdist(x, x[:points], "sqeuclidean").argmin(axis=1)
    np.testing.assert_array_equal(nearest_points(x[:points], x, guesses), expected)


def test_a_tree_of_several_levels(blobs):
    x = as_rows(blobs(100_000, 4))
    nearest = nearest_points(x[:80_000], x, np.full(len(x), -1, np.int32))
    np.testing.assert_array_equal(nearest, KDTree(x[:80_000]).query(x)[1])


def test_an_axis_that_the_sample_misses_still_counts(rng):
    x = np.c_[rng.random(20_000), np.zeros(20_000)]
    x[[1, 19_998]] = [[0, 5], [1, 5]]
    assert nearest_points(x[:100], as_rows(x), np.full(len(x), -1, np.int32))[19_998] == 1
