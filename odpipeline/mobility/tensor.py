"""Counts transitions into non-empty cells. Nothing here is the size of sensors x sensors x slots."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from odpipeline.clustering.sorting import run_starts, sort_order
from odpipeline.mobility.batches import Bucketed, taken, tick_of
from odpipeline.mobility.coded import ends_of, ids_of
from odpipeline.spacetime.months import QUARTER_HOUR_US, Month
from odpipeline.warehouse.tables.mobility import CUT_COLUMNS, DAY_CUTS


@dataclass(frozen=True)
class Tensor:
    month: Month
    sensors: pl.Series
    """Sorted, and an enum, as the ends of the rows are."""
    slot_minutes: int

    def keyed(self, rows: pl.DataFrame) -> Bucketed:
        """Replaces origin, destination and departed_at by a pair and a slot."""
        origin, destination = (rows[end].to_physical().to_numpy() for end in ("origin", "destination"))
        into_month = rows["departed_at"].dt.epoch().to_numpy() - int(self.month.start.timestamp()) * 1_000_000
        keyed = rows.drop("origin", "destination", "departed_at").with_columns(
            pair=pl.Series(origin.astype(np.int32) * len(self.sensors) + destination.astype(np.int32)),
            slot=pl.Series(self._slot_of_quarter.take(into_month // QUARTER_HOUR_US)),
        )
        return Bucketed.by_pair(keyed, len(self.sensors))

    def cells(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The cells of whole pairs, in order. A row is one trip unless it has `trips`, and may have a `device`."""
        pair, slot = rows["pair"].to_numpy(), rows["slot"].to_numpy()
        durations = _sortable(rows["duration_s"]) if "duration_s" in rows else []
        order = sort_order(pair, slot, *durations)
        rows = taken(rows, order)
        pair, slot = rows["pair"].to_numpy(), rows["slot"].to_numpy()
        opens_cell = run_starts(pair, slot)
        first = np.flatnonzero(opens_cell)
        pair, slot = pair.take(first), slot.take(first)
        if "trips" in rows:
            trips = np.add.reduceat((counted := rows["trips"].to_numpy()), first, dtype=counted.dtype)
        else:
            trips = np.diff(first, append=len(order)).astype(np.int32)
        origin, destination = ends_of(pair, len(self.sensors))
        return pl.DataFrame(
            {
                "origin": ids_of(origin, self.sensors),
                "destination": ids_of(destination, self.sensors),
                "slot_start": taken(self._slots["slot_start"], slot),
                "trips": trips,
                "devices": _distinct_devices(rows["device"], opens_cell) if "device" in rows else trips,
                "duration_s": _medians(rows["duration_s"], first) if durations else None,
            }
            | self._day_cuts(pair, slot, trips)
        )

    @cached_property
    def _slots(self) -> pl.DataFrame:
        return self.month.slots(self.slot_minutes)

    @cached_property
    def _slot_of_quarter(self) -> np.ndarray:
        return self.month.quarter_hours(self.slot_minutes)["slot"].to_numpy().astype(np.uint16)

    def _day_cuts(self, pair: np.ndarray, slot: np.ndarray, trips: np.ndarray) -> dict[str, np.ndarray]:
        local = self._slots["local_start"].dt
        day, eighth = local.day().to_numpy().take(slot), (local.hour().to_numpy() // 3).take(slot)
        pair_day = np.cumsum(run_starts(pair, day)) - 1
        by_eighth = np.zeros((8, pair_day[-1] + 1), dtype=trips.dtype)
        np.add.at(by_eighth.ravel(), eighth * np.intp(by_eighth.shape[1]) + pair_day, trips)
        return {
            name: by_eighth[start // 3 : end // 3].sum(axis=0, dtype=trips.dtype).take(pair_day)
            for name, (start, end) in zip(CUT_COLUMNS, DAY_CUTS, strict=True)
        }


def _sortable(seconds: pl.Series) -> list[np.ndarray]:
    """Integer keys that put durations in order, with the missing ones first."""
    microseconds = np.rint(seconds.fill_null(0).to_numpy() * 1e6).astype(np.int64)
    return [microseconds // tick_of(microseconds)]


def _medians(seconds: pl.Series, first: np.ndarray) -> pl.Series:
    """`seconds` is in order within each cell, the missing ones first."""
    last = np.append(first[1:], len(seconds)) - 1
    if seconds.has_nulls():
        first = np.minimum(first + np.add.reduceat(seconds.is_null().to_numpy(), first, dtype=np.int64), last)
    return (taken(seconds, (first + last) // 2) + taken(seconds, (first + last + 1) // 2)) / 2


def _distinct_devices(devices: pl.Series, opens_cell: np.ndarray) -> np.ndarray:
    """Trips with no device could all be by one of the others, so they add no device. A cell has at least one."""
    cell = np.cumsum(opens_cell) - 1
    visits = cell << 32 | devices.fill_null(0).to_numpy()
    visits = np.sort(visits[devices.is_not_null().to_numpy()] if devices.has_nulls() else visits)
    return np.maximum(np.bincount(visits[run_starts(visits)] >> 32, minlength=cell[-1] + 1), 1).astype(np.int32)
