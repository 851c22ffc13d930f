"""Stores a variable with the step that made it, so that later steps use the very same values."""

import numpy as np
import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.result import Result
from odpipeline.enrichment.variable import Variable
from odpipeline.mobility.cells import Cells
from odpipeline.warehouse.tables.enrichment import HDBSCAN_MASK, VARIABLE_COLUMNS, VARIABLE_UNITS, VARIABLE_VALUES
from odpipeline.warehouse.tables.mobility import OD_TENSOR, SENSORS

VARIABLE_TABLES = [VARIABLE_COLUMNS, VARIABLE_VALUES, VARIABLE_UNITS]
_DESCRIBED = ("name", "level", "encoding", "units_per_day", "filled")


def write_variable(context: StepContext, variable: Variable, cell_ids: pl.Series) -> None:
    name = pl.lit(variable.name)
    shared = {
        "variable": variable.name,
        "level": variable.level,
        "encoding": variable.encoding,
        "filled": variable.filled,
    }
    scales = [scale._asdict() | shared for end in range(len(variable.ends)) for scale in variable.scales(end)]
    context.write(VARIABLE_COLUMNS, VARIABLE_COLUMNS.from_rows(scales))
    values = pl.Series("features", variable.table).arr.to_list().to_frame()
    context.write(VARIABLE_VALUES, values.with_row_index("unit").with_columns(variable=name))
    second = variable.units[:, 1] if len(variable.ends) == 2 else None
    units = pl.DataFrame({"cell_id": cell_ids, "unit": variable.units[:, 0], "second_unit": second})
    context.write(VARIABLE_UNITS, units.with_columns(variable=name))
    described = {key: getattr(variable, key) for key in _DESCRIBED}
    context.note(variable=described | {"features": list(variable.features), "indicators": sorted(variable.indicators)})


def read_variable(result: Result) -> Variable:
    """The mask's variable covers every cell, and a candidate's the retained ones."""
    described = result.facts["variable"]
    features = tuple(described["features"])
    units = result.read(VARIABLE_UNITS, "unit", "second_unit")
    return Variable(
        features=features,
        table=result.read(VARIABLE_VALUES)["features"].list.to_array(len(features)).to_numpy(),
        units=np.column_stack([column.to_numpy() for column in units if not column.has_nulls()]),
        indicators=frozenset(described["indicators"]),
        **{key: described[key] for key in _DESCRIBED},
    )


def no_clusters(context: StepContext) -> str | None:
    """Why no cell is retained, in a month whose K is below 2."""
    return context.upstream["hdbscan_mask"].facts.get("no_clusters")


def retained_mask(context: StepContext) -> np.ndarray:
    return context.upstream["hdbscan_mask"].read(HDBSCAN_MASK, "retained")["retained"].to_numpy()


def retained_structure(context: StepContext) -> Variable:
    return read_variable(context.upstream["hdbscan_mask"]).restricted(retained_mask(context))


def read_cells(context: StepContext, *columns: str, among: np.ndarray | None = None) -> Cells:
    rows = context.upstream["od_tensor"].read(OD_TENSOR, "cell_id", "origin", "destination", "slot_start", *columns)
    sensors = context.upstream["sensors"].read(SENSORS)
    return Cells(rows if among is None else rows.filter(among), sensors, context.month, context.settings)
