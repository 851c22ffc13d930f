"""The built-in candidate variables."""

import math
from collections.abc import Callable

import polars as pl

from odpipeline.enrichment.encoding import encode_cells
from odpipeline.enrichment.variable import Absent, Variable
from odpipeline.feedback.errors import PipelineError
from odpipeline.mobility.cells import Cells
from odpipeline.spacetime.geography import distance_m
from odpipeline.spacetime.zone_cities import zone_city

_NO_COORDINATES = "The sensors have no coordinates. Add a [sensors] table, or map the trips' origin_lat and the like."


def coordinates(cells: Cells) -> Variable | Absent:
    if not cells.sensors["lat"].count():
        return Absent("coordinates", _NO_COORDINATES)
    ends = cells.at_ends("origin", "destination")
    return cells.variable("coordinates", ends.keys.select("lat", "lon"), ends, "degrees, at both ends")


def duration(cells: Cells) -> Variable | Absent:
    return encode_cells("duration", cells.rows.select("duration_s"), "the cell's median duration in seconds")


def hour(cells: Cells) -> Variable | Absent:
    slots = cells.clock_slots
    return cells.variable("hour", slots.keys, slots, "the local hour at which the slot starts, as a number")


def cyclic_hour(cells: Cells) -> Variable | Absent:
    slots, angle = cells.clock_slots, pl.col("hour") * math.tau / 24
    values = slots.keys.select(hour_sin=angle.sin(), hour_cos=angle.cos())
    return cells.variable("cyclic_hour", values, slots, "the sine and cosine of the local hour on a 24-hour circle")


def day_period_of(hours: pl.Expr, starts: list[int]) -> pl.Expr:
    """The period that each local hour is in, named like 06-12. The last period runs past midnight."""
    names = [f"{start:02}-{end:02}" for start, end in zip(starts, [*starts[1:], starts[0]], strict=True)]
    periods_begun = pl.sum_horizontal(hours >= start for start in starts)
    return periods_begun.replace_strict(dict(enumerate([names[-1], *names])), return_dtype=pl.String)


def day_period(cells: Cells) -> Variable | Absent:
    slots = cells.clock_slots
    values = slots.keys.select(day_period=day_period_of(pl.col("hour"), cells.settings.enrichment.day_period_starts))
    return cells.variable("day_period", values, slots, "the local period of the day")


def day_type(cells: Cells) -> Variable | Absent:
    import holidays

    calendar, city = cells.settings.calendar, zone_city(cells.month.zone)
    country = calendar.country or (city and city.country)
    if not country:
        return Absent("day_type", f"The time zone {cells.month.zone} names no country. Set country under [calendar].")
    try:
        days_off = holidays.country_holidays(country.upper(), subdiv=calendar.subdivision)
    except NotImplementedError as error:
        raise PipelineError(f"[calendar]: the holidays package does not know that place ({error}).") from None
    kinds = [
        "holiday" if day in days_off else "weekend" if days_off.is_weekend(day) else "weekday"
        for day in cells.days.keys["day"]
    ]
    place = "-".join(filter(None, [country.upper(), calendar.subdivision]))
    encoding = f"weekday, weekend or public holiday in {place}"
    return cells.variable("day_type", pl.DataFrame({"day_type": kinds}), cells.days, encoding)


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
    values = cells.pairs.keys.join(routes, on=["origin", "destination"], how="left", maintain_order="left")
    return cells.variable(
        "route_distance", values.select(route_distance_m="distance_m"), cells.pairs, "metres by route"
    )


FROM_CELLS_ALONE: dict[str, Callable[[Cells], Variable | Absent]] = {
    build.__name__: build
    for build in (coordinates, duration, hour, cyclic_hour, day_period, day_type, straight_distance)
}
