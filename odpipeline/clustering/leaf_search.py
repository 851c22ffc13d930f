"""Screens for the nearest neighbours of all the points of a leaf at once, with one point in each lane.

Neighbours in the tree have much the same neighbours in space. So one walk through the tree serves them all, and every
lane keeps its own smallest distances without a branch.
"""

from typing import Any, NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree, boxes_at, points_at, to_boxes, to_points
from odpipeline.clustering.projection import NO_LIMIT, on_screen
from odpipeline.clustering.runtime import aligned, as_int64, inline
from odpipeline.clustering.simd import (
    WIDTH,
    add_product,
    at_most,
    fill,
    first_bit,
    higher,
    keep,
    load,
    lower,
    smallest,
    store,
    subtract,
    tagged,
)

# Screened distances are rough, so the search looks a little further than they suggest.
_MARGIN = 1 / 64


class LeafSearch(NamedTuple):
    """One thread's search state. Distances are screened and squared."""

    limit: np.ndarray  # By lane: how far it looked.
    floor: np.ndarray  # By lane: how far it must look in any case.
    # The smallest distances in ascending order, once for each row that a point stands for. Each is tagged with the
    # point's place in `passed`.
    nearest: np.ndarray
    beyond: np.ndarray  # By lane: no other row within the limit is nearer than this.
    passed: np.ndarray  # The slots that were within some lane's limit when they were met.
    # For each level of the current path:
    first: np.ndarray  # the slot of its first child,
    gaps: np.ndarray  # each child's distance from the leaf's box,
    turns: np.ndarray  # and from its middle, until the child is visited.


def new_leaf_search(tree: BoxTree, rows: int) -> LeafSearch:
    """A search for so many rows around each point, its own included."""
    limit, floor, nearest, beyond, gaps, turns = (
        aligned(size * WIDTH, tree.points.dtype) for size in (1, 1, rows, 1, tree.depth + 1, tree.depth + 1)
    )
    passed, first = np.empty(tree.size, np.uint32), np.empty(tree.depth + 1, np.int64)
    return LeafSearch(limit, floor, nearest, beyond, passed, first, gaps, turns)


@inline
def from_leaf(tree: BoxTree, leaf: int, slot: int) -> Any:
    """The distances from the points of the leaf that starts at slot `leaf` to one point."""
    total, at = fill(on_screen(tree.projection, 0.0)), (slot & -WIDTH) * tree.projection.rank + (slot & WIDTH - 1)
    for axis in range(tree.projection.rank):
        total = to_points(total, tree.points[np.uint64(at + axis * WIDTH)], points_at(tree, leaf, axis))
    return total


@inline
def _bounds(tree: BoxTree, box: int, axis: int) -> tuple[np.floating, np.floating]:
    at = np.uint64(((box & -WIDTH) * tree.projection.rank + axis * WIDTH) * 2 + (box & WIDTH - 1))
    return tree.boxes[at], tree.boxes[at + np.uint64(WIDTH)]


@inline
def _to_box(tree: BoxTree, leaf: int, box: int) -> Any:
    total = fill(on_screen(tree.projection, 0.0))
    for axis in range(tree.projection.rank):
        (low, high), points = _bounds(tree, box, axis), points_at(tree, leaf, axis)
        step = subtract(points, lower(higher(points, fill(low)), fill(high)))
        total = add_product(total, step, step)
    return total


@inline
def _enter(tree: BoxTree, search: LeafSearch, own_box: int, box: int, level: int) -> None:
    first = search.first[level] = as_int64(tree.first[box])
    gaps = turns = zero = fill(on_screen(tree.projection, 0.0))
    for axis in range(tree.projection.rank):
        (low, high), boxes = _bounds(tree, own_box, axis), boxes_at(tree, first, axis)
        step = higher(higher(subtract(boxes[0], fill(high)), subtract(fill(low), boxes[1])), zero)
        gaps = add_product(gaps, step, step)
        turns = to_boxes(turns, on_screen(tree.projection, (low + high) / 2), boxes)
    store(search.gaps, level * WIDTH, gaps)
    store(search.turns, level * WIDTH, keep(turns, (1 << tree.children[box]) - 1))


@inline
def _near(tree: BoxTree, search: LeafSearch, leaf: int, lanes: int, other_leaf: int) -> int:
    """A bit for each point of another leaf that is within the limit of one of these lanes."""
    near = 0
    while lanes:
        lane, lanes = first_bit(lanes), lanes & (lanes - 1)
        near |= at_most(from_leaf(tree, other_leaf, leaf + lane), fill(search.limit[np.uint64(lane)]))
    return near


@inline
def _insert(ascending: np.ndarray, values: Any) -> tuple[Any, Any]:
    """Insert a value into each lane. Returns the largest that is kept, and the one that falls out."""
    before = last = fill(ascending.dtype.type(0))
    for at in range(0, ascending.size, WIDTH):
        old = load(ascending, at)
        # With `lower` outermost, LLVM would emit a masked store, which is very slow on AMD processors.
        last = higher(before, lower(old, values))
        store(ascending, at, last)
        before = old
    return last, higher(before, values)


@inline
def _take_in(
    tree: BoxTree, search: LeafSearch, weights: np.ndarray, leaf: int, lanes: int, first: int, near: int, passed: int
) -> int:
    """Lower the limits by the `near` points from slot `first` on. Returns how many slots have now passed."""
    limit, beyond, margin = load(search.limit, 0), load(search.beyond, 0), fill(on_screen(tree.projection, _MARGIN))
    # A tag on zero would make a subnormal number, which a processor may be set to round away.
    least = fill(on_screen(tree.projection, tree.projection.underflow**2))
    while near:
        slot, near = first + first_bit(near), near & (near - 1)
        distances = from_leaf(tree, leaf, slot)
        if lanes & at_most(distances, limit):
            search.passed[np.uint64(passed)], distances = slot, tagged(higher(distances, least), passed)
            passed += 1
            for _ in range(min(weights[np.uint64(slot)], search.nearest.size // WIDTH)):
                last, dropped = _insert(search.nearest, distances)
                limit, beyond = higher(add_product(last, last, margin), load(search.floor, 0)), lower(beyond, dropped)
    store(search.limit, 0, limit)
    store(search.beyond, 0, beyond)
    return passed


@inline
def _next_box(tree: BoxTree, search: LeafSearch, leaf: int, lanes: int, level: int) -> tuple[int, int, int]:
    """The nearest waiting box that is within some lane's limit, those lanes, and its level. No lanes after the last."""
    limit = load(search.limit, 0)
    widest = fill(-smallest(keep(subtract(fill(on_screen(tree.projection, 0.0)), limit), lanes)))
    while level >= 0:
        waiting = keep(load(search.turns, level * WIDTH), at_most(load(search.gaps, level * WIDTH), widest))
        nearest = smallest(waiting)
        if nearest == np.inf:
            level -= 1
            continue
        child = first_bit(at_most(waiting, fill(nearest)))
        store(search.turns, level * WIDTH, keep(waiting, ~(1 << child)))
        box = search.first[level] + child - tree.size
        wanting = lanes & at_most(_to_box(tree, leaf, box), limit)
        if wanting:
            return box, wanting, level
    return 0, 0, level


@inline
def screen_around(tree: BoxTree, search: LeafSearch, weights: np.ndarray, leaf: int, lanes: int) -> int:
    """Fill in the search for these lanes of a leaf, given as bits, and count the slots that passed."""
    unlimited = fill(on_screen(tree.projection, NO_LIMIT))
    store(search.limit, 0, unlimited)
    store(search.beyond, 0, unlimited)
    for at in range(0, search.nearest.size, WIDTH):
        store(search.nearest, at, unlimited)
    box, wanting, level, passed = as_int64(0), lanes, as_int64(-1), as_int64(0)
    while wanting:
        first = as_int64(tree.first[box])
        if first >= tree.size:
            level += 1
            _enter(tree, search, tree.leaves + leaf // WIDTH, box, level)
        else:
            near = _near(tree, search, leaf, wanting, first) & (1 << tree.children[box]) - 1
            passed = _take_in(tree, search, weights, leaf, lanes, first, near, passed)
        box, wanting, level = _next_box(tree, search, leaf, lanes, level)
    store(search.beyond, 0, tagged(load(search.beyond, 0), 0))
    return passed
