"""Fixes the population once: which cells are density-supported, and how many clusters they form."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from odpipeline.clustering.discovery import cut, discover, spanning_tree
from odpipeline.enrichment.validity import Indices, validity_indices
from odpipeline.enrichment.variable import Variable
from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.method import Discovery, Engine


class Configuration(NamedTuple):
    min_cluster_size: int
    min_samples: int
    cluster_selection_epsilon: float


class Population(NamedTuple):
    labels: np.ndarray
    k: int
    comparison: pl.DataFrame
    """A row for each configuration that was tried."""

    @property
    def retained(self) -> np.ndarray:
        return self.labels >= 0


def find_population(
    structure: Variable, options: Discovery, engine: Engine, trips: np.ndarray | None = None
) -> Population:
    """Of several configurations, takes the best mean rank on three indices; on a tie, the one that excludes less."""
    lists = options.min_cluster_size, options.min_samples, options.cluster_selection_epsilon
    configurations = [Configuration(*values) for values in dict.fromkeys(product(*lists))]
    found = unit_labels(structure, configurations, engine)
    if max(map(cluster_count, found)) < 2:
        size, samples, epsilon = (", ".join(map(str, values)) for values in lists)
        raise PipelineError(
            f"HDBSCAN finds fewer than 2 clusters (K below 2) among {len(structure.units):,} cells, so there is "
            f"nothing to characterise. Lower min_cluster_size (now {size}), min_samples (now {samples}) or "
            f"cluster_selection_epsilon (now {epsilon}) under [discovery], or give more data."
        )
    indices = [Indices()]
    if len(found) > 1:
        (_, rows), cells = structure.scaled_table(), structure.cells_per_unit()
        indices = [validity_indices(rows, cells, labels) for labels in found]
    described = [
        configuration._asdict() | mask_figures(structure, labels, trips) | scores._asdict()
        for configuration, labels, scores in zip(configurations, found, indices, strict=True)
    ]
    comparison = _ranked(pl.DataFrame(described, schema_overrides=dict.fromkeys(Indices._fields, pl.Float64)))
    labels = found[comparison["selected"].arg_true()[0]]
    return Population(labels[structure.units[:, 0]], cluster_count(labels), comparison)


def unit_labels(structure: Variable, configurations: Sequence[Configuration], engine: Engine) -> list[np.ndarray]:
    """For each configuration, a label for each of the structure's units. Equal min_samples share a spanning tree."""
    weights = structure.cells_per_unit()
    used = weights > 0
    rows, weights = structure.scaled_table()[1][used], weights[used]
    found = [np.full(len(used), -1, np.int32) for _ in configurations]
    trees = {}
    for labels, (size, samples, epsilon) in zip(found, configurations, strict=True):
        if not rows.size or weights.sum() < 2 * size:
            continue
        if engine == "reference":
            labels[used] = discover(rows, size, samples, epsilon, weights=weights, engine=engine).labels
            continue
        if samples not in trees:
            trees[samples] = spanning_tree(rows, samples, weights=weights)
        labels[used] = cut(trees[samples], size, epsilon).labels
    return found


def cluster_count(labels: np.ndarray) -> int:
    return int(labels.max()) + 1


def mask_figures(structure: Variable, labels: np.ndarray, trips: np.ndarray | None) -> dict[str, float]:
    """`labels` has one for each unit, and `trips` one for each cell."""
    excluded = (labels < 0)[structure.units[:, 0]]
    figures = {"k": cluster_count(labels), "excluded_share_of_cells": float(excluded.mean())}
    return figures if trips is None else figures | {"excluded_share_of_trips": float(excluded @ trips / trips.sum())}


def _ranked(comparison: pl.DataFrame) -> pl.DataFrame:
    higher_is_better = -pl.col("silhouette"), pl.col("davies_bouldin"), -pl.col("calinski_harabasz")
    # Rounding keeps equal partitions tied, whatever order their terms were added in.
    ranked = comparison.with_columns(
        mean_rank=pl.mean_horizontal(index.round_sig_figs(9).rank() for index in higher_is_better)
    )
    order = pl.arg_sort_by("mean_rank", "excluded_share_of_cells", nulls_last=True, maintain_order=True)
    return ranked.with_columns(selected=pl.int_range(pl.len()) == order.first())
