import numpy as np
import polars as pl
import pytest

from odpipeline.mobility import shortest_paths


@pytest.mark.parametrize("seed", range(12))
def test_distances_equal_floyd_warshall_with_loops_repeats_and_zero_lengths(seed, monkeypatch):
    monkeypatch.setattr(shortest_paths, "_DISTANCES_PER_BATCH", 100)
    rng = np.random.default_rng(seed)
    nodes, count = 120, 100 + 40 * seed
    tail = rng.integers(0, nodes, count)
    head = (tail + rng.integers(-5, 6, count)) % nodes
    length_m = rng.integers(0, 6, count).astype(float)
    terminals = rng.integers(0, nodes, 15)

    expected = np.where(np.eye(nodes), 0, np.inf)
    np.minimum.at(expected, (tail, head), length_m)
    for via in range(nodes):
        expected = np.minimum(expected, expected[:, [via]] + expected[via])

    edges = pl.DataFrame({"tail": tail, "head": head, "length_m": length_m})
    np.testing.assert_array_equal(shortest_paths.distances_between(edges, terminals), expected[terminals][:, terminals])
