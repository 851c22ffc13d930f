"""Finds the sensor, station or zone that each row means."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from odpipeline.mobility.staged import StagedRows
from odpipeline.mobility.zones import Zones
from odpipeline.sources.sensors import on_earth, refuse_too_many_sensors, resolved, sensor_codes
from odpipeline.warehouse.tables.mobility import ENDS

# Codes of rows that have no place. Where both ends of a trip lack one, the lower code is the reason.
UNKNOWN, OUTSIDE, NO_STATION = -1, -2, -3
_REASONS = {UNKNOWN: "unknown_sensor", OUTSIDE: "outside_zones", NO_STATION: "no_station"}


@dataclass
class Tally:
    """The rows left out so far."""

    rows: Counter[str] = field(default_factory=Counter)
    unknown_ids: Counter[str] = field(default_factory=Counter)

    def add(self, other: Tally) -> None:
        self.rows += other.rows
        self.unknown_ids += other.unknown_ids

    def add_unplaced(self, codes: np.ndarray) -> None:
        missing = codes[codes < 0]
        self.rows.update({reason: int(np.count_nonzero(missing == code)) for code, reason in _REASONS.items()})

    def add_unknown(self, ids: pl.Series) -> None:
        self.unknown_ids.update(dict(ids.value_counts().iter_rows()))

    def busiest_unknown(self) -> list[str]:
        return sorted(self.unknown_ids, key=lambda name: (-self.unknown_ids[name], name))


@dataclass(frozen=True)
class Places:
    sensors: pl.Series
    """Sorted. A place's code is its position here."""
    listings: pl.DataFrame
    """The table station_ids. If it is empty, the ids are the sensors' own."""
    zones: Zones | None = None

    def columns_needed(self, staged: StagedRows) -> list[str]:
        """The staged columns that `pairs` reads."""
        names = [f"{end}_name" for end in ENDS if self._ambiguous.height]
        axes = [f"{end}_{axis}" for end in ENDS if self.zones and staged.has(f"{end}_lat") for axis in ("lat", "lon")]
        return [*ENDS, *names, *axes]

    def pairs(self, rows: pl.DataFrame, tally: Tally) -> pl.DataFrame:
        """The rows with a place at both ends, with those as a `pair`: origin * sensors + destination."""
        codes = [self._of_end(rows, end) for end in ENDS]
        worst = np.minimum(*codes)
        paired = rows.drop("^(origin|destination).*$").with_columns(pair=codes[0] * len(self.sensors) + codes[1])
        if worst.min(initial=0) >= 0:
            return paired
        tally.add_unplaced(worst)
        for end, own in zip(ENDS, codes, strict=True):
            tally.add_unknown(rows[end].filter((worst == UNKNOWN) & (own == UNKNOWN)))
        return paired.filter(worst >= 0)

    def of_ids(self, ids: pl.Series) -> np.ndarray:
        """`ids` is an enum."""
        written = ids.dtype.categories  # type: ignore[attr-defined]
        refuse_too_many_sensors(len(written), f"In the source's {ids.name} column")
        known, known_codes = self._by_id
        rows = sensor_codes(resolved(written, known), known).cast(pl.Int32).fill_null(len(known))
        codes = pl.Series(np.append(known_codes, UNKNOWN)[rows.to_numpy()], dtype=pl.Int32)
        return codes[ids.to_physical()].fill_null(NO_STATION).to_numpy()

    def _of_end(self, rows: pl.DataFrame, end: str) -> np.ndarray:
        if self.zones is None or f"{end}_lat" not in rows:
            return self._of_listings(rows, end)
        lat, lon = rows[f"{end}_lat"], rows[f"{end}_lon"]
        codes = self.zones.locate(lat, lon)
        outside = np.flatnonzero(codes < 0)
        codes[outside] = OUTSIDE
        # Without usable coordinates, an id may still give the place.
        others = rows[outside].with_columns(row=outside)
        usable = on_earth(pl.col(lat.name), pl.col(lon.name)).fill_null(False)
        others = others.filter(~usable, pl.col(end).is_not_null() | pl.col(lat.name).is_null())
        codes[others["row"].to_numpy()] = self._of_listings(others, end)
        return codes

    def _of_listings(self, rows: pl.DataFrame, end: str) -> np.ndarray:
        codes = self.of_ids(rows[end])
        if self._ambiguous.height:
            written = rows.select(id=end, name=f"{end}_name").with_row_index("row")
            written = written.filter(np.isin(codes, self._ambiguous["code"])).cast({"id": pl.String, "name": pl.String})
            found = written.join(self._ambiguous, on=["id", "name"], nulls_equal=True)
            codes = codes.copy()
            codes[found["row"].to_numpy()] = found["code"].to_numpy()
        return codes

    @cached_property
    def _coded(self) -> pl.DataFrame:
        if self.listings.is_empty():
            return self.sensors.to_frame("id").with_row_index("code").with_columns(name=pl.lit(None, pl.String))
        missing = pl.when(pl.col("lat").is_null()).then(UNKNOWN).otherwise(OUTSIDE)
        codes = sensor_codes(self.listings["sensor"], self.sensors).cast(pl.Int32)
        return self.listings.select("id", "name", code=pl.coalesce(codes, missing))

    @cached_property
    def _by_id(self) -> tuple[pl.Series, np.ndarray]:
        first = self._coded.unique("id", keep="first", maintain_order=True)
        return first["id"], first["code"].to_numpy().astype(np.int32)

    @cached_property
    def _ambiguous(self) -> pl.DataFrame:
        """The listings of ids that mean more than one place."""
        return self._coded.filter(pl.n_unique("code").over("id") > 1)
