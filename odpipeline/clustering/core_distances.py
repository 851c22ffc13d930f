"""Exact core distances of weighted points, and the neighbour lists found on the way."""

from functools import cache
from threading import get_ident
from typing import NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree
from odpipeline.clustering.distinct import Distinct
from odpipeline.clustering.leaf_search import LeafSearch, from_leaf, new_leaf_search, screen_around
from odpipeline.clustering.projection import on_screen, screen_limit, squared_distance
from odpipeline.clustering.runtime import aligned, as_int64, inline, kernel
from odpipeline.clustering.simd import TAGS, WIDTH, at_most, count_bits, fill, first_bit, load, store, tag_of
from odpipeline.clustering.workers import Workers

SEARCH_SPAN = 4096
_NOBODY = np.uint32(2**32 - 1)


class Neighbourhoods(NamedTuple):
    """By tree slot. Distances are squared."""

    core: np.ndarray
    neighbours: np.ndarray  # The nearest other points, by distance and then by key, padded with the point.
    keys: np.ndarray  # The points' fingerprints, which settle ties.


class _Found(NamedTuple):
    """One thread's findings about its current leaf."""

    counts: np.ndarray  # By lane: how many other points may be its neighbours...
    slots: np.ndarray  # ...and which, in a column for each lane.
    squared: np.ndarray  # For one lane, the exact distance to each of those...
    ranked: np.ndarray  # ...and the positions of the nearest, in order.


@inline
def _read_off(search: LeafSearch, point: int, found: _Found) -> None:
    """List the other points that the screen takes for the nearest, in its order."""
    lane, count, before = np.uint64(point & WIDTH - 1), np.uint64(0), _NOBODY
    for place in range(found.ranked.size + 1):
        slot = found.slots[count, lane] = search.passed[tag_of(search.nearest[np.uint64(place * WIDTH) + lane])]
        count, before = count + np.uint64((slot != point) & (slot != before)), slot
    found.counts[lane] = count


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
    size, before, in_order = as_int64(found.counts[lane]), -1.0, True
    for i in range(size):
        squared = found.squared[i] = squared_distance(points, np.uint64(point), points, found.slots[i, np.uint64(lane)])
        in_order, before = in_order & (before < squared), squared
    if not in_order:
        _rank(out.keys, found, lane, size)
    missing, core, listed = found.ranked.size + 1 - weights[point], np.inf, out.neighbours[point]
    for place in range(min(size, found.ranked.size)):
        at = np.uint32(place) if in_order else found.ranked[place]
        squared, other = found.squared[at], found.slots[at, np.uint64(lane)]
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
    """The screen's own nearest nearly always do. If another might be as near, all within the limit are measured.

    The screen may also have put some points too near, and so set too low a limit. Then a second search is sure to do.
    """
    for leaf in range(start + WIDTH - 1 & -WIDTH, stop, WIDTH):
        lanes = 0
        for point in range(leaf, min(leaf + WIDTH, tree.size)):
            lanes |= (weights[point] <= found.ranked.size) << point - leaf
            store(out.neighbours, point * WIDTH, fill(np.uint32(point)))
        store(search.floor, 0, fill(on_screen(tree.projection, 0.0)))
        while lanes:
            passed = screen_around(tree, search, weights, leaf, lanes)
            tied = at_most(load(search.beyond, 0), load(search.nearest, search.nearest.size - WIDTH))
            for takes_all in range(passed > TAGS, 2):
                waiting = lanes if takes_all else lanes & ~tied
                if takes_all and waiting:
                    _share_out(tree, search, leaf, lanes, passed, found)
                while waiting:
                    lane, waiting = first_bit(waiting), waiting & (waiting - 1)
                    if not takes_all:
                        _read_off(search, leaf + lane, found)
                    _measure(points, weights, leaf + lane, found, out)
                    needed = screen_limit(tree.projection, out.core[leaf + lane], slack[leaf + lane])
                    search.floor[lane] = needed
                    is_sure = needed <= search.limit[lane] and (takes_all == 1 or needed < search.beyond[lane])
                    lanes ^= is_sure << lane


def neighbourhoods(
    tree: BoxTree, points: np.ndarray, distinct: Distinct, slack: np.ndarray, min_samples: int, workers: Workers
) -> Neighbourhoods:
    """A core distance reaches the `min_samples`-th other row, counting a point's own repeats."""
    listed = aligned(tree.size * WIDTH, np.uint32).reshape(-1, WIDTH)
    out, weights = Neighbourhoods(np.zeros(tree.size), listed, distinct.fingerprints), distinct.weights

    @cache
    def state_of(_thread: int) -> tuple[LeafSearch, _Found]:
        # Memory that is never written costs nothing.
        slots, squared = np.empty((tree.size, WIDTH), np.uint32), np.empty(tree.size + WIDTH)
        found = _Found(np.empty(WIDTH, np.uint32), slots, squared, np.empty(min_samples, np.uint32))
        return new_leaf_search(tree, min_samples + 1), found

    def work(start: int, stop: int) -> None:
        search, found = state_of(get_ident())
        _search(tree, search, points, weights, slack, start, stop, found, out)

    workers.spread(work, tree.size, "Core distances", SEARCH_SPAN)
    return out
