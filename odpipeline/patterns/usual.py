"""Puts a month together: its service, its families, and its unusual days at each scope."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from odpipeline.clustering.blas import on_one_thread
from odpipeline.patterns.activity import Activity
from odpipeline.patterns.counts import KINDS, Counts, quotient
from odpipeline.patterns.cuts import by_eighth, eighths_of
from odpipeline.patterns.families import Families, find_families
from odpipeline.patterns.levels import Steps
from odpipeline.patterns.service import find_service
from odpipeline.patterns.unusual import FEWEST_TRIPS_APART, Bar, JudgedDays, Series, judge
from odpipeline.settings.patterns import UsualDays
from odpipeline.warehouse.tables.mobility import DAY_CUTS

_PAIRS_AT_ONCE = 25_000
_PRIOR_TRIPS = 50


class Surprises(NamedTuple):
    """Of one scope. `series` is the position of the sensor or pair, and `day` that of the day."""

    unusual: pl.DataFrame
    changes: pl.DataFrame


@dataclass(frozen=True)
class UsualMonth:
    activity: Activity
    families: Families
    expected: np.ndarray
    """By day and eighth, the city's trips between the sensors in service."""
    surprises: dict[str, Surprises]


@on_one_thread
def usual_month(
    counts: Counts,
    options: UsualDays,
    heard_from: np.ndarray | None = None,
    families_last_time: int | None = None,
    scopes: Collection[str] = ("sensor", "pair"),
) -> UsualMonth:
    activity = Activity(counts, find_service(counts, heard_from))
    families = find_families(activity, options.seed, options.families, families_last_time)
    # The correction for 15 cuts gives the whole day half of the significance, and shares the rest between its parts.
    part = options.significance / 2 / (len(DAY_CUTS) - 1)
    bar = Bar(options.significance / 2, part, 1 + options.least_change)

    observed = eighths_of(activity.counts.of_city)[None]
    city = Series(observed, _mean_day(observed, activity.city_in_service[None, :, None], counts))
    judged = judge(city, counts, Bar(options.city_significance, part, 1 + options.least_change / 2), is_city=True)
    surprises = {"city": _surprises(city, judged, np.zeros(1, np.intp))}

    # The city's pace in each eighth, so that a wet evening does not make every pair unusual.
    by_day = activity.pace[:, None]
    pace = (observed[0] + _PRIOR_TRIPS * by_day) / (city.usual[0] + _PRIOR_TRIPS) * (by_day > 0)
    if "sensor" in scopes:
        observed = eighths_of(activity.counts.of_sensor)
        sensors = Series(observed, _mean_day(observed, activity.sensor_in_service[..., None] * pace, counts))
        surprises["sensor"] = _surprises(sensors, judge(sensors, counts, bar), np.arange(len(observed)))
    if "pair" in scopes:
        surprises["pair"] = _judge_pairs(activity, families, pace, bar)
    return UsualMonth(activity, families, judged.expected[0], surprises)


def _mean_day(observed: np.ndarray, pace: np.ndarray, counts: Counts) -> np.ndarray:
    """The level of each series and the shape of them all, by kind of day, at each day's pace."""
    of_kind = np.eye(KINDS)[counts.kind].T
    pace = np.broadcast_to(pace, observed.shape)
    shape = quotient((of_kind @ observed).sum(axis=0) + 0.1, (of_kind @ pace).sum(axis=0))[counts.kind] * pace
    return shape * quotient(observed.sum(axis=(1, 2)), shape.sum(axis=(1, 2)))[:, None, None]


def _judge_pairs(activity: Activity, families: Families, pace: np.ndarray, bar: Bar) -> Surprises:
    counts = activity.counts
    # No other pair has a day far enough from anything.
    busy = np.unique(counts.pair_days[0][counts.of_pair_day >= FEWEST_TRIPS_APART * counts.weight])
    days = (eighths_of(families.rhythms)[:, counts.kind] * pace).astype(np.float32)
    batches = len(busy) // _PAIRS_AT_ONCE + 1
    found = []
    for pairs in (busy[start::batches] for start in range(batches)):
        ends = counts.origin[pairs], counts.destination[pairs]
        in_service = activity.up[ends[0]] * activity.up[ends[1]]
        volume = (families.volume[pairs, None] * in_service).astype(np.float32)
        series = Series(by_eighth(counts, pairs), days[families.of_pair[pairs]] * volume[..., None], ends)
        found.append(_surprises(series, judge(series, counts, bar), pairs))
    return Surprises(*map(pl.concat, zip(*found, strict=True)))


def _surprises(series: Series, judged: JudgedDays, numbers: np.ndarray) -> Surprises:
    frames = judged.unusual, _changes(series, judged.steps)
    return Surprises(*(frame.with_columns(series=numbers[frame["series"].to_numpy()]) for frame in frames))


def _changes(series: Series, steps: Steps) -> pl.DataFrame:
    changed = np.flatnonzero(steps.ratio != 1)
    daily, in_service = series.observed[changed].sum(axis=2), series.usual[changed].any(axis=2)
    after = np.arange(daily.shape[1]) >= steps.day[changed, None]
    means = {
        name: (daily * days).sum(axis=1) / (in_service & days).sum(axis=1)
        for name, days in (("trips_before", ~after), ("trips_after", after))
    }
    change = {"series": changed, "day": steps.day[changed], "change_pct": 100 * (steps.ratio[changed] - 1)}
    return pl.DataFrame(change | means)
