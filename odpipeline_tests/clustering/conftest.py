import numpy as np
import pytest

from benchmarks import real_months
from odpipeline.clustering import workers


def _blobs(rng, rows, columns, centres=8, spread=0.25):
    cluster = rng.integers(0, centres, rows)
    widths = rng.uniform(0.5, 1.5, centres)[cluster, None] * spread
    return rng.normal(0, 2, (centres, columns))[cluster] + rng.normal(size=(rows, columns)) * widths


# Inputs on which a float32 screen, a rotation or a tie could go wrong.
AWKWARD = {
    "blobs": lambda rng, rows: _blobs(rng, rows, 5),
    "one column": lambda rng, rows: _blobs(rng, rows, 1),
    "more columns than lanes": lambda rng, rows: _blobs(rng, rows, 50),
    "lattice with repeats": lambda rng, rows: rng.poisson(1.2, (rows, 4)).astype(float),
    "low rank": lambda rng, rows: rng.poisson(2, (rows, 3)) @ rng.normal(size=(3, 15)),
    "far from the origin": lambda rng, rows: _blobs(rng, rows, 3) + 1e9,
    "gaps below float32": lambda rng, rows: rng.integers(0, 4, (rows, 3)) + rng.normal(0, 1e-9, (rows, 3)),
    "nearly constant column": lambda rng, rows: np.c_[_blobs(rng, rows, 2), 1 + 1e-15 * rng.integers(0, 3, rows)],
    "heavy tails": lambda rng, rows: rng.standard_cauchy((rows, 4)) ** 3,
    "one vast outlier": lambda rng, rows: np.r_[_blobs(rng, rows - 1, 3), [[1e60, 0, 0]]],
    "tiny": lambda rng, rows: _blobs(rng, rows, 3) * 1e-60,
    "powers of two": lambda rng, rows: 2.0 ** rng.integers(-60, 60, (rows, 2)),
}


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def blobs(rng):
    return lambda *shape, **options: _blobs(rng, *shape, **options)


@pytest.fixture(params=AWKWARD)
def awkward(request, rng):
    return lambda rows: AWKWARD[request.param](rng, rows)


@pytest.fixture
def on_threads(monkeypatch):
    """Runs a function as on a machine with that many cores."""

    def run(count, function):
        monkeypatch.setattr(workers, "thread_count", lambda: count)
        return function()

    return run


@pytest.fixture(scope="session")
def edinburgh():
    if not real_months.DATA.exists():
        pytest.skip("the Edinburgh trips are not in ../shared/data")
    return real_months.edinburgh("2019-10")
