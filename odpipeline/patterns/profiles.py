"""A pair's own profile: its counts, shrunk towards its family's rhythm by as much as they are noise."""

import numpy as np
from scipy.sparse import csr_array

from odpipeline.patterns.activity import Activity
from odpipeline.patterns.counts import HOURS, quotient
from odpipeline.patterns.families import Families

_STRENGTHS = (0.5, 1_000)


def pair_profiles(activity: Activity, families: Families) -> np.ndarray:
    """By pair, kind of day and hour: the trips expected on a usual day."""
    rows = activity.rows(np.ones(activity.counts.days, bool))
    usual = families.rhythms[families.of_pair] * families.volume[:, None, None]
    observed = csr_array(rows.trips).toarray().reshape(len(usual), -1, HOURS) / activity.counts.weight
    expected = usual * rows.days[..., None] / activity.counts.weight
    return usual * own_factor(observed, expected, prior_strength(observed, expected))


def prior_strength(observed: np.ndarray, expected: np.ndarray) -> float:
    """How many trips the family's rhythm is worth in one part of the day.

    It is the shape of a gamma prior on observed / expected, by moments. The further pairs stray from their families
    beyond Poisson noise, the lower it is.
    """
    weights = (expected > 0.1) / (expected + 5) ** 2
    excess = (weights * ((observed - expected) ** 2 - observed)).sum()
    return float(np.clip(quotient((weights * expected**2).sum(), excess, np.inf), *_STRENGTHS))


def own_factor(observed: np.ndarray, expected: np.ndarray, strength: float) -> np.ndarray:
    """What to multiply the family's rhythm by: the posterior mean under that prior."""
    return (observed + strength) / (expected + strength)
