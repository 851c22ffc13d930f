"""Compares HDBSCAN's partition with Epoch 0's, as the paper's Table 2 does."""

from typing import Any

import numpy as np

from odpipeline.clustering import indicators
from odpipeline.clustering.blas import on_one_thread
from odpipeline.clustering.workers import Workers
from odpipeline.enrichment.validity import validity_indices
from odpipeline.enrichment.variable import Variable


@on_one_thread
def compare(structure: Variable, discovered: np.ndarray, baseline: np.ndarray, k: int) -> list[dict[str, Any]]:
    """All three cover the retained cells. Both partitions are measured on Epoch 0's columns."""
    _, table = structure.scaled_table()
    agreement = {"ari": indicators.ari(discovered, baseline), "nmi": indicators.nmi(discovered, baseline)}
    partitions = {"hdbscan": discovered, "baseline": baseline}

    def described(partition: str) -> dict[str, Any]:
        labels = partitions[partition]
        units, unit_labels, cells = indicators.joint_counts(structure.units[:, 0], labels)
        entropy, diversity = indicators.evenness(labels, k)
        return (
            {"partition": partition, "cells": len(labels), "k": k, "k_occupied": len(np.unique(unit_labels))}
            | validity_indices(table[units], cells, unit_labels)._asdict()
            | {"entropy": entropy, "diversity": diversity, **agreement}
        )

    with Workers() as workers:
        return workers.map(described, list(partitions))
