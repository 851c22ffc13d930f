"""Where people go. An outing is a chain of stops at sensors, made by a commuter or by a visitor."""

from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from odpipeline.simulation.city import City

TIMEZONE = "Europe/Madrid"
HOUR_S = 3600
MEAN_VISITOR_STOPS = 5.0

# Longer than a scan window even between skewed clocks, so that a real return is never taken for flicker.
_SHORTEST_LEG_S = 125
# With these bounds a commuter's outings are always over an hour apart, so no transition joins two of them.
_LONGEST_LEG_S = 80 * 60
_LONGEST_STAY_S = 10 * 60
_TO_WORK_HOURS = (5.0, 10.5)
_TO_HOME_HOURS = (15.0, 21.5)

MOST_STOPS = 16
_WEEKDAY_STARTS = [4, 2, 1, 1, 2, 5, 16, 42, 52, 40, 33, 35, 39, 44, 41, 36, 39, 48, 52, 45, 34, 23, 14, 8]
_WEEKEND_STARTS = [17, 13, 8, 4, 3, 3, 5, 9, 16, 27, 39, 48, 50, 45, 34, 30, 35, 42, 48, 50, 46, 37, 29, 23]
_HOME, _WORK, _LEISURE = range(3)
# What a visitor is most likely heading for, by hour of the day.
_WEEKDAY_PURPOSES = np.repeat([_HOME, _WORK, _LEISURE, _HOME, _LEISURE, _HOME], [5, 6, 3, 5, 3, 2])
_WEEKEND_PURPOSES = np.repeat([_HOME, _LEISURE, _HOME, _LEISURE], [8, 6, 3, 7])


class Decay(NamedTuple):
    """A destination's appeal falls with its distance d as exp(-(d / scale_m) ** steepness)."""

    scale_m: float
    steepness: float


class Day(NamedTuple):
    """A local day, bounded in seconds since the epoch."""

    local_date: date
    start_s: int
    end_s: int

    @classmethod
    def of(cls, day: date) -> Day:
        start, end = (datetime.combine(day + timedelta(days), time(), ZoneInfo(TIMEZONE)) for days in (0, 1))
        return cls(day, int(start.timestamp()), int(end.timestamp()))

    @property
    def is_weekend(self) -> bool:
        return self.local_date.weekday() >= 5

    def at(self, hour: np.ndarray) -> np.ndarray:
        """Wall-clock hours as instants. The small hours stretch or shrink when the clocks change."""
        instants = [self.start_s, self.start_s + HOUR_S, self.end_s - 20 * HOUR_S, self.end_s]
        return np.interp(hour, [0, 1, 4, 24], instants).astype(np.int64)


class Population:
    """Draws a day's stops: one row each of `outing`, `person`, `sensor`, `arrives_s` and `leaves_s`, in order.

    Commuters are numbered from 0 and return every day. Visitors are numbered after them and never return.
    """

    def __init__(self, city: City, commuters: int, decay: Decay, rng: np.random.Generator) -> None:
        self._city = city
        self._rng = rng
        self.commuters = commuters
        self._people = commuters
        self._pull = np.stack([city.homes, city.jobs, city.leisure])
        # A gravity model, in which next-door sensors are hardly worth a journey.
        appeal = np.exp(-((city.route_m / decay.scale_m) ** decay.steepness)) * -np.expm1(-((city.route_m / 300) ** 2))
        odds = (self._pull[:, None, :] * appeal).reshape(-1, len(appeal)).cumsum(axis=1)
        # Row r's cumulative shares are shifted to (r, r + 1], so that one search draws from many rows.
        self._shares = (odds / odds[:, -1:] + np.arange(len(odds))[:, None]).ravel()
        self._commutes = self._draw_commutes()

    def commuter_stops(self, day: Day) -> pl.DataFrame:
        rng = self._rng
        person = np.flatnonzero(rng.random(self.commuters) < (0.15 if day.is_weekend else 0.9))
        to_work = np.clip(rng.normal(7.9, 0.9, len(person)), *_TO_WORK_HOURS)
        to_home = np.clip(rng.normal(17.9, 1.3, len(person)), *_TO_HOME_HOURS)
        paths = np.concatenate([self._commutes[person], self._commutes[person, ::-1]])
        outing, step = np.nonzero(paths >= 0)
        return self._timed(day, np.tile(person, 2), np.concatenate([to_work, to_home]), outing, paths[outing, step])

    def visitor_stops(self, day: Day, visitors: int) -> pl.DataFrame:
        rng = self._rng
        starts = np.array(_WEEKEND_STARTS if day.is_weekend else _WEEKDAY_STARTS)
        purposes = _WEEKEND_PURPOSES if day.is_weekend else _WEEKDAY_PURPOSES
        hour = rng.choice(24, visitors, p=starts / starts.sum())
        purpose = np.where(rng.random(visitors) < 0.7, purposes[hour], rng.integers(0, 3, visitors))
        stops = 1 + rng.geometric(1 / (MEAN_VISITOR_STOPS - 1), visitors)
        paths = np.full((visitors, MOST_STOPS), -1, dtype=np.int32)
        paths[:, 0] = np.where(purpose == _HOME, self._place(_WORK, visitors), self._place(_HOME, visitors))
        for made in range(1, MOST_STOPS):
            moving = np.flatnonzero(stops > made)
            paths[moving, made] = self._next_stop(paths[moving, made - 1], purpose[moving])
        person = self._people + np.arange(visitors)
        self._people += visitors
        outing, step = np.nonzero(paths >= 0)
        # Nobody sets out in the first minute, where a slow clock would date them to a day already written.
        start_hour = np.maximum(hour + rng.random(visitors), 1 / 60)
        return self._timed(day, person, start_hour, outing, paths[outing, step])

    def _place(self, purpose: int, count: int) -> np.ndarray:
        pull = self._pull[purpose]
        return self._rng.choice(len(pull), count, p=pull / pull.sum())

    def _next_stop(self, sensor: np.ndarray, purpose: np.ndarray | int) -> np.ndarray:
        count = len(self._city.sensors)
        row = purpose * count + sensor
        return np.searchsorted(self._shares, row + self._rng.uniform(1e-9, 1 - 1e-9, len(sensor))) % count

    def _draw_commutes(self) -> np.ndarray:
        """Each commuter's home, a sensor passed on the way (or -1), and workplace."""
        home = self._place(_HOME, self.commuters)
        work = self._next_stop(home, _WORK)
        position_m = self._city.position_m
        halfway_m = (position_m[home] + position_m[work]) / 2 + self._rng.normal(0, 250, (self.commuters, 2))
        passed = KDTree(position_m).query(halfway_m)[1]
        return np.column_stack([home, np.where((passed == home) | (passed == work), -1, passed), work])

    def _timed(
        self, day: Day, person: np.ndarray, start_hour: np.ndarray, outing: np.ndarray, sensor: np.ndarray
    ) -> pl.DataFrame:
        """`person` and `start_hour` are per outing; `outing` and `sensor` are per stop."""
        rng, count = self._rng, len(sensor)
        route_m = self._city.route_m[np.roll(sensor, 1), sensor]
        rush_hour = np.isin(start_hour.astype(int), [7, 8, 17, 18]) & (not day.is_weekend)
        riding_m_s = np.where(rng.random(len(person)) < 0.3, 4.3, np.where(rush_hour, 5.5, 8.0))
        walks = route_m < rng.uniform(300, 1800, len(person))[outing]
        leg_s = route_m / np.where(walks, 1.35, riding_m_s[outing]) * rng.lognormal(0, 0.15, count)
        stay_s = np.where(rng.random(count) < 0.28, rng.integers(60, _LONGEST_STAY_S, count), 0)
        leaves_s = np.cumsum(np.minimum(_SHORTEST_LEG_S + leg_s, _LONGEST_LEG_S).astype(np.int64) + stay_s)
        arrives_s = leaves_s - stay_s
        first_stop = np.flatnonzero(np.diff(outing, prepend=-1))
        shift_s = (day.at(start_hour) - arrives_s[first_stop])[outing]
        return pl.DataFrame(
            {
                "outing": outing,
                "person": person[outing],
                "sensor": sensor.astype(np.int32),
                "arrives_s": arrives_s + shift_s,
                "leaves_s": leaves_s + shift_s,
            }
        )
