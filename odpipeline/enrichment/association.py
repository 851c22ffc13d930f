"""How much of a variable a partition explains, and whether luck would do as well."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from odpipeline.clustering.runtime import kernel
from odpipeline.enrichment import shuffling
from odpipeline.enrichment.variable import Variable

# Arrangements that differ by rounding alone are ties, and ties count against the variable.
_TIED_WITHIN = 1e-10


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
    variable: Variable, labels: np.ndarray, permutations: int, seed: int, reverse: np.ndarray | None = None
) -> Association:
    """For a variable of pairs, `reverse` gives each pair's opposite direction, or -1."""
    scalings = [[scale.scaling for scale in variable.scales(end)] for end in range(len(variable.ends))]
    varying = (np.array(scalings) != "dropped as constant").any(axis=0)
    if not varying.any():
        return Association(0.0, 0.0, 1.0)
    table = np.ascontiguousarray(variable.table[:, varying] - variable.table[:, varying].mean(axis=0))
    is_indicator = np.array([feature in variable.indicators for feature in variable.features])[varying]
    rng = shuffling.generator(variable, seed)
    if variable.level == "cell":
        arrangements = _across_cells(variable, table, labels, permutations, rng)
    else:
        orders = _unit_orders(variable, table, permutations, rng, reverse)
        arrangements = _across_units(variable, table, labels, orders)
    sizes, is_indicator = np.bincount(labels), np.tile(is_indicator, len(variable.ends))
    real, *drawn = (_explained(moments, sizes, is_indicator) for moments in arrangements)
    as_high = sum(share >= real - _TIED_WITHIN for share in drawn)
    return Association(real, float(np.mean(drawn)), (1 + as_high) / (1 + permutations))


def _explained(moments: _Moments, sizes: np.ndarray, is_indicator: np.ndarray) -> float:
    """Between-cluster over total variance, with each column scaled as an epoch scales it."""
    cells = sizes.sum()
    about_mean = moments.sums.sum(axis=0) ** 2 / cells
    total = moments.squares - about_mean
    between = (moments.sums**2 / np.maximum(sizes, 1)[:, None]).sum(axis=0) - about_mean
    varies = total > _TIED_WITHIN * moments.squares
    if not varies.any():
        return 0.0
    weights = np.where(is_indicator, total / cells, 1)[varies]
    return float(np.clip(np.average(between[varies] / total[varies], weights=weights), 0, 1))


def _across_cells(
    variable: Variable, table: np.ndarray, labels: np.ndarray, draws: int, rng: np.random.Generator
) -> Iterator[_Moments]:
    """The real arrangement, then the draws. Cells stand in a ring in random order, and each draw turns the values.

    The turns form a group, so the test is exact, and none pays for shuffling millions of cells afresh.
    """
    cells, clusters = len(labels), int(labels.max()) + 1
    ring = rng.permutation(cells)
    labels, twice = labels[ring].astype(np.int32), np.tile(variable.units[ring, 0].astype(np.int32), 2)
    squares, once = variable.cells_per_unit() @ table**2, np.ones(cells, np.int32)
    for turn in [0, *rng.integers(cells, size=draws)]:
        yield _Moments(_cluster_sums(labels, twice[turn : turn + cells], once, table, clusters), squares)


def _unit_orders(
    variable: Variable, table: np.ndarray, draws: int, rng: np.random.Generator, reverse: np.ndarray | None
) -> Iterator[np.ndarray]:
    """The real order of the table's rows, then the draws."""
    rows = np.arange(len(table))
    yield rows
    if variable.level == "day":
        by_day = rows.reshape(-1, variable.units_per_day)
        daily = (table / table.std(axis=0))[by_day].mean(axis=1)
        yield from (by_day[order].ravel() for order in shuffling.day_orders(daily, draws, rng))
    else:
        for _ in range(draws):
            yield rng.permutation(rows) if reverse is None else shuffling.pair_order(reverse, rng)


def _across_units(
    variable: Variable, table: np.ndarray, labels: np.ndarray, orders: Iterator[np.ndarray]
) -> Iterator[_Moments]:
    clusters, ends = int(labels.max()) + 1, []
    for end in range(len(variable.ends)):
        joint, cells = np.unique(labels.astype(np.int64) * len(table) + variable.units[:, end], return_counts=True)
        entries = [column.astype(np.int32) for column in (*np.divmod(joint, len(table)), cells)]
        ends.append((entries, variable.cells_per_unit(end)))
    for order in orders:
        arranged = table[order]
        yield _Moments(
            np.hstack([_cluster_sums(label, unit, cells, arranged, clusters) for (label, unit, cells), _ in ends]),
            np.hstack([(weights[:, None] * arranged**2).sum(axis=0) for _, weights in ends]),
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
