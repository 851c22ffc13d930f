"""The trips of places and families, and their hours, as they may be published."""

import numpy as np
import polars as pl

from odpipeline.reporting.days import trips_per_day
from odpipeline.reporting.disclosure import rank, rounded, totals
from odpipeline.reporting.travel import Travel
from odpipeline.spacetime.calendar import DAY_KINDS
from odpipeline.warehouse.tables.mobility import ENDS

_TRIPS = pl.col("trips")


def _with_enough_devices(travel: Travel, pairs: pl.DataFrame, key: str, of_cell: np.ndarray) -> pl.DataFrame:
    enough = travel.grouped(**{key: of_cell}).rows.select(pl.col(key).cast(pairs.schema[key]), "enough")
    sums = totals(pairs, key, travel.min_devices).join(enough, on=key, maintain_order="left")
    return sums.select(key, pl.when("enough").then(_TRIPS))


def places(travel: Travel, pairs: pl.DataFrame) -> pl.DataFrame:
    out, into = (
        _with_enough_devices(travel, pairs, end, travel.cells[end].to_numpy()).drop_nulls().rename({end: "place"})
        for end in ENDS
    )
    both = out.join(into, on="place", how="full", coalesce=True, suffix="_in").sort("place")
    return both.select(
        sensor=pl.lit(travel.places).gather(pl.col("place")),
        trips_out=rounded(_TRIPS, travel.min_devices),
        trips_in=rounded(pl.col("trips_in"), travel.min_devices),
        rank=rank(pl.sum_horizontal("trips", "trips_in")),
    )


def families(travel: Travel, pairs: pl.DataFrame, of_cell: np.ndarray, names: pl.DataFrame) -> pl.DataFrame:
    """`pairs` has each pair's `family`, and `of_cell` each cell's."""
    trips = rounded(_TRIPS, travel.min_devices)
    return (
        _with_enough_devices(travel, pairs, "family", of_cell)
        .join(pairs.group_by("family").agg(published_pairs=pl.col("published").sum()), on="family")
        .join(names.select("family", "name"), on="family", how="left")
        .sort(-_TRIPS, "family", nulls_last=True)
        .with_columns(
            name=pl.when(_TRIPS.is_not_null()).then("name"),
            trips=trips,
            share=(trips / pairs["trips"].sum()).clip(upper_bound=1),
        )
    )


def _days_worth(days: pl.DataFrame) -> float:
    """A day with a gap counts as part of a day. The rounding keeps its trips from being worked out."""
    return round(float(days["trips"].sum()) / (trips_per_day(days) or 1), 1)


def hours(travel: Travel, family: np.ndarray, days: pl.DataFrame) -> pl.DataFrame:
    """`days` is the table `daily_trips`, and `family` has each cell's."""
    kind_of_day = days.sort("day")["kind"].cast(pl.Enum(DAY_KINDS)).to_physical().to_numpy().astype(np.int8)
    kind = kind_of_day[travel.cells["day"].to_numpy() - 1]
    named_kind = pl.lit(pl.Series(DAY_KINDS)).gather(pl.col("kind")).alias("days")
    by_scope = {
        "city": travel.grouped("hour", kind=kind).rows.with_columns(named_kind),
        **{
            end: travel.grouped(end, "hour").rows.with_columns(
                sensor=pl.lit(travel.places).gather(pl.col(end)), days=pl.lit("all")
            )
            for end in ENDS
        },
        "family": travel.grouped("hour", family=family, kind=kind).rows.with_columns(named_kind),
    }
    day_counts = {"all": _days_worth(days)} | {name: _days_worth(days.filter(kind=name)) for name in DAY_KINDS}
    whose, trips = ("scope", "sensor", "family", "days"), rounded(_TRIPS, travel.min_devices)
    rows = (rows.filter("enough").with_columns(scope=pl.lit(scope)) for scope, rows in by_scope.items())
    return (
        pl.concat(rows, how="diagonal")
        .sort(*whose, "hour")
        .with_columns(
            trips=trips,
            trips_per_day=trips / pl.col("days").replace_strict(day_counts, return_dtype=pl.Float64).clip(1),
            peak=(rank(_TRIPS) == 1).over(whose).fill_null(False),
        )
    )
