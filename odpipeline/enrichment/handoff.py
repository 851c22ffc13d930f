"""Compares HDBSCAN's partition with Epoch 0's, as the paper's Table 2 does."""

from typing import Any

import numpy as np

from odpipeline.clustering import indicators
from odpipeline.enrichment.validity import validity_indices
from odpipeline.enrichment.variable import Variable


def compare(structure: Variable, discovered: np.ndarray, baseline: np.ndarray, k: int) -> list[dict[str, Any]]:
    """All three cover the retained cells. Both partitions are measured on Epoch 0's columns."""
    _, table = structure.scaled_table()
    agreement = {"ari": indicators.ari(discovered, baseline), "nmi": indicators.nmi(discovered, baseline)}
    rows = []
    for partition, labels in {"hdbscan": discovered, "baseline": baseline}.items():
        units, unit_labels, cells = indicators.joint_counts(structure.units[:, 0], labels)
        entropy, diversity = indicators.evenness(labels, k)
        rows.append(
            {"partition": partition, "cells": len(labels), "k": k, "k_occupied": len(np.unique(unit_labels))}
            | validity_indices(table[units], cells, unit_labels)._asdict()
            | {"entropy": entropy, "diversity": diversity, **agreement}
        )
    return rows
