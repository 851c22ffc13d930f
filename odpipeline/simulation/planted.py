"""Weather, events and outages with known sizes, against which the patterns found can be scored."""

from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from odpipeline.simulation.movement import HOUR_S, Day

RAIN_EFFECT = -0.15
"""The change in trips with each millimetre of rain in the hour."""
WARMTH_EFFECT = 0.02
"""The same with each degree."""
EVENT_HOURS = range(18, 23)
EVENT_FACTOR = 5
_MILD_C = 18


class Planted(NamedTuple):
    """Days are numbered from the month's first, and sensors by their rows."""

    rain_mm: np.ndarray
    """By day and hour."""
    temperature_c: np.ndarray
    day_noise: np.ndarray
    """By day: a factor that no variable explains."""
    strike_day: int
    """Trips fall to 40%."""
    event_day: int
    event_sensor: int
    """Its evening trips are five times the usual."""
    outage_days: range
    outage_sensor: int

    @property
    def pace(self) -> np.ndarray:
        """By day and hour, the factor on all trips."""
        strike = np.where(np.arange(len(self.day_noise)) == self.strike_day, 0.4, 1)
        weather = (1 + RAIN_EFFECT) ** self.rain_mm * (1 + WARMTH_EFFECT) ** (self.temperature_c - _MILD_C)
        return weather * (self.day_noise * strike)[:, None]

    def happenings(self, first: date, sensors: pl.Series) -> pl.DataFrame:
        rows = [("strike", self.strike_day, None), ("event", self.event_day, sensors[self.event_sensor])]
        rows += [("outage", day, sensors[self.outage_sensor]) for day in self.outage_days]
        return pl.DataFrame([{"what": what, "day": first + timedelta(day), "sensor": at} for what, day, at in rows])


def plant(days: int, sensors: int, rng: np.random.Generator, day_noise: float = 0.04) -> Planted:
    hours = np.arange(24)
    # A wet day has one spell of some hours. Warm and cool days come in runs.
    middle, length = rng.uniform(4, 22, (days, 1)), rng.uniform(1, 6, (days, 1))
    rain = (rng.random((days, 1)) < 0.35) * (np.abs(hours - middle) < length) * rng.gamma(2, 0.5, (days, 24))
    warmth = np.convolve(rng.normal(0, 3, days + 4), np.ones(5) / np.sqrt(5), "valid")
    temperature = _MILD_C + warmth[:, None] + 4 * np.cos((hours - 15) / 24 * 2 * np.pi)
    strike, event, outage = rng.permutation(np.arange(2, days - 3, 4))[:3].tolist()
    venue, broken = rng.permutation(sensors)[:2].tolist()
    noise = rng.lognormal(0, day_noise, days)
    return Planted(rain.round(1), temperature.round(1), noise, strike, event, venue, range(outage, outage + 3), broken)


def weather_table(first: date, planted: Planted) -> pl.DataFrame:
    """By local hour."""
    midnight = np.datetime64(datetime(first.year, first.month, first.day), "us")
    times = midnight + np.arange(planted.rain_mm.size).astype("m8[h]")
    return pl.DataFrame(
        {"time": times, "rain_mm": planted.rain_mm.ravel(), "temperature_c": planted.temperature_c.ravel()}
    )


def planted_stops(stops: pl.DataFrame, day: Day, planted: Planted, rng: np.random.Generator) -> pl.DataFrame:
    """Calls off or repeats whole outings, by the conditions when they start. A broken sensor notices nothing."""
    number, outing = day.local_date.day - 1, stops["outing"].to_numpy()
    first_stop = np.flatnonzero(np.diff(outing, prepend=-1))
    hour = np.clip((stops["arrives_s"].to_numpy()[first_stop] - day.start_s) // HOUR_S, 0, 23)
    times = planted.pace[number, hour]
    if number == planted.event_day:
        goes_there = np.bincount(outing, stops["sensor"] == planted.event_sensor, len(hour)) > 0
        times = times * np.where(goes_there & np.isin(hour, EVENT_HOURS), EVENT_FACTOR, 1)
    copies = np.floor(times + rng.random(len(times))).astype(np.int64)[outing]
    # Each repeat is another person, with a number far above any other.
    repeats = [
        stops.filter(copies > copy).with_columns(pl.col("outing") + copy * len(hour), pl.col("person") + (copy << 34))
        for copy in range(copies.max(initial=1))
    ]
    outings = pl.concat([stops.clear(), *repeats])
    if number in planted.outage_days:
        outings = outings.filter(pl.col("sensor") != planted.outage_sensor)
    return outings.with_columns(pl.col("outing").rle_id().cast(pl.Int64))
