"""BIRCH followed by count-weighted mini-batch k-means: a label for every row, from a given number of clusters."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from odpipeline.clustering import inputs, reference
from odpipeline.clustering.cf_tree import ROWS_AT_ONCE, absorb_rows
from odpipeline.clustering.joined_rows import JoinedRows, Rows
from odpipeline.clustering.kmeans import checked_options, minibatch_kmeans
from odpipeline.clustering.labelling import nearest_points
from odpipeline.clustering.runtime import kernel
from odpipeline.feedback.errors import PipelineError

_MOST_SORTED = 50_000


@dataclass(frozen=True, eq=False)
class Summary:
    """The leaves of a CF-tree: everything about a characterisation that does not depend on the seed."""

    centroids: np.ndarray
    counts: np.ndarray
    leaf_nodes: int
    member: np.ndarray | None
    """The subcluster that absorbed each row. scikit-learn does not record it."""
    nearest: np.ndarray
    """The subcluster whose centroid is nearest to each row."""


@dataclass(frozen=True, eq=False)
class Characterisation:
    labels: np.ndarray
    """An int32 label for each row, below k. Some labels may be unused."""
    subclusters: int
    leaf_nodes: int
    summary: Summary


@kernel
def _add_rows(x: np.ndarray, member: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(x)):
        subcluster = member[row]
        for column in range(x.shape[1]):
            sums[subcluster, column] += x[row, column]


def _centroids(x: Rows, member: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counts = np.bincount(member)
    if not counts.all():
        raise PipelineError("member leaves a subcluster without rows, so it does not come from a summary of x.")
    sums = np.zeros((counts.size, x.shape[1]))
    for start in range(0, len(x), ROWS_AT_ONCE):
        _add_rows(x[start : start + ROWS_AT_ONCE], member[start:], sums)
    sums /= counts[:, None]
    return sums, counts


def _shared_order(centroids: np.ndarray) -> np.ndarray | slice:
    """An order of subclusters that both engines arrive at, so that k-means draws the same ones in each.

    In scikit-learn, rounding decides which half of a split leaf comes first. Large summaries keep the order of
    their leaves all the same, because searches are quicker when neighbours are close in memory.
    """
    if len(centroids) > _MOST_SORTED:
        return slice(None)
    return np.argsort((centroids / (np.arange(centroids.shape[1]) + np.pi)).sum(axis=1), kind="stable")


def _checked(x: ArrayLike | JoinedRows) -> Rows:
    if not isinstance(x, JoinedRows):
        return inputs.as_rows(x)
    for table, _ in x.parts:
        inputs.as_rows(table)
    return x


def summarise(
    x: ArrayLike | JoinedRows, threshold: float = 0.1, branching_factor: int = 50, *, engine: str = "compiled"
) -> Summary:
    """Build a CF-tree from the rows of `x` in order, and find each row's nearest leaf centroid."""
    threshold = inputs.distance(threshold, "threshold")
    if threshold == 0:
        raise PipelineError("threshold must be above zero.")
    branching_factor = inputs.whole_number(branching_factor, "branching_factor", 2)
    rows = _checked(x)
    if inputs.is_reference(engine):
        rows = rows[:]
        centroids, counts, leaf_nodes = reference.birch_leaves(rows, threshold, branching_factor)
        order = _shared_order(centroids)
        centroids, counts = centroids[order], counts[order]
        return Summary(centroids, counts, leaf_nodes, None, reference.nearest_points(centroids, rows))
    member, leaf_nodes = absorb_rows(rows, threshold, branching_factor)
    centroids, counts = _centroids(rows, member)
    order = _shared_order(centroids)
    if isinstance(order, np.ndarray):
        centroids, counts, member = centroids[order], counts[order], np.argsort(order).astype(np.int32)[member]
    return Summary(centroids, counts, leaf_nodes, member, nearest_points(centroids, rows, member))


def _subcluster_column(values: ArrayLike, name: str, rows: int, subclusters: int) -> np.ndarray:
    column = np.asarray(values)
    if column.shape != (rows,) or column.dtype.kind not in "iu" or column.min() < 0 or column.max() >= subclusters:
        raise PipelineError(f"{name} must hold the number of a subcluster for each of the {rows:,} rows of x.")
    return column.astype(np.int32)


def restore_summary(x: ArrayLike | JoinedRows, member: ArrayLike, nearest: ArrayLike, leaf_nodes: int) -> Summary:
    """The summary that these columns came from, bit for bit, without building the tree again."""
    rows = _checked(x)
    member = _subcluster_column(member, "member", len(rows), len(rows))
    centroids, counts = _centroids(rows, member)
    nearest = _subcluster_column(nearest, "nearest", len(rows), len(counts))
    return Summary(centroids, counts, inputs.whole_number(leaf_nodes, "leaf_nodes", 1), member, nearest)


def partition(
    summary: Summary, k: int, *, seed: int = 42, batch_size: int = 5000, n_init: int = 3, engine: str = "compiled"
) -> np.ndarray:
    """Group the subclusters into `k` clusters and label the rows. With fewer than `k`, each is its own cluster."""
    options = checked_options(k, seed, batch_size, n_init)
    inputs.is_reference(engine)
    if len(summary.counts) < options.k:
        return summary.nearest.copy()
    fit = minibatch_kmeans(summary.centroids, weights=summary.counts, engine=engine, **options._asdict())
    return fit.labels.take(summary.nearest)


def characterise(
    x: ArrayLike,
    k: int = 2176,
    threshold: float = 0.1,
    branching_factor: int = 50,
    batch_size: int = 5000,
    n_init: int = 3,
    seed: int = 42,
    *,
    engine: str = "compiled",
) -> Characterisation:
    """`summarise` the rows of `x`, as given, and `partition` the summary."""
    options = checked_options(k, seed, batch_size, n_init)
    summary = summarise(x, threshold, branching_factor, engine=engine)
    labels = partition(summary, engine=engine, **options._asdict())
    return Characterisation(labels, len(summary.counts), summary.leaf_nodes, summary)
