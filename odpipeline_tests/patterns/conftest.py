from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from odpipeline.simulation.counts import simulate_counts

HOURS = np.arange(24)
MORNING = 0.05 + np.exp(-0.5 * ((HOURS - 8) / 1.5) ** 2)
EVENING = 0.05 + np.exp(-0.5 * ((HOURS - 18) / 1.5) ** 2)


class Town:
    """October 2025 in a simulated town of eight stations. Trips to a lower number peak in the morning."""

    first = date(2025, 10, 1)

    def __init__(self):
        self.origin, self.destination = np.nonzero(~np.eye(8, dtype=bool))
        self.weekday = np.array([(self.first + timedelta(day)).weekday() for day in range(31)])
        shape = np.where((self.destination < self.origin)[:, None], MORNING, EVENING)
        self.mean = 20 * shape[:, None, :] * np.where(self.weekday < 5, 1, 0.5)[:, None]

    def at(self, station):
        return (self.origin == station) | (self.destination == station)

    def day(self, number):
        return self.first + timedelta(number)

    def counts(self, seed=0):
        drawn = np.random.default_rng(seed).poisson(self.mean).reshape(len(self.origin), -1)
        pair, hour = np.nonzero(drawn)
        ends = {"origin": self.origin[pair], "destination": self.destination[pair]}
        return pl.DataFrame(ends | {"time": self.times()[hour], "count": drawn[pair, hour]})

    def times(self):
        return np.datetime64(datetime(2025, 10, 1), "us") + np.arange(31 * 24).astype("m8[h]")


@pytest.fixture
def town():
    return Town()


@pytest.fixture(scope="session")
def simulated():
    return simulate_counts(24, 150_000, seed=5)
