"""The cells that a variable describes, and the sensors, pairs and slots that they share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from odpipeline.enrichment.encoding import encode
from odpipeline.enrichment.variable import Absent, Level, Variable
from odpipeline.settings.model import Settings
from odpipeline.sources.sensors import sensor_codes
from odpipeline.spacetime.months import Month

_HOURS_IN_THE_LONGEST_DAY = 25


class Units(NamedTuple):
    """The distinct keys at some level, and each cell's row among them."""

    keys: pl.DataFrame
    of_cell: np.ndarray
    level: Level
    per_day: int = 1


@dataclass(frozen=True)
class Cells:
    rows: pl.DataFrame
    """Rows of the tensor, in its order."""
    sensors: pl.DataFrame
    month: Month
    settings: Settings

    def variable(self, name: str, values: pl.DataFrame, units: Units, encoding: str) -> Variable | Absent:
        limit = self.settings.enrichment.max_missing_share
        made = encode(name, values, units.of_cell, units.level, encoding, limit)
        return made if isinstance(made, Absent) else replace(made, units_per_day=units.per_day)

    def pair_ends(self, *ends: str) -> Units:
        """The sensors in use at these ends, and for each pair its rows among them."""
        codes = np.column_stack([sensor_codes(self.pairs.keys[end], self.sensors["sensor"]).to_numpy() for end in ends])
        used = np.bincount(codes.ravel(), minlength=self.sensors.height) > 0
        return Units(self.sensors.filter(used), (np.cumsum(used, dtype=np.int32) - 1)[codes], "sensor")

    def at_ends(self, *ends: str) -> Units:
        by_pair = self.pair_ends(*ends)
        return by_pair._replace(of_cell=by_pair.of_cell.take(self.pairs.of_cell, axis=0))

    @cached_property
    def pairs(self) -> Units:
        ends = self.rows.select("origin", "destination")
        starts = ends.select(pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))).to_series()
        return Units(ends.filter(starts), np.cumsum(starts.to_numpy()) - 1, "pair")

    @cached_property
    def _slots(self) -> tuple[pl.DataFrame, np.ndarray]:
        slots = self.month.slots(self.settings.tensor.slot_minutes)
        return slots, np.searchsorted(
            slots["slot_start"].dt.epoch().to_numpy(), self.rows["slot_start"].dt.epoch().to_numpy()
        )

    @cached_property
    def local_days(self) -> np.ndarray:
        """Each cell's day of the month, from 0."""
        slots, of_cell = self._slots
        return slots["local_start"].dt.day().to_numpy().astype(np.int64)[of_cell] - 1

    @cached_property
    def clock_slots(self) -> Units:
        """The slots of a day by the clock, as fractional hours."""
        slots, of_cell = self._slots
        minutes = self.settings.tensor.slot_minutes
        local = slots["local_start"].dt
        numbers = (local.hour().cast(pl.Int64) * 60 + local.minute()) // minutes
        return Units(pl.DataFrame({"hour": np.arange(0, 24, minutes / 60)}), numbers.to_numpy()[of_cell], "cell")

    @cached_property
    def days(self) -> Units:
        """Only days that have cells, so that a permutation of days stays among them."""
        slots, _ = self._slots
        used = np.bincount(self.local_days, minlength=31) > 0
        days = slots.group_by(day=pl.col("local_start").dt.date(), maintain_order=True).agg(start=pl.min("slot_start"))
        return Units(days.filter(used[: days.height]), (np.cumsum(used) - 1)[self.local_days], "day")

    @cached_property
    def day_slots(self) -> Units:
        """Every slot of every day, with or without cells, so that whole days can change places."""
        minutes = self.settings.tensor.slot_minutes
        per_day = _HOURS_IN_THE_LONGEST_DAY * 60 // minutes
        step = minutes * 60_000_000
        starts = self.days.keys["start"].dt.epoch().to_numpy()
        times = pl.Series("time", (starts[:, None] + step * np.arange(per_day)).ravel()).cast(
            self.rows["slot_start"].dtype
        )
        into_day = (self.rows["slot_start"].dt.epoch().to_numpy() - starts[self.days.of_cell]) // step
        return Units(times.to_frame(), self.days.of_cell * per_day + np.minimum(into_day, per_day - 1), "day", per_day)
