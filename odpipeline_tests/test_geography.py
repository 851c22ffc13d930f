import numpy as np
from sklearn.metrics.pairwise import haversine_distances

from odpipeline.spacetime.geography import distance_m


def test_distances_equal_scikit_learns_and_broadcast():
    points = np.random.default_rng(0).uniform([-90, -180], [90, 180], (50, 2))
    lat, lon = points.T
    expected = haversine_distances(np.radians(points)) * 6_371_008.8
    np.testing.assert_allclose(distance_m(lat[:, None], lon[:, None], lat, lon), expected, atol=1e-3)


def test_antipodes_are_half_the_globe_apart():
    lat = np.linspace(-89, 89, 500)
    np.testing.assert_allclose(distance_m(lat, 10, -lat, -170), 20_015_114, atol=1)
