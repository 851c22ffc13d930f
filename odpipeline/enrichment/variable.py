"""A variable over cells, kept at the level where it is defined, and its scaling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

Level = Literal["cell", "pair", "sensor", "day"]
Scaling = Literal["standardised", "indicator", "dropped as constant"]

BOTH_ENDS = ("origin_", "destination_")
# A spread this small beside the values themselves is rounding, which standardising would blow up.
_CONSTANT_BELOW = 1e-10
_ROWS_AT_ONCE = 8192


class Absent(NamedTuple):
    """A candidate that cannot be tested this month."""

    name: str
    reason: str


class ColumnScale(NamedTuple):
    feature: str
    scaling: Scaling
    mean: float
    deviation: float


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

    @property
    def ends(self) -> tuple[str, ...]:
        return BOTH_ENDS if self.units.shape[1] == 2 else ("",)

    def restricted(self, cells: np.ndarray) -> Variable:
        return replace(self, units=self.units[cells])

    def values(self) -> np.ndarray:
        """Unscaled, with a row per cell."""
        return self.table[self.units].reshape(len(self.units), -1)

    def cells_per_unit(self, end: int = 0) -> np.ndarray:
        return np.bincount(self.units[:, end], minlength=len(self.table))

    def scales(self, end: int) -> list[ColumnScale]:
        weights = self.cells_per_unit(end)
        table, weights = self.table[weights > 0], weights[weights > 0]
        mean = np.average(table, axis=0, weights=weights)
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
                scaled[:, column] = (scaled[:, column] - scale.mean) / scale.deviation
        return [scales[position].feature for position in varying], np.ascontiguousarray(scaled)


def assemble(variables: Sequence[Variable]) -> tuple[list[str], np.ndarray]:
    """The names of the columns, and the scaled matrix of these variables side by side."""
    blocks = [
        (*variable.scaled_table(end), variable.units[:, end])
        for variable in variables
        for end in range(len(variable.ends))
    ]
    names = [name for block_names, _, _ in blocks for name in block_names]
    matrix = np.empty((len(variables[0].units), len(names)))
    for start in range(0, len(matrix), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        np.concatenate([table[units[rows]] for _, table, units in blocks], axis=1, out=matrix[rows])
    return names, matrix
