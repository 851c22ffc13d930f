"""Decides which groups of cells may be published.

Exact counts are published for one tree only: the month, its pairs, and their day periods. A count that cuts across
that tree is rounded. In both, the withheld parts of a published group must together have enough devices.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numba import njit

_ROWS_AT_ONCE = 4096


class Journeys(NamedTuple):
    """Each transition's cell and device, sorted by device."""

    cell: np.ndarray
    device: np.ndarray


class Counts(NamedTuple):
    cells: np.ndarray
    trips: np.ndarray
    devices: np.ndarray
    a_cell: np.ndarray


class Groups(NamedTuple):
    """`rows` has the keys of each group, and its exact cells, trips and devices, and whether it is `shown`."""

    rows: pl.DataFrame
    of_cell: np.ndarray
    keys: tuple[str, ...]
    a_cell: np.ndarray
    """One cell of each group."""

    @property
    def shown(self) -> pl.DataFrame:
        return self.rows.filter("shown")


def rounding_step(min_devices: int) -> int:
    return min_devices if min_devices < 10 else 10 * math.ceil(min_devices / 10)


def rounded(count: pl.Expr, min_devices: int) -> pl.Expr:
    """To the nearest multiple of the step, and never to zero."""
    step = rounding_step(min_devices)
    return ((count.cast(pl.Int64) + step // 2) // step * step).clip(lower_bound=step)


@dataclass(frozen=True)
class Census:
    cells: pl.DataFrame
    """Every cell, with its `trips`, and the columns of small integers by which cells are grouped."""
    journeys: Journeys | None
    """None where the source has no devices, and each trip counts as one."""
    min_devices: int

    @cached_property
    def month(self) -> Groups:
        return self._grouped(np.zeros(self.cells.height, dtype=np.int32), ())

    def split(self, parent: Groups, key: str, *, exact: bool = False) -> Groups:
        """Divides each group by one more column. `exact` says that the counts will be published without rounding.

        Where the withheld parts could be found by subtraction, the smallest other part is withheld with them.
        """
        values = self.cells[key].to_numpy()
        span = int(values.max()) - int(values.min()) + 1
        combined = np.multiply(parent.of_cell, span, dtype=np.int64)
        combined += values
        # A writable copy, since numba would compile its kernels again for a read-only array.
        parts = self._grouped(pa.array(combined).dictionary_encode().indices.to_numpy().copy(), (*parent.keys, key))
        of_part = parent.of_cell[parts.a_cell]
        shown = parts.rows["shown"].to_numpy() & parent.rows["shown"].to_numpy()[of_part]
        exposed = self.exposed(np.where(shown, -1, of_part)[parts.of_cell], parent.rows.height, exact=exact)
        covers = np.flatnonzero(shown & exposed[of_part])
        covers = covers[np.argsort(parts.rows["trips"].to_numpy()[covers], kind="stable")]
        shown[covers[np.unique(of_part[covers], return_index=True)[1]]] = False
        return parts._replace(rows=parts.rows.with_columns(shown=shown))

    def exposed(self, group_of_cell: np.ndarray, groups: int, *, exact: bool = False) -> np.ndarray:
        """The groups that have too few devices, and yet more trips than rounding hides."""
        hidden_below = 1 if exact else rounding_step(self.min_devices)
        counts = self.count(group_of_cell, groups)
        return (counts.devices < self.min_devices) & (counts.trips >= hidden_below)

    def count(self, group_of_cell: np.ndarray, groups: int) -> Counts:
        """Cells of group -1 are left out."""
        group_of_cell = group_of_cell.astype(np.int32, copy=False)
        cells, trips, a_cell = _sizes(group_of_cell, self._trips, groups)
        devices = trips if self.journeys is None else _distinct_devices(group_of_cell, *self.journeys, groups)
        return Counts(cells, trips, devices, a_cell)

    @cached_property
    def _trips(self) -> np.ndarray:
        return self.cells["trips"].to_numpy().astype(np.int32)

    def _grouped(self, of_cell: np.ndarray, keys: tuple[str, ...]) -> Groups:
        cells, trips, devices, a_cell = self.count(of_cell, int(of_cell.max()) + 1)
        columns = {key: self.cells[key].gather(a_cell) for key in keys}
        counts = {"cells": cells, "trips": trips, "devices": devices, "shown": devices >= self.min_devices}
        return Groups(pl.DataFrame(columns | counts), of_cell, keys, a_cell)


@njit(cache=True, nogil=True)
def _sizes(group_of_cell: np.ndarray, trips: np.ndarray, groups: int) -> np.ndarray:
    """Each group's cells, its trips and its last cell."""
    sizes = np.zeros((3, groups), dtype=np.int64)
    for cell in range(len(trips)):
        group = group_of_cell[cell]
        if group >= 0:
            sizes[0, group] += 1
            sizes[1, group] += trips[cell]
            sizes[2, group] = cell
    return sizes


@njit(cache=True, nogil=True)
def _distinct_devices(group_of_cell: np.ndarray, cell: np.ndarray, device: np.ndarray, groups: int) -> np.ndarray:
    counts = np.zeros(groups, dtype=np.int64)
    latest = np.full(groups, -1, dtype=np.int64)
    looked_up = np.empty(_ROWS_AT_ONCE, dtype=np.int32)
    for start in range(0, len(cell), _ROWS_AT_ONCE):
        rows = min(_ROWS_AT_ONCE, len(cell) - start)
        # In a loop of their own these scattered reads overlap, which makes them several times quicker.
        for row in range(rows):
            looked_up[row] = group_of_cell[cell[start + row]]
        for row in range(rows):
            group = looked_up[row]
            if group >= 0 and latest[group] != device[start + row]:
                latest[group] = device[start + row]
                counts[group] += 1
    return counts
