"""The one walk through a box tree that every search uses, and exact nearest-point labels."""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree, box_tree
from odpipeline.clustering.frame import frame_of, project, project_row, same_row, screen_limit, squared_distance
from odpipeline.clustering.lanes import (
    WIDTH,
    add_product,
    at_most,
    differing,
    fill,
    first_bit,
    higher,
    keep,
    load,
    lower,
    smallest,
    store,
    subtract,
)
from odpipeline.clustering.runtime import Workers, aligned, frozen, inline, kernel, wide

_NO_OWNERS = np.empty(0, np.int32)
_NO_REACH = np.empty(0, np.float32)


class Walk(NamedTuple):
    """One thread's search state, and two optional filters with a value per slot."""

    query: np.ndarray
    scratch: np.ndarray
    gaps: np.ndarray  # For each level, the screened distance to each child not yet visited.
    first: np.ndarray  # For each level, the slot of its first child.
    owners: np.ndarray  # Slots that the query's owner holds are skipped.
    reach: np.ndarray  # Slots further from the query than this are skipped.


def new_walk(tree: BoxTree, owners: np.ndarray = _NO_OWNERS, reach: np.ndarray = _NO_REACH) -> Walk:
    # The spare room keeps one thread's state off the cache lines of another's.
    axes, levels = tree.frame.axes.shape[1] + WIDTH, tree.depth + WIDTH
    gaps = aligned(levels * WIDTH, np.float32)
    return Walk(np.empty(axes, np.float32), np.empty(axes), gaps, np.empty(levels, np.int64), owners, reach)


@inline
def begin(tree: BoxTree, walk: Walk, x: np.ndarray, row: int) -> tuple[float, int]:
    """Start a walk from `x[row]`. Returns the slack for `screen_limit`, and the level for `next_point`."""
    walk.first[0] = tree.size
    store(walk.gaps, 0, keep(fill(np.float32(0)), 1))
    return project_row(tree.frame, x, row, walk.scratch, walk.query, wide(0)), wide(0)


@inline
def next_point(tree: BoxTree, walk: Walk, level: int, limit: np.float32, owner: np.int32) -> tuple[int, int]:
    """The slot of the next point that passes the screen, nearest boxes first, or -1; and the level to resume at."""
    rank = tree.frame.rank
    gaps = load(walk.gaps, level * WIDTH)
    while True:
        if at_most(gaps, fill(limit)) == 0:
            level -= 1
            if level < 0:
                return -1, level
            gaps = load(walk.gaps, level * WIDTH)
            continue
        lane = first_bit(at_most(gaps, fill(smallest(gaps))))
        store(walk.gaps, level * WIDTH, keep(gaps, ~(1 << lane)))
        slot = walk.first[level] + lane
        if slot < tree.size:
            return slot, level

        box = np.uint64(slot - tree.size)
        first, count = tree.first[box], tree.children[box]
        gaps = fill(np.float32(0))
        if first < tree.size:
            for axis in range(rank):
                step = subtract(load(tree.points, first * rank + axis * count), fill(walk.query[np.uint64(axis)]))
                gaps = add_product(gaps, step, step)
        else:
            for axis in range(rank):
                at = ((first - tree.size) * rank + axis * WIDTH) * 2
                query = fill(walk.query[np.uint64(axis)])
                step = subtract(lower(higher(query, load(tree.boxes, at)), load(tree.boxes, at + WIDTH)), query)
                gaps = add_product(gaps, step, step)
        wanted = (1 << count) - 1
        if walk.owners.size:
            wanted &= differing(load(walk.owners, first), fill(owner))
        if walk.reach.size:
            wanted &= at_most(gaps, load(walk.reach, first))
        gaps = keep(gaps, wanted)
        level += 1
        walk.first[level] = first


@kernel
def find_nearest(
    tree: BoxTree, walk: Walk, points: np.ndarray, x: np.ndarray, nearest: np.ndarray, squared: np.ndarray
) -> None:
    """Replace each row's guess in `nearest` (-1 for none) by its nearest point; the lowest-numbered wins a tie."""
    for row in range(len(x)):
        if row > 0 and same_row(x, row, row - 1):
            nearest[row], squared[row] = nearest[row - 1], squared[row - 1]
            continue
        best = wide(nearest[row])
        least = squared_distance(x, row, points, best) if best >= 0 else np.inf
        slack, level = begin(tree, walk, x, row)
        limit = screen_limit(tree.frame, least, slack)
        while True:
            slot, level = next_point(tree, walk, level, limit, np.int32(0))
            if slot < 0:
                break
            point = wide(tree.order[slot])
            if point != best:
                exact = squared_distance(x, row, points, point)
                if exact < least or (exact == least and point < best):
                    best, least = point, exact
                    limit = screen_limit(tree.frame, least, slack)
        nearest[row], squared[row] = best, least


def label_rows(tree: BoxTree, points: np.ndarray, x: np.ndarray, nearest: np.ndarray, workers: Workers) -> np.ndarray:
    """`find_nearest` on every thread. Returns the squared distances."""
    squared = np.empty(len(x))
    points, x = frozen(points), frozen(x)

    def work(start: int, stop: int) -> None:
        find_nearest(tree, new_walk(tree), points, x[start:stop], nearest[start:stop], squared[start:stop])

    workers.spread(work, len(x), "Labelling rows")
    return squared


def nearest_points(points: np.ndarray, x: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """The nearest of `points`, which lie within the range of `x`, to each row. Good guesses only save time."""
    nearest = guesses.copy()
    frame = frame_of(x)
    with Workers() as workers:
        tree = box_tree(frame, project(frame, frozen(points), workers)[0])
        label_rows(tree, points, x, nearest, workers)
    return nearest
