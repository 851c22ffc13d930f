import math

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from odpipeline.clustering.indicators import ari, diversity, entropy, nmi
from odpipeline.feedback.errors import PipelineError


@pytest.mark.parametrize(
    ("labels", "k", "expected"),
    [([0, 1, 2, 3], 4, (1, 1)), ([5, 5, 5], 4, (0, 0)), ([0, 0, 3, 3], 4, (0.5, 2 / 3)), (["a", "b"], 2, (1, 1))],
)
def test_balance_counts_unused_labels_against_it(labels, k, expected):
    assert (entropy(labels, k), diversity(labels, k)) == pytest.approx(expected)


def test_balance_follows_the_formulas(rng):
    labels = rng.geometric(0.05, 5000)
    shares = np.bincount(labels) / 5000
    assert entropy(labels, 300) == pytest.approx(stats.entropy(shares) / math.log(300), rel=1e-13)
    assert diversity(labels, 300) == pytest.approx((1 - shares @ shares) / (1 - 1 / 300), rel=1e-13)


def test_renaming_labels_or_reordering_rows_changes_no_bit(rng):
    a = rng.geometric(0.01, 20_000)
    b = (a + rng.integers(0, 5, len(a))) // 3
    expected = entropy(a, 5000), diversity(a, 5000), nmi(a, b), ari(a, b)
    for stretch in (1, -(10**12)):
        order = rng.permutation(len(a))
        c, d = (rng.permutation(5000)[labels[order]] * stretch for labels in (a, b))
        assert (entropy(c, 5000), diversity(c, 5000), nmi(d, c), ari(d, c)) == expected
        assert nmi(a[order], c) == ari(a[order], c) == 1


def test_agreement_equals_scikit_learns(rng):
    pairs = [
        ([0], [0]),
        ([1, 1, 1], [2, 2, 2]),
        ([1, 1, 1], [0, 1, 2]),
        ([0, 1, 2], [2, 1, 0]),
        ([0, 0, 1, 1], [0, 1] * 2),
    ]
    pairs += [(rng.integers(-1, k, 400), rng.integers(-1, 7, 400).astype(np.int8)) for k in (0, 3, 50)]
    for a, b in pairs:
        assert nmi(a, b) == pytest.approx(normalized_mutual_info_score(a, b), abs=1e-13)
        assert ari(a, b) == pytest.approx(adjusted_rand_score(a, b), abs=1e-13)


def test_agreement_of_many_rows_and_labels_does_not_overflow(rng):
    a = rng.integers(0, 100_000, 400_000).astype(np.int32)
    b = np.where(a < 50_000, a, 0)
    assert nmi(a, b) == pytest.approx(normalized_mutual_info_score(a, b))
    assert ari(b, b // 2) == pytest.approx(adjusted_rand_score(b, b // 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: entropy([], 3), "non-empty"),
        (lambda: entropy([[0, 1]], 3), "one label a row"),
        (lambda: entropy([0, [1, 2]], 3), "flat list"),
        (lambda: entropy([0, 0], 1), "k must be"),
        (lambda: diversity([0, 1, 2], 2), "3 different labels"),
        (lambda: nmi([0, 1], [0]), "must be the same"),
        (lambda: nmi([0, np.nan], [0, 1]), "NaN"),
        (lambda: ari([0, None], [0, 1]), "none missing"),
    ],
)
def test_bad_labels_are_refused(call, message):
    with pytest.raises(PipelineError, match=message):
        call()
