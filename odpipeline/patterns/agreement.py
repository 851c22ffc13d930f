"""How far two groupings of the same things agree."""

import numpy as np

from odpipeline.clustering.indicators import ari

_BUSIEST_SHARE = 0.8


def busiest(trips: np.ndarray) -> np.ndarray:
    """The positions of the largest values, which together hold 80% of the trips."""
    order = np.argsort(-trips, kind="stable")
    return order[: np.searchsorted(np.cumsum(trips[order]), _BUSIEST_SHARE * trips.sum()) + 1]


def adjusted_rand(first: np.ndarray, second: np.ndarray) -> float:
    """Each negative label is a group of its own. Two groupings that divide nothing have found nothing, and score 0."""
    if not len(first):
        return 0.0
    alone = -1 - np.arange(len(first))
    return ari(*(np.where(labels < 0, alone, labels) for labels in (first, second)), if_trivial=0.0)
