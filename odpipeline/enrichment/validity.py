"""Silhouette, Davies-Bouldin and Calinski-Harabasz, as scikit-learn defines them, on rows that stand for many cells.

There are two exceptions. Above 10,000 distinct rows, Silhouette is the mean over a seeded sample of 2,000 cells. And
when every cluster consists of equal rows, Calinski-Harabasz is infinite, where scikit-learn gives 1.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from odpipeline.clustering.distinct import distinct_rows
from odpipeline.clustering.runtime import read_only
from odpipeline.feedback.progress import Progress

_DISTANCES_AT_ONCE = 2_000_000
_MOST_ROWS_FOR_EXACT_SILHOUETTE = 10_000
_SILHOUETTE_SAMPLE = 2_000


class Indices(NamedTuple):
    silhouette: float | None = None
    davies_bouldin: float | None = None
    calinski_harabasz: float | None = None


class _Clusters(NamedTuple):
    """Rows sorted by label, and labels without gaps."""

    rows: np.ndarray
    weights: np.ndarray
    labels: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray

    def means(self, values: np.ndarray) -> np.ndarray:
        """Over each cluster's cells, along the last axis."""
        return np.add.reduceat(values * self.weights, self.starts, axis=-1) / self.sizes


def validity_indices(rows: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> Indices:
    """Row i stands for weights[i] cells. Noise is left out, and fewer than two clusters have no indices."""
    rows, weights, labels = _merged(rows, weights, labels)
    _, starts, dense = np.unique(labels, return_index=True, return_inverse=True)
    if len(starts) < 2:
        return Indices()
    rows = rows - np.average(rows, axis=0, weights=weights)
    clusters = _Clusters(rows, weights, dense, starts, np.add.reduceat(weights, starts))
    centres = clusters.means(rows.T).T
    squared = ((rows - centres[dense]) ** 2).sum(axis=1)
    between, within = clusters.sizes @ (centres**2).sum(axis=1), weights @ squared
    degrees = (weights.sum() - len(starts)) / (len(starts) - 1)
    calinski_harabasz = float(between / within * degrees) if within > 1e-20 * between else math.inf
    return Indices(_silhouette(clusters), _davies_bouldin(centres, clusters.means(np.sqrt(squared))), calinski_harabasz)


def _merged(rows: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cluster's distinct rows, by label. In a sparse month, a million pair-days are a few thousand of them."""
    kept = np.flatnonzero((labels >= 0) & (weights > 0))
    if not kept.size:
        return rows[kept], weights[kept], labels[kept]
    merged = distinct_rows(read_only(np.column_stack([rows[kept], labels[kept]])), weights[kept])
    first = kept[merged.rows]
    order = np.argsort(labels[first], kind="stable")
    return rows[first[order]], merged.weights[order].astype(np.float64), labels[first[order]]


def _distances(rows: np.ndarray, chosen: np.ndarray, stage: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some of the chosen rows at a time, with their distances to every row."""
    squares, ones = (rows**2).sum(axis=1), np.ones(len(rows))
    right = np.vstack([-2 * rows.T, ones, squares])
    at_once, progress = max(_DISTANCES_AT_ONCE // len(rows), 1), Progress(stage, len(chosen))
    for start in range(0, len(chosen), at_once):
        some = chosen[start : start + at_once]
        squared = np.column_stack([rows[some], squares[some], ones[some]]) @ right
        squared[np.arange(len(some)), some] = 0
        yield some, np.sqrt(np.abs(squared, out=squared), out=squared)
        progress.reach(start)


def _silhouette(clusters: _Clusters) -> float:
    """Sampled cells are measured against all cells, not against each other, so that small clusters bias nothing."""
    counted = clusters.weights
    if len(counted) > _MOST_ROWS_FOR_EXACT_SILHOUETTE:
        places = (np.arange(_SILHOUETTE_SAMPLE) + np.random.default_rng(0).random(_SILHOUETTE_SAMPLE)) * counted.sum()
        counted = np.bincount(np.searchsorted(np.cumsum(counted), places / _SILHOUETTE_SAMPLE), minlength=len(counted))
    total = 0.0
    for some, distances in _distances(clusters.rows, np.flatnonzero(counted), "Silhouette"):
        means, own = clusters.means(distances), (np.arange(len(some)), clusters.labels[some])
        size = clusters.sizes[own[1]]
        inside = means[own] * size / np.maximum(size - 1, 1)
        means[own] = np.inf
        outside = means.min(axis=1)
        larger = np.maximum(inside, outside)
        scores = np.divide(outside - inside, larger, out=np.zeros(len(some)), where=(size > 1) & (larger > 0))
        total += counted[some] @ scores
    return float(total / counted.sum())


def _davies_bouldin(centres: np.ndarray, spreads: np.ndarray) -> float:
    total = 0.0
    for some, distances in _distances(centres, np.arange(len(centres)), "Davies-Bouldin"):
        distances[distances == 0] = np.inf
        total += ((spreads[some, None] + spreads) / distances).max(axis=1).sum()
    return float(total / len(centres))
