"""A simulated month of hourly counts whose families, effects, events and outages are all known."""

from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from odpipeline.simulation.city import build_city, route_table
from odpipeline.simulation.movement import TIMEZONE
from odpipeline.simulation.planted import EVENT_FACTOR, EVENT_HOURS, Planted, plant, weather_table
from odpipeline.spacetime.calendar import calendar_days, region_of

DISTANCE_EFFECT = -0.3
"""The change in trips with each kilometre by route."""

type _Peak = tuple[float, float, float]

# Peaks as (hour, width, height), on working days and on rest days.
_RHYTHMS: dict[str, tuple[list[_Peak], list[_Peak]]] = {
    "to work": ([(8, 1.2, 3), (14, 4, 0.6)], [(12, 4, 0.5)]),
    "to home": ([(18, 1.5, 2.6), (13, 4, 0.6)], [(17, 4, 0.5)]),
    "both ways": ([(8, 1.3, 1.5), (18, 1.6, 1.5), (13, 3, 0.4)], [(14, 4, 0.6)]),
    "errands": ([(12.5, 3, 1.2)], [(12, 3, 1.1)]),
    "nights out": ([(21, 2, 1), (14, 4, 0.4)], [(22, 2.5, 1.7), (15, 4, 0.5)]),
    "days out": ([(15, 4, 0.5)], [(11, 2, 1.5), (17, 2.5, 1.5)]),
}


class SimulatedCounts(NamedTuple):
    counts: pl.DataFrame
    """`origin`, `destination`, local `time` and `count`."""
    pairs: pl.DataFrame
    """`origin`, `destination`, `distance_m` and the true `family`."""
    weather: pl.DataFrame
    sensors: pl.DataFrame
    planted: Planted


def simulate_counts(
    sensors: int = 40, trips: int = 600_000, *, seed: int = 1, month: str = "2025-05", day_noise: float = 0.04
) -> SimulatedCounts:
    """The seed fixes the city. Each month of it has its own weather, events and noise.

    A pair's family is drawn at random, so its ends give nothing away. Its rhythm strays by about 15% in each hour from
    its family's, and its days by about 8% from the city's.
    """
    first = date.fromisoformat(f"{month}-01")
    of_city, of_month = np.random.default_rng(seed), np.random.default_rng([seed, first.toordinal()])
    city = build_city(sensors, of_city)
    pairs = route_table(city)
    origin, destination = np.nonzero(~np.eye(sensors, dtype=bool))
    family = of_city.integers(len(_RHYTHMS), size=pairs.height)
    profile = _rhythms()[family] * of_city.lognormal(0, 0.15, (pairs.height, 2, 24))
    volume = (city.homes + city.jobs)[origin] * (city.jobs + city.leisure)[destination]
    volume *= (1 + DISTANCE_EFFECT) ** (pairs["distance_m"].to_numpy() / 1000) * of_city.lognormal(0, 0.6, pairs.height)

    days = pl.date_range(first, pl.lit(first).dt.month_end(), eager=True)
    rest = (calendar_days(days, region_of(TIMEZONE))["kind"] == "rest").to_numpy().astype(int)
    planted = plant(len(days), sensors, of_month, day_noise)
    mean = profile[:, rest] * volume[:, None, None]
    mean *= trips / mean.sum() * planted.pace * of_month.gamma(150, 1 / 150, (pairs.height, len(days), 1))
    at_venue, at_broken = ((origin == at) | (destination == at) for at in (planted.event_sensor, planted.outage_sensor))
    mean[np.ix_(at_venue, [planted.event_day], EVENT_HOURS)] *= EVENT_FACTOR
    mean[np.ix_(at_broken, planted.outage_days)] = 0

    drawn = of_month.poisson(mean).reshape(pairs.height, -1)
    pair, hour = np.nonzero(drawn)
    weather = weather_table(first, planted)
    counts = pairs.drop("distance_m")[pair].with_columns(time=weather["time"].gather(hour), count=drawn[pair, hour])
    return SimulatedCounts(
        counts, pairs.with_columns(family=pl.Series(list(_RHYTHMS)).gather(family)), weather, city.sensors, planted
    )


def _rhythms() -> np.ndarray:
    def day(peaks: list[_Peak]) -> np.ndarray:
        hour, width, height = np.array(peaks).T
        apart = np.abs((np.arange(24)[:, None] - hour + 12) % 24 - 12)
        return 0.03 + np.exp(-0.5 * (apart / width) ** 2) @ height

    return np.array([[day(peaks) for peaks in kinds] for kinds in _RHYTHMS.values()])
