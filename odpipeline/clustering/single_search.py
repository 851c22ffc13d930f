"""Searches a box tree for the points that have one query within their reach.

It suits queries that depend on the previous query's result, as those of k-means++ do.
"""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree, boxes_at, points_at, to_boxes, to_points
from odpipeline.clustering.projection import on_screen, project_row
from odpipeline.clustering.runtime import as_int64, inline
from odpipeline.clustering.simd import WIDTH, at_most, fill, first_bit, load


class SingleSearch(NamedTuple):
    """One thread's search state."""

    query: np.ndarray
    scratch: np.ndarray
    pending: np.ndarray  # For each level, a bit for each child that is yet to be visited.
    first: np.ndarray  # For each level, the slot of its first child.
    reach: np.ndarray  # By slot, as a screened squared distance. A box has the longest reach in it.


def new_single_search(tree: BoxTree, reach: np.ndarray) -> SingleSearch:
    # The spare room keeps one thread's state off the cache lines of another's.
    axes = tree.projection.axes.shape[1] + WIDTH
    pending, first = np.empty((2, tree.depth + WIDTH), np.int64)
    return SingleSearch(np.empty(axes, tree.points.dtype), np.empty(axes), pending, first, reach)


@inline
def begin(tree: BoxTree, search: SingleSearch, x: np.ndarray, row: int) -> None:
    """Start a search from `x[row]`, at level 0."""
    search.first[0], search.pending[0] = tree.size, 1
    project_row(tree.projection, x, row, search.scratch, search.query, as_int64(0))


@inline
def next_points(tree: BoxTree, search: SingleSearch, level: int) -> tuple[int, int, int]:
    """The next leaf where points pass the screen: its first slot, a bit for each of them, and the level to resume at.

    After the last such leaf, no bit is set.
    """
    while level >= 0:
        pending = search.pending[level]
        if not pending:
            level -= 1
            continue
        search.pending[level] = pending & (pending - 1)
        box = np.uint64(search.first[level] + first_bit(pending) - tree.size)
        first, count = as_int64(tree.first[box]), as_int64(tree.children[box])
        gaps = fill(on_screen(tree.projection, 0.0))
        if first < tree.size:
            for axis in range(tree.projection.rank):
                gaps = to_points(gaps, search.query[axis], points_at(tree, first, axis))
        else:
            for axis in range(tree.projection.rank):
                gaps = to_boxes(gaps, search.query[axis], boxes_at(tree, first, axis))
        wanted = ((1 << count) - 1) & at_most(gaps, load(search.reach, first))
        if first >= tree.size:
            level += 1
            search.first[level], search.pending[level] = first, wanted
        elif wanted:
            return first, wanted, level
    return 0, 0, level
