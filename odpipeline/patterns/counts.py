"""Trips by pair, day and local hour: the input of everything in this package."""

from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from odpipeline.spacetime.clocks import local_times

HOURS = 24
KINDS = 2
WORKING, REST = range(KINDS)


@dataclass(frozen=True)
class Counts:
    sensors: pl.Series
    origin: np.ndarray
    """For each pair, its origin's position in `sensors`."""
    destination: np.ndarray
    calendar: pl.DataFrame
    """Consecutive days, with `day`, `kind` and `holiday`."""
    clock: np.ndarray
    """How long each local hour of each day lasts: 1, but 0 or 2 when the clocks change."""
    trips: csr_array
    """A row per pair and a column per day and hour. Its stored values are the cells, in their order."""

    @classmethod
    def of_cells(
        cls,
        sensors: pl.Series,
        origin: np.ndarray,
        destination: np.ndarray,
        hour: np.ndarray,
        trips: np.ndarray,
        calendar: pl.DataFrame,
        zone: str,
    ) -> Counts:
        """From cells sorted by pair and time. `hour` is as `hours_since` gives it, from the calendar's first day."""
        clock = _clock(calendar["day"], zone)
        first = np.flatnonzero(np.r_[True, (origin[1:] != origin[:-1]) | (destination[1:] != destination[:-1])])
        bounds = np.r_[first, len(trips)].astype(np.int32)
        matrix = csr_array((trips.astype(np.float64), hour.astype(np.int32), bounds), shape=(len(first), clock.size))
        return cls(
            sensors, origin[first].astype(np.int32), destination[first].astype(np.int32), calendar, clock, matrix
        )

    @property
    def days(self) -> int:
        return self.calendar.height

    @cached_property
    def kind(self) -> np.ndarray:
        """WORKING or REST for each day."""
        return (self.calendar["kind"] == "rest").to_numpy().astype(np.intp)

    @cached_property
    def weekday(self) -> np.ndarray:
        return self.calendar["day"].dt.weekday().to_numpy()

    @cached_property
    def was_worked(self) -> np.ndarray:
        """By day: a holiday on which the city's hours were more like a working day's than like a weekend's."""
        roots, holiday = np.sqrt(self.of_city), self.calendar["holiday"].is_not_null().to_numpy()
        of_kind = np.eye(KINDS)[self.kind].T * (roots.any(axis=1) & ~holiday)
        apart = ((roots[:, None] - quotient(of_kind @ roots, of_kind.sum(axis=1)[:, None])) ** 2).sum(axis=2)
        return holiday & (apart[:, WORKING] < apart[:, REST])

    @cached_property
    def weight(self) -> float:
        """About how many trips one traveller stands for: 1, unless the counts are weighted."""
        values = self.trips.data
        return 1.0 if (values == values.round()).all() else float(np.quantile(values[values > 0], 0.05))

    @cached_property
    def of_pair(self) -> np.ndarray:
        return self.trips.sum(axis=1)

    @cached_property
    def of_city(self) -> np.ndarray:
        """By day and hour."""
        return self.trips.sum(axis=0).reshape(-1, HOURS)

    @cached_property
    def of_sensor(self) -> np.ndarray:
        """By sensor, day and hour: the trips that start or end there. A round trip counts once."""
        pairs, one_way = np.arange(len(self.origin), dtype=np.int32), self.origin != self.destination
        ends = np.r_[self.origin, self.destination[one_way]], np.r_[pairs, pairs[one_way]]
        touches = csr_array((np.ones(len(ends[0])), ends), shape=(len(self.sensors), len(pairs)))
        return (touches @ self.trips).toarray().reshape(len(self.sensors), -1, HOURS)

    @cached_property
    def pair_days(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pair, the day and the first cell of each pair-day that has cells."""
        day = self.trips.indices // HOURS
        opens = np.r_[True, day[1:] != day[:-1]]
        opens[self.trips.indptr[:-1]] = True
        first = np.flatnonzero(opens)
        return np.searchsorted(self.trips.indptr, first, side="right") - 1, day[first], first

    @cached_property
    def of_pair_day(self) -> np.ndarray:
        return np.add.reduceat(self.trips.data, self.pair_days[2])

    def over_pair_days(self, values: np.ndarray) -> np.ndarray:
        """Gives each cell its pair-day's value."""
        return np.repeat(values, np.diff(self.pair_days[2], append=self.trips.nnz))

    def with_trips(self, trips: np.ndarray) -> Counts:
        """The same cells with other values, which may be zero."""
        return replace(self, trips=csr_array((trips, self.trips.indices, self.trips.indptr), shape=self.trips.shape))

    def halves(self, seed: int) -> tuple[Counts, Counts]:
        """Deals each trip at random to one of two halves."""
        trips = self.trips.data
        travellers = np.maximum(np.rint(trips / self.weight), 1).astype(np.int64)
        first = np.random.default_rng(seed).binomial(travellers, 0.5) * (trips / travellers)
        return self.with_trips(first), self.with_trips(np.maximum(trips - first, 0))


def hours_since(day: date, local: pl.Series) -> np.ndarray:
    """Whole hours by the wall clock, from that day's midnight."""
    return (local - datetime.combine(day, time())).dt.total_hours().to_numpy()


def _clock(days: pl.Series, zone: str) -> np.ndarray:
    span = days[0] - timedelta(days=1), days[-1] + timedelta(days=2)
    quarters = pl.datetime_range(*span, "15m", time_unit="us", time_zone="UTC", eager=True)
    hour = hours_since(days[0] - timedelta(days=2), local_times(quarters, zone))
    return np.bincount(hour)[2 * HOURS :][: len(days) * HOURS].reshape(-1, HOURS) / 4


def summed(trips: csr_array, into: np.ndarray, width: int) -> csr_array:
    """Adds each column to the one that `into` names. Columns with a negative target are left out."""
    used = np.flatnonzero(into >= 0).astype(np.int32)
    return trips @ csr_array((np.ones(len(used)), (used, into[used].astype(np.int32))), shape=(len(into), width))


def quotient(top: np.ndarray | float, bottom: np.ndarray, otherwise: float = 0) -> np.ndarray:
    """top / bottom, and `otherwise` where bottom is zero."""
    result = np.full(np.broadcast_shapes(np.shape(top), np.shape(bottom)), otherwise, np.result_type(top, bottom, 1.0))
    return np.divide(top, bottom, out=result, where=bottom > 0)


def median_where(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Each row's median over the chosen places, as a column. It is zero where none is chosen."""
    where = np.broadcast_to(where, values.shape)
    ordered, chosen = np.sort(np.where(where, values, np.inf), axis=1), where.sum(axis=1, keepdims=True)
    low, high = (np.take_along_axis(ordered, np.maximum(chosen - shift, 0) // 2, axis=1) for shift in (1, 0))
    return np.where(chosen > 0, (low + high) / 2, 0)
