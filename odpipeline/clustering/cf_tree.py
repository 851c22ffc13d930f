"""BIRCH's CF-tree (Zhang, Ramakrishnan and Livny, 1996), with scikit-learn's insertion and split rules.

An entry keeps its count, mean and summed squared deviation. Unlike a sum of squares, these lose no precision far
from the origin, and the mean of equal rows is exactly that row.
"""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.joined_rows import Rows
from odpipeline.clustering.projection import same_row
from odpipeline.clustering.runtime import aligned, as_int64, inline, kernel
from odpipeline.clustering.simd import (
    WIDTH64,
    add_product,
    fill,
    first_smallest,
    keep,
    load,
    smallest,
    store,
    subtract,
)
from odpipeline.feedback.progress import Progress

ROWS_AT_ONCE = 4096
_ROOT, _NODES, _SUBCLUSTERS, _HEIGHT = range(4)


class _Tree(NamedTuple):
    """Entry `i` of a node is numbered `node * room + i`. Node 0 is always the first leaf."""

    room: int
    means: np.ndarray  # Blocks of 16 entries, column by column.
    counts: np.ndarray
    deviations: np.ndarray  # Kept for leaf entries only.
    links: np.ndarray  # An entry's child node or, in a leaf, its subcluster.
    sizes: np.ndarray
    next_leaf: np.ndarray
    state: np.ndarray  # Indexed by _ROOT, _NODES, _SUBCLUSTERS and _HEIGHT.


class _Scratch(NamedTuple):
    path: np.ndarray  # The entry taken at each height.
    point: np.ndarray
    distances: np.ndarray  # From one point, or from the two poles of a split, to a node's entries.


@inline
def _mean_at(entry: int, columns: int) -> int:
    return (entry & -WIDTH64) * columns + (entry & (WIDTH64 - 1))


@inline
def _measure(tree: _Tree, node: int, point: np.ndarray, out: np.ndarray, at: int, start: int) -> int:
    """Write squared distances to a node's entries from `start` on to `out[at:]`, and return the first nearest."""
    least, nearest = np.inf, 0
    for block in range(start & -WIDTH64, tree.sizes[node], WIDTH64):
        total = fill(0.0)
        means = (node * tree.room + block) * point.size
        for column in range(point.size):
            step = subtract(load(tree.means, means + column * WIDTH64), fill(point[column]))
            total = add_product(total, step, step)
        total = keep(total, (1 << min(tree.sizes[node] - block, WIDTH64)) - 1)
        store(out, at + block, total)
        low = smallest(total)
        if low < least:
            least, nearest = low, block + first_smallest(total)
    return nearest


@inline
def _read_mean(tree: _Tree, entry: int, point: np.ndarray) -> None:
    at = _mean_at(entry, point.size)
    for column in range(point.size):
        point[column] = tree.means[np.uint64(at + column * WIDTH64)]


@inline
def _write(tree: _Tree, entry: int, point: np.ndarray, count: int, deviation: float, link: int) -> None:
    at = _mean_at(entry, point.size)
    for column in range(point.size):
        tree.means[np.uint64(at + column * WIDTH64)] = point[column]
    tree.counts[entry], tree.deviations[entry], tree.links[entry] = count, deviation, link


@inline
def _absorb(tree: _Tree, entry: int, point: np.ndarray, count: int) -> None:
    tree.counts[entry] += count
    share = count / tree.counts[entry]
    at = _mean_at(entry, point.size)
    for column in range(point.size):
        place = np.uint64(at + column * WIDTH64)
        tree.means[place] += (point[column] - tree.means[place]) * share


@inline
def _append(tree: _Tree, node: int) -> int:
    tree.sizes[node] += 1
    return node * tree.room + tree.sizes[node] - 1


@inline
def _split(tree: _Tree, node: int, entry: int, parent: int, scratch: _Scratch) -> int:
    """Share a node's entries between its two furthest ones. `entry` of `parent` keeps the first half."""
    point, distances, room, size = scratch.point, scratch.distances, tree.room, tree.sizes[node]
    widest, pole, other_pole = -1.0, 0, 0
    for i in range(size):
        _read_mean(tree, node * room + i, point)
        _measure(tree, node, point, distances, as_int64(0), i)
        for j in range(i, size):
            if distances[j] > widest:
                widest, pole, other_pole = distances[j], i, j
    for side in range(2):
        _read_mean(tree, node * room + (other_pole if side else pole), point)
        _measure(tree, node, point, distances, side * room, as_int64(0))
    sibling, sibling_entry = tree.state[_NODES], _append(tree, parent)
    tree.state[_NODES] += 1
    tree.sizes[node] = tree.sizes[sibling] = 0
    for i in range(size):
        stays = i == pole or distances[i] < distances[room + i]
        home, above = (node, entry) if stays else (sibling, sibling_entry)
        source = node * room + i
        count = as_int64(tree.counts[source])
        _read_mean(tree, source, point)
        _write(tree, _append(tree, home), point, count, tree.deviations[source], as_int64(tree.links[source]))
        if tree.sizes[home] == 1:
            _write(tree, above, point, count, 0.0, home)
        else:
            _absorb(tree, above, point, count)
    return sibling


@kernel
def _insert(
    tree: _Tree, x: np.ndarray, row: int, threshold: float, most: int, scratch: _Scratch, member: np.ndarray
) -> int:
    """Insert rows from `row` on, until they end or the nodes might run out, and return the next row.

    Inserting a row draws the entries on its path towards it, so an equal row would take the same path unless a
    node split. A run of equal rows therefore descends once.
    """
    state, path, point, room = tree.state, scratch.path, scratch.point, tree.room
    run_end = row
    while row < len(x) and state[_NODES] + state[_HEIGHT] + 2 <= tree.sizes.size:
        run_end = max(run_end, row + 1)
        while run_end < len(x) and same_row(x, run_end, row):
            run_end += 1
        for column in range(point.size):
            point[column] = x[row, column]
        node = leaf = entry = state[_ROOT]
        for height in range(state[_HEIGHT], -1, -1):
            leaf = node
            entry = path[height] = node * room + _measure(
                tree, node, point, scratch.distances, as_int64(0), as_int64(0)
            )
            node = as_int64(tree.links[entry])

        taken = 0
        if tree.sizes[leaf]:
            count, before, squared = tree.counts[entry], tree.deviations[entry], scratch.distances[entry - leaf * room]
            while row + taken < run_end:
                deviation = before + squared * count * (taken + 1) / (count + taken + 1)
                if deviation > threshold * threshold * (count + taken + 1):
                    break
                tree.deviations[entry] = deviation
                taken += 1
        lowest = 0
        if not taken:
            taken = run_end - row if tree.sizes[leaf] < most else 1
            entry, lowest = _append(tree, leaf), 1
            _write(tree, entry, point, taken, 0.0, state[_SUBCLUSTERS])
            state[_SUBCLUSTERS] += 1
        for height in range(lowest, state[_HEIGHT] + 1):
            _absorb(tree, path[height], point, taken)
        for repeat in range(row, row + taken):
            member[repeat] = tree.links[entry]
        row += taken

        node, height = leaf, 0
        while tree.sizes[node] > most:
            height += 1
            if height > state[_HEIGHT]:
                state[_ROOT], state[_HEIGHT] = state[_NODES], height
                state[_NODES] += 1
                path[height] = _append(tree, state[_ROOT])
            parent = path[height] // room
            sibling = _split(tree, node, path[height], parent, scratch)
            if height == 1:
                tree.next_leaf[sibling], tree.next_leaf[node] = tree.next_leaf[node], sibling
            node = parent
    return row


@kernel
def _number_subclusters(tree: _Tree, numbers: np.ndarray) -> int:
    """Number the subclusters along the chain of leaves, as scikit-learn does, and count the leaves."""
    leaf = leaves = number = 0
    while leaves == 0 or leaf != 0:
        for entry in range(leaf * tree.room, leaf * tree.room + tree.sizes[leaf]):
            numbers[tree.links[entry]] = number
            number += 1
        leaf, leaves = as_int64(tree.next_leaf[leaf]), leaves + 1
    return leaves


def _empty_tree(nodes: int, room: int, columns: int) -> _Tree:
    entries = nodes * room
    counts, links = np.zeros(entries, np.int32), np.zeros(entries, np.int32)
    sizes, next_leaf = np.zeros(nodes, np.int64), np.zeros(nodes, np.int64)
    means = aligned(entries * columns, np.float64)
    return _Tree(room, means, counts, np.zeros(entries), links, sizes, next_leaf, np.array([0, 1, 0, 0], np.int64))


def absorb_rows(x: Rows, threshold: float, branching_factor: int) -> tuple[np.ndarray, int]:
    """The subcluster that absorbs each row, inserted in order, and the number of leaf nodes."""
    rows, columns = x.shape
    most = min(branching_factor, rows)
    room = (most // WIDTH64 + 1) * WIDTH64
    # Enough for half-full leaves of single rows. Memory that is never written costs nothing.
    tree = _empty_tree(2 * rows // most + 8, room, columns)
    scratch = _Scratch(np.empty(rows + 1, np.int64), np.empty(columns), aligned(2 * room, np.float64))
    member, progress = np.empty(rows, np.int32), Progress("CF-tree", rows)
    for start in range(0, rows, ROWS_AT_ONCE):
        some, row = x[start : start + ROWS_AT_ONCE], 0
        while (row := _insert(tree, some, row, threshold, most, scratch, member[start:])) < len(some):
            larger = _empty_tree(tree.sizes.size * 3 // 2, room, columns)
            for old, new in zip(tree[1:], larger[1:], strict=True):
                new[: old.size] = old
            tree = larger
        progress.reach(start)
    numbers = np.empty(tree.state[_SUBCLUSTERS], np.int32)
    leaves = _number_subclusters(tree, numbers)
    return numbers[member], leaves
