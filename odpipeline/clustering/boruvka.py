"""The minimum spanning tree under mutual reachability, by Borůvka's algorithm on a box tree.

Edges are totally ordered: by reachability, then by plain distance, then by the fingerprints of their ends. The tree
is therefore unique, whatever the order of the rows and however threads interleave. Distances are squared.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from odpipeline.clustering.box_tree import BoxTree, blurred_points, box_tree
from odpipeline.clustering.core_distances import SEARCH_SPAN, Neighbourhoods, neighbourhoods
from odpipeline.clustering.distinct import Distinct
from odpipeline.clustering.group_search import (
    GroupSearch,
    add_query,
    enlist,
    launch,
    member_at,
    new_group_search,
    next_leaf,
)
from odpipeline.clustering.projection import exact_projection, project, projection_of, screen_limit, squared_distance
from odpipeline.clustering.runtime import as_int64, inline, kernel, read_only
from odpipeline.clustering.simd import (
    WIDTH,
    at_most,
    differing,
    fill,
    first_bit,
    gather,
    higher,
    keep,
    load,
    prefetch,
    smallest,
)
from odpipeline.clustering.sorting import run_starts, sort_order, ties
from odpipeline.clustering.workers import Workers
from odpipeline.feedback.progress import Progress

_MIXED = -1
_BLURRED_PAIRS_PER_POINT = 100
_AHEAD = 12
_GROUP = 256  # Small, so that an edge found by one group soon bounds the next.


class Edges(NamedTuple):
    source: np.ndarray
    target: np.ndarray
    reach: np.ndarray
    length: np.ndarray


class _Forest(NamedTuple):
    """By tree slot. A component is named by one of its points."""

    owners: np.ndarray  # The component of a point, or of everything in a box.
    parents: np.ndarray
    components: np.ndarray  # Their names, in the first so many places as there are components.
    best: Edges  # The best known edge from each point out of its component. Without one, the reach is infinite.
    settled: np.ndarray  # Whether that edge is known to be the best there is.
    floor: np.ndarray  # A search found no edge out of the component from this point with a lower reach.
    surrounded: np.ndarray  # Whether all the point's listed neighbours are in its component.
    sizes: np.ndarray  # The points in each component.
    # Some edge out of the component has this reach. Threads lower it without a lock: a lost update leaves the reach of
    # another real edge, which only prunes less.
    ceiling: np.ndarray
    chosen: np.ndarray  # The point with the component's best edge, or -1.


@inline
def find_root(parents: np.ndarray, item: int) -> int:
    at, above = np.uint32(item), np.uint32(parents[np.uint32(item)])
    while parents[above] != above:
        parents[at] = parents[above]
        at, above = above, np.uint32(parents[above])
    return as_int64(above)


@inline
def _offer(best: Edges, near: Neighbourhoods, points: np.ndarray, point: int, other: int) -> None:
    core, keys = near.core, near.keys
    if core[other] > best.reach[point]:
        return
    length = squared_distance(points, point, points, other)
    reach = max(length, max(core[point], core[other]))
    if reach != best.reach[point]:
        better = reach < best.reach[point]
    elif length != best.length[point]:
        better = length < best.length[point]
    else:
        better = keys[other] < keys[best.target[point]]
    if better:
        best.target[point], best.reach[point], best.length[point] = other, reach, length


@kernel
def _try_neighbours(
    points: np.ndarray, near: Neighbourhoods, forest: _Forest, idle: int, pairs: np.ndarray, start: int, stop: int
) -> None:
    """Keep last round's edges that still lead out, and look for others in the neighbour lists.

    Each pass lists the points that the next needs, in `pairs`. That spares branches which no processor could predict.
    """
    best, owners, count = forest.best, forest.owners, np.uint64(0)
    for point in range(np.uint64(start), np.uint64(stop)):
        leads_out = owners[best.target[point]] != owners[point]
        best.reach[point] = best.reach[point] if leads_out else np.inf
        forest.settled[point] &= leads_out
        pairs[count, 0] = point
        count += np.uint64(not (leads_out | forest.surrounded[point] | (owners[point] == idle)))
    found = np.uint64(0)
    for i in range(count):
        point = pairs[i, 0]
        prefetch(near.neighbours, as_int64(pairs[min(as_int64(i) + _AHEAD, len(pairs) - 1), 0]) * WIDTH)
        outside = differing(gather(owners, near.neighbours, as_int64(point) * WIDTH), fill(owners[point]))
        cores = gather(near.core, near.neighbours, as_int64(point) * WIDTH)
        # Listed points lie within the core distance, in tie-breaking order. So the first with least reach wins.
        reach = keep(higher(cores, fill(near.core[point])), outside)
        least = smallest(reach)
        forest.surrounded[point], forest.settled[point] = outside == 0, least == near.core[point]
        pairs[found, 0] = point
        pairs[found, 1] = near.neighbours[point, np.uint64(first_bit(at_most(reach, fill(least))))]
        found += np.uint64(outside != 0)
    for i in range(found):
        _offer(best, near, points, pairs[i, 0], pairs[i, 1])
    for point in range(np.uint64(start), np.uint64(stop)):
        if best.reach[point] < forest.ceiling[np.uint32(owners[point])]:
            forest.ceiling[np.uint32(owners[point])] = best.reach[point]


@inline
def _tighten(tree: BoxTree, group: GroupSearch, forest: _Forest, query: int) -> None:
    """Lower a query's limit to its component's best edge so far. `floor` records how far the search looks."""
    point = group.rows[query]
    owner = forest.owners[point]
    ceiling = forest.ceiling[owner]
    if forest.best.reach[point] < ceiling:
        ceiling = forest.ceiling[owner] = forest.best.reach[point]
    forest.floor[point] = min(forest.floor[point], ceiling)
    group.limit[query] = screen_limit(tree.projection, forest.floor[point], group.slack[query])


@kernel
def _search(
    tree: BoxTree,
    group: GroupSearch,
    points: np.ndarray,
    near: Neighbourhoods,
    forest: _Forest,
    idle: int,
    start: int,
    stop: int,
) -> None:
    """Search from every point that could still hold its component's best edge."""
    while start < stop:
        size = scouts = as_int64(0)
        while start < stop and size < group.rows.size:
            owner = forest.owners[start]
            least = max(forest.floor[start], near.core[start])
            if owner != idle and not forest.settled[start] and least <= forest.ceiling[owner]:
                add_query(tree, group, size, points, start)
                forest.floor[start] = np.inf
                enlist(group, scouts, size)
                scouts += forest.ceiling[owner] == np.inf
                size += 1
            start += 1
        for stage in range(2):
            for query in range(size if stage else 0):
                enlist(group, query, query)
                _tighten(tree, group, forest, query)
            level = launch(tree, group, size if stage else scouts)
            while level >= 0:
                level, first, members = next_leaf(tree, group, level, stage == 0)
                for i in range(members):
                    query, wanted = member_at(group, level, i)
                    if wanted == 0:
                        continue
                    point = group.rows[query]
                    while wanted:
                        other, wanted = first + first_bit(wanted), wanted & (wanted - 1)
                        if near.core[other] <= forest.floor[point]:
                            _offer(forest.best, near, points, point, other)
                    _tighten(tree, group, forest, query)
        for query in range(size):
            point = group.rows[query]
            forest.settled[point] = forest.best.reach[point] <= forest.floor[point]


@inline
def _precedes(best: Edges, keys: np.ndarray, a: int, b: int) -> bool:
    if best.reach[a] != best.reach[b]:
        return best.reach[a] < best.reach[b]
    if best.length[a] != best.length[b]:
        return best.length[a] < best.length[b]
    a_from, a_to, b_from, b_to = keys[a], keys[best.target[a]], keys[b], keys[best.target[b]]
    if min(a_from, a_to) != min(b_from, b_to):
        return min(a_from, a_to) < min(b_from, b_to)
    return max(a_from, a_to) < max(b_from, b_to)


@kernel
def _join(tree: BoxTree, keys: np.ndarray, forest: _Forest, idle: int, edges: Edges, joined: int) -> tuple[int, int]:
    """Add each component's best edge, and bring `owners` up to date. Returns the edges so far, and the largest."""
    best, owners, chosen, sizes = forest.best, forest.owners, forest.chosen, forest.sizes
    largest, components, count = idle, forest.components, tree.size - joined
    for point in range(np.uint64(tree.size)):
        owner = np.uint32(owners[point])
        if (best.reach[point] > forest.ceiling[owner]) | (owner == idle) | (not forest.settled[point]):
            continue
        if chosen[owner] < 0 or _precedes(best, keys, as_int64(point), as_int64(chosen[owner])):
            chosen[owner] = point
    for at in range(count):
        component = components[at]
        if chosen[component] < 0:
            continue
        source = np.uint32(chosen[component])
        target, chosen[component] = best.target[source], -1
        # Only its own edge puts a component under another, so it is still a root.
        root = forest.parents[component] = find_root(forest.parents, as_int64(target))
        lower = source if keys[source] < keys[target] else target
        edges.source[joined], edges.target[joined] = lower, source + target - lower
        edges.reach[joined], edges.length[joined] = best.reach[source], best.length[source]
        joined += root != component
    left = 0
    for at in range(count):
        component = components[left] = components[at]
        root = forest.parents[component] = find_root(forest.parents, as_int64(component))
        sizes[np.uint32(root)] += sizes[component] * (root != component)
        largest = root if sizes[np.uint32(root)] >= sizes[np.uint32(largest)] else largest
        forest.ceiling[component] = np.inf
        left += root == component
    for point in range(np.uint64(tree.size)):
        owners[point] = forest.parents[np.uint32(owners[point])]
    for box in range(tree.first.size - 1, -1, -1):
        first = as_int64(tree.first[box])
        is_mixed = differing(load(owners, first), fill(owners[first])) & (1 << tree.children[box]) - 1
        owners[tree.size + box] = _MIXED if is_mixed else owners[first]
    return joined, largest


def _lone_points(tree: BoxTree) -> _Forest:
    size, slots = tree.size, np.arange(tree.size, dtype=np.uint32)
    owners = np.full(size + tree.first.size, _MIXED, np.int32)
    owners[:size] = slots
    return _Forest(
        owners=owners,
        parents=owners[:size].copy(),
        components=slots.copy(),
        best=Edges(slots, slots.copy(), np.empty(size), np.empty(size)),
        settled=np.zeros(size, bool),
        floor=np.zeros(size),
        surrounded=np.zeros(size, bool),
        sizes=np.ones(size, np.int32),
        ceiling=np.full(size, np.inf),
        chosen=np.full(size, -1, np.int32),
    )


def _round(
    tree: BoxTree, points: np.ndarray, near: Neighbourhoods, forest: _Forest, idle: int, workers: Workers
) -> None:
    size, stage = tree.size, "Spanning tree, points searched this round"

    def nearby(start: int, stop: int) -> None:
        _try_neighbours(points, near, forest, idle, np.empty((stop - start, 2), np.uint32), start, stop)

    def work(start: int, stop: int) -> None:
        _search(tree, new_group_search(tree, _GROUP, forest.owners), points, near, forest, idle, start, stop)

    workers.spread(nearby, size, stage)
    workers.spread(work, size, stage, SEARCH_SPAN)


def _ascending(edges: Edges, keys: np.ndarray, workers: Workers) -> Edges:
    # The bits of floats that are not negative are in their order.
    order = sort_order(edges.reach.view(np.int64), edges.length.view(np.int64))
    edges = Edges(*workers.map(lambda column: column.take(order), edges))
    tied, runs = ties(run_starts(edges.reach, edges.length))
    source, target = edges.source[tied], edges.target[tied]
    order = sort_order(runs, keys[source], keys[target])
    edges.source[tied], edges.target[tied] = source[order], target[order]
    return edges


def _searchable(points: np.ndarray, workers: Workers) -> tuple[BoxTree, np.ndarray]:
    """The tree, and the slack of each point.

    Blurred points are compared pair by pair. Where that would outweigh the search, the tree is made exact.
    """
    for projection in (choose(points) for choose in (projection_of, exact_projection)):
        rows, slack = project(projection, points, workers)
        tree = box_tree(projection, rows, workers)
        if blurred_points(tree) ** 2 <= _BLURRED_PAIRS_PER_POINT * len(points):
            break
    return tree, slack


def minimum_spanning_tree(x: np.ndarray, distinct: Distinct, min_samples: int) -> tuple[Distinct, Edges, np.ndarray]:
    """The distinct rows of `x`, renumbered; the edges between them, ascending; and their squared core distances."""
    points, size = x.take(distinct.rows, axis=0), len(distinct.rows)
    with Workers() as workers:
        tree, slack = _searchable(read_only(points), workers)
        points, slack = workers.map(lambda rows: read_only(rows.take(tree.order, axis=0)), [points, slack])
        distinct, forest = workers.both(partial(distinct.rearranged, tree.order), partial(_lone_points, tree))
        near = neighbourhoods(tree, points, distinct, slack, min_samples, workers)
        edges = Edges(*map(np.empty_like, forest.best))  # `_join` writes one place ahead.
        joined, progress = 0, Progress("Spanning tree edges", size - 1)
        idle = 0  # The largest component. It has the dearest search, and the others will reach it anyway.
        while joined < size - 1:
            _round(tree, points, near, forest, idle, workers)
            joined, idle = _join(tree, near.keys, forest, idle, edges, joined)
            progress.reach(joined)
        return distinct, _ascending(Edges(*(column[:-1] for column in edges)), near.keys, workers), near.core
