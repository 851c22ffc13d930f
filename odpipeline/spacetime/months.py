"""Calendar months in a city's time zone."""

from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import polars as pl

from odpipeline.spacetime import clocks

MONTH_PATTERN = r"^(19|20)\d\d-(0[1-9]|1[0-2])$"
QUARTER_HOUR_US = 900_000_000


@dataclass(frozen=True, order=True)
class Month:
    key: str
    zone: str

    @classmethod
    def containing(cls, instant: datetime, zone: str) -> Month:
        return cls(instant.astimezone(ZoneInfo(zone)).strftime("%Y-%m"), zone)

    @property
    def start(self) -> datetime:
        return datetime.strptime(self.key, "%Y-%m").replace(tzinfo=ZoneInfo(self.zone)).astimezone(UTC)

    @property
    def end(self) -> datetime:
        return self.shifted(1).start

    def shifted(self, months: int) -> Month:
        year, month = divmod(int(self.key[:4]) * 12 + int(self.key[5:]) - 1 + months, 12)
        return Month(f"{year}-{month + 1:02}", self.zone)

    def quarter_hours(self, slot_minutes: int) -> pl.DataFrame:
        """Every quarter hour of the month, with the number, start and local time of its slot.

        Zones and clock changes are whole quarter hours, so this table places any instant without zone arithmetic.
        """
        local = clocks.local_time(pl.col("instant"), self.zone)
        into_slot = pl.duration(minutes=local.dt.minute() % slot_minutes)
        instants = pl.datetime_range(self.start, self.end, "15m", closed="left", time_unit="us", eager=True)
        return (
            instants.to_frame("instant")
            .select(slot_start=pl.col("instant") - into_slot, local_start=local - into_slot)
            .with_columns(slot=pl.col("slot_start").rle_id())
            .with_row_index("quarter")
        )

    def slots(self, slot_minutes: int) -> pl.DataFrame:
        """The month's slots in order. The hour that a clock change repeats gives two slots."""
        return self.quarter_hours(slot_minutes).unique("slot", keep="first", maintain_order=True).drop("quarter")
