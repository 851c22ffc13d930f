"""The minimum spanning tree under mutual reachability, by Borůvka's algorithm on a box tree.

Edges are totally ordered: by reachability, then by plain distance, then by the rows at their ends. The tree is
therefore unique, whatever the shape of the box tree and however threads interleave. Distances are squared.
"""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree, box_tree
from odpipeline.clustering.core_distances import Neighbourhoods, neighbourhoods
from odpipeline.clustering.frame import frame_of, project, screen_limit, squared_distance
from odpipeline.clustering.runtime import Workers, frozen, inline, kernel, wide
from odpipeline.clustering.search import Walk, begin, new_walk, next_point
from odpipeline.progress import Progress

_MIXED = -1


class Edges(NamedTuple):
    source: np.ndarray
    target: np.ndarray
    reach: np.ndarray
    length: np.ndarray


class _Forest(NamedTuple):
    """By tree slot. A component is named by one of its points."""

    owners: np.ndarray  # The component of a point, or of everything in a box.
    parents: np.ndarray
    best: Edges  # The best known edge from each point out of its component.
    settled: np.ndarray  # Whether that edge is known to be the best there is.
    floor: np.ndarray  # No edge out of the component from this point has a lower reach.
    ceiling: np.ndarray  # Some edge out of this component has this reach.


@inline
def find_root(parents: np.ndarray, item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = wide(parents[item])
    return item


@inline
def _offer(best: Edges, order: np.ndarray, core: np.ndarray, points: np.ndarray, point: int, other: int) -> None:
    length = squared_distance(points, point, points, other)
    reach = max(length, max(core[point], core[other]))
    if reach != best.reach[point]:
        better = reach < best.reach[point]
    elif length != best.length[point]:
        better = length < best.length[point]
    else:
        better = order[other] < order[best.target[point]]
    if better:
        best.target[point], best.reach[point], best.length[point] = other, reach, length


@kernel
def _try_neighbours(
    order: np.ndarray, points: np.ndarray, near: Neighbourhoods, forest: _Forest, start: int, stop: int
) -> None:
    """Keep last round's edges that still lead out, and look for others in the neighbour lists."""
    best, owners = forest.best, forest.owners
    for point in range(start, stop):
        if best.target[point] >= 0 and owners[best.target[point]] != owners[point]:
            continue
        best.target[point], best.reach[point], forest.settled[point] = -1, np.inf, False
        for at in range(near.neighbours.shape[1]):
            other = wide(near.neighbours[point, at])
            if other < 0:
                break
            if owners[other] != owners[point]:
                _offer(best, order, near.core, points, point, other)
                # No edge reaches less than the core distance, and the list is in tie-breaking order.
                if best.reach[point] == near.core[point]:
                    forest.settled[point] = True
                    break


@kernel
def _search(
    tree: BoxTree, walk: Walk, points: np.ndarray, core: np.ndarray, forest: _Forest, idle: int, start: int, stop: int
) -> None:
    """Search from every point that could still hold its component's best edge.

    Threads lower `ceiling` without a lock. A lost update leaves the reach of another real edge, which only prunes less.
    """
    best = forest.best
    for point in range(start, stop):
        owner = forest.owners[point]
        ceiling = forest.ceiling[owner]
        if owner == idle or forest.settled[point] or forest.floor[point] > ceiling:
            continue
        slack, level = begin(tree, walk, points, point)
        limit = screen_limit(tree.frame, ceiling, slack)
        while True:
            other, level = next_point(tree, walk, level, limit, owner)
            if other < 0:
                break
            if core[other] <= ceiling:
                _offer(best, tree.order, core, points, point, other)
                if best.reach[point] < ceiling:
                    ceiling = best.reach[point]
                    limit = screen_limit(tree.frame, ceiling, slack)
        forest.settled[point] = best.reach[point] <= ceiling
        forest.floor[point] = ceiling
        if ceiling < forest.ceiling[owner]:
            forest.ceiling[owner] = ceiling


@inline
def _precedes(best: Edges, order: np.ndarray, a: int, b: int) -> bool:
    if best.reach[a] != best.reach[b]:
        return best.reach[a] < best.reach[b]
    if best.length[a] != best.length[b]:
        return best.length[a] < best.length[b]
    a_from, a_to, b_from, b_to = order[a], order[best.target[a]], order[b], order[best.target[b]]
    if min(a_from, a_to) != min(b_from, b_to):
        return min(a_from, a_to) < min(b_from, b_to)
    return max(a_from, a_to) < max(b_from, b_to)


@kernel
def _join(tree: BoxTree, forest: _Forest, idle: int, chosen: np.ndarray, edges: Edges, joined: int) -> int:
    """Add each component's best edge, and bring `owners` up to date. Returns how many edges there now are."""
    best, owners = forest.best, forest.owners
    for point in range(tree.size):
        owner = owners[point]
        if owner == idle or not forest.settled[point]:
            continue
        if chosen[owner] < 0 or _precedes(best, tree.order, point, wide(chosen[owner])):
            chosen[owner] = point
    for owner in range(tree.size):
        point = wide(chosen[owner])
        if point < 0:
            continue
        a, b = find_root(forest.parents, point), find_root(forest.parents, wide(best.target[point]))
        if a != b:
            forest.parents[max(a, b)] = min(a, b)
            ends = tree.order[point], tree.order[best.target[point]]
            edges.source[joined], edges.target[joined] = min(ends[0], ends[1]), max(ends[0], ends[1])
            edges.reach[joined], edges.length[joined] = best.reach[point], best.length[point]
            joined += 1
    for point in range(tree.size):
        owners[point] = find_root(forest.parents, point)
    for box in range(tree.first.size - 1, -1, -1):
        owner = owners[tree.first[box]]
        for child in range(tree.first[box], tree.first[box] + tree.children[box]):
            if owners[child] != owner:
                owner = _MIXED
        owners[tree.size + box] = owner
    return joined


def _no_edges(count: int) -> Edges:
    return Edges(np.arange(count, dtype=np.int32), np.full(count, -1, np.int32), np.empty(count), np.empty(count))


def _round(
    tree: BoxTree, points: np.ndarray, near: Neighbourhoods, forest: _Forest, idle: int, workers: Workers
) -> None:
    size, stage = tree.size, "Spanning tree, points searched this round"
    workers.spread(lambda start, stop: _try_neighbours(tree.order, points, near, forest, start, stop), size, stage)
    forest.ceiling.fill(np.inf)
    np.minimum.at(forest.ceiling, forest.owners[:size], forest.best.reach)

    def work(start: int, stop: int) -> None:
        _search(tree, new_walk(tree, owners=forest.owners), points, near.core, forest, idle, start, stop)

    workers.spread(work, size, stage)


def minimum_spanning_tree(points: np.ndarray, weights: np.ndarray, min_samples: int) -> tuple[Edges, np.ndarray]:
    """The edges between distinct weighted points in ascending order, and the points' squared core distances."""
    size, frame = len(points), frame_of(points)
    with Workers() as workers:
        tree = box_tree(frame, project(frame, frozen(points), workers)[0])
        points = frozen(points.take(tree.order, axis=0))
        near = neighbourhoods(tree, points, weights[tree.order], min_samples, workers)
        owners = np.full(size + tree.first.size, _MIXED, np.int32)
        owners[:size] = np.arange(size)
        forest = _Forest(
            owners, owners[:size].copy(), _no_edges(size), np.zeros(size, bool), near.core.copy(), np.empty(size)
        )
        edges, joined, progress = _no_edges(size - 1), 0, Progress("Spanning tree edges", size - 1)
        while joined < size - 1:
            # The largest component has the dearest search, and the others will reach it anyway.
            idle = int(np.bincount(owners[:size]).argmax())
            _round(tree, points, near, forest, idle, workers)
            joined = _join(tree, forest, idle, np.full(size, -1, np.int32), edges, joined)
            progress.reach(joined)
    core = np.empty(size)
    core[tree.order] = near.core
    ascending = np.lexsort((edges.source.astype(np.int64) << 32 | edges.target, edges.length, edges.reach))
    return Edges(*(column[ascending] for column in edges)), core
