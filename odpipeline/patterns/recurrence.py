"""How well a month's families and clusters recur between two random halves of its trips."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from odpipeline.clustering.blas import on_one_thread
from odpipeline.clustering.workers import Workers
from odpipeline.enrichment.population import Configuration, cluster_count, unit_labels
from odpipeline.enrichment.variable import Variable
from odpipeline.patterns.agreement import adjusted_rand, busiest
from odpipeline.patterns.counts import Counts
from odpipeline.patterns.features import usual_day_structure
from odpipeline.patterns.usual import UsualMonth, usual_month
from odpipeline.settings.method import Engine
from odpipeline.settings.patterns import UsualDays
from odpipeline.warehouse.tables.patterns import RECURRENCE

type Structure = Callable[[UsualMonth], Variable]
"""The structural features of a half, for all the month's cells."""

_COMPARED = ("families", "clusters")
_VERDICTS = (
    (0.7, "recur", "so they can be relied on"),
    (0.4, "partly recur", "so rely on their broad outline, and not on where a single pair falls"),
    (-1, "do not recur", "so do not rely on where any pair falls: this month's trips do not settle it"),
)


def usual_days_of(half: UsualMonth) -> Variable:
    unusual = half.surprises["pair"].unusual
    return usual_day_structure(half.activity.everything, half.families, *unusual.select("series", "day").to_numpy().T)


@on_one_thread
def recurrence(
    counts: Counts,
    options: UsualDays,
    families: int,
    configuration: Configuration,
    structure: Structure | None = usual_days_of,
    engine: Engine = "compiled",
) -> pl.DataFrame:
    """Each half is analysed on its own, for the month's number of families. Without a structure, only those compare."""
    options = options.model_copy(update={"families": families})
    halves = counts.halves(options.seed)
    if not all(half.trips.data.any() for half in halves):
        return RECURRENCE.from_rows([_unmeasured(of, "There are too few trips to halve.") for of in _COMPARED])
    scopes = ["pair"] if structure is usual_days_of else []

    def clusters_in(month: UsualMonth) -> np.ndarray:
        assert structure
        return _pair_day_labels(month.activity.everything, structure(month), configuration, engine)

    with Workers() as workers:
        months = workers.map(lambda half: usual_month(half, options, scopes=scopes), halves)
        clusters = workers.map(clusters_in, months) if structure else None
    first, second = (month.families.of_pair for month in months)
    rows = [_compared("families", first, second, busiest(counts.of_pair))]
    if not clusters:
        return RECURRENCE.from_rows([*rows, _unmeasured("clusters", "The structure does not depend on the trips.")])
    in_both = np.flatnonzero((clusters[0] >= -1) & (clusters[1] >= -1))
    rows.append(_compared("clusters", clusters[0], clusters[1], in_both[busiest(counts.of_pair_day[in_both])]))
    return RECURRENCE.from_rows(rows)


def _pair_day_labels(half: Counts, structure: Variable, configuration: Configuration, engine: Engine) -> np.ndarray:
    """-1 is excluded, and -2 has no trips in this half."""
    (labels,) = unit_labels(structure.restricted(half.trips.data > 0), [configuration], engine)
    return np.where(half.of_pair_day > 0, labels[structure.units[half.pair_days[2], 0]], -2)


def _compared(of: str, first: np.ndarray, second: np.ndarray, among: np.ndarray) -> dict[str, Any]:
    sizes = {"in_first_half": max(cluster_count(first), 0), "in_second_half": max(cluster_count(second), 0)}
    if max(sizes.values()) < 2:
        return (
            _unmeasured(of, f"There are fewer than two {of} to tell apart, so nothing shows that they recur.") | sizes
        )
    ari = round(adjusted_rand(first[among], second[among]), 6)
    verdict, advice = next(words for least, *words in _VERDICTS if round(ari, 2) >= least)
    explanation = (
        f"The {of} {verdict} between two random halves of the month's trips "
        f"(agreement {ari:.2f}, where 1 is the same and 0 is chance), {advice}."
    )
    return {"of": of, "ari": ari, "verdict": verdict, "explanation": explanation} | sizes


def _unmeasured(of: str, why: str) -> dict[str, Any]:
    return {"of": of, "explanation": why}
