"""Seeded simulated matrices for the kernel benchmarks."""

from functools import cache
from typing import NamedTuple

import numpy as np

SENSORS, DAYS = 136, 31
PAPER_ROWS = 1_763_591
# The paper's Table 4: each representation is this many leading columns of `enriched_cells`.
REPRESENTATIONS = {"baseline": 15, "coordinates": 19, "duration": 20, "day_period": 23, "route_distance": 24}
_TRIPS = 14_500_000


class _City(NamedTuple):
    places: np.ndarray  # Kilometres.
    cuts: np.ndarray  # One row for each pair and day.
    pair_day: np.ndarray  # For each non-empty cell.
    hour: np.ndarray


def standardised(x: np.ndarray) -> np.ndarray:
    x = x[:, np.ptp(x, axis=0) > 0]
    return np.ascontiguousarray((x - x.mean(axis=0)) / x.std(axis=0))


def dyadic_cuts(hourly: np.ndarray) -> np.ndarray:
    """Trips in the whole day, its halves, its quarters and its eighths."""
    return np.hstack([hourly.reshape(len(hourly), parts, -1).sum(axis=2) for parts in (1, 2, 4, 8)]).astype(float)


@cache
def _city(seed: int) -> _City:
    """Poisson trips between all pairs of sensors, with gravity, two rush hours and quieter weekends."""
    rng = np.random.default_rng(seed)
    places, mass = rng.normal(0, 2.5, (SENSORS, 2)), rng.lognormal(0, 0.5, SENSORS)
    km = np.linalg.norm(places[:, None] - places, axis=2)
    gravity = (np.outer(mass, mass) * np.exp(-km / 2.5) * (km > 0)).ravel()
    hours = np.arange(24)
    peaks = [np.exp(-0.5 * ((hours - hour) / width) ** 2) for hour, width in ((8, 1.5), (14, 3), (18.5, 2))]
    weekday, weekend = 0.08 + peaks[0] + 0.6 * peaks[1] + 0.8 * peaks[2], 0.1 + 0.7 * peaks[1] + 0.4 * peaks[2]
    rhythm = np.where((np.arange(DAYS) % 7 < 5)[:, None], weekday, weekend)
    trips = rng.poisson(gravity[:, None, None] * rhythm * (_TRIPS / gravity.sum() / rhythm.sum())).reshape(-1, 24)
    return _City(places, dyadic_cuts(trips), *np.nonzero(trips))


def tensor_cells(rows: int | None = None, seed: int = 0) -> np.ndarray:
    """The 15 cuts of the month's cells (or of its first `rows`), in cell order: runs of equal rows."""
    city = _city(seed)
    return standardised(city.cuts[city.pair_day[:rows]])


def distinct_cells(rows: int, seed: int = 0) -> np.ndarray:
    """Different rows of the tensor, shuffled."""
    city = _city(seed)
    distinct = np.unique(city.cuts, axis=0)
    return standardised(np.random.default_rng(seed).permutation(distinct)[:rows])


def enriched_cells(rows: int, columns: int = 24, seed: int = 0) -> np.ndarray:
    """The first cells of the month, with cuts, coordinates, duration, day period and route distance."""
    city, rng = _city(seed), np.random.default_rng(seed)
    pair_day, hour = city.pair_day[:rows], city.hour[:rows]
    pair = pair_day // DAYS
    origin, destination = city.places[pair // SENSORS], city.places[pair % SENSORS]
    route_km = np.linalg.norm(origin - destination, axis=1) * rng.uniform(1.1, 1.5, SENSORS**2)[pair]
    minutes = (2 + 2.5 * route_km) * rng.lognormal(0, 0.35, len(pair))
    period = np.eye(3)[np.digitize(hour, [6, 12, 21]) % 3]
    continuous = standardised(np.column_stack([city.cuts[pair_day], origin, destination, minutes, route_km]))
    return np.ascontiguousarray(np.hstack([continuous[:, :-1], period, continuous[:, -1:]])[:, :columns])


def uniform(rows: int, columns: int, seed: int = 0) -> np.ndarray:
    return standardised(np.random.default_rng(seed).random((rows, columns)))


def blobs(rows: int, columns: int, seed: int = 0, tail: float | None = None) -> np.ndarray:
    """Forty full-rank clusters of unequal size and spread: Gaussian, or Student's t with `tail` degrees of freedom."""
    rng = np.random.default_rng(seed)
    cluster = rng.choice(40, rows, p=rng.dirichlet(np.full(40, 2.0)))
    noise = rng.standard_t(tail, (rows, columns)) if tail else rng.normal(size=(rows, columns))
    return standardised(rng.normal(0, 6, (40, columns))[cluster] + noise * rng.uniform(0.3, 1, 40)[cluster, None])
