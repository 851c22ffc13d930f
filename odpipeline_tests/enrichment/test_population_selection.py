import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn import metrics

import odpipeline
from odpipeline.enrichment import population
from odpipeline.feedback.errors import PipelineError


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(3)
    centres = np.array([[0, 0], [0, 2.2], [9, 0], [9, 2.5], [4, 9]])
    made = np.vstack([np.repeat(centres, 80, axis=0) + rng.normal(0, 0.4, (400, 2)), rng.uniform(-3, 12, (60, 2))])
    return np.repeat(made, rng.integers(1, 3, len(made)), axis=0)


@pytest.mark.parametrize("engine", ["compiled", "reference"])
def test_the_best_mean_rank_fixes_the_population(rows, engine):
    found = odpipeline.enrich(rows, {}, min_cluster_size=[6, 40, 130, 5000], min_samples=[3, 10], engine=engine)
    assert found.discovery.height == 8
    usable = found.discovery.filter(found.discovery["k"] >= 2)
    assert set(found.discovery.filter(min_cluster_size=5000)["mean_rank"]) == {None}

    scaled, scores, masks = (rows - rows.mean(axis=0)) / rows.std(axis=0), [], []
    for size, samples, excluded in usable.select("min_cluster_size", "min_samples", "excluded_share_of_cells").rows():
        labels = odpipeline.enrich(rows, {}, min_cluster_size=size, min_samples=samples, engine=engine).mask
        kept = scaled[labels >= 0], labels[labels >= 0]
        indices = metrics.silhouette_score, metrics.davies_bouldin_score, metrics.calinski_harabasz_score
        scores.append([sign * index(*kept) for sign, index in zip([-1, 1, -1], indices, strict=True)])
        masks.append(labels)
        assert excluded == pytest.approx(np.mean(labels < 0))
    ranks = rankdata(np.round(scores, 6), axis=0).mean(axis=1)
    assert usable["mean_rank"].to_list() == pytest.approx(ranks)
    [chosen] = usable["selected"].arg_true()
    assert ranks[chosen] == ranks.min() < ranks.max()
    assert np.array_equal(found.mask, masks[chosen])


def test_equal_min_samples_share_a_spanning_tree(rows, monkeypatch):
    built, build = [], population.spanning_tree
    monkeypatch.setattr(population, "spanning_tree", lambda x, n, **rest: built.append(n) or build(x, n, **rest))
    odpipeline.enrich(rows, {}, min_cluster_size=[10, 40], min_samples=[3, 10], cluster_selection_epsilon=[0, 0.2])
    assert built == [3, 10]


def test_a_lone_configuration_is_not_scored(rows):
    found = odpipeline.enrich(rows, {}, min_cluster_size=[40, 40])
    assert found.discovery.select("silhouette", "selected").rows() == [(None, True)]


def test_it_is_an_error_only_if_no_configuration_finds_two_clusters(rows):
    with pytest.raises(PipelineError, match=r"K below 2.*now 400, 5000"):
        odpipeline.enrich(rows, {}, min_cluster_size=[400, 5000])
