"""Everything that a month's report is made from."""

from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import polars as pl

from odpipeline.reporting.disclosure import rounding_step

DROP_REASONS = {
    "unreadable": "Unreadable",
    "unknown_sensor": "At a sensor that is not in the sensor table",
    "randomised_address": "From a randomised address",
    "repeated": "Repeats of another row",
    "shared_identifier": "By an identifier that many devices share",
    "impossible_speed": "Impossibly fast",
    "flicker": "Flicker between overlapping sensors",
    "no_direction": "The same place or time at both ends",
    "too_long": "Longer than the time limit",
}


class Study(NamedTuple):
    name: str
    summary: str
    table: pl.DataFrame


class Changes(NamedTuple):
    previous_month: str
    previous_trips: int
    families: pl.DataFrame
    flows: pl.DataFrame
    decisions: pl.DataFrame


@dataclass(frozen=True)
class Results:
    """Counts in `families`, `clusters` and `suppression` are already rounded, and withheld rows are gone."""

    month: str
    timezone: str
    is_simulated: bool
    has_devices: bool
    min_devices: int
    periods: list[str]
    distances: str
    sensors: pl.DataFrame
    row_counts: pl.DataFrame
    dropped: pl.DataFrame
    silent_days: pl.DataFrame
    trips: int
    cells: int
    mask: dict[str, Any]
    decisions: pl.DataFrame
    exclusion: pl.DataFrame
    flows: pl.DataFrame
    families: pl.DataFrame
    clusters: pl.DataFrame
    suppression: dict[str, dict[str, int]]
    changes: Changes | str
    """Or else why there is no comparison."""
    handoff: pl.DataFrame
    discovery: pl.DataFrame
    costs: pl.DataFrame
    studies: list[Study]
    settings: dict[str, Any]

    @property
    def step(self) -> int:
        return rounding_step(self.min_devices)

    @property
    def threshold(self) -> str:
        return f"{self.min_devices:,} {'distinct devices' if self.has_devices else 'trips'}"

    def about(self, rounded_count: int) -> str:
        """The least rounded count stands for everything below it too."""
        is_least = self.step > 1 and rounded_count == self.step
        return f"under {self.step + (self.step + 1) // 2:,}" if is_least else f"{rounded_count:,}"

    def named(self, flows: pl.DataFrame) -> pl.DataFrame:
        names = pl.col("origin", "destination").replace_strict(
            self.sensors["sensor"], self.sensors["name"], return_dtype=pl.String
        )
        return flows.with_columns(names)


def month_name(key: str) -> str:
    return f"{date.fromisoformat(f'{key}-01'):%B %Y}"


def percent(share: float | None) -> str:
    if share is None:
        return "n/a"
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def counted(number: int, singular: str, plural: str = "") -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"
