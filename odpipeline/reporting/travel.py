"""A month's cells with the devices behind them, for counting the trips and devices of any group of cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from odpipeline.clustering.runtime import compiled, read_only
from odpipeline.clustering.sorting import run_starts, sort_order
from odpipeline.mobility.batches import in_parallel
from odpipeline.spacetime.months import QUARTER_HOUR_US, Month
from odpipeline.warehouse.tables.mobility import ENDS

_ROWS_AT_ONCE = 4096


class Journeys(NamedTuple):
    """Each transition's cell and device, sorted by device."""

    cell: np.ndarray
    device: np.ndarray


class Groups(NamedTuple):
    rows: pl.DataFrame
    """Each group's keys, its exact `cells` and `trips`, and whether it has `enough` devices to be published."""
    of_cell: np.ndarray
    """Each cell's row, or -1."""


@dataclass(frozen=True)
class Travel:
    places: pl.Series
    """The ids that origins and destinations are positions in."""
    cells: pl.DataFrame
    """Each cell's `origin`, `destination`, `day` of the month, local `hour`, `trips` and `devices`."""
    min_devices: int
    has_devices: bool = False
    """Without devices, each trip counts as one."""
    journeys: Journeys | None = None
    """A purge removes these. A group is then only known to have as many devices as its busiest cell."""

    @cached_property
    def pairs(self) -> Groups:
        return self.grouped(*ENDS)

    def grouped(self, *columns: str, **others: np.ndarray) -> Groups:
        """Groups the cells by columns of their own, and by other small integers. A negative key leaves a cell out."""
        keys = {name: self.cells[name].to_numpy() for name in columns} | others
        combined = np.zeros(self.cells.height, dtype=np.int64)
        for values in keys.values():
            _append_key(combined, read_only(values.astype(np.int32, copy=False)))
        encoded = pa.array(combined, mask=combined < 0 if combined.min() < 0 else None).dictionary_encode()
        of_cell = (encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices).to_numpy()
        counts = self.count(of_cell, len(encoded.dictionary))
        a_cell = counts["a_cell"].to_numpy()
        rows = counts.select(*(pl.Series(name, values[a_cell]) for name, values in keys.items()), pl.exclude("a_cell"))
        return Groups(rows.drop("devices"), of_cell)

    def count(self, of_cell: np.ndarray, groups: int, *, all_devices: bool = False) -> pl.DataFrame:
        """Counts groups of cells, leaving out those of group -1. It stops at the threshold, unless `all_devices`."""
        of_cell = read_only(of_cell.astype(np.int32, copy=False))
        cells, trips, devices, a_cell = _sizes(of_cell, *self._amounts, groups)
        if not self.has_devices:
            devices = np.where(cells > 0, np.maximum(trips, 1), 0).astype(np.int64)
        elif self.journeys:
            wanted = trips if all_devices else np.where(trips >= self.min_devices, self.min_devices, 0)
            wanted = np.where(devices < wanted, wanted, 0).astype(np.int64)
            devices = np.maximum(devices, _distinct_devices(of_cell, *self.journeys, wanted))
        exact = pl.Series(trips).cast(pl.Int64 if self.cells["trips"].dtype.is_integer() else pl.Float64)
        enough = devices >= self.min_devices
        return pl.DataFrame({"cells": cells, "trips": exact, "devices": devices, "enough": enough, "a_cell": a_cell})

    def has_enough(self, chosen: np.ndarray) -> bool:
        """Whether the chosen cells together have enough devices."""
        return bool(self.count(np.where(chosen, 0, -1), 1)["enough"][0])

    @cached_property
    def _amounts(self) -> tuple[np.ndarray, np.ndarray]:
        return self.cells["trips"].to_numpy().astype(np.float64), self.cells["devices"].to_numpy().astype(np.int32)


def place_numbers(places: pl.Series) -> pl.Expr:
    """Turns both ends from ids into positions among the places."""
    return pl.col(ENDS).cast(pl.Enum(places)).to_physical().cast(pl.Int32)


def place_ids(places: pl.Series) -> list[pl.Expr]:
    """Turns both ends from positions back into ids."""
    return [pl.lit(places).gather(pl.col(end)).alias(end) for end in ENDS]


def cells_of(tensor: pl.LazyFrame, places: pl.Series, month: Month) -> pl.DataFrame:
    local = month.quarter_hours(15)["local_start"].dt
    return tensor.select(
        place_numbers(places),
        "trips",
        "devices",
        quarter=(quarter := _quarter_hour("slot_start", month)),
        day=pl.lit(local.day()).gather(quarter),
        hour=pl.lit(local.hour()).gather(quarter),
    ).collect(engine="streaming")


def journeys_of(transitions: Sequence[Path], cells: pl.DataFrame, places: pl.Series, month: Month) -> Journeys:
    """From the files of `transitions`. Trips that name no device count as one device, which can only withhold more."""
    origin, destination, quarter = (cells[name].cast(pl.Int32).to_numpy(writable=True) for name in (*ENDS, "quarter"))
    first_of_pair = np.append(np.flatnonzero(run_starts(origin, destination)), cells.height)
    first_of_origin = np.searchsorted(origin[first_of_pair[:-1]], np.arange(len(places) + 1))
    destinations = destination[first_of_pair[:-1]]
    ids = places.to_arrow(compat_level=pl.CompatLevel.oldest())

    def placed(path: Path) -> tuple[np.ndarray, np.ndarray]:
        # Ids are read as dictionaries, which is several times quicker than looking up each row's.
        with pq.ParquetFile(path, read_dictionary=ENDS) as file:
            rows = file.read(["device", *ENDS, "departed_at"], use_threads=False)
        ends = (rows[end].combine_chunks() for end in ENDS)
        start, end = (pc.index_in(one.dictionary, ids).to_numpy().take(one.indices) for one in ends)
        departed = pl.DataFrame(rows.select(["departed_at"])).select(_quarter_hour("departed_at", month)).to_series()
        # Cells are sorted by origin, destination and time, so two searches find a trip's.
        pair = _last_up_to(end, start, first_of_origin, destinations)
        cell = _last_up_to(departed.cast(pl.Int32).to_numpy(writable=True), pair.view(np.int32), first_of_pair, quarter)
        return cell, pl.Series(rows["device"]).fill_null(-1).cast(pl.Int32).to_numpy()

    cell, device = map(np.concatenate, zip(*in_parallel(placed, transitions), strict=True))
    order = np.s_[:] if (device[1:] >= device[:-1]).all() else sort_order(device)
    return Journeys(cell[order], device[order])


def _quarter_hour(column: str, month: Month) -> pl.Expr:
    """An instant's quarter hour of the month, from 0."""
    return ((pl.col(column) - month.start).dt.total_microseconds() // QUARTER_HOUR_US).clip(0).cast(pl.Int16)


@compiled
def _last_up_to(wanted: np.ndarray, part: np.ndarray, firsts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the position of the last value up to the one wanted, within its part of the values.

    Each part is sorted. Many rows are searched in step, so that their scattered reads overlap.
    """
    found, left = np.empty(len(wanted), dtype=np.uint32), np.empty(_ROWS_AT_ONCE, dtype=np.uint32)
    for start in range(0, len(wanted), _ROWS_AT_ONCE):
        at, sought, own = (
            found[start : start + _ROWS_AT_ONCE],
            wanted[start : start + _ROWS_AT_ONCE],
            part[start : start + _ROWS_AT_ONCE],
        )
        for row in range(len(at)):
            at[row], left[row] = firsts[own[row]], firsts[own[row] + 1] - firsts[own[row]]
        for _ in range(int(np.log2(left[: len(at)].max())) + 1):
            for row in range(len(at)):
                half = left[row] >> np.uint32(1)
                at[row] += half * np.uint32(values[at[row] + half] <= sought[row])
                left[row] -= half
    return found


@compiled
def _append_key(combined: np.ndarray, key: np.ndarray) -> None:
    """Makes each number stand for one more key as well. A negative key makes it negative for good."""
    span = max(key.max(), 0) + 1
    for cell in range(len(key)):
        combined[cell] = -1 if min(combined[cell], key[cell]) < 0 else combined[cell] * span + key[cell]


@compiled
def _sizes(
    of_cell: np.ndarray, trips: np.ndarray, devices: np.ndarray, groups: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each group's cells, its trips, the most devices in one of its cells, and its last cell."""
    cells, most, last = np.zeros(groups, np.int64), np.zeros(groups, np.int64), np.zeros(groups, np.int64)
    sums = np.zeros(groups)
    for cell, group in enumerate(of_cell):
        if group >= 0:
            cells[group] += 1
            sums[group] += trips[cell]
            most[group] = max(most[group], devices[cell])
            last[group] = cell
    return cells, sums, most, last


@compiled
def _distinct_devices(of_cell: np.ndarray, cell: np.ndarray, device: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Counts each group's devices, and stops once every group has as many as wanted."""
    counts = np.zeros(len(wanted), dtype=np.int64)
    latest = np.full(len(wanted), -2, dtype=np.int32)
    looked_up = np.empty(_ROWS_AT_ONCE, dtype=np.int32)
    short = np.count_nonzero(wanted)
    for start in range(0, len(cell), _ROWS_AT_ONCE):
        if not short:
            break
        rows = min(_ROWS_AT_ONCE, len(cell) - start)
        # In a loop of their own these scattered reads overlap, which makes them several times quicker.
        for row in range(rows):
            looked_up[row] = of_cell[cell[start + row]]
        for row in range(rows):
            group = looked_up[row]
            if group >= 0 and latest[group] != device[start + row]:
                latest[group] = device[start + row]
                counts[group] += 1
                short -= counts[group] == wanted[group]
    return counts
