"""From a spanning tree of weighted points to flat clusters: single linkage, condensing, excess of mass, epsilon.

After Campello, Moulavi and Sander (2013), with the epsilon rule of Malzer and Baum (2020).
"""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.boruvka import find_root
from odpipeline.clustering.runtime import as_int64, inline, kernel
from odpipeline.clustering.simd import prefetch

NOISE = -1
_ROOT = 0
_AHEAD = 16
_STABLE, _PROMOTED = -2, -3  # Marks that a cluster carries until it has a label.


class Dendrogram(NamedTuple):
    """Nodes are the points, then one merge for each edge in ascending order."""

    children: np.ndarray  # Two for each merge.
    sizes: np.ndarray  # Rows under each node.
    heights: np.ndarray  # Where a node comes apart. The repeats of a point do so at its core distance.


class _Clusters(NamedTuple):
    """The condensed tree. A parent is numbered before its children."""

    parent: np.ndarray
    birth: np.ndarray  # A distance.
    stability: np.ndarray


@kernel
def _link(
    source: np.ndarray, target: np.ndarray, parents: np.ndarray, tops: np.ndarray, rows: np.ndarray, tree: Dendrogram
) -> None:
    """For the root of each group of points, `tops` has its latest node and `rows` the rows under that."""
    for edge in range(source.size):
        node, soon = source.size + 1 + edge, source[min(edge + _AHEAD, source.size - 1)]
        prefetch(parents, soon)
        prefetch(tops, soon)
        prefetch(rows, soon)
        a, b = find_root(parents, as_int64(source[edge])), find_root(parents, as_int64(target[edge]))
        tree.children[edge, 0], tree.children[edge, 1] = tops[a], tops[b]
        root = a if rows[np.uint32(a)] >= rows[np.uint32(b)] else b
        tree.sizes[node] = rows[np.uint32(root)] = rows[np.uint32(a)] + rows[np.uint32(b)]
        parents[np.uint32(a + b - root)], tops[np.uint32(root)] = root, node


def single_linkage(source: np.ndarray, target: np.ndarray, weights: np.ndarray, heights: np.ndarray) -> Dendrogram:
    sizes = np.concatenate([weights, np.zeros(source.size, np.int64)])
    tree = Dendrogram(np.empty((source.size, 2), np.int32), sizes, heights)
    points = np.arange(weights.size, dtype=np.int32)
    _link(source, target, points, points.copy(), weights.copy(), tree)
    return tree


@inline
def _shed(clusters: _Clusters, cluster: int, rows: int, height: float) -> None:
    """Rows leave a cluster. At height zero they never do, and its stability is infinite."""
    clusters.stability[cluster] += rows * (1 / height - 1 / clusters.birth[cluster])


@kernel
def _condense(tree: Dendrogram, min_size: int, clusters: _Clusters, home: np.ndarray, alive: np.ndarray) -> int:
    """Find the last cluster that each node belongs to. Returns the number of clusters, the root included."""
    points, count = len(tree.children) + 1, 1
    for node in range(tree.sizes.size - 1, -1, -1):
        cluster, height = as_int64(home[node]), tree.heights[node]
        if node < points:
            if alive[node]:
                _shed(clusters, cluster, tree.sizes[node], height)
            continue
        splits = height > 0
        for side in range(2):
            child, soon = tree.children[node - points, side], tree.children[max(node - points - _AHEAD, 0), side]
            prefetch(tree.sizes, soon)
            prefetch(home, soon)
            # Repeats that come apart just as they are cut off never form a group of their own.
            lasts = alive[node] and tree.sizes[child] >= min_size and (child >= points or tree.heights[child] < height)
            home[child], alive[child] = cluster, lasts
            splits &= alive[child]
        if not alive[node]:
            continue
        for side in range(2):
            child = tree.children[node - points, side]
            if splits or not alive[child]:
                _shed(clusters, cluster, tree.sizes[child], height)
            if splits:
                clusters.parent[count], clusters.birth[count], home[child] = cluster, height, count
                count += 1
    return count


@kernel
def _select(clusters: _Clusters, count: int, epsilon: float, below: np.ndarray, labels: np.ndarray) -> int:
    """Give each cluster the label of the selected cluster at or above it. The root is never selected."""
    for cluster in range(count - 1, _ROOT, -1):
        if clusters.stability[cluster] >= below[cluster]:
            labels[cluster] = _STABLE
        below[clusters.parent[cluster]] += max(clusters.stability[cluster], below[cluster])
    # A cluster born below epsilon gives way to its first ancestor born above it, or to a child of the root.
    for cluster in range(count - 1, _ROOT, -1):
        parent = clusters.parent[cluster]
        climbs = labels[cluster] == _STABLE and clusters.birth[cluster] < epsilon
        climbs |= labels[cluster] == _PROMOTED and clusters.birth[cluster] <= epsilon
        if climbs and parent != _ROOT and labels[parent] == NOISE:
            labels[parent] = _PROMOTED
    k = 0
    for cluster in range(_ROOT + 1, count):
        inherited = labels[clusters.parent[cluster]]
        if inherited == NOISE and labels[cluster] != NOISE:
            labels[cluster] = k
            k += 1
        else:
            labels[cluster] = inherited
    return k


def flat_clusters(tree: Dendrogram, min_cluster_size: int, epsilon: float) -> tuple[np.ndarray, int]:
    """A label for each point, and the number of clusters."""
    nodes = tree.sizes.size
    clusters = _Clusters(np.zeros(nodes, np.int32), np.full(nodes, np.inf), np.zeros(nodes))
    home = np.full(nodes, _ROOT, np.int32)
    count = _condense(tree, min_cluster_size, clusters, home, np.ones(nodes, bool))
    labels = np.full(count, NOISE, np.int32)
    k = _select(clusters, count, epsilon, np.zeros(count), labels)
    return labels.take(home[: len(tree.children) + 1]), k
