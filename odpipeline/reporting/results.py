"""Everything that the reports are made from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl


class Study(NamedTuple):
    name: str
    summary: str
    table: pl.DataFrame


class Changes(NamedTuple):
    summary: dict[str, Any]
    families: pl.DataFrame
    flows: pl.DataFrame
    decisions: pl.DataFrame


class Ground(NamedTuple):
    """What the map draws under the flows. Each row of both has lists `lon` and `lat`."""

    zones: pl.DataFrame
    roads: pl.DataFrame


class Method(NamedTuple):
    """The audit trail of the clustering."""

    mask: dict[str, Any]
    decisions: pl.DataFrame
    clusters: pl.DataFrame
    exclusion: pl.DataFrame
    handoff: pl.DataFrame
    discovery: pl.DataFrame
    costs: pl.DataFrame
    studies: list[Study]


@dataclass(frozen=True)
class Results:
    """Every count in it is the whole month's, or has passed disclosure control. A null count is withheld."""

    month: str
    title: str
    timezone: str
    source_kind: str
    is_simulated: bool
    trial: dict[str, Any]
    settings: dict[str, Any]
    own_variables: list[str]
    lossy_stages: list[str]
    """Those that left out a large share of their rows."""
    warnings: list[str]
    """What the other checks on the data found."""
    min_devices: int
    counts_devices: bool
    trips: float
    cells: int
    row_counts: pl.DataFrame
    dropped: pl.DataFrame
    days: pl.DataFrame
    unusual_days: pl.DataFrame
    lasting_changes: pl.DataFrame
    gaps: pl.DataFrame
    hours: pl.DataFrame
    places: pl.DataFrame
    """Those with trips, the busiest first, each under a name of its own."""
    periods: list[str]
    flows: pl.DataFrame
    """A row for each pair and period, with its family, the busiest first."""
    families: pl.DataFrame
    effects: pl.DataFrame
    recurrence: dict[str, dict[str, Any]]
    suppression: dict[str, dict[str, Any]]
    changes: Changes
    ground: Ground
    method: Method

    @property
    def threshold(self) -> str:
        return f"{self.min_devices:,} {'devices' if self.counts_devices else 'trips'}"

    @property
    def too_few(self) -> str:
        """What is said of a count that is known to be under the threshold."""
        return f"under {self.min_devices:,}{' devices' if self.counts_devices else ''}"

    @cached_property
    def has_map(self) -> bool:
        """Whether most places have coordinates."""
        return 2 * self.places["lat"].count() > self.places.height

    @cached_property
    def _names(self) -> dict[str, str]:
        return dict(self.places.select("sensor", "name").iter_rows())

    @property
    def has_firm_families(self) -> bool:
        return self.families.height > 1 and not self.doubt("families")

    def doubt(self, groups: str) -> str:
        """Why not to rely on the families, or the clusters. Empty if they recur."""
        return "" if self.recurrence[groups]["verdict"] == "recur" else self.recurrence[groups]["explanation"]

    @cached_property
    def ordinary_working_days(self) -> pl.DataFrame:
        """Those that are complete, and not unusual."""
        unusual = self.unusual_days.filter(scope="city")
        return self.days.filter(data="complete", kind="working").join(unusual, on="day", how="anti").sort("day")

    def name(self, sensor: str) -> str:
        return self._names.get(sensor, sensor)

    def subject(self, row: dict[str, Any]) -> str:
        """The pair or the place that a row is about."""
        if row.get("origin") is not None:
            return f"{self.name(row['origin'])} → {self.name(row['destination'])}"
        return "All trips" if row["sensor"] is None else self.name(row["sensor"])

    def route(self, row: dict[str, Any]) -> str:
        """A pair, in the middle of a sentence."""
        origin, destination = self.name(row["origin"]), self.name(row["destination"])
        return f"from {origin} back to itself" if origin == destination else f"from {origin} to {destination}"


class MonthSummary(NamedTuple):
    """What the index says of a month."""

    month: str
    trips: float
    days_with_data: int
    trips_per_day: float
    faulty_share: float | None
    families: list[dict[str, Any]]
    recurrence: dict[str, str]
    headlines: list[str]
    notices: list[str]
    has_report: bool
    has_exports: bool
