"""The 15 cuts of a day: the whole, its 2 halves, its 4 quarters and its 8 eighths."""

import numpy as np

from odpipeline.patterns.counts import Counts, summed
from odpipeline.warehouse.tables.mobility import DAY_CUTS

EIGHTHS = 8
WHOLE_DAY = 0
_EIGHTHS_IN_CUTS = np.array([[start <= 3 * eighth < end for start, end in DAY_CUTS] for eighth in range(EIGHTHS)])


def eighths_of(hourly: np.ndarray) -> np.ndarray:
    return hourly.reshape(*hourly.shape[:-1], EIGHTHS, 3).sum(axis=-1)


def cuts_of(eighths: np.ndarray) -> np.ndarray:
    flat = eighths.reshape(-1, EIGHTHS) @ _EIGHTHS_IN_CUTS.astype(eighths.dtype)
    return flat.reshape(*eighths.shape[:-1], len(DAY_CUTS))


def by_eighth(counts: Counts, pairs: np.ndarray) -> np.ndarray:
    """These pairs' trips by day and eighth."""
    eighths = summed(counts.trips[pairs], np.arange(counts.clock.size) // 3, counts.days * EIGHTHS)
    return eighths.astype(np.float32).toarray().reshape(len(pairs), counts.days, EIGHTHS)
