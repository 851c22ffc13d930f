"""One search of a box tree, nearest boxes first: for searches that start without a limit, or depend on the last one."""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree, boxes_at, points_at, to_boxes, to_points
from odpipeline.clustering.frame import project_row
from odpipeline.clustering.lanes import WIDTH, at_most, fill, first_smallest, keep, load, store
from odpipeline.clustering.runtime import aligned, inline, wide

_NO_REACH = np.empty(0, np.float32)


class Walk(NamedTuple):
    """One thread's search state."""

    query: np.ndarray
    scratch: np.ndarray
    gaps: np.ndarray  # For each level, the screened distance to each child not yet visited.
    first: np.ndarray  # For each level, the slot of its first child.
    reach: np.ndarray  # Optional, by slot. Slots further from the query than this are skipped.


def new_walk(tree: BoxTree, reach: np.ndarray = _NO_REACH) -> Walk:
    # The spare room keeps one thread's state off the cache lines of another's.
    axes, levels = tree.frame.axes.shape[1] + WIDTH, tree.depth + WIDTH
    gaps = aligned(levels * WIDTH, np.float32)
    return Walk(np.empty(axes, np.float32), np.empty(axes), gaps, np.empty(levels, np.int64), reach)


@inline
def begin(tree: BoxTree, walk: Walk, x: np.ndarray, row: int) -> tuple[float, int]:
    """Start a walk from `x[row]`. Returns the slack for `screen_limit`, and the level for `next_point`."""
    walk.first[0] = tree.size
    store(walk.gaps, 0, keep(fill(np.float32(0)), 1))
    return project_row(tree.frame, x, row, walk.scratch, walk.query, wide(0)), wide(0)


@inline
def next_point(tree: BoxTree, walk: Walk, level: int, limit: np.float32) -> tuple[int, int]:
    """The slot of the next point that passes the screen, or -1; and the level to resume at."""
    gaps = load(walk.gaps, level * WIDTH)
    while True:
        if at_most(gaps, fill(limit)) == 0:
            level -= 1
            if level < 0:
                return -1, level
            gaps = load(walk.gaps, level * WIDTH)
            continue
        lane = first_smallest(gaps)
        store(walk.gaps, level * WIDTH, keep(gaps, ~(1 << lane)))
        slot = walk.first[level] + lane
        if slot < tree.size:
            return slot, level

        box = np.uint64(slot - tree.size)
        first, count = wide(tree.first[box]), wide(tree.children[box])
        gaps = fill(np.float32(0))
        if first < tree.size:
            for axis in range(tree.frame.rank):
                gaps = to_points(gaps, walk.query[axis], points_at(tree, first, count, axis))
        else:
            for axis in range(tree.frame.rank):
                gaps = to_boxes(gaps, walk.query[axis], boxes_at(tree, first, axis))
        wanted = (1 << count) - 1
        if walk.reach.size:
            wanted &= at_most(gaps, load(walk.reach, first))
        gaps = keep(gaps, wanted)
        level += 1
        walk.first[level] = first
