"""Warnings about a month that looks unlike the ones before it."""

import statistics

import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Check
from odpipeline.steps.shared.accounting import some_of
from odpipeline.warehouse.tables.mobility import SENSOR_DAYS

NO_SILENT_SENSORS = Check(
    "no_silent_sensors", "No busy sensor has a day without rows, or has stopped since last month.", warns=True
)
USUAL_VOLUME = Check("usual_volume", "Transitions are within a factor of two of earlier months' median.", warns=True)
USUAL_EXCLUDED_SHARE = Check(
    "usual_excluded_share", "The excluded share of cells is within 15 points of earlier months' median.", warns=True
)
_MONTHS_COMPARED = 6


def check_silence(context: StepContext, sensor_days: pl.DataFrame) -> None:
    silent = sensor_days.filter("silent")
    store = context.workspace.store(context.month.shifted(-1))
    last_month = store.published().get("detections")
    stopped: list[str] = []
    if last_month and store.is_whole(last_month):
        stopped = sorted(set(store.scan(last_month, SENSOR_DAYS).collect()["sensor"]) - set(sensor_days["sensor"]))
    faults = []
    blank_days = sensor_days.group_by("day").agg(pl.sum("rows")).filter(rows=0)["day"].sort()
    if blank_days.len():
        faults.append(f"No sensor has rows on {some_of(blank_days.cast(pl.String).to_list(), 3)}.")
    if (on_other_days := silent.filter(~pl.col("day").is_in(blank_days.implode()))).height:
        sensors = some_of(on_other_days["sensor"].unique().sort().to_list())
        faults.append(f"{on_other_days.height:,} sensor-days are silent, at {sensors}.")
    if stopped:
        faults.append(f"Sensors that had rows last month have none: {some_of(stopped)}.")
    context.note(silent_sensor_days=silent.height)
    context.check(NO_SILENT_SENSORS, not faults, " ".join(faults) or "No sensor went silent.")


def check_volume(context: StepContext) -> None:
    rows, usual = context.facts["rows"], _usual(context, "rows")
    compared = "There is no earlier month." if usual is None else f"Earlier months had about {usual:,.0f}."
    context.check(USUAL_VOLUME, usual is None or usual / 2 <= rows <= usual * 2, f"{rows:,} transitions. {compared}")


def check_excluded_share(context: StepContext) -> None:
    share, usual = context.facts["excluded_share_of_cells"], _usual(context, "excluded_share_of_cells")
    compared = "There is no earlier month." if usual is None else f"Earlier months excluded about {usual:.0%}."
    passed = usual is None or abs(share - usual) <= 0.15
    context.check(USUAL_EXCLUDED_SHARE, passed, f"{share:.0%} of cells are excluded. {compared}")


def _usual(context: StepContext, fact: str) -> float | None:
    earlier = [month for month in context.workspace.stored_months() if month < context.month][-_MONTHS_COMPARED:]
    manifests = [context.workspace.store(month).manifest(context.step.name) for month in earlier]
    values = [manifest.facts[fact] for manifest in manifests if manifest]
    return statistics.median(values) if values else None
