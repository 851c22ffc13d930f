"""The traits by which rules describe cells, cut at round numbers so that no rule repeats one journey's value."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from odpipeline.enrichment.variable import Variable
from odpipeline.reporting.cell_facts import ENDS
from odpipeline.warehouse.tables.mobility import CUT_COLUMNS

Kind = Literal["hour", "weekend", "duration", "distance", "sensor", "position", "trips", "indicator", "number"]

_MINUTES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60, 90, 120)
_METRES = (200, 400, 600, 800, 1000, 1200, 1500, 2000, 2500, 3000, 4000, 5000, 7000, 10_000, 15_000, 20_000, 50_000)
_TRIPS = (1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 50, 75, 100, 150, 200, 300, 500, 1000, 2000, 5000)
_MOST_OTHER_COLUMNS = 24


class Trait(NamedTuple):
    """Bin b holds the values from `edges[b - 1]` to below `edges[b]`. Unknown values lie past the last bin."""

    name: str
    kind: Kind
    edges: np.ndarray

    @property
    def is_part_of_day(self) -> bool:
        return self.name in CUT_COLUMNS[1:]

    @property
    def is_plain(self) -> bool:
        """Compass offsets and trips in parts of the day are harder to read than the rest."""
        return not self.is_part_of_day and not self.name.endswith(("_north_km", "_east_km"))


class Traits(NamedTuple):
    each: list[Trait]
    bins: np.ndarray
    """A row per trait, and a column per cell."""


def traits_of(cells: pl.DataFrame, sensors: int, others: Sequence[Variable]) -> Traits:
    """`others` are the accepted variables that the cells' own columns do not cover."""
    fixed: list[tuple[str, Kind, Sequence[float]]] = [
        ("hour", "hour", range(1, 24)),
        ("weekend", "weekend", [1]),
        ("duration_s", "duration", [60 * minutes for minutes in _MINUTES]),
        ("distance_m", "distance", _METRES),
    ]
    fixed += [(end, "sensor", range(1, sensors)) for end in ENDS]
    fixed += [(name, "trips", _TRIPS) for name in CUT_COLUMNS]
    found = [
        _binned(Trait(name, kind, np.array(edges, dtype=float)), cells[name].to_numpy())
        for name, kind, edges in fixed
        if cells[name].count()
    ]
    for column in cells.select(pl.col("^.*_km$")):
        if column.count():
            found.append(_binned(Trait(column.name, "position", _round_edges(column.to_numpy())), column.to_numpy()))
    columns = [
        (variable, side, position)
        for variable in others
        for side in range(len(variable.ends))
        for position in range(len(variable.features))
    ]
    for variable, side, position in columns[:_MOST_OTHER_COLUMNS]:
        feature, values = variable.features[position], variable.table[variable.units[:, side], position]
        name = variable.ends[side] + feature
        is_indicator = feature in variable.indicators
        trait = Trait(name, "indicator", np.ones(1)) if is_indicator else Trait(name, "number", _round_edges(values))
        found.append(_binned(trait, values))
    return Traits([trait for trait, _ in found], np.stack([bins for _, bins in found]))


def histograms(trait: Trait, bins: np.ndarray, labels: np.ndarray, groups: int) -> np.ndarray:
    """Cells by group and bin, without those whose value is unknown."""
    width = len(trait.edges) + 2
    return np.bincount(labels * width + bins, minlength=groups * width).reshape(groups, width)[:, :-1]


def _binned(trait: Trait, values: np.ndarray) -> tuple[Trait, np.ndarray]:
    if values.dtype.kind == "i":
        return trait, np.searchsorted(trait.edges, np.arange(values.max() + 1), "right").astype(np.uint16)[values]
    bins = np.searchsorted(trait.edges, values, "right").astype(np.uint16)
    bins[np.isnan(values)] = len(trait.edges) + 1
    return trait, bins


def _round_edges(values: np.ndarray) -> np.ndarray:
    """Up to about twenty multiples of 1, 2 or 5 times a power of ten, across the bulk of the values."""
    known = values[~np.isnan(values)]
    low, high = map(float, np.quantile(known[:: len(known) // 100_000 + 1], [0.005, 0.995]))
    least = (high - low or abs(high) or 1) / 20
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    return np.round(np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step, 12)
