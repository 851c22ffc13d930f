"""Fixes the population once: which cells are density-supported, and how many clusters they form."""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.discovery import discover
from odpipeline.enrichment.variable import Variable
from odpipeline.errors import PipelineError
from odpipeline.settings.method import Discovery, Engine


class Population(NamedTuple):
    labels: np.ndarray
    k: int

    @property
    def retained(self) -> np.ndarray:
        return self.labels >= 0


def find_population(structure: Variable, options: Discovery, engine: Engine) -> Population:
    """Every unit of `structure` has at least one cell."""
    cells = len(structure.units)
    size, samples, epsilon = options.min_cluster_size[0], options.min_samples[0], options.cluster_selection_epsilon[0]
    _, rows = structure.scaled_table()
    if rows.size and cells >= 2 * size:
        found = discover(rows, size, samples, epsilon, weights=structure.cells_per_unit(), engine=engine)
        if found.k >= 2:
            return Population(found.labels[structure.units[:, 0]], found.k)
    raise PipelineError(
        f"HDBSCAN finds fewer than 2 clusters (K below 2) among {cells:,} cells, so there is nothing to characterise. "
        f"Lower min_cluster_size (now {size}), min_samples (now {samples}) or cluster_selection_epsilon (now {epsilon}) "
        "under [discovery], or give more data."
    )
