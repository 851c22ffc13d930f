"""How far counts stray from what was expected on ordinary days, and how rare a given count is.

The model is a negative binomial with the variance `clumping * mean + spread * mean**2`. Clumping comes from people who
travel together, or from weights; spread from days that differ for reasons of their own.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc

CLIPPED_AT = 2.5**2
"""Squared residuals are clipped here, in variances, so that unusual days do not hide each other (Huber, 1964)."""
_CLIPPED_MEAN = 0.9776
"""What that leaves of a normal distribution's variance."""
_MOST_COUNTS = 20_000
_FEWEST_COUNTS_FOR_CLUMPING = 200
_STEPS = 15


class Noise(NamedTuple):
    clumping: float
    spread: float


def fit_noise(observed: np.ndarray, expected: np.ndarray, weight: float) -> Noise:
    """By iteratively reweighted least squares on clipped squared residuals. Clumping is at least `weight`."""
    used = np.flatnonzero(expected >= weight)
    used = used[:: len(used) // _MOST_COUNTS + 1]
    if not len(used):
        return Noise(weight, 0)
    mean = expected[used].astype(np.float64)
    squares, clumping = (observed[used] - mean) ** 2, weight
    spread = max(float(np.median(squares / mean**2 / 0.455 - weight / mean)), 0)
    for _ in range(_STEPS):
        variance = clumping * mean + spread * mean**2
        target = np.minimum(squares / variance, CLIPPED_AT) / _CLIPPED_MEAN
        linear, square = mean / variance, mean**2 / variance
        if len(used) >= _FEWEST_COUNTS_FOR_CLUMPING:
            clumping = max(linear @ (target - spread * square) / (linear @ linear), weight)
        spread = max(square @ (target - clumping * linear) / (square @ square), 0)
    return Noise(clumping, spread)


def two_sided_p(observed: np.ndarray, expected: np.ndarray, clumping: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Twice the nearer tail. The incomplete beta function gives it for weighted counts too."""
    count, mean, size = observed / clumping, expected / clumping, 1 / np.maximum(spread, 1e-9)
    above = betainc(np.maximum(count, 1e-9), size, mean / (mean + size))
    below = betainc(size, count + 1, size / (mean + size))
    return np.minimum(2 * np.where(observed > expected, above, below), 1)
