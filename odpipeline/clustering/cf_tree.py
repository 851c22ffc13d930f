"""BIRCH's CF-tree (Zhang, Ramakrishnan and Livny, 1996), with scikit-learn's insertion and split rules.

An entry keeps its count, mean and summed squared deviation. Unlike a sum of squares, these lose no precision far
from the origin, and the mean of equal rows is exactly that row. The subclusters are scikit-learn's, except where a row
is equally near two entries or exactly at the threshold.

Consecutive rows often agree in their leading columns, as the cells of one pair do. Each entry therefore remembers its
squared distance over those columns, and later rows only add the rest. No result depends on that.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from odpipeline.clustering.joined_rows import Rows
from odpipeline.clustering.projection import same_row
from odpipeline.clustering.runtime import aligned, as_int64, inline, kernel
from odpipeline.clustering.simd import (
    WIDTH,
    add_product,
    at_most,
    fill,
    first_bit,
    keep,
    load,
    lower,
    smallest,
    store,
    subtract,
)
from odpipeline.clustering.workers import Workers
from odpipeline.feedback.progress import Progress

ROWS_AT_ONCE = 4096
_ROWS_SAMPLED = 256
_VALUES_IN_A_PAGE = 512
_ROOT, _NODES, _SUBCLUSTERS, _HEIGHT, _RUN = range(5)


class _Tree(NamedTuple):
    """Entry `i` of a node is numbered `node * room + i`. Node 0 is always the first leaf."""

    room: int
    means: np.ndarray  # Blocks of 16 entries, column by column.
    counts: np.ndarray
    deviations: np.ndarray  # Kept for leaf entries only.
    links: np.ndarray  # An entry's child node or, in a leaf, its subcluster.
    sizes: np.ndarray
    next_leaf: np.ndarray
    leading_distances: np.ndarray  # From the current row to each entry, over the leading columns.
    measured_in: np.ndarray  # For each node, the run of rows for which its leading distances hold.
    state: np.ndarray  # Indexed by _ROOT, _NODES, _SUBCLUSTERS, _HEIGHT and _RUN.


class _Scratch(NamedTuple):
    path: np.ndarray  # The entry taken at each height.
    point: np.ndarray
    distances: np.ndarray  # From one point, or from the two poles of a split, to a node's entries.


@inline
def _mean_at(entry: int, columns: int) -> int:
    return (entry & -WIDTH) * columns + (entry & (WIDTH - 1))


@inline
def _add_squares(total: Any, tree: _Tree, entry: int, point: np.ndarray, first: int, stop: int) -> Any:
    """Add these columns to the squared distances from a point to the 16 entries from `entry` on."""
    for column in range(first, stop):
        step = subtract(load(tree.means, entry * point.size + column * WIDTH), fill(point[np.uint64(column)]))
        total = add_product(total, step, step)
    return total


@inline
def _measure(tree: _Tree, node: int, point: np.ndarray, out: np.ndarray, at: int, start: int, columns: int) -> None:
    """Write squared distances, over so many columns, to a node's entries from `start` on to `out[at:]`."""
    for block in range(start & -WIDTH, tree.sizes[node], WIDTH):
        store(out, at + block, _add_squares(fill(0.0), tree, node * tree.room + block, point, as_int64(0), columns))


@inline
def _nearest_entry(tree: _Tree, node: int, point: np.ndarray, leading: int, out: np.ndarray) -> int:
    """The first of a node's nearest entries. All the squared distances are left in `out`."""
    first, size = node * tree.room, tree.sizes[node]
    if tree.measured_in[node] != tree.state[_RUN]:
        tree.measured_in[node] = tree.state[_RUN]
        _measure(tree, node, point, tree.leading_distances, first, as_int64(0), leading)
    least = fill(np.inf)
    for block in range(0, size, WIDTH):
        total = _add_squares(
            load(tree.leading_distances, first + block), tree, first + block, point, leading, point.size
        )
        total = keep(total, (1 << min(size - block, WIDTH)) - 1)
        store(out, block, total)
        least = lower(least, total)
    least, nearest = fill(smallest(least)), 0
    for block in range((size - 1) & -WIDTH, -1, -WIDTH):
        found = at_most(load(out, block), least)
        nearest = block + first_bit(found) if found else nearest
    return first + nearest


@inline
def _read_mean(tree: _Tree, entry: int, point: np.ndarray) -> None:
    at = _mean_at(entry, point.size)
    for column in range(point.size):
        point[column] = tree.means[np.uint64(at + column * WIDTH)]


@inline
def _write(tree: _Tree, entry: int, point: np.ndarray, count: int, deviation: float, link: int) -> None:
    at = _mean_at(entry, point.size)
    for column in range(point.size):
        tree.means[np.uint64(at + column * WIDTH)] = point[column]
    tree.counts[entry], tree.deviations[entry], tree.links[entry] = count, deviation, link


@inline
def _absorb(tree: _Tree, entry: int, point: np.ndarray, count: int, leading: int) -> None:
    tree.counts[entry] += count
    share = count / tree.counts[entry]
    at, distance = _mean_at(entry, point.size), 0.0
    for column in range(point.size):
        place = np.uint64(at + column * WIDTH)
        mean = tree.means[place] = tree.means[place] + (point[column] - tree.means[place]) * share
        if column < leading:
            distance += (mean - point[column]) * (mean - point[column])
    tree.leading_distances[entry] = distance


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
        _measure(tree, node, point, distances, as_int64(0), i, point.size)
        for j in range(i, size):
            if distances[j] > widest:
                widest, pole, other_pole = distances[j], i, j
    for side in range(2):
        _read_mean(tree, node * room + (other_pole if side else pole), point)
        _measure(tree, node, point, distances, side * room, as_int64(0), point.size)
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
            _absorb(tree, above, point, count, as_int64(0))
    return sibling


@kernel
def _insert(
    x: np.ndarray,
    leading: int,
    threshold: float,
    most: int,
    scratch: _Scratch,
    member: np.ndarray,
    tree: _Tree,
    nodes: int,
    row: int,
) -> int:
    """Insert rows from `row` on, until they end or so many nodes might run out, and return the next row.

    Inserting a row draws the entries on its path towards it, so an equal row would take the same path unless a
    node split. A run of equal rows therefore descends once.
    """
    state, path, point, room = tree.state, scratch.path, scratch.point, tree.room
    run_end = row
    state[_RUN] += 1
    while row < len(x) and state[_NODES] + state[_HEIGHT] + 2 <= nodes:
        run_end = max(run_end, row + 1)
        while run_end < len(x) and same_row(x, run_end, row):
            run_end += 1
        differs = False
        for column in range(point.size):
            differs |= (point[column] != x[row, column]) & (column < leading)
            point[column] = x[row, column]
        state[_RUN] += differs
        node = leaf = entry = state[_ROOT]
        for height in range(state[_HEIGHT], -1, -1):
            leaf = node
            entry = path[height] = _nearest_entry(tree, node, point, leading, scratch.distances)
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
            tree.leading_distances[entry] = 0.0
            state[_SUBCLUSTERS] += 1
        for height in range(lowest, state[_HEIGHT] + 1):
            _absorb(tree, path[height], point, taken, leading)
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
            state[_RUN] += 1  # The split has used `point`.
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
    sizes, next_leaf, measured_in = np.zeros((3, nodes), np.int64)
    means, distances = aligned(entries * columns, np.float64), aligned(entries, np.float64)
    state = np.array([0, 1, 0, 0, 0], np.int64)
    return _Tree(room, means, counts, np.zeros(entries), links, sizes, next_leaf, distances, measured_in, state)


def _enlarged(tree: _Tree, columns: int) -> _Tree:
    larger = _empty_tree(tree.sizes.size * 3 // 2, tree.room, columns)
    for old, new in zip(tree[1:], larger[1:], strict=True):
        new[: old.size] = old
    return larger


def _leading_columns(x: np.ndarray) -> int:
    """How many columns to remember distances over: the number that would save the most work on these rows."""
    agree = np.logical_and.accumulate(x[1:] == x[:-1], axis=1)
    saved = agree[~agree[:, -1]].sum(axis=0) * np.arange(1, x.shape[1] + 1)
    return int(saved.argmax()) + 1 if saved.any() else 0


def absorb_rows(x: Rows, threshold: float, branching_factor: int) -> tuple[np.ndarray, int]:
    """The subcluster that absorbs each row, inserted in order, and the number of leaf nodes."""
    rows, columns = x.shape
    most = min(branching_factor, rows)
    room = (most // WIDTH + 1) * WIDTH
    # Enough for half-full leaves of single rows. Memory that is never written costs nothing.
    tree = _empty_tree(2 * rows // most + 8, room, columns)
    scratch = _Scratch(np.empty(rows + 1, np.int64), np.empty(columns), aligned(2 * room, np.float64))
    member, progress = np.empty(rows, np.int32), Progress("CF-tree", rows)
    some, likely = x[:ROWS_AT_ONCE], 2 * ROWS_AT_ONCE // most + 8

    def next_rows(start: int, unused_node: int) -> np.ndarray:
        """Another core also has the system hand over memory for the next nodes, which is a fifth of the work."""
        tree.means[unused_node * room * columns :][: likely * room * columns : _VALUES_IN_A_PAGE] = 0
        return x[start : start + ROWS_AT_ONCE]

    with Workers() as workers:
        for start in range(0, rows, ROWS_AT_ONCE):
            leading, nodes = _leading_columns(some[:_ROWS_SAMPLED]), min(tree.state[_NODES] + likely, tree.sizes.size)
            insert = partial(_insert, some, leading, threshold, most, scratch, member[start:])
            row, coming = workers.both(partial(insert, tree, nodes, 0), partial(next_rows, start + len(some), nodes))
            while (row := insert(tree, tree.sizes.size, row)) < len(some):
                tree = _enlarged(tree, columns)
            some = coming
            progress.reach(start)
    numbers = np.empty(tree.state[_SUBCLUSTERS], np.int32)
    leaves = _number_subclusters(tree, numbers)
    return numbers[member], leaves
