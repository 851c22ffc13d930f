"""Rearranges a variable at the level where it is defined."""

import zlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from odpipeline.clustering.runtime import kernel
from odpipeline.enrichment.variable import Variable

_REVERSALS_PER_DAY = 60


class Shuffle(NamedTuple):
    seed: int
    across_cells: bool = False


def generator(variable: Variable, seed: int) -> np.random.Generator:
    """Each variable has its own stream, so that two shuffled with one seed do not stay aligned."""
    return np.random.default_rng([seed, zlib.crc32(variable.name.encode())])


def shuffled(variable: Variable, shuffle: Shuffle) -> Variable:
    rng = generator(variable, shuffle.seed)
    if shuffle.across_cells or variable.level == "cell":
        return replace(variable, units=variable.units[rng.permutation(len(variable.units))])
    blocks = variable.table.reshape(-1, variable.units_per_day, len(variable.features))
    return replace(variable, table=rng.permutation(blocks).reshape(variable.table.shape))


def pair_order(reverse: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A permutation of pairs that keeps each with its reverse (-1 if it has none), as a distance requires."""
    order = np.arange(len(reverse))
    alone, forward = np.flatnonzero(reverse < 0), np.flatnonzero(reverse > order)
    order[alone] = rng.permutation(alone)
    order[forward] = rng.permutation(np.where(rng.random(len(forward)) < 0.5, forward, reverse[forward]))
    order[reverse[forward]] = reverse[order[forward]]
    return order


def day_orders(daily: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Random orders of the days in which `daily` changes no more from one day to the next than it really does.

    Weather comes in spells and so does travel, and two slow series line up by luck far more often than a free
    permutation suggests.
    """
    days = len(daily)
    # A last, imaginary day at no distance from any other closes the month into a ring.
    gaps = np.zeros((days + 1, days + 1))
    gaps[:days, :days] = ((daily[:, None] - daily) ** 2).sum(axis=2)
    order, orders = np.arange(days + 1), np.empty((draws, days), np.int64)
    slack = 1e-9 * gaps.max()
    for draw in orders:
        slack = _reverse_stretches(gaps, rng.integers(days, size=(_REVERSALS_PER_DAY * days, 2)), order, slack)
        draw[:] = order[:days]
    return orders


@kernel
def _reverse_stretches(gaps: np.ndarray, stretches: np.ndarray, order: np.ndarray, slack: float) -> float:
    """Reverses each stretch of days in turn, unless that would add more roughness than `slack` has left."""
    for move in range(len(stretches)):
        first, last = min(stretches[move, 0], stretches[move, 1]), max(stretches[move, 0], stretches[move, 1])
        before, after = order[first - 1], order[last + 1]
        added = gaps[before, order[last]] + gaps[order[first], after]
        added -= gaps[before, order[first]] + gaps[order[last], after]
        if added <= slack:
            slack -= added
            for offset in range((last - first + 1) // 2):
                order[first + offset], order[last - offset] = order[last - offset], order[first + offset]
    return slack
