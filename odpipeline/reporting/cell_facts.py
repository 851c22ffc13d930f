"""Each cell in the terms that people use: where, when, how long, how far and how busy."""

import numpy as np
import polars as pl

from odpipeline.mobility.candidates import day_period_of
from odpipeline.mobility.cells import Cells
from odpipeline.reporting.disclosure import Journeys
from odpipeline.spacetime.geography import EARTH_RADIUS_M, distance_m

ENDS = ("origin", "destination")
BAND_HOURS = 3
_MINUTES_IN_A_MONTH = 32 * 24 * 60
_LEAST_ROUTED_SHARE = 0.95


def period_names(starts: list[int]) -> list[str]:
    return pl.DataFrame({"hour": starts}).select(day_period_of(pl.col("hour"), starts)).to_series().to_list()


def cell_facts(cells: Cells, routes: pl.DataFrame | None) -> tuple[pl.DataFrame, str]:
    """The cells, with sensors as their row numbers; and how distance was measured."""
    starts = cells.settings.enrichment.day_period_starts
    hour = cells.clock_slots.keys["hour"].cast(pl.Int8).gather(cells.clock_slots.of_cell)
    period = day_period_of(pl.col("hour"), starts).cast(pl.Enum(period_names(starts))).to_physical()
    pairs = cells.pairs.keys.with_columns(sensor_numbers(cells.sensors))
    distances, measure = _distances(cells, pairs, routes)
    of_pair = pairs.with_columns(*_positions(cells.sensors, pairs), distance_m=distances.cast(pl.Float32))
    facts = cells.rows.drop(ENDS).with_columns(
        *of_pair[cells.pairs.of_cell],
        pair=cells.pairs.of_cell,
        hour=hour,
        band=hour // BAND_HOURS,
        period=pl.DataFrame({"hour": range(24)}).select(period).to_series().gather(hour),
        weekend=(cells.days.keys["day"].dt.weekday() > 5).cast(pl.Int8).gather(cells.days.of_cell),
        # Class n holds the days on which the pair had 2^n to 2^(n+1) - 1 trips.
        volume=pl.Series(np.frexp(cells.rows["trips_00_24"].to_numpy())[1] - 1, dtype=pl.Int8),
    )
    return facts, measure


def journeys_of(transitions: pl.LazyFrame, facts: pl.DataFrame, cells: Cells) -> Journeys:
    slots = cells.month.quarter_hours(cells.settings.tensor.slot_minutes)["slot_start"]
    quarter = (pl.col("departed_at") - cells.month.start).dt.total_minutes() // 15
    origin, destination = (pl.col(end).cast(pl.Int64) for end in ENDS)
    minutes = (pl.col("slot_start") - cells.month.start).dt.total_minutes()
    key = ((origin * cells.sensors.height + destination) * _MINUTES_IN_A_MONTH + minutes).alias("key")
    placed = (
        transitions.select("device", sensor_numbers(cells.sensors), slot_start=pl.lit(slots).gather(quarter))
        .select("device", key)
        .join(facts.lazy().select(key, pl.col("cell_id").cast(pl.Int32)), on="key", maintain_order="left")
        .select("cell_id", "device")
        .collect()
    )
    ordered = placed if placed["device"].is_sorted() else placed.sort("device")
    return Journeys(ordered["cell_id"].to_numpy(), ordered["device"].to_numpy())


def sensor_ids(sensors: pl.DataFrame) -> list[pl.Expr]:
    """Turns both ends from row numbers back into ids."""
    return [pl.lit(sensors["sensor"]).gather(pl.col(end)).alias(end) for end in ENDS]


def sensor_numbers(sensors: pl.DataFrame) -> pl.Expr:
    return pl.col(ENDS).cast(pl.Enum(sensors["sensor"])).to_physical().cast(pl.Int32)


def _distances(cells: Cells, pairs: pl.DataFrame, routes: pl.DataFrame | None) -> tuple[pl.Series, str]:
    if routes is not None:
        routed = cells.pairs.keys.join(routes, on=ENDS, how="left", maintain_order="left")["distance_m"]
        if routed.is_not_null().to_numpy()[cells.pairs.of_cell].mean() >= _LEAST_ROUTED_SHARE:
            return routed, "by route"
    start, end = (cells.sensors[pairs[side]] for side in ENDS)
    straight = distance_m(start["lat"], start["lon"], end["lat"], end["lon"])
    return pl.Series(straight, nan_to_null=True), "in a straight line"


def _positions(sensors: pl.DataFrame, pairs: pl.DataFrame) -> list[pl.Series]:
    """Kilometres north of, east of and out from the centre, the median position of the sensors in use."""
    lat, lon = (pl.col(name).radians() for name in ("lat", "lon"))
    in_use = pl.int_range(pl.len()).is_in(np.union1d(*(pairs[end] for end in ENDS)).tolist())
    middle_lat, middle_lon = lat.filter(in_use).median(), lon.filter(in_use).median()
    offsets = sensors.select(north=lat - middle_lat, east=(lon - middle_lon) * middle_lat.cos())
    offsets = offsets.with_columns(out=(pl.col("north") ** 2 + pl.col("east") ** 2).sqrt())
    return [
        (axis * EARTH_RADIUS_M / 1000).cast(pl.Float32).gather(pairs[end]).alias(f"{end}_{axis.name}_km")
        for end in ENDS
        for axis in offsets
    ]
