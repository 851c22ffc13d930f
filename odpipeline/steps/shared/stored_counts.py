"""Reads a month's tensor as the counts that the patterns are found in."""

from datetime import date
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.spacetime.calendar import calendar_days
from odpipeline.warehouse.tables.mobility import OD_TENSOR, SENSOR_DAYS, SENSORS

if TYPE_CHECKING:
    from odpipeline.patterns.counts import Counts

COUNTS_READS = ("sensors", "od_tensor")
COUNTS_SETTINGS = ("timezone", "tensor.slot_minutes", "calendar")
COUNTS_COLUMNS = tuple(f"od_tensor.{name}" for name in ("origin", "destination", "slot_start", "trips"))


class Slots(NamedTuple):
    starts: pl.Series
    hour: np.ndarray
    """Each slot's column in the counts."""
    of_cell: np.ndarray


def read_counts(context: StepContext) -> tuple[Counts, Slots]:
    from odpipeline.patterns.counts import Counts, hours_since

    settings, sensors = context.settings, context.upstream["sensors"].read(SENSORS)["sensor"]
    slots = context.month.slots(settings.tensor.slot_minutes)
    first_day = date.fromisoformat(f"{context.month.key}-01")
    days = pl.date_range(first_day, slots["local_start"].dt.date()[-1], eager=True)
    calendar = calendar_days(days, settings.region)
    origin, destination, slot, trips = (
        context.upstream["od_tensor"]
        .scan(OD_TENSOR)
        .select(
            pl.col("origin", "destination").cast(pl.Enum(sensors)).to_physical(),
            (pl.col("slot_start") - context.month.start).dt.total_minutes().cast(pl.Int32) // 15,
            "trips",
        )
        .collect(engine="streaming")
    )
    of_cell = context.month.quarter_hours(settings.tensor.slot_minutes)["slot"].to_numpy()[slot.to_numpy()]
    hour = hours_since(first_day, slots["local_start"]).astype(np.int32)
    cells = origin.to_numpy(), destination.to_numpy(), hour[of_cell], trips.to_numpy()
    return Counts.of_cells(sensors, *cells, calendar, settings.timezone), Slots(slots["slot_start"], hour, of_cell)


def heard_from(context: StepContext, counts: Counts) -> np.ndarray | None:
    """By sensor and day, whether it sent at least a fifth of its usual detections. Only detections can tell."""
    if context.settings.source.kind != "detections":
        return None
    rows = pl.col("rows")
    days = (
        context.upstream["detections"]
        .read(SENSOR_DAYS)
        .filter(rows > 0)
        .filter(rows >= rows.median().over("sensor") / 5)
    )
    heard = np.zeros((len(counts.sensors), counts.days), bool)
    sensor = days["sensor"].cast(pl.Enum(counts.sensors), strict=False).to_physical()
    days = days.with_columns(sensor).drop_nulls("sensor")
    heard[days["sensor"].to_numpy(), days["day"].dt.day().to_numpy() - 1] = True
    return heard
