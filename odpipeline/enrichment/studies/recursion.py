"""Discovery again on the excluded cells, round after round. The month's population stays as it is.

The paper leaves the stopping rule open. Ours stops after `max_depth` rounds, when too few cells are left for two
groups, or at a round that finds fewer than two groups or recovers less than `min_recovered_share`.
"""

from typing import Any

import numpy as np
import polars as pl

from odpipeline.compute.jobs import Compute, Finished
from odpipeline.enrichment.population import cluster_count
from odpipeline.enrichment.studies.masks import Mask, rediscover
from odpipeline.enrichment.studies.result import StudyResult
from odpipeline.settings.evidence import Recursion
from odpipeline.warehouse.tables.studies import RECURSION_LABELS, RECURSION_SUMMARY


def study_recursion(mask: Mask, options: Recursion, compute: Compute, finished: Finished) -> StudyResult:
    """Each round standardises its own cells afresh, and is kept only if it meets the stopping rule."""
    if (mask.labels >= 0).all():
        return StudyResult("No cell is excluded this month, so there is nothing to recover.", {})
    size = options.min_cluster_size or mask.configuration.min_cluster_size
    configuration = mask.configuration._replace(min_cluster_size=size)
    left = np.flatnonzero(mask.labels < 0)
    excluded, recovered = len(left), [RECURSION_LABELS.from_rows([])]
    rounds: list[dict[str, Any]] = []
    stopped = None
    while stopped is None:
        depth, cells, k, share, largest = len(rounds) + 1, len(left), 0, 0.0, 0.0
        if cells < 2 * size:
            stopped = f"too few cells are left for two groups of {size:,}"
        else:
            structure = mask.structure.restricted(left)
            [of_unit] = rediscover(structure, f"round {depth}", [configuration], mask.engine, compute, finished)
            labels = of_unit[structure.units[:, 0]]
            found = labels >= 0
            k, share = cluster_count(labels), float(found.mean())
            largest = np.bincount(labels[found], minlength=1).max() / cells
            stopped = _why_discarded(k, share, options)
        if stopped is None:
            kept = pl.DataFrame({"cell_id": left[found], "depth": depth, "label": labels[found]})
            recovered.append(kept.cast(RECURSION_LABELS.schema))
            left = left[~found]
            stopped = "max_depth was reached" if depth == options.max_depth else None
        rounds.append(
            {"depth": depth, "cells": cells, "k": k, "recovered_share": share, "largest_group_share": largest}
            | {"stopped": stopped, "excluded_share_of_cells": len(left) / len(mask.labels)}
            | {"excluded_share_of_trips": mask.trips[left].sum() / mask.trips.sum()}
        )
    summary, labelled = RECURSION_SUMMARY.from_rows(rounds), pl.concat(recovered)
    groups, last = labelled.n_unique(["depth", "label"]), rounds[-1]
    tables = {RECURSION_SUMMARY: summary, RECURSION_LABELS: labelled}
    if not groups:
        return StudyResult(f"Further discovery recovers none of the {excluded:,} excluded cells: {stopped}.", tables)
    words = (
        f"Further discovery puts {labelled.height:,} of the {excluded:,} excluded cells into {groups:,} groups, which "
        f"would leave {last['excluded_share_of_cells']:.0%} of cells and {last['excluded_share_of_trips']:.0%} of "
        f"trips excluded. It stopped at round {last['depth']}: {stopped}."
    )
    if (largest := labelled.group_by("depth", "label").len()["len"].to_numpy().max()) > excluded / 2:
        words += f" One group holds {largest / excluded:.0%} of those cells, so it says little about them."
    return StudyResult(words, tables)


def _why_discarded(k: int, share: float, options: Recursion) -> str | None:
    if k < 2:
        return "the round found fewer than two groups"
    if share < options.min_recovered_share:
        return "the round recovered less than min_recovered_share, and was discarded"
    return None
