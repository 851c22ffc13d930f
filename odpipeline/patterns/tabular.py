"""Usual days, unusual days and effects from any table of counts, in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from odpipeline.enrichment.encoding import encode
from odpipeline.enrichment.population import Configuration
from odpipeline.enrichment.variable import Absent
from odpipeline.feedback.errors import PipelineError
from odpipeline.patterns import comparisons
from odpipeline.patterns.activity import Activity
from odpipeline.patterns.counts import HOURS, Counts, hours_since
from odpipeline.patterns.effects import Effects, effect_of, no_effect
from odpipeline.patterns.identity import KnownFamilies
from odpipeline.patterns.profiles import pair_profiles
from odpipeline.patterns.recurrence import recurrence, usual_days_of
from odpipeline.patterns.result_tables import usual_day_tables
from odpipeline.patterns.service import find_service
from odpipeline.patterns.usual import UsualMonth, usual_month
from odpipeline.settings.inputs import Section, Zone
from odpipeline.settings.method import Discovery
from odpipeline.settings.patterns import Calendar, UsualDays
from odpipeline.spacetime.calendar import DAY_KINDS, calendar_days, region_of
from odpipeline.spacetime.clocks import local_times
from odpipeline.warehouse.tables.mobility import ENDS

_MOST_DAYS = 1_100
_PAIR_TERMS: dict[tuple[str, ...], comparisons.PairTerms] = {
    ("origin", "destination"): "both ends",
    ("origin",): "destination",
    ("destination",): "origin",
}


class _Options(Section):
    timezone: Zone
    calendar: Calendar
    usual_days: UsualDays = UsualDays()


@dataclass(frozen=True)
class Patterns:
    """Each frame has the columns of the catalogue's table of that name."""

    pair_families: pl.DataFrame
    cluster_families: pl.DataFrame
    family_rhythms: pl.DataFrame
    daily_trips: pl.DataFrame
    unusual_days: pl.DataFrame
    lasting_changes: pl.DataFrame
    service_gaps: pl.DataFrame
    recurrence: pl.DataFrame
    _month: UsualMonth = field(repr=False)

    def profiles(self) -> pl.DataFrame:
        """Each pair's expected `trips` in each `hour` of each `kind` of day."""
        hours = pl.DataFrame({"kind": np.repeat(DAY_KINDS, HOURS), "hour": np.tile(np.arange(HOURS), len(DAY_KINDS))})
        rows = self.pair_families.select(ENDS).join(hours, how="cross", maintain_order="left_right")
        return rows.with_columns(trips=pair_profiles(self._month.activity, self._month.families).ravel())

    def structure(self) -> pl.DataFrame:
        """One row per non-empty `origin`, `destination`, `day` and `hour`, with the 15 features that `enrich` takes."""
        counts, features = self._month.activity.everything, usual_days_of(self._month)
        day, hour = np.divmod(counts.trips.indices, HOURS)
        pairs = self.pair_families.select(ENDS)[counts.over_pair_days(counts.pair_days[0])]
        cells = pairs.with_columns(day=counts.calendar["day"].gather(day), hour=hour, trips=counts.trips.data)
        return cells.hstack(pl.DataFrame(features.values(), features.features, orient="row"))


def usual_days(
    counts: Any,
    timezone: str | None = None,
    *,
    country: str | None = None,
    subdivision: str | None = None,
    previous: Patterns | None = None,
    **settings: Any,
) -> Patterns:
    """Finds the families, the unusual days, and how well the families and clusters recur.

    `counts` is a polars or pandas frame with `origin`, `destination`, `time` and `count`. The tensor's `slot_start` and
    `trips` will do, and without a count each row is one trip. Times without a zone are local. `timezone` or `country`
    gives the holidays. `previous` is last month's result, whose family numbers carry on. `settings` are the keys of
    [usual_days].
    """
    table, options = _read(counts, timezone, country, subdivision, settings)
    known = KnownFamilies.from_table(previous.family_rhythms) if previous else None
    month = usual_month(table, options.usual_days, None, len(known.numbers) if known else None)
    papers = Configuration(
        *(values[0] for values in Discovery().model_dump(include=set(Configuration._fields)).values())
    )
    frames = {described.name: rows for described, rows in usual_day_tables(month, known).items()}
    recurs = recurrence(table, options.usual_days, len(month.families.rhythms), papers)
    return Patterns(**frames, recurrence=recurs, _month=month)


def effects(
    counts: Any,
    variables: Mapping[str, Any],
    timezone: str | None = None,
    *,
    country: str | None = None,
    subdivision: str | None = None,
) -> pl.DataFrame:
    """How trips vary with each variable, with 95% intervals. The rows are those of the catalogue's `effects`.

    `counts` is as for `usual_days`, and may span many months, which pools them. Each variable is a frame with its value
    columns and a key: `time`, or `origin`, `destination` or both. A value in time lasts for the frame's usual interval.
    """
    table, options = _read(counts, timezone, country, subdivision, {})
    activity = Activity(table, find_service(table))
    found = (_effect(name, _frame(name, rows), activity, options.timezone) for name, rows in variables.items())
    return Effects.together(found).effects


def counts_of(rows: Any, timezone: str | None = None) -> Counts:
    return _read(rows, timezone, None, None, {})[0]


def _read(
    counts: Any, timezone: str | None, country: str | None, subdivision: str | None, settings: dict[str, Any]
) -> tuple[Counts, _Options]:
    rows = _frame("counts", counts)
    rows = rows.rename(
        {old: new for old, new in (("slot_start", "time"), ("trips", "count")) if old in rows and new not in rows}
    )
    if missing := [name for name in (*ENDS, "time") if name not in rows]:
        raise PipelineError(f"The counts have no column {missing[0]}. They need origin, destination, time and count.")
    zone = timezone or getattr(rows["time"].dtype, "time_zone", None) or "UTC"
    calendar = {"country": country, "subdivision": subdivision}
    try:
        options = _Options.model_validate({"timezone": zone, "calendar": calendar, "usual_days": settings})
    except ValidationError as error:
        raise PipelineError("; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())) from None
    trips = pl.col("count").cast(pl.Float64, strict=False) if "count" in rows else pl.lit(1.0)
    rows = rows.select(pl.col(ENDS).cast(pl.String), time=_local("counts", rows["time"], zone), count=trips)
    usable = rows.drop_nulls().filter(pl.col("count").is_finite(), pl.col("count") >= 0)
    if usable.height < rows.height:
        raise PipelineError(f"{rows.height - usable.height:,} rows of the counts have an empty or impossible value.")
    if (rows := rows.filter(pl.col("count") > 0)).is_empty():
        raise PipelineError("The counts have no trips.")
    days = pl.date_range(*rows.select(first=pl.min("time"), last=pl.max("time")).cast(pl.Date).row(0), eager=True)
    if len(days) > _MOST_DAYS:
        raise PipelineError(f"The counts run from {days[0]} to {days[-1]}, and the limit is {_MOST_DAYS:,} days.")
    sensors = pl.concat([rows[end].unique() for end in ENDS]).unique().sort()
    cells = (
        rows.with_columns(pl.col(ENDS).cast(pl.Enum(sensors)).to_physical(), time=hours_since(days[0], rows["time"]))
        .group_by(*ENDS, "time")
        .sum()
        .sort(*ENDS, "time")
    )
    origin, destination, hour, count = (column.to_numpy() for column in cells)
    region = region_of(zone, country, subdivision)
    return Counts.of_cells(sensors, origin, destination, hour, count, calendar_days(days, region), zone), options


def _frame(name: str, rows: Any) -> pl.DataFrame:
    if not isinstance(rows, Mapping | pl.LazyFrame) and not hasattr(rows, "columns"):
        raise PipelineError(f"{name} must be a data frame, not {type(rows).__name__}.")
    return rows.collect() if isinstance(rows, pl.LazyFrame) else pl.DataFrame(rows)


def _local(name: str, times: pl.Series, zone: str) -> pl.Series:
    if times.dtype not in (pl.Datetime, pl.Date):
        raise PipelineError(f"The time column of {name} holds {times.dtype}. Convert it to datetimes first.")
    return local_times(times, zone) if getattr(times.dtype, "time_zone", None) else times.cast(pl.Datetime("us"))


def _effect(name: str, given: pl.DataFrame, activity: Activity, zone: str) -> Effects:
    counts, keys = activity.counts, tuple(key for key in (*ENDS, "time") if key in given)
    if (keys != ("time",) and keys not in _PAIR_TERMS) or given.width == len(keys):
        raise PipelineError(f"The variable {name} needs values, and either time or origin, destination or both.")
    if given.select(keys).is_duplicated().any():
        raise PipelineError(f"The variable {name} has several rows for one {' and '.join(keys)}.")
    if keys == ("time",):
        hour = np.flatnonzero(counts.clock.ravel() == 1)
        comparison = comparisons.of_slots(activity, hour, counts.of_city.ravel()[hour], "hour and kind")
        given = given.with_columns(time=_local(name, given["time"], zone)).sort("time")
        starts = pl.DataFrame({"time": np.datetime64(counts.calendar["day"][0], "us") + hour.astype("m8[h]")})
        interval = given["time"].diff().median()
        lasts = interval - timedelta(microseconds=1) if isinstance(interval, timedelta) else timedelta(0)
        values = starts.join_asof(given, on="time", tolerance=lasts).drop("time")
    else:
        comparison = comparisons.of_pairs(activity, _PAIR_TERMS[keys])
        pairs = pl.DataFrame(dict(zip(ENDS, map(counts.sensors.gather, comparison.sample.units), strict=True)))
        given = given.with_columns(pl.col(keys).cast(pl.String))
        values = pairs.join(given, on=keys, how="left", maintain_order="left").drop(ENDS)
    if values.is_empty():
        return no_effect(Absent(name, "There are no pairs to compare."))
    variable = encode(name, values, np.arange(values.height), "cell", "as given", max_missing_share=1)
    return no_effect(variable) if isinstance(variable, Absent) else effect_of(variable, comparison)
