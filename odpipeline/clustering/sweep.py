"""Many searches of a box tree at once.

A group of queries goes down the tree together. Each node or leaf is measured against all the queries that reach it,
four at a time, which keeps the vector units busy where a lone walk would wait for each result. The price is that
leaves come in no helpful order, so a query needs a good limit to start with. A scouting sweep finds one.
"""

from typing import Any, NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree, boxes_at, points_at, to_boxes, to_points
from odpipeline.clustering.frame import project_row
from odpipeline.clustering.lanes import at_most, differing, fill, first_bit, first_smallest, keep, load
from odpipeline.clustering.runtime import inline, wide

_ABREAST = 4
_FIRST, _SIZE, _PENDING = range(3)
_NO_OWNERS = np.empty(0, np.int32)


class Sweep(NamedTuple):
    """One thread's group of queries."""

    rows: np.ndarray
    queries: np.ndarray
    slack: np.ndarray
    limit: np.ndarray
    owners: np.ndarray  # Optional, by slot. The rows are then slots too, and each skips what its own owner holds.
    scratch: np.ndarray
    # For each level of the current path:
    members: np.ndarray  # the queries that reached it,
    wanted: np.ndarray  # the children that pass the screen for each of them, as bits,
    path: np.ndarray  # and its first child, its number of members and the children still to visit.


def new_sweep(tree: BoxTree, size: int, owners: np.ndarray = _NO_OWNERS) -> Sweep:
    levels = tree.depth + 2
    return Sweep(
        rows=np.empty(size, np.int64),
        queries=np.empty((size, tree.frame.rank), np.float32),
        slack=np.empty(size),
        limit=np.empty(size, np.float32),
        owners=owners,
        scratch=np.empty(tree.frame.axes.shape[1]),
        members=np.empty((levels, size + _ABREAST), np.uint32),
        wanted=np.empty((levels, size + _ABREAST), np.uint32),
        path=np.empty((levels, 3), np.int64),
    )


@inline
def enrol(tree: BoxTree, sweep: Sweep, query: int, x: np.ndarray, row: int) -> None:
    sweep.rows[query] = row
    sweep.slack[query] = project_row(tree.frame, x, row, sweep.scratch, sweep.queries[query], wide(0))


@inline
def launch(tree: BoxTree, sweep: Sweep, size: int) -> int:
    """Start a sweep with the queries in `members[0, :size]`, and return the level for `next_leaf`."""
    sweep.path[0, _FIRST], sweep.path[0, _SIZE], sweep.path[0, _PENDING] = tree.size, size, size > 0
    for i in range(size):
        sweep.wanted[0, i] = 1
    return wide(0)


@inline
def _passing(sweep: Sweep, query: int, gaps: Any, first: int, count: int, scouting: bool) -> int:
    children = (1 << count) - 1
    if sweep.owners.size:
        children &= differing(load(sweep.owners, first), fill(sweep.owners[np.uint64(sweep.rows[query])]))
    if scouting:
        return children & (1 << first_smallest(keep(gaps, children)))
    return children & at_most(gaps, fill(sweep.limit[query]))


@inline
def _screen(tree: BoxTree, sweep: Sweep, level: int, size: int, first: int, count: int, scouting: bool) -> int:
    """Fill in `wanted` for a level, and return the children that any query wants."""
    queries, members, wanted, union = sweep.queries, sweep.members[level], sweep.wanted[level], 0
    for spare in range(size, size + _ABREAST):
        members[spare] = members[0]
    for i in range(0, size, _ABREAST):
        a, b, c, d = members[i], members[i + 1], members[i + 2], members[i + 3]
        to_a = to_b = to_c = to_d = fill(np.float32(0))
        if first < tree.size:
            for axis in range(np.uint64(tree.frame.rank)):
                points = points_at(tree, first, count, wide(axis))
                to_a, to_b = to_points(to_a, queries[a, axis], points), to_points(to_b, queries[b, axis], points)
                to_c, to_d = to_points(to_c, queries[c, axis], points), to_points(to_d, queries[d, axis], points)
        else:
            for axis in range(np.uint64(tree.frame.rank)):
                boxes = boxes_at(tree, first, wide(axis))
                to_a, to_b = to_boxes(to_a, queries[a, axis], boxes), to_boxes(to_b, queries[b, axis], boxes)
                to_c, to_d = to_boxes(to_c, queries[c, axis], boxes), to_boxes(to_d, queries[d, axis], boxes)
        wanted[i] = _passing(sweep, a, to_a, first, count, scouting)
        wanted[i + 1] = _passing(sweep, b, to_b, first, count, scouting)
        wanted[i + 2] = _passing(sweep, c, to_c, first, count, scouting)
        wanted[i + 3] = _passing(sweep, d, to_d, first, count, scouting)
        union |= wanted[i] | wanted[i + 1] | wanted[i + 2] | wanted[i + 3]
    return union


@inline
def next_leaf(tree: BoxTree, sweep: Sweep, level: int, scouting: bool) -> tuple[int, int, int]:
    """The level, first slot and number of members of the next leaf where a point passes; level -1 after the last.

    The caller reads `members` and `wanted` at that level, and may lower limits. A scouting query ignores its limit,
    follows the nearest box at each node, and wants one point.
    """
    path = sweep.path
    while level >= 0:
        pending = path[level, _PENDING]
        if pending == 0:
            level -= 1
            continue
        lane, size = first_bit(pending), wide(0)
        path[level, _PENDING] = pending & (pending - 1)
        members, wanted, below = sweep.members[level], sweep.wanted[level], sweep.members[level + 1]
        for i in range(path[level, _SIZE]):
            below[np.uint64(size)] = members[i]
            size += (wide(wanted[i]) >> lane) & 1
        box = path[level, _FIRST] + lane - tree.size
        first, level = wide(tree.first[box]), level + 1
        union = _screen(tree, sweep, level, size, first, wide(tree.children[box]), scouting)
        path[level, _FIRST], path[level, _SIZE], path[level, _PENDING] = first, size, union * (first >= tree.size)
        if first < tree.size and union:
            return level, first, size
    return level, 0, 0
