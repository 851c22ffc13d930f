"""Lays a month's patterns out as the tables that users see."""

import numpy as np
import polars as pl

from odpipeline.patterns.counts import HOURS, KINDS, Counts, quotient
from odpipeline.patterns.identity import KnownFamilies, family_numbers
from odpipeline.patterns.naming import family_names
from odpipeline.patterns.service import Coverage
from odpipeline.patterns.usual import UsualMonth
from odpipeline.spacetime.calendar import DAY_KINDS
from odpipeline.warehouse.table import Table
from odpipeline.warehouse.tables import patterns as tables


def usual_day_tables(month: UsualMonth, known: KnownFamilies | None) -> dict[Table, pl.DataFrame]:
    counts, families = month.activity.everything, month.families
    numbers = family_numbers(families.rhythms, known)
    pairs = _pair_ids(counts, np.arange(len(counts.origin))).with_columns(
        family=numbers[families.of_pair],
        confidence=families.confidence,
        trips=counts.of_pair,
        usual_trips=families.volume,
    )
    unusual, changes = (
        pl.concat(
            [_whose(counts, scope, found[part]) for scope, found in month.surprises.items()], how="diagonal_relaxed"
        )
        for part in range(2)
    )
    frames = {
        tables.DAILY_TRIPS: (daily := _daily_trips(month)),
        tables.UNUSUAL_DAYS: _with_whole_city(unusual, daily),
        tables.LASTING_CHANGES: changes,
        tables.PAIR_FAMILIES: pairs,
        **_family_tables(month, numbers),
        tables.SERVICE_GAPS: _service_gaps(month),
    }
    return {table: rows.select(table.schema.names()).cast(table.schema) for table, rows in frames.items()}


def _pair_ids(counts: Counts, pairs: np.ndarray) -> pl.DataFrame:
    ends = {"origin": counts.origin, "destination": counts.destination}
    return pl.DataFrame({name: counts.sensors.gather(end[pairs]) for name, end in ends.items()})


def _whose(counts: Counts, scope: str, rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.sort("day", "series")
    series = rows["series"].to_numpy()
    rows = rows.with_columns(day=counts.calendar["day"].gather(rows["day"]), scope=pl.lit(scope))
    if scope == "sensor":
        return rows.with_columns(sensor=counts.sensors.gather(series))
    return rows.hstack(_pair_ids(counts, series)) if scope == "pair" else rows


def _with_whole_city(unusual: pl.DataFrame, daily: pl.DataFrame) -> pl.DataFrame:
    """The test leaves out sensors with a gap that day. The city's rows give the same totals as daily_trips."""
    city = unusual.filter(scope="city").update(daily.select("day", "trips", "expected"), on="day")
    whole = pl.col("to_hour") - pl.col("from_hour") == HOURS
    city = city.with_columns(
        pl.when(whole).then(name).otherwise(f"{name}_in_hours").alias(f"{name}_in_hours")
        for name in ("trips", "expected")
    )
    return pl.concat([city, unusual.filter(pl.col("scope") != "city")])


def _daily_trips(month: UsualMonth) -> pl.DataFrame:
    activity, city = month.activity, month.activity.service.city
    trips = activity.everything.of_city.sum(axis=1)
    judged = month.expected.sum(axis=1)
    # Trips at a sensor with a gap that day are not judged, so they are taken as expected.
    expected = np.where(judged > 0, judged + trips - activity.counts.of_city.sum(axis=1), np.nan)
    data = np.select([city.complete[0], trips > 0], ["complete", "partial"], "missing")
    return activity.counts.calendar.with_columns(
        data=data,
        trips=pl.Series(np.where(data == "missing", np.nan, trips), nan_to_null=True),
        expected=pl.Series(expected, nan_to_null=True),
    )


def _family_tables(month: UsualMonth, numbers: np.ndarray) -> dict[Table, pl.DataFrame]:
    counts, families = month.activity.everything, month.families
    days, size = month.activity.ordinary_days(month.surprises["city"].unusual["day"].to_numpy()), len(numbers)
    # A usual day is recounted from the family's own trips, on the city's ordinary days.
    hourly = (families.membership @ counts.trips).toarray().reshape(size, -1, HOURS)
    of_kind = np.eye(KINDS)[counts.kind].T * days
    usual = quotient(of_kind @ hourly, of_kind.sum(axis=1)[:, None])
    has_days, trips = of_kind.any(axis=1), np.bincount(families.of_pair, counts.of_pair, size)
    by_kind = {
        f"{kind}_day_trips": usual[:, number].sum(axis=1) if has_days[number] else None
        for number, kind in enumerate(DAY_KINDS)
    }
    sizes = {"pairs": np.bincount(families.of_pair, minlength=size), "trips": trips, "share": trips / trips.sum()}
    family, kind, hour = np.nonzero(np.broadcast_to(has_days[:, None], usual.shape))
    rhythms = {
        "family": numbers[family],
        "kind": np.array(DAY_KINDS)[kind],
        "hour": hour,
        "trips": usual[family, kind, hour],
        "rhythm": families.rhythms[family, kind, hour],
    }
    return {
        tables.CLUSTER_FAMILIES: pl.DataFrame({"family": numbers, "name": family_names(usual)} | sizes | by_kind),
        tables.FAMILY_RHYTHMS: pl.DataFrame(rhythms),
    }


def _service_gaps(month: UsualMonth) -> pl.DataFrame:
    counts, (city, sensors) = month.activity.everything, month.activity.service
    active = counts.of_sensor.any(axis=(1, 2))
    feed = _gaps(city, ~city.absent[0], counts).with_columns(sensor=None)
    own = _gaps(sensors, ~city.absent[0], counts).filter(pl.col("series").is_in(np.flatnonzero(active).tolist()))
    return pl.concat([feed, own.with_columns(sensor=counts.sensors.gather(own["series"]))], how="vertical_relaxed")


def _gaps(coverage: Coverage, has_data: np.ndarray, counts: Counts) -> pl.DataFrame:
    """Runs of days out of service, and single days with hours out."""
    in_service = ~coverage.absent & has_data
    started, goes_on = in_service.cumsum(axis=1) > 0, in_service[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
    series, day = np.nonzero(~coverage.complete)
    kinds = np.select([coverage.partial, ~started, ~goes_on], ["hours", "not_started", "stopped"], "outage")
    # Days in service number the runs. A day on which the whole feed is missing does not end a sensor's run.
    run = np.where(coverage.partial, -in_service.cumsum(axis=1), in_service.cumsum(axis=1))
    days = {
        "series": series,
        "day": counts.calendar["day"].gather(day),
        "gap": kinds[series, day],
        "run": run[series, day],
    }
    runs = pl.DataFrame(days).group_by("series", "run", pl.col("gap").cast(pl.String), maintain_order=True)
    return runs.agg(first_day=pl.min("day"), last_day=pl.max("day"))
