"""When the feed and each sensor were in service. A gap in the data, or a station not yet open, is no zero.

The test is the same at every scale: a run without any trip, where so many were expected that chance is no explanation.
A real drop leaves some trips, and so stays in.
"""

from typing import NamedTuple

import numpy as np

from odpipeline.patterns.counts import HOURS, KINDS, Counts, median_where, quotient

_MISSED_IN_EMPTY_DAYS = 12
_MISSED_IN_EMPTY_HOURS = 30
_MISSED_SHARE_OF_DAY = 0.05
_BUSY_CITY_DAY = 5
_TRICKLE = 0.01
_HOURS_BESIDE_A_GAP = 3
_DWINDLED_TO = 0.4


class Coverage(NamedTuple):
    """By series and day. The series are the sensors, or the city alone."""

    absent: np.ndarray
    """No data all day."""
    empty_hours: np.ndarray
    """Also by hour: a gap within a day that has data."""

    @property
    def partial(self) -> np.ndarray:
        return self.empty_hours.any(axis=2)

    @property
    def complete(self) -> np.ndarray:
        return ~self.absent & ~self.partial


class Service(NamedTuple):
    city: Coverage
    sensors: Coverage
    """Only gaps of their own, on days when the city has data."""

    @property
    def whole_days(self) -> np.ndarray:
        """By sensor and day: both it and the feed were in service all day."""
        return self.sensors.complete & self.city.complete


def find_service(counts: Counts, heard_from: np.ndarray | None = None) -> Service:
    """`heard_from` tells, by sensor and day, that it sent rows of some kind. A day of those without trips is real."""
    hourly, weight = counts.of_city[None] / counts.weight, counts.weight
    daily = hourly.sum(axis=2)
    busy = np.median(daily[daily > 0]) >= _BUSY_CITY_DAY if daily.any() else False
    absent = _next_to_nothing(daily) if busy else _empty_days(daily, np.ones(counts.days), counts.kind)
    empty = _empty_hours(hourly, counts.clock, ~absent, counts.kind)
    usual = _by_kind(hourly, ~absent, counts.kind, 0.5) * counts.clock * ~absent[..., None]
    city = Coverage(absent, _without_shutdowns(empty, hourly, usual))

    hourly = counts.of_sensor / weight
    absent = _empty_days(hourly.sum(axis=2), daily[0], counts.kind) & ~city.absent
    if heard_from is not None:
        absent &= ~heard_from
    judged = hourly.any(axis=2) & ~absent & city.complete
    usual_city = _by_kind(counts.of_city[None], city.complete, counts.kind, 0.5)[0]
    pace = np.minimum(quotient(counts.of_city, usual_city), 1)
    return Service(city, Coverage(absent, _empty_hours(hourly, pace, judged, counts.kind)))


def _next_to_nothing(daily: np.ndarray) -> np.ndarray:
    """A few trips are no service: staff test a station before it opens, and clocks go astray."""
    return daily <= _TRICKLE * median_where(daily, daily > _TRICKLE * daily.max(axis=1, keepdims=True) / 10)


def _empty_days(daily: np.ndarray, pace: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """`pace` is how busy each day was elsewhere."""
    empty, of_kind = _next_to_nothing(daily), np.eye(KINDS)[kind]
    run = _run_numbers(empty)
    # The rate comes from the days outside the run, so that a station's days before it opened do not dilute it.
    pace_in_run = np.stack([_run_totals(run, empty * pace * days) for days in of_kind.T], axis=2)
    rate = quotient((daily @ of_kind)[:, None], np.round(pace @ of_kind - pace_in_run, 6))
    # Where trips come in clumps, as on match days, empty days are likelier. This is a negative binomial's log odds.
    mean = quotient((daily * ~empty) @ of_kind, (pace * ~empty) @ of_kind)[:, kind] * pace * ~empty
    clumping = np.maximum(quotient(((daily - mean) ** 2 * ~empty).sum(axis=1), mean.sum(axis=1)), 1.001)[:, None]
    return empty & ((rate * pace_in_run).sum(axis=2) * np.log(clumping) / (clumping - 1) >= _MISSED_IN_EMPTY_DAYS)


def _empty_hours(hourly: np.ndarray, pace: np.ndarray, judged: np.ndarray, kind: np.ndarray) -> np.ndarray:
    # The lower quartile is zero for hours that are often empty, such as early on Sundays.
    usual = _by_kind(hourly, judged, kind, 0.25) * pace * judged[..., None]
    empty = hourly == 0
    # On a quiet day, less is missed.
    level = np.minimum(quotient(hourly.sum(axis=2), (usual * ~empty).sum(axis=2), 1), 1)
    missed = _run_totals(_run_numbers(empty.reshape(-1, HOURS)), (usual * level[..., None] * empty).reshape(-1, HOURS))
    least = np.maximum(
        _MISSED_IN_EMPTY_HOURS, _MISSED_SHARE_OF_DAY * usual.sum(axis=2, keepdims=True) * level[..., None]
    )
    return empty & (missed.reshape(hourly.shape) >= least)


def _without_shutdowns(empty: np.ndarray, hourly: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """A feed fails abruptly. Where trips dwindle into the empty hours or out of them, as in a storm, travel stopped."""
    gaps, seen, usual = empty.flatten(), hourly.ravel(), (usual * ~empty).ravel()
    for start, end in np.flatnonzero(np.diff(gaps, prepend=False, append=False)).reshape(-1, 2):
        for beside in (slice(max(start - _HOURS_BESIDE_A_GAP, 0), start), slice(end, end + _HOURS_BESIDE_A_GAP)):
            expected = usual[beside].sum()
            if expected >= _MISSED_IN_EMPTY_HOURS and seen[beside].sum() < _DWINDLED_TO * expected:
                gaps[start:end] = False
    return gaps.reshape(empty.shape)


def _by_kind(hourly: np.ndarray, judged: np.ndarray, kind: np.ndarray, quantile: float) -> np.ndarray:
    """For every series, day and hour: that quantile of the hour over the judged days of the same kind."""
    result = np.zeros_like(hourly)
    for days in (kind == number for number in np.unique(kind)):
        ordered = np.sort(np.where(judged[:, days, None], hourly[:, days], np.inf), axis=1)
        number = judged[:, days].sum(axis=1)[:, None, None]
        # With few days, the lowest may be the gap itself.
        rank = np.maximum((np.maximum(number - 1, 0) * quantile).astype(np.intp), number >= 3)
        result[:, days] = np.where(number > 0, np.take_along_axis(ordered, rank, axis=1), 0)
    return result


def _run_numbers(flags: np.ndarray) -> np.ndarray:
    """Numbers the runs of equal values along each row."""
    return np.cumsum(np.diff(flags, axis=1, prepend=~flags[:, :1])).reshape(flags.shape)


def _run_totals(run: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(run.ravel(), values.ravel())[run]
