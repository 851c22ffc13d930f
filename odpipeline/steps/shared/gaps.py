"""Stores each sensor's days, and warns of days without data and of sensors that fall silent."""

import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Check
from odpipeline.feedback.wording import some_of
from odpipeline.mobility.activity import days_of
from odpipeline.warehouse.tables.mobility import SENSOR_DAYS

EVERY_DAY_HAS_DATA = Check("every_day_has_data", "Every day of the month has rows.", warns=True)
NO_SILENT_SENSORS = Check(
    "no_silent_sensors", "No busy sensor has a day without rows while others have some.", warns=True
)
CHECKS = [EVERY_DAY_HAS_DATA, NO_SILENT_SENSORS]


def record_days(context: StepContext, sensor_days: pl.DataFrame) -> None:
    context.write(SENSOR_DAYS, sensor_days)
    days = days_of(sensor_days)
    blank = days.with_columns(spell=pl.col("has_data").rle_id()).filter(has_data=False)
    spells = blank.group_by("spell", maintain_order=True).agg(first=pl.first("day"), last=pl.last("day"))
    named = [f"{first}" if first == last else f"{first} to {last}" for _, first, last in spells.iter_rows()]
    amount = "next to no" if blank["pace"].sum() else "no"
    gap = f"There is {amount} data for {blank.height} of the month's {days.height} days: {some_of(named, 4)}."
    context.check(EVERY_DAY_HAS_DATA, not named, gap if named else "Every day has rows.")

    silent = sensor_days.filter("silent")
    sensors = some_of(silent["sensor"].unique().sort().to_list())
    stated = f"Busy sensors have no rows on days when others have: {sensors}. Silent sensor-days: {silent.height:,}."
    context.check(NO_SILENT_SENSORS, silent.is_empty(), stated if silent.height else "No sensor went silent.")
    context.note(silent_sensor_days=silent.height, days_without_data=blank["day"].cast(pl.String).to_list())
