"""Exact core distances of weighted points, and the neighbour lists found on the way."""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree
from odpipeline.clustering.projection import screen_limit, squared_distance
from odpipeline.clustering.runtime import Workers, aligned, as_int64, inline, kernel
from odpipeline.clustering.simd import (
    HALF,
    at_most,
    count_bits,
    fill_half,
    first_bit,
    higher,
    load_half,
    lower,
    shifted,
    store,
)
from odpipeline.clustering.single_search import SingleSearch, begin, new_single_search, next_points

_NEIGHBOURS_KEPT = 16


class Neighbourhoods(NamedTuple):
    """By tree slot. Distances are squared."""

    core: np.ndarray
    neighbours: np.ndarray  # The nearest other points, by distance and then by row, padded with -1.


class _Found(NamedTuple):
    """One thread's findings about its current point."""

    slots: np.ndarray
    squared: np.ndarray  # The distance to each of `slots`.
    smallest: np.ndarray  # The smallest distances in ascending order, once for each row that a point stands for.


@inline
def _insert(ascending: np.ndarray, length: int, value: float) -> None:
    """Insert a value, and drop the last. Vector operations need no branch, which the processor would often misjudge."""
    before = fill_half(0.0)
    for block in range(0, length, HALF):
        old = load_half(ascending, block)
        # With `lower` outermost, LLVM would emit a masked store, which is very slow on AMD processors.
        store(ascending, block, higher(shifted(before, old), lower(old, fill_half(value))))
        before = old


@inline
def _list_in_order(order: np.ndarray, found: _Found, size: int, core: float, listed: np.ndarray) -> None:
    """List the points found within the core distance. Each one's place is the number that come before it."""
    slots, squared, kept = found.slots, found.squared, np.uint64(0)
    for i in range(np.uint64(size)):
        slots[kept], squared[kept] = slots[i], squared[i]
        kept += np.uint64(squared[i] <= core)
    size = as_int64(np.int64(kept))
    store(squared, size, fill_half(np.inf))
    for i in range(size):
        own, place, block = fill_half(squared[i]), 0, 0
        while block < size and place < listed.size:
            others = load_half(squared, block)
            no_further, no_nearer = at_most(others, own), at_most(own, others)
            place += count_bits(no_further & ~no_nearer)
            tied = no_further & no_nearer
            while tied:
                place += order[np.uint32(slots[np.uint64(block + first_bit(tied))])] < order[np.uint32(slots[i])]
                tied &= tied - 1
            block += HALF
        if place < listed.size:
            listed[place] = slots[i]


@kernel
def _search(
    tree: BoxTree,
    search: SingleSearch,
    points: np.ndarray,
    weights: np.ndarray,
    min_samples: int,
    start: int,
    stop: int,
    found: _Found,
    out: Neighbourhoods,
) -> None:
    for point in range(start, stop):
        missing = min_samples + 1 - weights[point]
        if missing <= 0:
            continue
        for block in range(0, missing, HALF):
            store(found.smallest, block, fill_half(np.inf))
        size, core = as_int64(0), np.inf
        slack, level = begin(tree, search, points, point)
        while level >= 0:
            first, wanted, level = next_points(tree, search, level, screen_limit(tree.projection, core, slack))
            while wanted:
                other, wanted = np.uint64(first + first_bit(wanted)), wanted & (wanted - 1)
                if other == np.uint64(point):
                    continue
                exact = squared_distance(points, np.uint64(point), points, other)
                found.slots[np.uint64(size)], found.squared[np.uint64(size)] = other, exact
                size += 1
                for _ in range(min(weights[other], missing)):
                    _insert(found.smallest, missing, exact)
            core = found.smallest[missing - 1]
        out.core[point] = core
        _list_in_order(tree.order, found, size, core, out.neighbours[point])


def neighbourhoods(
    tree: BoxTree, points: np.ndarray, weights: np.ndarray, min_samples: int, workers: Workers
) -> Neighbourhoods:
    """A core distance reaches the `min_samples`-th other row, counting a point's own repeats."""
    out = Neighbourhoods(np.zeros(tree.size), np.full((tree.size, min(min_samples, _NEIGHBOURS_KEPT)), -1, np.int32))

    def work(start: int, stop: int) -> None:
        found = _Found(np.empty(tree.size, np.int32), np.empty(tree.size + HALF), aligned(min_samples + HALF, float))
        _search(tree, new_single_search(tree), points, weights, min_samples, start, stop, found, out)

    workers.spread(work, tree.size, "Core distances")
    return out
