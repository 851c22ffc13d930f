import subprocess
import sys

import numpy as np
import pytest

from odpipeline.clustering.characterisation import characterise, restore_summary
from odpipeline.clustering.discovery import discover
from odpipeline.clustering.kmeans import minibatch_kmeans
from odpipeline.feedback.errors import PipelineError

GOOD = np.arange(12.0).reshape(6, 2)
ENTRY_POINTS = {
    "discover": lambda x, **options: discover(x, 20, 5, **options),
    "characterise": lambda x, **options: characterise(x, 5, **options),
    "kmeans": lambda x, **options: minibatch_kmeans(x, 5, **options),
}


@pytest.fixture(params=ENTRY_POINTS)
def cluster(request):
    return ENTRY_POINTS[request.param]


@pytest.mark.parametrize("engine", ["compiled", "reference"])
@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([[0, 1], [2, np.nan]], "row 1, column 1"),
        ([[-np.inf, 1]], "row 0, column 0"),
        ([[1e200, 1]], "magnitude"),
        ([[None, 1]], "NaN"),
        (np.ma.masked_equal([[0.0, 1.0]], 0), "NaN"),
        (np.empty((0, 3)), "empty"),
        (np.empty((3, 0)), "empty"),
        ([1, 2, 3], "two dimensions"),
        ([[1, 2], [3]], "rectangular"),
        ([["a", "b"]], "real numbers"),
        ([[1j, 2]], "real numbers"),
    ],
)
def test_bad_rows_are_refused(cluster, x, message, engine):
    with pytest.raises(PipelineError, match=message):
        cluster(x, engine=engine)


@pytest.mark.parametrize(
    ("function", "name", "value"),
    [
        *((discover, "min_cluster_size", value) for value in (1, 2.5, None, 10**30)),
        *((discover, "min_samples", value) for value in (0, True)),
        *((discover, "cluster_selection_epsilon", value) for value in (-1, np.nan, "0.1")),
        *((discover, "weights", [first, 1, 1, 1, 1, 1]) for first in (0, -1, 1.5, np.nan, 2.0**60)),
        (discover, "weights", [1, 2]),
        (discover, "engine", "fast"),
        (characterise, "engine", "fast"),
        (characterise, "k", 0),
        (characterise, "threshold", 0),
        (characterise, "branching_factor", 1),
        (characterise, "batch_size", 0),
        (characterise, "n_init", 0),
        (characterise, "seed", -1),
        (minibatch_kmeans, "k", 7),
    ],
)
def test_bad_parameters_are_refused_by_name(function, name, value):
    with pytest.raises(PipelineError, match=f"^{name} "):
        function(GOOD, **{name: value})


@pytest.mark.parametrize(
    ("member", "nearest"),
    [
        ([0] * 5, [0] * 6),
        ([-1] * 6, [0] * 6),
        ([0.0] * 6, [0] * 6),
        ([2] * 6, [0] * 6),
        ([0] * 6, [1] * 6),
        (None, [0] * 6),
    ],
)
def test_columns_from_another_summary_are_refused(member, nearest):
    with pytest.raises(PipelineError, match="subcluster"):
        restore_summary(GOOD, member, nearest, 1)


def test_any_type_and_layout_gives_the_same_labels_and_is_left_alone(cluster, rng):
    x = rng.poisson(2, (600, 3)).astype(float)
    original = x.copy()
    expected = cluster(x).labels
    np.testing.assert_array_equal(x, original)
    assert x.flags.writeable
    read_only = np.frombuffer(x.tobytes()).reshape(x.shape)
    strided = np.repeat(x, 2, axis=1)[:, ::2]
    for variant in (x.tolist(), np.asfortranarray(x), strided, read_only, *(x.astype(t) for t in ("f4", "u1", ">f8"))):
        np.testing.assert_array_equal(cluster(variant).labels, expected)


def test_the_compiled_engine_loads_no_heavy_library():
    script = """
import sys
from odpipeline.clustering import characterisation, discovery, indicators
print({"sklearn", "hdbscan", "dagster", "polars", "duckdb"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
