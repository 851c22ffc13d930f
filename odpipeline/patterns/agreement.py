"""How far two groupings of the same things agree."""

import numpy as np

_BUSIEST_SHARE = 0.8


def busiest(trips: np.ndarray) -> np.ndarray:
    """The positions of the largest values, which together hold 80% of the trips."""
    order = np.argsort(-trips, kind="stable")
    return order[: np.searchsorted(np.cumsum(trips[order]), _BUSIEST_SHARE * trips.sum()) + 1]


def adjusted_rand(first: np.ndarray, second: np.ndarray) -> float:
    """The adjusted Rand index (Hubert and Arabie, 1985). Each negative label is a group of its own.

    Two groupings that divide nothing have found nothing, so they score 0.
    """

    def couples(labels: np.ndarray) -> float:
        sizes = np.unique_counts(labels).counts.astype(np.float64)
        return float(sizes @ (sizes - 1))

    both = (first >= 0) & (second >= 0)
    in_first, in_second = couples(first[first >= 0]), couples(second[second >= 0])
    by_chance = in_first * in_second / max(len(first) * (len(first) - 1), 1)
    room = (in_first + in_second) / 2 - by_chance
    shared = couples(first[both].astype(np.int64) << 32 | second[both])
    return (shared - by_chance) / room if room > 0 else 0.0
