"""What is expected of a series on each day. Arrays are by series, day and eighth of the day."""

import numpy as np
from scipy.sparse import csr_array

from odpipeline.patterns.counts import KINDS, Counts, median_where, quotient
from odpipeline.patterns.profiles import own_factor, prior_strength

SERIES_TO_LEARN_FROM = 30
_PRIOR_TRIPS = 100
_ORDINARY_SWING = 0.2


def near_median(daily: np.ndarray, usual: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """A rough first sorting, so that one huge day does not make all the others look low."""
    near = np.empty(daily.shape, bool)
    for days in (kind == which for which in np.unique(kind)):
        middle = median_where(quotient(daily[:, days], usual[:, days]), usual[:, days] > 0) * usual[:, days]
        slack = 3 * np.sqrt(middle + 1)
        near[:, days] = (daily[:, days] >= middle / 1.5 - slack) & (daily[:, days] <= middle * 1.5 + slack)
    return near


def from_other_days(observed: np.ndarray, usual: np.ndarray, ordinary: np.ndarray, counts: Counts) -> np.ndarray:
    """The series' profile on its other ordinary days, at each day's own pace."""
    of_kind = np.eye(KINDS, dtype=observed.dtype)[counts.kind].T
    seen, offered = (
        values * (ordinary / counts.weight).astype(observed.dtype)[..., None] for values in (observed, usual)
    )
    seen_by_kind, offered_by_kind = of_kind @ seen, of_kind @ offered
    # The level is the series' own. Only the shape of its days is shrunk, and only where many series show how far.
    all_seen, all_offered = (values.sum(axis=(1, 2), keepdims=True) for values in (seen_by_kind, offered_by_kind))
    many = len(observed) >= SERIES_TO_LEARN_FROM
    strength = prior_strength(seen_by_kind, offered_by_kind * quotient(all_seen, all_offered)) if many else 1
    level = quotient(
        all_seen - seen.sum(axis=2, keepdims=True) + 0.5, all_offered - offered.sum(axis=2, keepdims=True), 1
    )
    others_offered = np.maximum(offered_by_kind[:, counts.kind] - offered, 0) * level
    return usual * level * own_factor(np.maximum(seen_by_kind[:, counts.kind] - seen, 0), others_offered, strength)


def common_factor(observed: np.ndarray, expected: np.ndarray, weight: float) -> np.ndarray:
    """By day and eighth, what most series have in common. It undoes what one large event did to the city's pace."""
    observed, expected = (values[:: len(values) // 2_000 + 1] / weight for values in (observed, expected))
    factor = np.ones(observed.shape[1:], observed.dtype)
    for _ in range(8):
        mean = expected * factor
        reach = 0.15 * mean + 2.5 * np.sqrt(mean + 1)
        clipped = np.clip(observed, mean - reach, mean + reach)
        factor = (clipped.sum(axis=0) + _PRIOR_TRIPS) / (expected.sum(axis=0) + _PRIOR_TRIPS)
    return factor


def factor_of_end(observed: np.ndarray, expected: np.ndarray, end: np.ndarray, weight: float) -> np.ndarray:
    """How the other pairs at the same end fared in each eighth. Events there are clipped, and so still stand out."""
    reach = _ORDINARY_SWING * expected + 2 * np.sqrt(weight * expected)
    excess = np.clip(observed - expected, -reach, reach)
    at_end = csr_array((np.ones(len(end), observed.dtype), (end, np.arange(len(end)))), (end.max() + 1, len(end)))
    others = [(at_end @ flat)[end] - flat for flat in (part.reshape(len(end), -1) for part in (excess, expected))]
    return 1 + (others[0] / (others[1] + _PRIOR_TRIPS * weight)).reshape(observed.shape)
