"""Exact HDBSCAN, with Euclidean distances and excess-of-mass selection.

The spanning tree weighs what the `hdbscan` package's exact one does. Labels can differ only where edges tie, which is
where the package's own labels depend on row order. Edges tie without repeated rows too, since all the short edges of a
point reach its core distance. These cases are settled as follows:

- A point that ties between two clusters joins the nearer one. That leaves a little less noise than the package does.
- A row repeated `min_cluster_size` times can be a cluster alone.
- A row repeated more than `min_samples` times never comes apart. As a cluster, only epsilon merges it with others.
- Without a split into two large enough parts, every row is noise and `k` is 0, as in the package.
- With too few rows, `min_samples` is lowered to fit, as in the package.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from odpipeline.clustering import inputs, reference
from odpipeline.clustering.boruvka import minimum_spanning_tree
from odpipeline.clustering.distinct import distinct_rows
from odpipeline.clustering.hierarchy import Dendrogram, flat_clusters, single_linkage
from odpipeline.clustering.sorting import sort_order


@dataclass(frozen=True, eq=False)
class Discovery:
    labels: np.ndarray
    """An int32 label for each row: 0 to k - 1, or -1 for noise."""
    k: int
    tree_weight: float
    """The weight of the mutual-reachability spanning tree over all rows, repeats included."""


@dataclass(frozen=True, eq=False)
class SpanningTree:
    """Everything that depends on `min_samples` alone."""

    dendrogram: Dendrogram
    point_of_row: np.ndarray
    weight: float


def spanning_tree(x: ArrayLike, min_samples: int = 16, *, weights: ArrayLike | None = None) -> SpanningTree:
    """The expensive part of `discover`, which `cut` can then reuse for any cluster size and epsilon."""
    min_samples = inputs.whole_number(min_samples, "min_samples", 1)
    rows = inputs.as_rows(x)
    points = distinct_rows(rows, inputs.as_repeats(weights, len(rows)))
    min_samples = min(min_samples, int(points.weights.sum()) - 1)
    points, edges, squared_core = minimum_spanning_tree(rows, points, min_samples)
    core, reach = np.sqrt(squared_core), np.sqrt(edges.reach)
    dendrogram = single_linkage(edges.source, edges.target, points.weights, np.concatenate([core, reach]))
    # The repeats of a point join each other at its core distance. The sum must not depend on the order of rows.
    within = core * (points.weights - 1)
    if within.any():
        within = within.take(sort_order(points.fingerprints))
    return SpanningTree(dendrogram, points.point_of_row, float(reach.sum() + within.sum()))


def _selection(min_cluster_size: int, epsilon: float) -> tuple[int, float]:
    size = inputs.whole_number(min_cluster_size, "min_cluster_size", 2)
    return size, inputs.distance(epsilon, "cluster_selection_epsilon")


def cut(tree: SpanningTree, min_cluster_size: int = 100, cluster_selection_epsilon: float = 0.1) -> Discovery:
    labels, k = flat_clusters(tree.dendrogram, *_selection(min_cluster_size, cluster_selection_epsilon))
    return Discovery(labels.take(tree.point_of_row), k, tree.weight)


def discover(
    x: ArrayLike,
    min_cluster_size: int = 100,
    min_samples: int = 16,
    cluster_selection_epsilon: float = 0.1,
    *,
    weights: ArrayLike | None = None,
    engine: str = "compiled",
) -> Discovery:
    """Find dense clusters among the rows of `x`, as given. Parameters mean what they do in the `hdbscan` package.

    `weights` says how many times each row occurs. Equal rows get equal labels, and neither labels nor their
    numbering depend on row order or thread count. `engine="reference"` runs the package, which promises neither.
    """
    size, epsilon = _selection(min_cluster_size, cluster_selection_epsilon)
    if not inputs.is_reference(engine):
        return cut(spanning_tree(x, min_samples, weights=weights), size, epsilon)
    min_samples = inputs.whole_number(min_samples, "min_samples", 1)
    rows = inputs.as_rows(x)
    labels, weight = reference.hdbscan_labels(rows, inputs.as_repeats(weights, len(rows)), size, min_samples, epsilon)
    return Discovery(labels, int(labels.max()) + 1, weight)
