"""How much of a variable a partition explains, and whether luck would do as well.

A million cells are not a million observations of a sensor's height, so values are permuted at the level where they are
defined. Sensors exchange values, at both ends at once. `shuffling` has the rules for pairs and for days, which are
stricter than a free permutation. It follows that:

- Only cluster means count. Where flows vary with the distance from the centre alone, `coordinates` explains little.
- A variable of time earns nothing for a cycle that is the same every day.
- A variable that only drifts, or changes once in the month, cannot be told from a drift in travel.
- The partition includes the candidates accepted so far, so `day_period` is related to any that includes `hour`.
- Once `coordinates` is accepted in a city with few sensors, the clusters all but name them. They then explain any
  variable of sensors well, and a real effect is easily missed.
"""

from collections.abc import Iterator
from itertools import batched, chain, islice, repeat
from typing import NamedTuple

import numpy as np

from odpipeline.clustering.indicators import joint_counts
from odpipeline.clustering.runtime import kernel
from odpipeline.enrichment import shuffling
from odpipeline.enrichment.variable import Variable

_ROUNDING = 1e-10
_TURNS_AT_ONCE = 200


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
    real, *drawn = explained_shares(variable, labels, permutations, seed, pair_ends)
    as_high = sum(reaches(share, real) for share in drawn)
    return Association(real, float(np.mean(drawn)), (1 + as_high) / (1 + permutations))


def reaches(drawn: float, real: float) -> bool:
    """Arrangements that differ by rounding alone are ties, and ties count against the variable."""
    return drawn >= real - _ROUNDING


def explained_shares(
    variable: Variable, labels: np.ndarray, permutations: int, seed: int, pair_ends: np.ndarray | None = None
) -> Iterator[float]:
    """The share of the variance that the labels explain: first as it really is, then in each permutation."""
    scalings = [[scale.scaling for scale in variable.scales(end)] for end in range(len(variable.ends))]
    varying = (np.array(scalings) != "dropped as constant").any(axis=0)
    if not varying.any():
        return repeat(0.0, 1 + permutations)
    table = np.ascontiguousarray(variable.table[:, varying] - variable.table[:, varying].mean(axis=0))
    is_indicator = np.array([feature in variable.indicators for feature in variable.features])[varying]
    rng = shuffling.generator(variable, seed)
    if variable.level == "cell":
        arrangements = _across_cells(variable, table, labels, permutations, rng)
    else:
        arrangements = _across_units(variable, chain([table], _permuted(variable, table, rng, pair_ends)), labels)
    sizes, is_indicator = np.bincount(labels), np.tile(is_indicator, len(variable.ends))
    return (_explained(moments, sizes, is_indicator) for moments in islice(arrangements, 1 + permutations))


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
    variable: Variable, table: np.ndarray, labels: np.ndarray, permutations: int, rng: np.random.Generator
) -> Iterator[_Moments]:
    """The real arrangement, then the draws. The cells stand in a ring in random order, and the values turn around it.

    The draws are consecutive turns, with the real arrangement at a random place among them. That keeps the test exact
    (Besag and Clifford, 1989), and lets one pass over millions of cells serve hundreds of draws.
    """
    cells, clusters = len(labels), int(labels.max()) + 1
    ring = labels.astype(np.int64) << 32 | variable.units[:, 0]
    rng.shuffle(ring)
    labels, units = (ring >> 32).astype(np.int32), ring.astype(np.int32)
    squares = (variable.cells_per_unit()[:, None] * table**2).sum(axis=0)
    behind = int(rng.integers(permutations + 1))

    def turned(first: int, turns: int) -> np.ndarray:
        """The sums by turn, cluster and column."""
        shifted = np.resize(np.roll(units, -first), cells + turns)
        sums = np.zeros((table.shape[1], clusters, turns))
        for values, of_column in zip(table.T, sums, strict=True):
            _add_turns(labels, values.take(shifted), of_column)
        return sums.T

    # The batch that holds the real arrangement, which is turn 0, comes first.
    turns = range(-behind, permutations + 1 - behind)
    for batch in sorted(batched(turns, _TURNS_AT_ONCE, strict=False), key=lambda batch: 0 not in batch):
        sums = turned(batch[0], len(batch))
        yield from (_Moments(sums[turn - batch[0]], squares) for turn in sorted(batch, key=bool))


@kernel
def _add_turns(labels: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for cell in range(labels.size):
        own, ahead = sums[labels[cell]], values[cell:]
        for turn in range(own.size):
            own[turn] += ahead[turn]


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
    clusters, ends = int(labels.max()) + 1, []
    for end in range(len(variable.ends)):
        entries = [column.astype(np.int32) for column in joint_counts(labels, variable.units[:, end])]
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
