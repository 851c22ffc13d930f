"""Exact core distances of weighted points, and the neighbour lists found on the way."""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree
from odpipeline.clustering.distinct import Distinct
from odpipeline.clustering.leaf_search import LeafSearch, from_leaf, new_leaf_search, screen_around
from odpipeline.clustering.projection import on_screen, screen_limit, squared_distance
from odpipeline.clustering.runtime import Workers, as_int64, inline, kernel
from odpipeline.clustering.simd import WIDTH, at_most, count_bits, fill, first_bit, load, store

_NEIGHBOURS_KEPT = 16
_NOBODY = np.uint32(2**32 - 1)


class Neighbourhoods(NamedTuple):
    """By tree slot. Distances are squared."""

    core: np.ndarray
    neighbours: np.ndarray  # The nearest other points, by distance and then by key, padded with the point.
    keys: np.ndarray  # The points' fingerprints, which settle ties.


class _Found(NamedTuple):
    """One thread's findings about its current leaf."""

    counts: np.ndarray  # By lane: how many other points are within its limit...
    slots: np.ndarray  # ...and which, in a column for each lane.
    squared: np.ndarray  # For one lane, the exact distance to each of those...
    ranked: np.ndarray  # ...and the positions of the nearest, in order.


@inline
def _share_out(tree: BoxTree, search: LeafSearch, leaf: int, lanes: int, passed: int, found: _Found) -> None:
    """List for each lane the other points that are within its final limit."""
    store(found.counts, 0, fill(np.uint32(0)))
    for i in range(passed):
        slot = as_int64(search.passed[i])
        wanting = lanes & at_most(from_leaf(tree, leaf, slot), load(search.limit, 0))
        wanting &= ~((slot & -WIDTH == leaf) << (slot & WIDTH - 1))
        while wanting:
            lane, wanting = np.uint64(first_bit(wanting)), wanting & (wanting - 1)
            found.slots[found.counts[lane], lane] = slot
            found.counts[lane] += 1


@inline
def _rank(keys: np.ndarray, found: _Found, lane: int, size: int) -> None:
    """Fill in `ranked`. A point's place is the number that come before it, which vectors count without a branch."""
    squared, slots, ranked = found.squared, found.slots, found.ranked
    store(squared, size, fill(np.inf))
    for place in range(ranked.size):
        ranked[place] = _NOBODY
    for i in range(size):
        own, place, block, placing = fill(squared[i]), 0, 0, np.uint32(i)
        while block < size and place < ranked.size:
            place += WIDTH - count_bits(at_most(own, load(squared, block)))
            block += WIDTH
        # Points at the same distance meet at one place, and line up from there by key.
        while place < ranked.size and placing != _NOBODY:
            holder = ranked[np.uint64(place)]
            if holder == _NOBODY or keys[slots[placing, lane]] < keys[slots[holder, lane]]:
                ranked[np.uint64(place)], placing = placing, holder
            place += 1


@inline
def _measure(points: np.ndarray, weights: np.ndarray, point: int, found: _Found, out: Neighbourhoods) -> None:
    """The core distance and the neighbours of a point, among those found."""
    lane = point & WIDTH - 1
    size = as_int64(found.counts[lane])
    for i in range(size):
        found.squared[i] = squared_distance(points, np.uint64(point), points, found.slots[i, np.uint64(lane)])
    _rank(out.keys, found, lane, size)
    missing, core, listed = found.ranked.size + 1 - weights[point], np.inf, out.neighbours[point]
    for place in range(min(size, found.ranked.size)):
        squared, other = found.squared[found.ranked[place]], found.slots[found.ranked[place], np.uint64(lane)]
        missing -= weights[other]
        core = min(core, squared) if missing <= 0 else core
        if place < listed.size:
            listed[place] = other if squared <= core else np.uint32(point)
    out.core[point] = core


@kernel
def _search(
    tree: BoxTree,
    search: LeafSearch,
    points: np.ndarray,
    weights: np.ndarray,
    slack: np.ndarray,
    start: int,
    stop: int,
    found: _Found,
    out: Neighbourhoods,
) -> None:
    """The screen may have put some points too near, and so set too low a limit. Then a second look is sure to do."""
    for leaf in range(start + WIDTH - 1 & -WIDTH, stop, WIDTH):
        lanes = 0
        for point in range(leaf, min(leaf + WIDTH, tree.size)):
            lanes |= (weights[point] <= found.ranked.size) << point - leaf
            for place in range(out.neighbours.shape[1]):
                out.neighbours[np.uint64(point), place] = point
        store(search.floor, 0, fill(on_screen(tree.projection, 0.0)))
        while lanes:
            _share_out(tree, search, leaf, lanes, screen_around(tree, search, weights, leaf, lanes), found)
            for lane in range(WIDTH):
                if lanes >> lane & 1:
                    _measure(points, weights, leaf + lane, found, out)
                    needed = screen_limit(tree.projection, out.core[leaf + lane], slack[leaf + lane])
                    search.floor[lane] = needed
                    lanes ^= (needed <= search.limit[lane]) << lane


def neighbourhoods(
    tree: BoxTree, points: np.ndarray, distinct: Distinct, slack: np.ndarray, min_samples: int, workers: Workers
) -> Neighbourhoods:
    """A core distance reaches the `min_samples`-th other row, counting a point's own repeats."""
    listed = np.empty((tree.size, min(min_samples, _NEIGHBOURS_KEPT)), np.uint32)
    out, weights = Neighbourhoods(np.zeros(tree.size), listed, distinct.fingerprints), distinct.weights

    def work(start: int, stop: int) -> None:
        # Memory that is never written costs nothing.
        slots, squared = np.empty((tree.size, WIDTH), np.uint32), np.empty(tree.size + WIDTH)
        found = _Found(np.empty(WIDTH, np.uint32), slots, squared, np.empty(min_samples, np.uint32))
        _search(tree, new_leaf_search(tree, min_samples + 1), points, weights, slack, start, stop, found, out)

    workers.spread(work, tree.size, "Core distances")
    return out
