import math

import numpy as np
import pytest
from sklearn import metrics

from odpipeline.enrichment import validity
from odpipeline.enrichment.validity import Indices, validity_indices


def blobs(seed, rows=300, clusters=7):
    rng = np.random.default_rng(seed)
    labels = rng.integers(clusters, size=rows)
    return rng.normal(size=(clusters, 4))[labels] * 2 + rng.normal(size=(rows, 4)), rng.integers(1, 5, rows), labels


@pytest.mark.parametrize("seed", range(4))
def test_weighted_rows_score_as_their_repeats_do_in_scikit_learn(seed, monkeypatch):
    monkeypatch.setattr(validity, "_DISTANCES_AT_ONCE", 40)
    rows, weights, labels = blobs(seed)
    labels = labels * 3
    labels[:20] = -1
    labels[20], weights[20] = 50, 1
    labels[21], weights[21] = 51, 3
    weights[22] = 0
    kept = labels >= 0
    cells, of_cell = np.repeat(rows[kept], weights[kept], axis=0), np.repeat(labels[kept], weights[kept])
    stock = metrics.silhouette_score, metrics.davies_bouldin_score, metrics.calinski_harabasz_score
    assert validity_indices(rows, weights, labels) == pytest.approx(
        [score(cells, of_cell) for score in stock], rel=1e-6
    )


def test_a_sampled_silhouette_is_close_and_repeatable_among_many_small_clusters(monkeypatch):
    rows, weights, labels = blobs(0, rows=3000, clusters=600)
    exact = validity_indices(rows, weights, labels)
    monkeypatch.setattr(validity, "_MOST_ROWS_FOR_EXACT_SILHOUETTE", 100)
    monkeypatch.setattr(validity, "_SILHOUETTE_SAMPLE", 500)
    sampled = validity_indices(rows, weights, labels)
    assert sampled.silhouette != exact.silhouette
    assert sampled.silhouette == pytest.approx(exact.silhouette, abs=0.02)
    assert sampled == validity_indices(rows, weights, labels)


def test_clusters_of_equal_rows_are_perfect():
    found = validity_indices(np.array([[0.1], [0.7], [3.0]]), np.array([3, 7, 9]), np.arange(3))
    assert found == pytest.approx((1, 0, math.inf), abs=1e-7)


@pytest.mark.parametrize("labels", [[-1, -1, -1], [0, 0, -1]])
def test_fewer_than_two_clusters_have_no_indices(labels):
    assert validity_indices(np.eye(3), np.ones(3), np.array(labels)) == Indices(None, None, None)
