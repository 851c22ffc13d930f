"""Counts transitions into non-empty cells. Nothing here is the size of sensors x sensors x slots."""

from collections.abc import Iterator

import duckdb
import numpy as np
import polars as pl

from odpipeline.spacetime.months import QUARTER_HOUR_US, Month
from odpipeline.warehouse.sql import whole_groups
from odpipeline.warehouse.tables.mobility import CUT_COLUMNS, DAY_CUTS


def tensor_cells(
    database: duckdb.DuckDBPyConnection, transitions: str, month: Month, sensors: pl.Series, slot_minutes: int
) -> Iterator[pl.DataFrame]:
    """The cells in order, in batches of whole pairs. `sensors` is sorted."""
    database.register("codes", sensors.to_frame("sensor").with_row_index("code"))
    database.register("quarters", month.quarter_hours(slot_minutes).select("quarter", pl.col("slot").cast(pl.UInt16)))
    result = database.sql(
        f"""SELECT origins.code * {len(sensors)}::UINTEGER + destinations.code AS pair, slot, duration_s, device
            FROM {transitions}
            JOIN codes origins ON origins.sensor = origin
            JOIN codes destinations ON destinations.sensor = destination
            JOIN quarters ON quarter = (epoch_us(departed_at) - epoch_us($start::TIMESTAMPTZ)) // {QUARTER_HOUR_US}
            ORDER BY pair, slot, duration_s""",
        params={"start": month.start},
    )
    slots = month.slots(slot_minutes)
    cells_so_far = 0
    for batch in whole_groups(result, "pair"):
        cells = _cells(batch, sensors, slots).with_row_index("cell_id", offset=cells_so_far)
        cells_so_far += cells.height
        yield cells


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """True where a row's keys differ from the row before."""
    starts = np.zeros(len(keys[0]), dtype=bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def _cells(transitions: pl.DataFrame, sensors: pl.Series, slots: pl.DataFrame) -> pl.DataFrame:
    pair, slot, duration = (transitions[name].to_numpy() for name in ("pair", "slot", "duration_s"))
    opens_cell = run_starts(pair, slot)
    first = np.flatnonzero(opens_cell)
    trips = np.diff(first, append=len(pair))
    pair, slot = pair[first], slot[first]
    return pl.DataFrame(
        {
            "origin": sensors.gather(pair // len(sensors)),
            "destination": sensors.gather(pair % len(sensors)),
            "slot_start": slots["slot_start"].gather(slot),
            "trips": trips,
            "devices": _distinct_devices(transitions["device"], opens_cell, trips),
            "duration_s": (duration[first + (trips - 1) // 2] + duration[first + trips // 2]) / 2,
        }
        | _day_cuts(pair, slot, trips, slots["local_start"])
    )


def _distinct_devices(devices: pl.Series, opens_cell: np.ndarray, trips: np.ndarray) -> np.ndarray:
    if devices.has_nulls():
        return trips
    visits = np.sort((np.cumsum(opens_cell) - 1) << 32 | devices.to_numpy())
    return np.bincount(visits[run_starts(visits)] >> 32)


def _day_cuts(pair: np.ndarray, slot: np.ndarray, trips: np.ndarray, local_starts: pl.Series) -> dict[str, np.ndarray]:
    day, eighth = local_starts.dt.day().to_numpy()[slot], local_starts.dt.hour().to_numpy()[slot] // 3
    pair_day = np.cumsum(run_starts(pair, day)) - 1
    by_eighth = np.bincount(pair_day * 8 + eighth, trips, (pair_day[-1] + 1) * 8).astype(np.int32).reshape(-1, 8)
    return {
        name: by_eighth[:, start // 3 : end // 3].sum(axis=1, dtype=np.int32)[pair_day]
        for name, (start, end) in zip(CUT_COLUMNS, DAY_CUTS, strict=True)
    }
