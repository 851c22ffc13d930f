"""The flows of a selection of stored months, days, hours and zones, under the same rules as a month's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from odpipeline.engine.result import Result
from odpipeline.reporting.flows import ALL_DAY, Flows, month_flows, selected_flows
from odpipeline.reporting.travel import Travel
from odpipeline.settings.model import Settings
from odpipeline.spacetime.calendar import calendar_days
from odpipeline.spacetime.clocks import local_time
from odpipeline.spacetime.day_periods import WHOLE_DAY, day_periods, hours_from
from odpipeline.steps.shared import stored_travel as stored
from odpipeline.warehouse.tables.mobility import ENDS, OD_TENSOR, SENSORS, TRANSITIONS

if TYPE_CHECKING:
    from odpipeline.mobility.zones import Zones


@dataclass(frozen=True)
class Selection:
    settings: Settings
    months: Mapping[str, Mapping[str, Result]]
    """Each month's results by step, in order."""
    days: str | None = None
    """A kind of day, or None for all."""
    hours: tuple[int, int] = WHOLE_DAY
    zones: Zones | None = None

    @cached_property
    def places(self) -> pl.DataFrame:
        """The zones, or else the sensors of all the months, each as its latest month describes it."""
        if self.zones:
            return self.zones.table
        return pl.concat(self._sensors.values()).unique("sensor", keep="last").sort("sensor")

    @cached_property
    def periods(self) -> dict[str, list[int]]:
        return day_periods(self.settings.enrichment.day_period_starts, self.hours)

    @cached_property
    def days_with_data(self) -> dict[str, list[date]]:
        """Those of each month that are of the chosen kind."""
        region, chosen = self.settings.region, {}
        for month, results in self.months.items():
            tensor = results["od_tensor"]
            local = local_time(pl.col("slot_start").unique(), stored.month_of(tensor).zone)
            days = calendar_days(tensor.scan(OD_TENSOR).select(local.dt.date().unique()).collect().to_series(), region)
            chosen[month] = (days.filter(kind=self.days) if self.days else days)["day"].to_list()
        return chosen

    @property
    def partial_days(self) -> list[date]:
        months = self.months.items()
        return [
            day for key, results in months for day in stored.partial_days(results) if day in self.days_with_data[key]
        ]

    @property
    def purged(self) -> list[str]:
        """The months that had devices, and can no longer tell them apart."""
        return [
            month
            for month, results in self.months.items()
            if stored.has_devices(results["od_tensor"])
            and not ("transitions" in results and results["transitions"].paths(TRANSITIONS))
        ]

    @property
    def sensors_outside(self) -> list[str]:
        """Those that are in no zone, or have no position. Their trips are left out."""
        outside = (self._sensors[month]["sensor"].filter(place < 0) for month, place in self._place_of_sensor.items())
        return sorted({sensor for sensors in outside for sensor in sensors})

    @property
    def is_all_outside(self) -> bool:
        return all((places < 0).all() for places in self._place_of_sensor.values())

    @property
    def is_whole_month(self) -> bool:
        return len(self.months) == 1 and not (self.days or self.zones) and self._is_whole_day

    def flows(self) -> Flows:
        known = pl.concat(map(self._known_flows, self.purged)) if self.purged else None
        if self.is_whole_month:
            return month_flows(next(self._travel()), self.periods, known)
        return selected_flows(self._travel(), self.periods, self.settings.privacy.min_devices, known)

    @property
    def _is_whole_day(self) -> bool:
        return len(hours_from(*self.hours)) == 24

    @cached_property
    def _sensors(self) -> dict[str, pl.DataFrame]:
        return {month: results["sensors"].read(SENSORS) for month, results in self.months.items()}

    @cached_property
    def _place_of_sensor(self) -> dict[str, np.ndarray]:
        """For each month, each sensor's row in `places`, or -1."""
        return {
            month: (
                self.zones.locate(sensors["lat"].to_numpy(), sensors["lon"].to_numpy())
                if self.zones
                else sensors["sensor"].cast(pl.Enum(self.places["sensor"])).to_physical().to_numpy()
            ).astype(np.int32)
            for month, sensors in self._sensors.items()
        }

    def _travel(self) -> Iterator[Travel]:
        """Each month, with its ends as places. A cell that is not chosen has the origin -1."""
        for month, results in self.months.items():
            travel = stored.read_travel(results, self.settings.privacy.min_devices)
            origin, destination = (pl.lit(pl.Series(self._place_of_sensor[month])).gather(pl.col(end)) for end in ENDS)
            days = [day.day for day in self.days_with_data[month]]
            is_chosen = pl.col("day").is_in(days) & pl.col("hour").is_in(hours_from(*self.hours))
            cells = travel.cells.with_columns(
                origin=pl.when(is_chosen).then(origin).otherwise(-1), destination=destination
            )
            yield replace(travel, places=self.places["sensor"], cells=cells)

    def _known_flows(self, month: str) -> pl.DataFrame:
        """The flows that a month published, if they lie wholly within the selection: they had enough devices."""
        published, min_devices = stored.publication(self.months[month]), self.settings.privacy.min_devices
        if self.days or not published or published.facts["min_devices"] < min_devices:
            return pl.DataFrame(schema={"origin": pl.Int32, "destination": pl.Int32, "period": pl.String})
        whole = [*self.periods, *([ALL_DAY] if self._is_whole_day else [])]
        place = pl.col(ENDS).replace_strict(
            self._sensors[month]["sensor"], pl.Series(self._place_of_sensor[month]), return_dtype=pl.Int32
        )
        return stored.flows_in(published).filter(pl.col("period").is_in(whole)).select(place, "period")
