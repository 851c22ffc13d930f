"""Rearranges a variable at the level where it is defined."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from odpipeline.clustering.runtime import kernel
from odpipeline.enrichment.variable import Variable

_REVERSALS_PER_DAY = 60
_BACKFITTING_ROUNDS = 3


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


def pair_tables(table: np.ndarray, ends: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Endless rearrangements of a table of pairs, whose sensors are `ends`.

    Pairs are not independent. A distance is much the same both ways, so a pair moves with its reverse. And every pair
    of an outlying sensor is long, so what a sensor's pairs share stays with them, and only takes a random sign.
    """
    reverse, sensors = _reverse_pairs(ends), int(ends.max()) + 1
    centred = table - table.mean(axis=0)
    effects, own = _sensor_effects(centred, ends, sensors)
    size = np.linalg.norm(own, axis=0)
    while True:
        _, moved = _sensor_effects(own[_pair_order(reverse, rng)], ends, sensors)
        moved *= size / np.maximum(np.linalg.norm(moved, axis=0), 1e-300)
        signed = effects * rng.choice([-1.0, 1.0], size=(sensors, 1))
        yield moved + signed[0, ends[:, 0]] + signed[1, ends[:, 1]]


def _sensor_effects(table: np.ndarray, ends: np.ndarray, sensors: int) -> tuple[np.ndarray, np.ndarray]:
    """What each sensor adds as an origin and as a destination, by backfitting, and what is left to each pair."""
    effects, left = np.zeros((2, sensors, table.shape[1])), table.copy()
    for end in [0, 1] * _BACKFITTING_ROUNDS:
        pairs = np.maximum(np.bincount(ends[:, end], minlength=sensors), 1)
        means = np.column_stack([np.bincount(ends[:, end], column, sensors) / pairs for column in left.T])
        effects[end] += means
        left -= means[ends[:, end]]
    return effects, left


def _reverse_pairs(ends: np.ndarray) -> np.ndarray:
    """Each pair's opposite direction, or -1."""
    keys, opposite = (ends[:, first].astype(np.int64) << 32 | ends[:, 1 - first] for first in (0, 1))
    order = np.argsort(keys)
    found = order[np.searchsorted(keys, opposite, sorter=order) % len(keys)]
    return np.where(keys[found] == opposite, found, -1)


def _pair_order(reverse: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Pairs used one way, pairs used both ways and round trips each change places among themselves."""
    order = np.arange(len(reverse))
    one_way, forward, round_trips = map(np.flatnonzero, (reverse < 0, reverse > order, reverse == order))
    order[one_way], order[round_trips] = rng.permutation(one_way), rng.permutation(round_trips)
    order[forward] = rng.permutation(np.where(rng.random(len(forward)) < 0.5, forward, reverse[forward]))
    order[reverse[forward]] = reverse[order[forward]]
    return order


def day_orders(daily: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Endless random orders of the days, in which `daily` neither jumps nor zigzags more than it really does.

    Weather comes in spells and so does travel, and two slow series line up by luck far more often than a free
    permutation suggests.
    """
    days = len(daily)
    # Two imaginary days, at no distance from any other, close the month into a ring.
    gaps = np.zeros((days + 2, days + 2))
    gaps[:days, :days] = ((daily[:, None] - daily) ** 2).sum(axis=2)

    def wander(order: np.ndarray, slack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order, slack = order.copy(), slack.copy()
        _reverse_stretches(gaps, rng.integers(days, size=(_REVERSALS_PER_DAY * days, 2)), order, slack)
        return order, slack

    # Every draw sets out from one hub, as far from it as the real order is, so that a slow walk cannot favour that.
    hub = wander(np.arange(days + 2), np.full(2, 1e-9 * gaps.max()))
    while True:
        yield wander(*hub)[0][:days]


@kernel
def _reverse_stretches(gaps: np.ndarray, stretches: np.ndarray, order: np.ndarray, slack: np.ndarray) -> None:
    """Reverses each stretch of days in turn, unless its squared first or second differences would exceed `slack`."""
    for move in range(len(stretches)):
        first, last = min(stretches[move, 0], stretches[move, 1]), max(stretches[move, 0], stretches[move, 1])
        if first == last:
            continue
        head, tail, before, after = order[first], order[last], order[first - 1], order[last + 1]
        second, penultimate, earlier, later = order[first + 1], order[last - 1], order[first - 2], order[last + 2]
        jumps = gaps[before, tail] + gaps[head, after] - gaps[before, head] - gaps[tail, after]
        two_apart = gaps[earlier, tail] + gaps[before, penultimate] + gaps[second, after] + gaps[head, later]
        two_apart -= gaps[earlier, head] + gaps[before, second] + gaps[penultimate, after] + gaps[tail, later]
        zigzags = 4 * jumps - two_apart
        if jumps <= slack[0] and zigzags <= slack[1]:
            slack[0] -= jumps
            slack[1] -= zigzags
            for offset in range((last - first + 1) // 2):
                order[first + offset], order[last - offset] = order[last - offset], order[first + offset]
