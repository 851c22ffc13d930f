"""Searches a box tree for one query, nearest boxes first.

It suits queries that start without a limit on the distance, or that depend on the previous query's result.
"""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree, boxes_at, points_at, to_boxes, to_points
from odpipeline.clustering.projection import on_screen, project_row
from odpipeline.clustering.runtime import aligned, as_int64, inline
from odpipeline.clustering.simd import WIDTH, at_most, fill, first_bit, keep, load, smallest, store


class SingleSearch(NamedTuple):
    """One thread's search state."""

    query: np.ndarray
    scratch: np.ndarray
    gaps: np.ndarray  # For each level, the screened distance to each child not yet visited.
    first: np.ndarray  # For each level, the slot of its first child.
    reach: np.ndarray  # Optional, by slot. Slots further from the query than this are skipped.


def new_single_search(tree: BoxTree, reach: np.ndarray | None = None) -> SingleSearch:
    # The spare room keeps one thread's state off the cache lines of another's.
    axes, levels = tree.projection.axes.shape[1] + WIDTH, tree.depth + WIDTH
    query, gaps = np.empty(axes, tree.points.dtype), aligned(levels * WIDTH, tree.points.dtype)
    reach = np.empty(0, tree.points.dtype) if reach is None else reach
    return SingleSearch(query, np.empty(axes), gaps, np.empty(levels, np.int64), reach)


@inline
def begin(tree: BoxTree, search: SingleSearch, x: np.ndarray, row: int) -> tuple[float, int]:
    """Start a search from `x[row]`. Returns the slack for `screen_limit`, and the level for `next_points`."""
    search.first[0] = tree.size
    store(search.gaps, 0, keep(fill(on_screen(tree.projection, 0.0)), 1))
    return project_row(tree.projection, x, row, search.scratch, search.query, as_int64(0)), as_int64(0)


@inline
def next_points(tree: BoxTree, search: SingleSearch, level: int, limit: np.floating) -> tuple[int, int, int]:
    """The next leaf where points pass the screen: its first slot, a bit for each of them, and the level to resume at.

    After the last such leaf, no bit is set.
    """
    while level >= 0:
        waiting = load(search.gaps, level * WIDTH)
        nearest = smallest(waiting)
        if nearest > limit:
            level -= 1
            continue
        lane = first_bit(at_most(waiting, fill(nearest)))
        search.gaps[np.uint64(level * WIDTH + lane)] = np.inf
        box = np.uint64(search.first[level] + lane - tree.size)
        first, count = as_int64(tree.first[box]), as_int64(tree.children[box])
        gaps = fill(on_screen(tree.projection, 0.0))
        if first < tree.size:
            for axis in range(tree.projection.rank):
                gaps = to_points(gaps, search.query[axis], points_at(tree, first, axis))
        else:
            for axis in range(tree.projection.rank):
                gaps = to_boxes(gaps, search.query[axis], boxes_at(tree, first, axis))
        wanted = ((1 << count) - 1) & at_most(gaps, fill(limit))
        if search.reach.size:
            wanted &= at_most(gaps, load(search.reach, first))
        if first >= tree.size:
            level += 1
            search.first[level] = first
            store(search.gaps, level * WIDTH, keep(gaps, wanted))
        elif wanted:
            return first, wanted, level
    return 0, 0, level
