"""Searches a box tree for one query, nearest boxes first.

It suits queries that start without a limit on the distance, or that depend on the previous query's result.
"""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree, boxes_at, points_at, to_boxes, to_points
from odpipeline.clustering.projection import project_row
from odpipeline.clustering.runtime import aligned, as_int64, inline
from odpipeline.clustering.simd import WIDTH, at_most, fill, first_smallest, keep, load, store

_NO_REACH = np.empty(0, np.float32)


class SingleSearch(NamedTuple):
    """One thread's search state."""

    query: np.ndarray
    scratch: np.ndarray
    gaps: np.ndarray  # For each level, the screened distance to each child not yet visited.
    first: np.ndarray  # For each level, the slot of its first child.
    reach: np.ndarray  # Optional, by slot. Slots further from the query than this are skipped.


def new_single_search(tree: BoxTree, reach: np.ndarray = _NO_REACH) -> SingleSearch:
    # The spare room keeps one thread's state off the cache lines of another's.
    axes, levels = tree.projection.axes.shape[1] + WIDTH, tree.depth + WIDTH
    gaps = aligned(levels * WIDTH, np.float32)
    return SingleSearch(np.empty(axes, np.float32), np.empty(axes), gaps, np.empty(levels, np.int64), reach)


@inline
def begin(tree: BoxTree, search: SingleSearch, x: np.ndarray, row: int) -> tuple[float, int]:
    """Start a search from `x[row]`. Returns the slack for `screen_limit`, and the level for `next_point`."""
    search.first[0] = tree.size
    store(search.gaps, 0, keep(fill(np.float32(0)), 1))
    return project_row(tree.projection, x, row, search.scratch, search.query, as_int64(0)), as_int64(0)


@inline
def next_point(tree: BoxTree, search: SingleSearch, level: int, limit: np.float32) -> tuple[int, int]:
    """The slot of the next point that passes the screen, or -1; and the level to resume at."""
    gaps = load(search.gaps, level * WIDTH)
    while True:
        if at_most(gaps, fill(limit)) == 0:
            level -= 1
            if level < 0:
                return -1, level
            gaps = load(search.gaps, level * WIDTH)
            continue
        lane = first_smallest(gaps)
        store(search.gaps, level * WIDTH, keep(gaps, ~(1 << lane)))
        slot = search.first[level] + lane
        if slot < tree.size:
            return slot, level

        box = np.uint64(slot - tree.size)
        first, count = as_int64(tree.first[box]), as_int64(tree.children[box])
        gaps = fill(np.float32(0))
        if first < tree.size:
            for axis in range(tree.projection.rank):
                gaps = to_points(gaps, search.query[axis], points_at(tree, first, count, axis))
        else:
            for axis in range(tree.projection.rank):
                gaps = to_boxes(gaps, search.query[axis], boxes_at(tree, first, axis))
        wanted = (1 << count) - 1
        if search.reach.size:
            wanted &= at_most(gaps, load(search.reach, first))
        gaps = keep(gaps, wanted)
        level += 1
        search.first[level] = first
