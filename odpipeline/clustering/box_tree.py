"""A k-d tree with 16 children to a node, so that one vector operation measures all their boxes.

Points and boxes share one numbering, of *slots*. Slots below `size` are the points in tree order. The others come
in groups of 16, one group to a node, and each holds a leaf (a run of points) or a further node.
Slot `size` is the root. Only the last box at each height may be less than full, so few lanes are wasted.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from odpipeline.clustering.arranging import kd_order
from odpipeline.clustering.projection import Projection
from odpipeline.clustering.runtime import aligned, inline, kernel
from odpipeline.clustering.simd import WIDTH, add_product, fill, higher, in_whole_vectors, load, lower, store, subtract
from odpipeline.clustering.workers import Workers

_BLURRED_WITHIN = 16  # A leaf is blurred if it is no wider than so many times its rounding error.


class BoxTree(NamedTuple):
    projection: Projection
    size: int
    depth: int
    leaves: int  # Where the leaves begin in `first`.
    order: np.ndarray  # The row at each point slot.
    first: np.ndarray  # For slot `size + i`: its first child slot...
    children: np.ndarray  # ...and how many children it has.
    points: np.ndarray  # Leaf by leaf, axis by axis.
    boxes: np.ndarray  # Node by node, axis by axis: 16 lower bounds, then 16 upper bounds.


@inline
def points_at(tree: BoxTree, first: int, axis: int) -> Any:
    return load(tree.points, first * tree.projection.rank + axis * WIDTH)


@inline
def boxes_at(tree: BoxTree, first: int, axis: int) -> tuple[Any, Any]:
    at = ((first - tree.size) * tree.projection.rank + axis * WIDTH) * 2
    return load(tree.boxes, at), load(tree.boxes, at + WIDTH)


@inline
def to_points(total: Any, query: np.floating, points: Any) -> Any:
    """Add one axis to the squared distances from a query to the points of a leaf."""
    step = subtract(points, fill(query))
    return add_product(total, step, step)


@inline
def to_boxes(total: Any, query: np.floating, boxes: tuple[Any, Any]) -> Any:
    return to_points(total, query, lower(higher(fill(query), boxes[0]), boxes[1]))


@kernel
def _refit(tree: BoxTree, rows: np.ndarray, bounds: np.ndarray) -> None:
    rank = tree.projection.rank
    for slot in range(tree.first.size - 1, -1, -1):
        first, count = tree.first[slot], tree.children[slot]
        box = (slot // WIDTH) * rank * 2 * WIDTH + slot % WIDTH
        if first >= tree.size:
            for axis in range(rank):
                child = ((first - tree.size) * rank + axis * WIDTH) * 2
                least, most = tree.boxes[child], tree.boxes[child + WIDTH]
                for lane in range(1, count):
                    least, most = min(least, tree.boxes[child + lane]), max(most, tree.boxes[child + WIDTH + lane])
                tree.boxes[box + axis * 2 * WIDTH], tree.boxes[box + (axis * 2 + 1) * WIDTH] = least, most
            continue
        for block in range(0, rank, WIDTH):
            low, high = fill(rows.dtype.type(np.inf)), fill(rows.dtype.type(-np.inf))
            for point in range(first, first + count):
                row = load(rows, tree.order[point] * rank + block)
                low, high = lower(low, row), higher(high, row)
            store(bounds, 0, low)
            store(bounds, WIDTH, high)
            for lane in range(min(WIDTH, rank - block)):
                at = box + (block + lane) * 2 * WIDTH
                tree.boxes[at], tree.boxes[at + WIDTH] = bounds[lane], bounds[WIDTH + lane]
        for lane in range(count):
            source = tree.order[first + lane] * rank
            for axis in range(rank):
                tree.points[np.uint64(first * rank + axis * WIDTH + lane)] = rows[np.uint64(source + axis)]


def refit(tree: BoxTree, rows: np.ndarray) -> None:
    """Fill in the points and boxes from projected `rows`. A tree stays exact when refitted to points that moved."""
    _refit(tree, rows, np.empty(2 * WIDTH, rows.dtype))


def box_tree(projection: Projection, rows: np.ndarray, workers: Workers | None = None) -> BoxTree:
    """A tree over rows that `project` has put in `projection`."""
    order = kd_order(rows, projection.rank, workers)
    counts = [order.size, -(-order.size // WIDTH)]  # Of the points, then of the boxes at each height.
    while counts[-1] > 1:
        counts.append(-(-counts[-1] // WIDTH))
    first, children = np.zeros((2, sum(map(in_whole_vectors, counts[1:]))), np.int32)
    end, below = first.size, 0
    for held, count in pairwise(counts):
        start, offsets = end - in_whole_vectors(count), np.arange(0, held, WIDTH)
        first[start : start + count] = below + offsets
        children[start : start + count] = np.minimum(held - offsets, WIDTH)
        end, below = start, order.size + start
    points = aligned(in_whole_vectors(order.size) * projection.rank, rows.dtype)
    points[-WIDTH * projection.rank :] = 0  # Whatever lay in the unused lanes might be slow to compute with.
    boxes = aligned(first.size * projection.rank * 2, rows.dtype)
    leaves = first.size - in_whole_vectors(counts[1])
    tree = BoxTree(projection, order.size, len(counts) - 1, leaves, order, first, children, points, boxes)
    refit(tree, rows)
    return tree


def blurred_points(tree: BoxTree) -> int:
    """How many points lie in leaves so narrow that the screen can hardly tell them from the leaves around."""
    leaves = np.flatnonzero((tree.first < tree.size) & (tree.children > 1))
    low, high = tree.boxes.reshape(-1, tree.projection.rank, 2, WIDTH)[leaves // WIDTH, :, :, leaves % WIDTH].T
    blurred = (high - low).max(axis=0) <= _BLURRED_WITHIN * tree.projection.drift * np.abs(high).max(axis=0)
    return int(tree.children[leaves[blurred]].sum())
