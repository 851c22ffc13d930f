"""Searches a box tree for a group of queries at once.

Each node or leaf is measured against all the queries that reach it, four at a time, which keeps the vector units busy.
Leaves are not visited nearest first, so each query needs a good limit on the distance from the start. A first pass,
called scouting, finds one by following only the nearest box at each node.
"""

from typing import Any, NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree, boxes_at, points_at, to_boxes, to_points
from odpipeline.clustering.projection import on_screen, project_row
from odpipeline.clustering.runtime import as_int64, inline
from odpipeline.clustering.simd import (
    WIDTH,
    at_most,
    differing,
    fill,
    first_bit,
    keep,
    load,
    lower,
    smallest,
    store_flagged,
    subtract,
)

_AT_ONCE = 4
_FIRST, _SIZE, _PENDING = range(3)
_NO_OWNERS = np.empty(0, np.int32)


class GroupSearch(NamedTuple):
    """One thread's group of at most 65,536 queries."""

    rows: np.ndarray
    queries: np.ndarray
    slack: np.ndarray
    limit: np.ndarray
    owners: np.ndarray  # Optional, by slot. The rows are then slots too, and each skips what its own owner holds.
    scratch: np.ndarray
    # For each level of the current path:
    members: np.ndarray  # a `_member` for each query that reached it,
    path: np.ndarray  # and its first child, its number of members and the children still to visit.
    # LLVM unrolls a loop whose step it knows, and then runs out of registers.
    one: np.uint64 = np.uint64(1)


def new_group_search(tree: BoxTree, size: int, owners: np.ndarray = _NO_OWNERS) -> GroupSearch:
    levels = tree.depth + 2
    return GroupSearch(
        rows=np.empty(size, np.int64),
        queries=np.empty((size, tree.projection.rank), tree.points.dtype),
        slack=np.empty(size),
        limit=np.empty(size, tree.points.dtype),
        owners=owners,
        scratch=np.empty(tree.projection.axes.shape[1]),
        members=np.empty((levels, size + WIDTH), np.uint32),
        path=np.empty((levels, 3), np.int64),
    )


@inline
def add_query(tree: BoxTree, group: GroupSearch, query: int, x: np.ndarray, row: int) -> None:
    group.rows[query] = row
    group.slack[query] = project_row(tree.projection, x, row, group.scratch, group.queries[query], as_int64(0))


@inline
def _member(query: int, wanted: int) -> int:
    """A query's number, and below it a bit for each child that passes its screen. One word is quick to move."""
    return query << WIDTH | wanted


@inline
def member_at(group: GroupSearch, level: int, position: int) -> tuple[int, int]:
    """The query and the children that it wants."""
    word = as_int64(group.members[np.uint64(level), np.uint64(position)])
    return word >> WIDTH, word & (1 << WIDTH) - 1


@inline
def enlist(group: GroupSearch, position: int, query: int) -> None:
    group.members[0, position] = _member(query, as_int64(1))


@inline
def launch(tree: BoxTree, group: GroupSearch, size: int) -> int:
    """Start a search with the first so many queries that were enlisted, and return the level for `next_leaf`."""
    group.path[0, _FIRST], group.path[0, _SIZE], group.path[0, _PENDING] = tree.size, size, size > 0
    return as_int64(0)


@inline
def _passing(group: GroupSearch, query: int, gaps: Any, first: int, children: int, scouting: bool) -> int:
    if group.owners.size:
        children &= differing(load(group.owners, first), fill(group.owners[np.uint64(group.rows[query])]))
    if scouting:
        gaps = keep(gaps, children)
        return _member(query, children & (1 << first_bit(at_most(gaps, fill(smallest(gaps))))))
    return _within_limit(group, query, gaps, children)


@inline
def _within_limit(group: GroupSearch, query: int, gaps: Any, children: int) -> int:
    return _member(query, children & at_most(gaps, fill(group.limit[np.uint64(query)])))


@inline
def _excess(group: GroupSearch, query: int, gaps: Any) -> Any:
    return subtract(gaps, fill(group.limit[np.uint64(query)]))


@inline
def _screen(
    tree: BoxTree, group: GroupSearch, level: int, size: int, first: int, count: int, scouting: bool
) -> tuple[int, int]:
    """Fill in what a level's members want. Return the children that any of them does, and how many members stay."""
    queries, members, children, union, kept = group.queries, group.members[level], (1 << count) - 1, 0, 0
    zero = fill(on_screen(tree.projection, 0.0))
    for spare in range(size, size + _AT_ONCE):
        members[spare] = members[0]
    for i in range(0, size, _AT_ONCE):
        a, b = member_at(group, level, i)[0], member_at(group, level, i + 1)[0]
        c, d = member_at(group, level, i + 2)[0], member_at(group, level, i + 3)[0]
        to_a = to_b = to_c = to_d = zero
        axis, rank = np.uint64(0), np.uint64(tree.projection.rank)
        if first < tree.size:
            while axis < rank:
                points = points_at(tree, first, as_int64(axis))
                to_a, to_b = to_points(to_a, queries[a, axis], points), to_points(to_b, queries[b, axis], points)
                to_c, to_d = to_points(to_c, queries[c, axis], points), to_points(to_d, queries[d, axis], points)
                axis += group.one
            if not (scouting or group.owners.size):
                # Most queries find nothing in most leaves that they reach.
                excess = lower(_excess(group, a, to_a), _excess(group, b, to_b))
                if not at_most(lower(excess, lower(_excess(group, c, to_c), _excess(group, d, to_d))), zero):
                    continue
        else:
            while axis < rank:
                boxes = boxes_at(tree, first, as_int64(axis))
                to_a, to_b = to_boxes(to_a, queries[a, axis], boxes), to_boxes(to_b, queries[b, axis], boxes)
                to_c, to_d = to_boxes(to_c, queries[c, axis], boxes), to_boxes(to_d, queries[d, axis], boxes)
                axis += group.one
        # Asking once for all four keeps the usual case short.
        if scouting or group.owners.size:
            a = _passing(group, a, to_a, first, children, scouting)
            b = _passing(group, b, to_b, first, children, scouting)
            c = _passing(group, c, to_c, first, children, scouting)
            d = _passing(group, d, to_d, first, children, scouting)
        else:
            a, b = _within_limit(group, a, to_a, children), _within_limit(group, b, to_b, children)
            c, d = _within_limit(group, c, to_c, children), _within_limit(group, d, to_d, children)
        members[kept], members[kept + 1], members[kept + 2], members[kept + 3] = a, b, c, d
        union, kept = union | a | b | c | d, kept + min(_AT_ONCE, size - i)
    return union & children, kept


@inline
def next_leaf(tree: BoxTree, group: GroupSearch, level: int, scouting: bool) -> tuple[int, int, int]:
    """The level, first slot and number of members of the next leaf where a point passes; level -1 after the last.

    The caller reads `member_at` that level, and may lower limits. A scouting query ignores its limit,
    follows the nearest box at each node, and wants one point.
    """
    path = group.path
    while level >= 0:
        pending = path[level, _PENDING]
        if pending == 0:
            level -= 1
            continue
        lane, size = first_bit(pending), as_int64(0)
        path[level, _PENDING] = pending & (pending - 1)
        members, below = group.members[level], group.members[level + 1]
        for i in range(0, path[level, _SIZE], WIDTH):
            valid = (1 << min(path[level, _SIZE] - i, WIDTH)) - 1
            size += store_flagged(below, size, load(members, i), lane, valid)
        box = path[level, _FIRST] + lane - tree.size
        first, level = as_int64(tree.first[box]), level + 1
        union, size = _screen(tree, group, level, size, first, as_int64(tree.children[box]), scouting)
        path[level, _FIRST], path[level, _SIZE], path[level, _PENDING] = first, size, union * (first >= tree.size)
        if first < tree.size and union:
            return level, first, size
    return level, 0, 0
