"""Exact core distances of weighted points, and the neighbour lists found on the way."""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree
from odpipeline.clustering.projection import screen_limit, squared_distance
from odpipeline.clustering.runtime import Workers, kernel
from odpipeline.clustering.single_search import SingleSearch, begin, new_single_search, next_point

_NEIGHBOURS_KEPT = 16


class Neighbourhoods(NamedTuple):
    """By tree slot. Distances are squared."""

    core: np.ndarray
    neighbours: np.ndarray  # The nearest other points, by distance and then by row, padded with -1.


@kernel
def _search(
    tree: BoxTree,
    search: SingleSearch,
    points: np.ndarray,
    weights: np.ndarray,
    min_samples: int,
    start: int,
    stop: int,
    found: np.ndarray,
    squared: np.ndarray,
    out: Neighbourhoods,
) -> None:
    for point in range(start, stop):
        missing = min_samples + 1 - weights[point]
        if missing <= 0:
            continue
        size, core = 0, np.inf
        slack, level = begin(tree, search, points, point)
        limit = screen_limit(tree.projection, core, slack)
        while True:
            other, level = next_point(tree, search, level, limit)
            if other < 0:
                break
            exact = squared_distance(points, point, points, other)
            if other == point or exact > core:
                continue
            at = size
            while at > 0 and (
                squared[at - 1] > exact or (squared[at - 1] == exact and tree.order[found[at - 1]] > tree.order[other])
            ):
                found[at], squared[at] = found[at - 1], squared[at - 1]
                at -= 1
            found[at], squared[at] = other, exact
            size += 1
            missing -= weights[other]
            # Keep the shortest list that still weighs enough.
            while missing + weights[found[size - 1]] <= 0:
                size -= 1
                missing += weights[found[size]]
            if missing <= 0:
                core = squared[size - 1]
                limit = screen_limit(tree.projection, core, slack)
        out.core[point] = core
        for at in range(min(size, out.neighbours.shape[1])):
            out.neighbours[point, at] = found[at]


def neighbourhoods(
    tree: BoxTree, points: np.ndarray, weights: np.ndarray, min_samples: int, workers: Workers
) -> Neighbourhoods:
    """A core distance reaches the `min_samples`-th other row, counting a point's own repeats."""
    out = Neighbourhoods(np.zeros(tree.size), np.full((tree.size, min(min_samples, _NEIGHBOURS_KEPT)), -1, np.int32))
    room = min(min_samples, tree.size) + _NEIGHBOURS_KEPT

    def work(start: int, stop: int) -> None:
        found, squared = np.empty(room, np.int32), np.empty(room)
        _search(tree, new_single_search(tree), points, weights, min_samples, start, stop, found, squared, out)

    workers.spread(work, tree.size, "Core distances")
    return out
