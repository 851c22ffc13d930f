"""The structural features other than usual days: a day's own cuts, its wavelet coefficients, or the user's."""

from pathlib import Path

import numpy as np
import polars as pl

from odpipeline.clustering.sorting import run_starts
from odpipeline.enrichment.encoding import without_repeats
from odpipeline.enrichment.variable import Absent, Variable
from odpipeline.feedback.errors import PipelineError
from odpipeline.mobility.cells import Cells
from odpipeline.mobility.user_variables import user_variable
from odpipeline.patterns.cuts import EIGHTHS, cuts_of
from odpipeline.patterns.features import STRUCTURE
from odpipeline.warehouse.tables.mobility import CUT_COLUMNS


def day_structure(cells: Cells, trips: np.ndarray) -> Variable:
    """The cuts, or the wavelet coefficients, of each cell's own pair and day. `trips` has a value for each cell."""
    pair_day = (np.cumsum(run_starts(cells.pairs.of_cell, cells.local_days)) - 1).astype(np.int32)
    if cells.settings.tensor.structure == "cuts":
        eighth = (cells.clock_slots.keys["hour"].to_numpy() // 3).astype(np.intp)[cells.clock_slots.of_cell]
        eighths = np.bincount(pair_day * np.intp(EIGHTHS) + eighth, trips, (int(pair_day[-1]) + 1) * EIGHTHS)
        features, table = CUT_COLUMNS, cuts_of(eighths.reshape(-1, EIGHTHS))
        encoding = "the pair's trips over the dyadic cuts of the cell's day"
    else:
        table = _wavelet_coefficients(cells, trips, pair_day)
        features = [f"wavelet_{number:02}" for number in range(table.shape[1])]
        encoding = f"the coarsest {cells.settings.tensor.wavelet} wavelet coefficients of the pair's day"
    return Variable(STRUCTURE, tuple(features), table, pair_day[:, None], "cell", encoding)


def _wavelet_coefficients(cells: Cells, trips: np.ndarray, pair_day: np.ndarray) -> np.ndarray:
    import pywt

    options = cells.settings.tensor
    if options.wavelet not in pywt.wavelist(kind="discrete"):
        raise PipelineError(
            f"tensor.wavelet: {options.wavelet!r} is not a discrete wavelet of PyWavelets, such as 'db2'."
        )
    slots = cells.clock_slots.keys.height
    # The transform is linear, so it is taken once, of each slot's unit series, halving down to three values a day.
    approximation = np.eye(slots)
    levels: list[np.ndarray] = []
    while approximation.shape[1] % 2 == 0:
        approximation, detail = pywt.dwt(approximation, options.wavelet, mode="periodization")
        levels.insert(0, detail)
    basis = np.hstack([approximation, *levels])[:, : options.wavelet_coefficients]
    slot = cells.clock_slots.of_cell
    coefficients = np.column_stack([np.bincount(pair_day, trips * weights[slot]) for weights in basis.T])
    # Days with the same coefficients must be equal rows, whatever order their terms were added in.
    return coefficients.round(9)


def users_structure(names: list[str], cells: Cells, root: Path) -> Variable:
    columns: dict[str, np.ndarray] = {}
    indicators: set[str] = set()
    filled = 0
    for name in names:
        variable = user_variable(name, root, cells)
        if isinstance(variable, Absent):
            raise PipelineError(f"The variable {name} cannot be the structure: {variable.reason}")
        own = {f"{name}.{end}{feature}": feature for end in variable.ends for feature in variable.features}
        columns |= dict(zip(own, variable.values().T, strict=True))
        indicators |= {column for column, feature in own.items() if feature in variable.indicators}
        filled = max(filled, variable.filled)
    distinct, units = without_repeats(pl.DataFrame(columns))
    table, encoding = distinct.to_numpy(order="c"), f"the variables {', '.join(names)}"
    return Variable(
        STRUCTURE,
        tuple(columns),
        table,
        units.astype(np.int32)[:, None],
        "cell",
        encoding,
        frozenset(indicators),
        filled=filled,
    )
