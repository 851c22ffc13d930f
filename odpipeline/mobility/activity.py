"""How busy each sensor was on each day, and which days it went silent."""

import numpy as np
import polars as pl

from odpipeline.sources.sensors import sensor_codes
from odpipeline.spacetime.months import QUARTER_HOUR_US, Month

_ROWS_ON_A_USUAL_DAY = 20


class Activity:
    def __init__(self, month: Month, sensors: pl.Series) -> None:
        self._sensors = sensors
        self._start_us = int(month.start.timestamp()) * 1_000_000
        dates = month.quarter_hours(15)["local_start"].dt.date()
        self._days = dates.unique().sort()
        self._day_of_quarter = dates.dt.day().to_numpy().astype(np.int64) - 1
        self._rows = np.zeros(len(sensors) * len(self._days), dtype=np.int64)

    def add(self, sensors: pl.Series, instants: pl.Series) -> None:
        codes = sensor_codes(sensors, self._sensors).to_numpy().astype(np.int64)
        days = self._day_of_quarter[(instants.dt.epoch().to_numpy() - self._start_us) // QUARTER_HOUR_US]
        self._rows += np.bincount(codes * len(self._days) + days, minlength=len(self._rows))

    def sensor_days(self) -> pl.DataFrame:
        rows = pl.col("rows")
        grid = self._sensors.to_frame("sensor").join(
            self._days.to_frame("day"), how="cross", maintain_order="left_right"
        )
        usual = rows.filter(rows > 0).median().over("sensor")
        return (
            grid.with_columns(rows=self._rows)
            .filter(rows.sum().over("sensor") > 0)
            .with_columns(silent=(rows == 0) & (usual >= _ROWS_ON_A_USUAL_DAY))
        )
