import numpy as np
import pytest

from odpipeline.clustering.arranging import kd_order
from odpipeline.clustering.simd import WIDTH
from odpipeline.clustering.sorting import sort_order
from odpipeline.clustering.workers import Workers


@pytest.mark.parametrize("rows", [0, 1, 2, 1024, 5000])
def test_sort_order_equals_lexsort_on_keys_of_any_width(rows):
    rng = np.random.default_rng(rows)
    for _ in range(20):
        wide = rng.choice(rng.integers(0, 2**64, 5, dtype=np.uint64), rows)
        signed = rng.choice(rng.integers(-(2**62), 2**62, 7) >> rng.integers(0, 60), rows)
        keys = [wide, signed, rng.integers(0, 3, rows, dtype=np.uint8), np.zeros(rows, dtype=np.int32)]
        keys.append(rng.choice(rng.integers(0, 2**30, 4), rows))
        keys = [keys[number] for number in rng.permutation(5)[: rng.integers(1, 6)]]
        assert (sort_order(*keys) == np.lexsort(keys[::-1])).all()


@pytest.mark.parametrize("bits", [1, 18, 19, 20])
@pytest.mark.parametrize("least", [0, 2**31 - 5, -(2**40) - 3, 2**63 + 1])
def test_sort_order_of_a_narrow_key_wherever_it_lies(rng, bits, least):
    """5,000 positions take 13 bits, so 19 more are the most that fit a short word."""
    key = np.array([least + int(step) for step in (0, 2**bits - 1, *rng.integers(0, 2**bits, 4998))])
    assert (sort_order(key) == np.argsort(key, kind="stable")).all()


@pytest.mark.parametrize("rows", [1, 16, 17, 33, 257, 4097, 40_000])
@pytest.mark.parametrize("values", [3, 10**6], ids=["tied", "distinct"])
def test_kd_order_of_one_axis_gives_each_leaf_its_sorted_share(rng, rows, values):
    x = rng.integers(-values, values, rows + WIDTH).astype(np.float32)
    with Workers() as workers:
        order = kd_order(x, 1, workers)
    assert (np.sort(order) == np.arange(rows)).all()
    by_leaf = x[order][np.lexsort((x[order], np.arange(rows) // WIDTH))]
    assert (by_leaf == np.sort(x[:rows])).all()
