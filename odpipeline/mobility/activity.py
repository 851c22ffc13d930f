"""How busy each sensor was on each day, and on which days it was silent."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from odpipeline.spacetime.months import QUARTER_HOUR_US, Month

BUSY_ROWS_A_DAY = 20
_TRICKLE = 0.01


def days_of(sensor_days: pl.DataFrame) -> pl.DataFrame:
    """Each `day`, its `pace` against the median day, and whether it `has_data`. A few stray rows are no data."""
    rows = pl.col("rows")
    days = sensor_days.group_by("day").agg(pl.sum("rows")).sort("day")
    pace = rows / rows.filter(rows > _TRICKLE * rows.max() / 10).median()
    return days.select("day", pace=pace, has_data=pace > _TRICKLE)


class SensorActivity:
    def __init__(self, month: Month, sensors: pl.Series) -> None:
        self._sensors = sensors
        self._start_us = int(month.start.timestamp()) * 1_000_000
        dates = month.quarter_hours(15)["local_start"].dt.date()
        self._days = dates.unique().sort()
        self._day_of_quarter = dates.dt.day().to_numpy().astype(np.int32) - 1

    def at_sensors(
        self, ends: Sequence[np.ndarray], time_us: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Totals by sensor and day, over the codes of each of the rows' `ends`. Those of several batches add up."""
        days = self._day_of_quarter.take((time_us - self._start_us) // QUARTER_HOUR_US)
        size = len(self._sensors) * len(self._days)
        return np.sum([np.bincount(codes * np.intp(len(self._days)) + days, weights, size) for codes in ends], axis=0)

    def sensor_days(self, totals: np.ndarray) -> pl.DataFrame:
        rows = pl.col("rows")
        grid = self._sensors.to_frame("sensor").join(
            self._days.to_frame("day"), how="cross", maintain_order="left_right"
        )
        usual = rows.filter(rows > 0).median().over("sensor")
        # A new station may see a few trial journeys before it opens.
        has_started = rows.cum_max().over("sensor") >= usual / 4
        is_missed = (usual >= BUSY_ROWS_A_DAY) & (usual * pl.col("pace") >= BUSY_ROWS_A_DAY / 2) & pl.col("has_data")
        seen = grid.with_columns(rows=np.ceil(totals.round(6))).filter(rows.sum().over("sensor") > 0)
        paced = seen.join(days_of(seen), "day", maintain_order="left")
        return paced.select("sensor", "day", "rows", silent=(rows == 0) & has_started & is_missed)
