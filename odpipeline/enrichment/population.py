"""Fixes the population once: which cells are density-supported, and how many clusters they form."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from odpipeline.clustering.discovery import cut, discover, spanning_tree
from odpipeline.enrichment.validity import Indices, validity_indices
from odpipeline.enrichment.variable import Variable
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
    no_clusters: str | None = None
    """If K is below 2, a message that says what to change. No cell is then retained."""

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
    indices = [Indices()]
    if len(found) > 1:
        (_, rows), cells = structure.scaled_table(), structure.cells_per_unit()
        indices = [validity_indices(rows, cells, labels) for labels in found]
    described: list[dict[str, Any]] = [
        configuration._asdict() | mask_figures(structure, labels, trips) | scores._asdict()
        for configuration, labels, scores in zip(configurations, found, indices, strict=True)
    ]
    ranks = _mean_ranks(indices)
    best = min(range(len(found)), key=lambda at: (ranks[at] or np.inf, described[at]["excluded_share_of_cells"]))
    comparison = pl.DataFrame(
        [row | {"mean_rank": ranks[at], "selected": at == best} for at, row in enumerate(described)],
        schema_overrides=dict.fromkeys([*Indices._fields, "mean_rank"], pl.Float64),
    )
    population = Population(found[best][structure.units[:, 0]], cluster_count(found[best]), comparison)
    if population.k:
        return population
    size, samples, epsilon = (", ".join(map(str, values)) for values in lists)
    return population._replace(
        no_clusters=f"HDBSCAN finds fewer than 2 clusters (K below 2) among {len(structure.units):,} cells, so there "
        f"is nothing to characterise. Lower min_cluster_size (now {size}), min_samples (now {samples}) or "
        f"cluster_selection_epsilon (now {epsilon}) under [discovery], or give more data."
    )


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
            stock = discover(rows, size, samples, epsilon, weights=weights, engine=engine)
            labels[used] = stock.labels if stock.k > 1 else -1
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
    return (
        figures
        if trips is None
        else figures | {"excluded_share_of_trips": min(float(trips[excluded].sum() / trips.sum()), 1.0)}
    )


def _mean_ranks(indices: Sequence[Indices]) -> list[float | None]:
    """1 is best, equal scores share a rank, and a configuration without scores has none."""
    # Rounding keeps equal partitions tied, whatever order their terms were added in.
    rounded = np.array([[float(f"{score:.9g}") for score in scores] for scores in np.array(indices, np.float64)])
    costs = rounded * [-1, 1, -1]
    ranks = (costs < costs[:, None]).sum(axis=1) + ((costs == costs[:, None]).sum(axis=1) + 1) / 2
    return [None if np.isnan(cost).any() else float(rank.mean()) for cost, rank in zip(costs, ranks, strict=True)]
