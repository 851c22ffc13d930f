"""How much of a variable a partition explains, and whether luck would do as well."""

from collections.abc import Iterator
from itertools import chain, count, islice, repeat
from typing import NamedTuple

import numpy as np

from odpipeline.clustering.runtime import kernel
from odpipeline.enrichment import shuffling
from odpipeline.enrichment.variable import Variable

_ROUNDING = 1e-10


class Association(NamedTuple):
    explained_variance: float
    explained_by_chance: float
    p_value: float


class _Moments(NamedTuple):
    sums: np.ndarray
    """Of each column within each cluster."""
    squares: np.ndarray
    """Of each column over all cells."""


def association(
    variable: Variable, labels: np.ndarray, permutations: int, seed: int, pair_ends: np.ndarray | None = None
) -> Association:
    """For a variable of pairs, `pair_ends` has the numbers of each pair's two sensors."""
    real, *drawn = islice(explained_shares(variable, labels, seed, pair_ends), 1 + permutations)
    as_high = sum(reaches(share, real) for share in drawn)
    return Association(real, float(np.mean(drawn)), (1 + as_high) / (1 + permutations))


def reaches(drawn: float, real: float) -> bool:
    """Arrangements that differ by rounding alone are ties, and ties count against the variable."""
    return drawn >= real - _ROUNDING


def explained_shares(
    variable: Variable, labels: np.ndarray, seed: int, pair_ends: np.ndarray | None = None
) -> Iterator[float]:
    """The share of the variance that the labels explain: first as it really is, then in endless permutations."""
    scalings = [[scale.scaling for scale in variable.scales(end)] for end in range(len(variable.ends))]
    varying = (np.array(scalings) != "dropped as constant").any(axis=0)
    if not varying.any():
        return repeat(0.0)
    table = np.ascontiguousarray(variable.table[:, varying] - variable.table[:, varying].mean(axis=0))
    is_indicator = np.array([feature in variable.indicators for feature in variable.features])[varying]
    rng = shuffling.generator(variable, seed)
    if variable.level == "cell":
        arrangements = _across_cells(variable, table, labels, rng)
    else:
        arrangements = _across_units(variable, chain([table], _permuted(variable, table, rng, pair_ends)), labels)
    sizes, is_indicator = np.bincount(labels), np.tile(is_indicator, len(variable.ends))
    return (_explained(moments, sizes, is_indicator) for moments in arrangements)


def _explained(moments: _Moments, sizes: np.ndarray, is_indicator: np.ndarray) -> float:
    """Between-cluster over total variance, with each column scaled as an epoch scales it."""
    cells = sizes.sum()
    about_mean = moments.sums.sum(axis=0) ** 2 / cells
    total = moments.squares - about_mean
    between = (moments.sums**2 / np.maximum(sizes, 1)[:, None]).sum(axis=0) - about_mean
    varies = total > _ROUNDING * moments.squares
    if not varies.any():
        return 0.0
    weights = np.where(is_indicator, total / cells, 1)[varies]
    return float(np.clip(np.average(between[varies] / total[varies], weights=weights), 0, 1))


def _across_cells(
    variable: Variable, table: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> Iterator[_Moments]:
    """The real arrangement, then the draws. Cells stand in a ring in random order, and each draw turns the values.

    The turns form a group, so the test is exact, and none pays for shuffling millions of cells afresh.
    """
    cells, clusters = len(labels), int(labels.max()) + 1
    ring = rng.permutation(cells)
    labels, twice = labels[ring].astype(np.int32), np.tile(variable.units[ring, 0].astype(np.int32), 2)
    squares, once = variable.cells_per_unit() @ table**2, np.ones(cells, np.int32)
    for turn in chain([0], (int(rng.integers(cells)) for _ in count())):
        yield _Moments(_cluster_sums(labels, twice[turn : turn + cells], once, table, clusters), squares)


def _permuted(
    variable: Variable, table: np.ndarray, rng: np.random.Generator, pair_ends: np.ndarray | None
) -> Iterator[np.ndarray]:
    if variable.level == "day":
        by_day = table.reshape(-1, variable.units_per_day, table.shape[1])
        orders = shuffling.day_orders(by_day.mean(axis=1) / table.std(axis=0), rng)
        return (by_day[order].reshape(table.shape) for order in orders)
    if variable.level == "pair" and pair_ends is not None:
        return shuffling.pair_tables(table, pair_ends, rng)
    return map(rng.permutation, repeat(table))


def _across_units(variable: Variable, tables: Iterator[np.ndarray], labels: np.ndarray) -> Iterator[_Moments]:
    clusters, units, ends = int(labels.max()) + 1, len(variable.table), []
    for end in range(len(variable.ends)):
        joint, cells = np.unique(labels.astype(np.int64) * units + variable.units[:, end], return_counts=True)
        entries = [column.astype(np.int32) for column in (*np.divmod(joint, units), cells)]
        ends.append((entries, variable.cells_per_unit(end)))
    for table in tables:
        yield _Moments(
            np.hstack([_cluster_sums(label, unit, cells, table, clusters) for (label, unit, cells), _ in ends]),
            np.hstack([(weights[:, None] * table**2).sum(axis=0) for _, weights in ends]),
        )


def _cluster_sums(
    labels: np.ndarray, units: np.ndarray, cells: np.ndarray, table: np.ndarray, clusters: int
) -> np.ndarray:
    sums = np.zeros((clusters, table.shape[1]))
    _add_entries(labels, units, cells, table, sums)
    return sums


@kernel
def _add_entries(labels: np.ndarray, units: np.ndarray, cells: np.ndarray, table: np.ndarray, sums: np.ndarray) -> None:
    for entry in range(labels.size):
        label, unit, weight = np.uint32(labels[entry]), np.uint32(units[entry]), cells[entry]
        for column in range(table.shape[1]):
            sums[label, column] += weight * table[unit, column]
