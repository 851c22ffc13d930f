"""A k-d tree with 32 children to a node, so that one vector operation measures all their boxes.

Points and boxes share one numbering, of *slots*. Slots below `size` are the points in tree order. The others come
in groups of 32, one group to a node, and each holds a leaf (a run of points) or a further node.
Slot `size` is the root.
"""

from typing import Any, NamedTuple

import numpy as np

from odpipeline.clustering.projection import Projection
from odpipeline.clustering.runtime import aligned, as_int64, inline, kernel
from odpipeline.clustering.simd import WIDTH, add, add_product, fill, higher, load, lower, store, subtract

_BOTTOM_NODE = 18 * WIDTH  # So many points nearly always fit the leaves of one node.
_SPLIT_SAMPLE = 48
_BLURRED_WITHIN = 16  # A leaf is blurred if it is no wider than so many times its rounding error.


class BoxTree(NamedTuple):
    projection: Projection
    size: int
    depth: int
    order: np.ndarray  # The row at each point slot.
    first: np.ndarray  # For slot `size + i`: its first child slot...
    children: np.ndarray  # ...and how many children it has.
    points: np.ndarray  # Leaf by leaf, axis by axis.
    boxes: np.ndarray  # Node by node, axis by axis: 32 lower bounds, then 32 upper bounds.


@inline
def points_at(tree: BoxTree, first: int, count: int, axis: int) -> Any:
    return load(tree.points, first * tree.projection.rank + axis * count)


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


@inline
def _halve(rows: np.ndarray, rank: int, order: np.ndarray, start: int, stop: int, moments: np.ndarray) -> int:
    """Split a range at the mean of its widest axis, which keeps equal values together where a median would not."""
    step = max(1, (stop - start) // _SPLIT_SAMPLE)
    samples = (stop - start + step - 1) // step
    widest, axis, middle = -1.0, 0, 0.0
    for block in range(0, rank, WIDTH):
        origin = load(rows, order[start] * rank + block)
        total = squares = fill(rows.dtype.type(0))
        for i in range(start, stop, step):
            offset = subtract(load(rows, order[i] * rank + block), origin)
            total = add(total, offset)
            squares = add_product(squares, offset, offset)
        store(moments, 0, total)
        store(moments, WIDTH, squares)
        for lane in range(min(WIDTH, rank - block)):
            mean = moments[lane] / samples
            spread = moments[WIDTH + lane] - mean * moments[lane]
            if spread > widest:
                widest, axis, middle = spread, block + lane, mean
    middle += rows[order[start] * rank + axis]
    split = start
    for i in range(start, stop):
        row = order[i]
        order[i] = order[split]
        order[split] = row
        split += rows[row * rank + axis] < middle
    return split if start < split < stop else (start + stop) // 2


@kernel
def _grow(
    rows: np.ndarray, rank: int, order: np.ndarray, first: np.ndarray, count: np.ndarray, moments: np.ndarray
) -> tuple[int, int]:
    """Turn every range too long for a leaf into a node, level by level. Returns the box slots used and the depth."""
    first[0], count[0] = 0, order.size
    used = level_end = WIDTH
    slot, depth = 0, 1
    while slot < used:
        if slot == level_end:
            level_end, depth = used, depth + 1
        if count[slot] > WIDTH:
            target = _BOTTOM_NODE if count[slot] > _BOTTOM_NODE else WIDTH
            first[used], count[used] = first[slot], count[slot]
            parts, longest = 1, used
            while parts < WIDTH and count[longest] > target:
                start, stop = as_int64(first[longest]), as_int64(first[longest] + count[longest])
                split = _halve(rows, rank, order, start, stop, moments)
                count[longest] = split - start
                first[used + parts], count[used + parts] = split, stop - split
                parts += 1
                for part in range(used, used + parts):
                    if count[part] > count[longest]:
                        longest = part
            first[slot], count[slot] = order.size + used, parts
            used += WIDTH
        slot += 1
    return used, depth


@kernel
def refit(tree: BoxTree, rows: np.ndarray, bounds: np.ndarray) -> None:
    """Fill in the points and boxes from projected `rows`. A tree stays exact when refitted to points that moved."""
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
                tree.points[np.uint64(first * rank + axis * count + lane)] = rows[np.uint64(source + axis)]


def box_tree(projection: Projection, rows: np.ndarray) -> BoxTree:
    """A tree over rows that `project` has put in `projection`."""
    size = (rows.size - WIDTH) // projection.rank
    order = np.arange(size, dtype=np.int32)
    # A node has 32 children, or over 32 points in leaves, or over _BOTTOM_NODE points: under size / 15 in all.
    first, count = (np.zeros((size // 15 + 3) * WIDTH, np.int32) for _ in range(2))
    scratch = np.empty(2 * WIDTH, rows.dtype)
    used, depth = _grow(rows, projection.rank, order, first, count, scratch)
    boxes = aligned(used * projection.rank * 2, rows.dtype)
    tree = BoxTree(projection, size, depth, order, first[:used], count[:used], np.zeros_like(rows), boxes)
    refit(tree, rows, scratch)
    return tree


def blurred_points(tree: BoxTree) -> int:
    """How many points lie in leaves so narrow that the screen can hardly tell them from the leaves around."""
    leaves = np.flatnonzero((tree.first < tree.size) & (tree.children > 1))
    low, high = tree.boxes.reshape(-1, tree.projection.rank, 2, WIDTH)[leaves // WIDTH, :, :, leaves % WIDTH].T
    blurred = (high - low).max(axis=0) <= _BLURRED_WITHIN * tree.projection.drift * np.abs(high).max(axis=0)
    return int(tree.children[leaves[blurred]].sum())
