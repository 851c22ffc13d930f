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


class Journeys(NamedTuple):
    """Each transition's cell and device, sorted by device."""

    cell: np.ndarray
    device: np.ndarray


class Groups(NamedTuple):
    """`rows` has the keys of each group, and its exact cells, trips and devices, and whether it is `shown`."""

    rows: pl.DataFrame
    of_cell: np.ndarray
    keys: tuple[str, ...]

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
        values = self.cells[key].to_numpy().astype(np.int64)
        values -= values.min()
        codes = pa.array(parent.of_cell.astype(np.int64) * (values.max() + 1) + values).dictionary_encode()
        parts = self._grouped(codes.indices.to_numpy(), (*parent.keys, key))
        of_part = np.empty(parts.rows.height, dtype=np.int64)
        of_part[parts.of_cell] = parent.of_cell
        shown = parts.rows["shown"].to_numpy() & parent.rows["shown"].to_numpy()[of_part]
        exposed = self.exposed(np.where(shown[parts.of_cell], -1, parent.of_cell), parent.rows.height, exact=exact)
        covers = np.flatnonzero(shown & exposed[of_part])
        covers = covers[np.argsort(parts.rows["trips"].to_numpy()[covers], kind="stable")]
        shown[covers[np.unique(of_part[covers], return_index=True)[1]]] = False
        return parts._replace(rows=parts.rows.with_columns(shown=shown))

    def exposed(self, group_of_cell: np.ndarray, groups: int, *, exact: bool = False) -> np.ndarray:
        """The groups that have too few devices, and yet more trips than rounding hides."""
        hidden_below = 1 if exact else rounding_step(self.min_devices)
        few = self.devices(group_of_cell, groups) < self.min_devices
        return few & (self._trips(group_of_cell, groups) >= hidden_below)

    def devices(self, group_of_cell: np.ndarray, groups: int) -> np.ndarray:
        """Distinct devices in each group. Cells of group -1 are left out."""
        if self.journeys is None:
            return self._trips(group_of_cell, groups)
        return _distinct_devices(group_of_cell.astype(np.int32)[self.journeys.cell], self.journeys.device, groups)

    def _trips(self, group_of_cell: np.ndarray, groups: int) -> np.ndarray:
        return np.bincount(group_of_cell + 1, self.cells["trips"].to_numpy(), groups + 1)[1:].astype(np.int64)

    def _grouped(self, of_cell: np.ndarray, keys: tuple[str, ...]) -> Groups:
        cells = np.bincount(of_cell)
        a_cell = np.empty(len(cells), dtype=np.int64)
        a_cell[of_cell] = np.arange(len(of_cell))
        devices = self.devices(of_cell, len(cells))
        counts = {"cells": cells, "trips": self._trips(of_cell, len(cells)), "devices": devices}
        columns = {key: self.cells[key].gather(a_cell) for key in keys}
        return Groups(pl.DataFrame(columns | counts | {"shown": devices >= self.min_devices}), of_cell, keys)


@njit(cache=True, nogil=True)
def _distinct_devices(group: np.ndarray, device: np.ndarray, groups: int) -> np.ndarray:
    counts = np.zeros(groups, dtype=np.int64)
    latest = np.full(groups, -1, dtype=np.int64)
    for row in range(len(group)):
        if group[row] >= 0 and latest[group[row]] != device[row]:
            latest[group[row]] = device[row]
            counts[group[row]] += 1
    return counts
