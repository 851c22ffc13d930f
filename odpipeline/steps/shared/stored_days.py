"""How much a month holds on each local day, which a change in the raw files may not take away."""

import polars as pl

from odpipeline.engine.result import Result
from odpipeline.spacetime.clocks import local_times
from odpipeline.warehouse.tables.mobility import OD_TENSOR, SENSOR_DAYS


def rows_by_day(detections: Result) -> dict[str, float]:
    return _by_day(detections.read(SENSOR_DAYS, "day", "rows"))


def trips_by_day(tensor: Result) -> dict[str, float]:
    """Rows can stay while their trips go, as when an export loses its end times or its device ids."""
    slots = tensor.scan(OD_TENSOR).group_by("slot_start").agg(rows=pl.sum("trips")).collect()
    zone = tensor.manifest.inputs.settings["timezone"]
    return _by_day(slots.with_columns(day=local_times(slots["slot_start"], zone).dt.date()))


def _by_day(rows: pl.DataFrame) -> dict[str, float]:
    days = rows.group_by(pl.col("day").cast(pl.String)).agg(pl.col("rows").cast(pl.Float64).sum().round(6))
    return dict(days.filter(pl.col("rows") > 0).iter_rows())


BY_STEP = {"detections": rows_by_day, "od_tensor": trips_by_day}
