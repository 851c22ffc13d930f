"""The exactly nearest point to each of many rows."""

import numpy as np

from odpipeline.clustering.box_tree import BoxTree, box_tree
from odpipeline.clustering.frame import frame_of, project, same_row, screen_limit, squared_distance
from odpipeline.clustering.lanes import first_bit
from odpipeline.clustering.runtime import Workers, frozen, kernel, wide
from odpipeline.clustering.sweep import Sweep, enrol, launch, new_sweep, next_leaf

_GROUP = 2560
_REPEAT = -1.0


@kernel
def _label(
    tree: BoxTree,
    sweep: Sweep,
    points: np.ndarray,
    x: np.ndarray,
    nearest: np.ndarray,
    squared: np.ndarray,
    scout: bool,
) -> None:
    stop = wide(0)
    while stop < len(x):
        start, size = stop, wide(0)
        while stop < len(x) and size < sweep.rows.size:
            if stop > 0 and same_row(x, stop, stop - 1):
                squared[stop] = _REPEAT
            else:
                squared[stop] = squared_distance(x, stop, points, wide(nearest[stop])) if nearest[stop] >= 0 else np.inf
                enrol(tree, sweep, size, x, stop)
                sweep.limit[size] = screen_limit(tree.frame, squared[stop], sweep.slack[size])
                sweep.members[0, size] = size
                size += 1
            stop += 1
        for stage in range(0 if scout else 1, 2):
            level = launch(tree, sweep, size)
            while level >= 0:
                level, first, members = next_leaf(tree, sweep, level, stage == 0)
                for i in range(members):
                    wanted = wide(sweep.wanted[level, i])
                    while wanted:
                        query, point = sweep.members[level, i], wide(tree.order[first + first_bit(wanted)])
                        row, wanted = sweep.rows[query], wanted & (wanted - 1)
                        if point == nearest[row]:
                            continue
                        exact = squared_distance(x, row, points, point)
                        if exact < squared[row] or (exact == squared[row] and point < nearest[row]):
                            nearest[row], squared[row] = point, exact
                            sweep.limit[query] = screen_limit(tree.frame, exact, sweep.slack[query])
        for row in range(start, stop):
            if squared[row] == _REPEAT:
                nearest[row], squared[row] = nearest[row - 1], squared[row - 1]


def find_nearest(
    tree: BoxTree, points: np.ndarray, x: np.ndarray, nearest: np.ndarray, *, scout: bool = True
) -> np.ndarray:
    """Replace each row's guess in `nearest` (-1 for none) by its nearest point, and return the squared distances.

    The lowest-numbered point wins a tie. Guesses and scouting only save time.
    """
    squared = np.empty(len(x))
    _label(tree, new_sweep(tree, min(_GROUP, len(x))), frozen(points), frozen(x), nearest, squared, scout)
    return squared


def label_rows(
    tree: BoxTree, points: np.ndarray, x: np.ndarray, nearest: np.ndarray, workers: Workers, *, scout: bool = True
) -> np.ndarray:
    """`find_nearest` on every thread."""

    def work(start: int, stop: int) -> np.ndarray:
        return find_nearest(tree, points, x[start:stop], nearest[start:stop], scout=scout)

    return np.concatenate(workers.spread(work, len(x), "Labelling rows"))


def nearest_points(points: np.ndarray, x: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """The nearest of `points`, which lie within the range of `x`, to each row, starting from close guesses."""
    nearest = guesses.copy()
    frame = frame_of(x)
    with Workers() as workers:
        tree = box_tree(frame, project(frame, frozen(points), workers)[0])
        label_rows(tree, points, x, nearest, workers, scout=False)
    return nearest
