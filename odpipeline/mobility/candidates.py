"""The candidate variables: the built-in ones, and how any candidate is built from its name."""

import math
from collections.abc import Callable
from pathlib import Path

import polars as pl

from odpipeline.enrichment.encoding import encode_cells
from odpipeline.enrichment.variable import Absent, Variable
from odpipeline.mobility.cells import Cells
from odpipeline.mobility.user_variables import user_variable
from odpipeline.spacetime.calendar import calendar_days
from odpipeline.spacetime.day_periods import day_periods
from odpipeline.spacetime.geography import distance_m

_NO_COORDINATES = "The sensors have no coordinates. Add a [sensors] table, or map the trips' origin_lat and the like."


def build_candidate(name: str, cells: Cells, root: Path, routes: pl.DataFrame | None = None) -> Variable | Absent:
    """Its unscaled values over these cells. `root` is the workspace, where the user's own tables are."""
    if name in cells.settings.variables:
        return user_variable(name, root, cells)
    return route_distance(cells, routes) if name == "route_distance" else FROM_CELLS_ALONE[name](cells)


def coordinates(cells: Cells) -> Variable | Absent:
    if not cells.sensors["lat"].count():
        return Absent("coordinates", _NO_COORDINATES)
    ends = cells.at_ends("origin", "destination")
    return cells.variable("coordinates", ends.keys.select("lat", "lon"), ends, "degrees, at both ends")


def duration(cells: Cells) -> Variable | Absent:
    if not cells.rows["duration_s"].count():
        counts = cells.settings.source.kind == "counts"
        return Absent("duration", "Counts have no durations." if counts else "The trips have no durations.")
    limit = cells.settings.enrichment.max_missing_share
    return encode_cells("duration", cells.rows.select("duration_s"), "the cell's median duration in seconds", limit)


def hour(cells: Cells) -> Variable | Absent:
    slots = cells.clock_slots
    return cells.variable("hour", slots.keys, slots, "the local hour at which the slot starts, as a number")


def cyclic_hour(cells: Cells) -> Variable | Absent:
    slots, angle = cells.clock_slots, pl.col("hour") * math.tau / 24
    values = slots.keys.select(hour_sin=angle.sin(), hour_cos=angle.cos())
    return cells.variable("cyclic_hour", values, slots, "the sine and cosine of the local hour on a 24-hour circle")


def day_period(cells: Cells) -> Variable | Absent:
    slots, periods = cells.clock_slots, day_periods(cells.settings.enrichment.day_period_starts)
    of_hour = {hour: name for name, hours in periods.items() for hour in hours}
    values = slots.keys.select(day_period=pl.col("hour").cast(pl.Int64).replace_strict(of_hour))
    return cells.variable("day_period", values, slots, "the local period of the day")


def day_type(cells: Cells) -> Variable | Absent:
    region = cells.settings.region
    if not region.country:
        return Absent("day_type", f"The time zone {cells.month.zone} names no country. Set country under [calendar].")
    kinds = calendar_days(cells.days.keys["day"], region).select(
        day_type=pl.when(kind="working")
        .then(pl.lit("weekday"))
        .when(pl.col("holiday").is_null())
        .then(pl.lit("weekend"))
        .otherwise(pl.lit("holiday"))
    )
    return cells.variable("day_type", kinds, cells.days, f"weekday, weekend or public holiday in {region}")


def straight_distance(cells: Cells) -> Variable | Absent:
    if not cells.sensors["lat"].count():
        return Absent("straight_distance", _NO_COORDINATES)
    start, end = (
        cells.pairs.keys.join(cells.sensors, left_on=side, right_on="sensor", how="left", maintain_order="left")
        for side in ("origin", "destination")
    )
    values = pl.DataFrame({"straight_distance_m": distance_m(start["lat"], start["lon"], end["lat"], end["lon"])})
    return cells.variable("straight_distance", values, cells.pairs, "great-circle metres")


def route_distance(cells: Cells, routes: pl.DataFrame | None) -> Variable | Absent:
    if routes is None:
        return Absent(
            "route_distance", "There are no routes. Give a table of pairs or a street network under [routes]."
        )
    # A round trip's route is unknown. It counts as 0 m, as its straight distance does, unless the table lists one.
    round_trip = pl.when(pl.col("origin") == pl.col("destination")).then(0.0)
    values = cells.pairs.keys.join(routes, on=["origin", "destination"], how="left", maintain_order="left").select(
        route_distance_m=pl.col("distance_m").fill_null(round_trip)
    )
    return cells.variable("route_distance", values, cells.pairs, "metres by route")


FROM_CELLS_ALONE: dict[str, Callable[[Cells], Variable | Absent]] = {
    build.__name__: build
    for build in (coordinates, duration, hour, cyclic_hour, day_period, day_type, straight_distance)
}
