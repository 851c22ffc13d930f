"""The exactly nearest point to each of many rows."""

import numpy as np

from odpipeline.clustering.box_tree import BoxTree, box_tree
from odpipeline.clustering.group_search import (
    GroupSearch,
    add_query,
    enlist,
    launch,
    member_at,
    new_group_search,
    next_leaf,
)
from odpipeline.clustering.joined_rows import Rows
from odpipeline.clustering.projection import (
    prefetch_row,
    project,
    projection_of,
    same_row,
    screen_limit,
    squared_distance,
)
from odpipeline.clustering.runtime import as_int64, inline, kernel, read_only
from odpipeline.clustering.simd import WIDTH, first_bit
from odpipeline.clustering.workers import Workers

_GROUP = 2560
_REPEAT = -1.0
_ROWS_AHEAD = 4


@inline
def _prefetch_found(tree: BoxTree, group: GroupSearch, points: np.ndarray, level: int, first: int, size: int) -> None:
    """The first point that each of a leaf's members wants. For one that wants none, any is quicker than a branch."""
    for i in range(size):
        slot = first + first_bit(member_at(group, level, i)[1] | 1 << WIDTH - 1)
        prefetch_row(points, as_int64(tree.order[min(slot, tree.size - 1)]))


@kernel
def _label(
    tree: BoxTree,
    group: GroupSearch,
    points: np.ndarray,
    x: np.ndarray,
    nearest: np.ndarray,
    squared: np.ndarray,
) -> None:
    stop = as_int64(0)
    while stop < len(x):
        start, size = stop, as_int64(0)
        while stop < len(x) and size < group.rows.size:
            if stop > 0 and same_row(x, stop, stop - 1):
                squared[stop] = _REPEAT
            else:
                prefetch_row(points, as_int64(nearest[min(stop + _ROWS_AHEAD, len(x) - 1)]))
                squared[stop] = (
                    squared_distance(x, stop, points, as_int64(nearest[stop])) if nearest[stop] >= 0 else np.inf
                )
                add_query(tree, group, size, x, stop)
                group.limit[size] = screen_limit(tree.projection, squared[stop], group.slack[size])
                size += 1
            stop += 1
        for stage in range(2):
            asking = as_int64(0)
            for query in range(size):
                # Only a row without a guess needs a scout.
                enlist(group, asking, query)
                asking += stage == 1 or nearest[group.rows[query]] < 0
            level = launch(tree, group, asking)
            while level >= 0:
                level, first, members = next_leaf(tree, group, level, stage == 0)
                _prefetch_found(tree, group, points, level, first, members)
                for i in range(members):
                    query, wanted = member_at(group, level, i)
                    while wanted:
                        point = as_int64(tree.order[first + first_bit(wanted)])
                        row, wanted = group.rows[query], wanted & (wanted - 1)
                        if point == nearest[row]:
                            continue
                        exact = squared_distance(x, row, points, point)
                        if exact < squared[row] or (exact == squared[row] and point < nearest[row]):
                            nearest[row], squared[row] = point, exact
                            group.limit[query] = screen_limit(tree.projection, exact, group.slack[query])
        for row in range(start, stop):
            if squared[row] == _REPEAT:
                nearest[row], squared[row] = nearest[row - 1], squared[row - 1]


def find_nearest(tree: BoxTree, points: np.ndarray, x: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Replace each row's guess in `nearest` (-1 for none) by its nearest point, and return the squared distances.

    The lowest-numbered point wins a tie. Guesses and scouting only save time.
    """
    squared = np.empty(len(x))
    _label(tree, new_group_search(tree, min(_GROUP, len(x))), read_only(points), read_only(x), nearest, squared)
    return squared


def label_rows(tree: BoxTree, points: np.ndarray, x: np.ndarray, nearest: np.ndarray, workers: Workers) -> np.ndarray:
    """`find_nearest` on every thread."""

    def work(start: int, stop: int) -> np.ndarray:
        return find_nearest(tree, points, x[start:stop], nearest[start:stop])

    return np.concatenate(workers.spread(work, len(x), "Labelling rows"))


def nearest_points(points: np.ndarray, x: Rows, guesses: np.ndarray) -> np.ndarray:
    """The nearest of `points`, which lie within the range of `x`, to each row, starting from close guesses."""
    nearest = guesses.copy()
    projection = projection_of(x)
    with Workers() as workers:
        tree = box_tree(projection, project(projection, read_only(points), workers)[0], workers)

        def work(start: int, stop: int) -> None:
            find_nearest(tree, points, x[start:stop], nearest[start:stop])

        workers.spread(work, len(x), "Labelling rows")
    return nearest
