"""A variable over cells, kept at the level where it is defined, and its scaling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from odpipeline.clustering.joined_rows import JoinedRows

Level = Literal["cell", "pair", "sensor", "day"]
Scaling = Literal["standardised", "indicator", "dropped as constant"]

BOTH_ENDS = ("origin_", "destination_")
# A spread this small beside the values themselves is rounding, which standardising would blow up.
_CONSTANT_BELOW = 1e-10
_BITS_KEPT = 20
# Rounding turns at this irrational fraction, where counts, decimals, halves and thirds never fall.
_TURNING_POINT = (math.sqrt(5) - 1) / 2


class Absent(NamedTuple):
    """A candidate that cannot be tested this month."""

    name: str
    reason: str


class ColumnScale(NamedTuple):
    feature: str
    scaling: Scaling
    mean: float
    deviation: float


def standardised(values: np.ndarray, mean: float, deviation: float) -> np.ndarray:
    """(values - mean) / deviation to about six decimals, computed so that rounding error decides nothing later.

    Clustering meets many ties, and the last bit of a float would break them one way or the other. So the values and the
    mean are rounded to a power of two near a millionth of the deviation, and the factor to 20 bits. That removes noise
    in the last bits, and the rest of the arithmetic is exact: counts that are equally far apart stay exactly so.
    """
    step = 2.0 ** (int(_rounded(math.log2(deviation))) - _BITS_KEPT)
    factor = _rounded(step / deviation * 4.0**_BITS_KEPT) / 4.0**_BITS_KEPT
    return (_rounded(values / step) - _rounded(mean / step)) * factor


def _rounded(values: np.ndarray | float) -> np.ndarray:
    return np.floor(values + (1 - _TURNING_POINT))


@dataclass(frozen=True)
class Variable:
    """Cell i has the values `table[units[i, 0]]`, followed by `table[units[i, 1]]` if it describes both ends."""

    name: str
    features: tuple[str, ...]
    table: np.ndarray
    units: np.ndarray
    level: Level
    encoding: str
    indicators: frozenset[str] = frozenset()
    """The features that are 0 or 1, and stay so."""
    units_per_day: int = 1
    """At the day level, the table has this many consecutive rows for each day."""
    filled: int = 0
    """Cells whose missing value was filled in."""
    was_filled: np.ndarray | None = None
    """True for each unit whose value was filled in; None if there is none. It is not stored."""

    @property
    def ends(self) -> tuple[str, ...]:
        return BOTH_ENDS if self.units.shape[1] == 2 else ("",)

    def restricted(self, cells: np.ndarray) -> Variable:
        return replace(self, units=self.units[cells])

    def values(self) -> np.ndarray:
        """Unscaled, with a row per cell."""
        return self.table[self.units].reshape(len(self.units), -1)

    def cells_per_unit(self, end: int = 0) -> np.ndarray:
        return self._cells_per_unit[end]

    @cached_property
    def _cells_per_unit(self) -> list[np.ndarray]:
        return [np.bincount(units, minlength=len(self.table)) for units in self.units.T]

    def scales(self, end: int) -> list[ColumnScale]:
        return self._scales[end]

    @cached_property
    def _scales(self) -> list[list[ColumnScale]]:
        return [self._measure_scales(end) for end in range(len(self.ends))]

    def _measure_scales(self, end: int) -> list[ColumnScale]:
        weights = self.cells_per_unit(end)
        table, weights = self.table[weights > 0], weights[weights > 0]
        mean = table[0] + np.average(table - table[0], axis=0, weights=weights)
        deviation = np.sqrt(np.average((table - mean) ** 2, axis=0, weights=weights))
        constant = deviation <= _CONSTANT_BELOW * np.abs(table).max(axis=0)
        return [
            ColumnScale(
                self.ends[end] + feature,
                "dropped as constant" if is_constant else "indicator" if feature in self.indicators else "standardised",
                float(centre),
                float(spread),
            )
            for feature, is_constant, centre, spread in zip(self.features, constant, mean, deviation, strict=True)
        ]

    def scaled_table(self, end: int = 0) -> tuple[list[str], np.ndarray]:
        """The names and per-unit values of the columns that vary."""
        scales = self.scales(end)
        varying = [position for position, scale in enumerate(scales) if scale.scaling != "dropped as constant"]
        scaled = self.table[:, varying]
        for column, scale in enumerate(scales[position] for position in varying):
            if scale.scaling == "standardised":
                scaled[:, column] = standardised(scaled[:, column], scale.mean, scale.deviation)
        return [scales[position].feature for position in varying], np.ascontiguousarray(scaled)


def assemble(variables: Sequence[Variable]) -> tuple[list[str], JoinedRows]:
    """The names of the columns, and the scaled rows of these variables side by side."""
    blocks = [
        (*variable.scaled_table(end), variable.units[:, end])
        for variable in variables
        for end in range(len(variable.ends))
    ]
    return [name for names, _, _ in blocks for name in names], JoinedRows([block[1:] for block in blocks])
