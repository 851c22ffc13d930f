"""Small months made by hand, for the tests of disclosure."""

import numpy as np
import polars as pl

from odpipeline.reporting.flows import month_flows
from odpipeline.reporting.travel import Journeys, Travel
from odpipeline.spacetime.day_periods import day_periods
from odpipeline.warehouse.tables.mobility import ENDS

PERIODS = day_periods([6, 12, 21])
_CELL = [*ENDS, "day", "hour"]
_TYPES = {"origin": pl.Int32, "destination": pl.Int32, "day": pl.Int8, "hour": pl.Int8}


def _places(cells):
    return pl.Series([f"{number:03}" for number in range(max(cells[end].max() for end in ENDS) + 1)])


def of_counts(rows, min_devices=16):
    """From (origin, destination, hour, trips) on the first day, with no devices."""
    cells = pl.DataFrame(rows, schema=[*ENDS, "hour", "trips"], orient="row").filter(pl.col("trips") > 0)
    cells = cells.with_columns(day=1, devices=pl.col("trips").ceil()).cast(_TYPES).sort(_CELL)
    return Travel(_places(cells), cells, min_devices)


def of_journeys(rows, min_devices=16, *, purged=False):
    """From (origin, destination, day, hour, devices), with one trip for each mention of a device."""
    trips = pl.DataFrame(
        [(*cell, device) for *cell, devices in rows for device in devices], schema=[*_CELL, "device"], orient="row"
    ).cast(_TYPES)
    cells = trips.group_by(_CELL).agg(trips=pl.len(), devices=pl.n_unique("device")).sort(_CELL)
    placed = trips.join(cells.with_row_index("cell"), on=_CELL).sort("device")
    journeys = Journeys(*(placed[name].to_numpy().astype(np.int32) for name in ("cell", "device")))
    return Travel(_places(cells), cells, min_devices, has_devices=True, journeys=None if purged else journeys)


def as_dict(flows):
    """Published trips by (origin, destination, period)."""
    return {tuple(key): trips for *key, trips in flows.published.select(*ENDS, "period", "trips").rows()}


def published(travel):
    return as_dict(month_flows(travel, PERIODS))
