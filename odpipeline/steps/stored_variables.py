"""Stores a variable with the step that made it, so that later steps use the very same values."""

import numpy as np
import polars as pl

from odpipeline.enrichment.variable import Variable
from odpipeline.mobility.cells import Cells
from odpipeline.steps.task import Result, Task
from odpipeline.warehouse.tables.enrichment import HDBSCAN_MASK, VARIABLE_COLUMNS, VARIABLE_UNITS, VARIABLE_VALUES
from odpipeline.warehouse.tables.mobility import OD_TENSOR, SENSORS

VARIABLE_TABLES = [VARIABLE_COLUMNS, VARIABLE_VALUES, VARIABLE_UNITS]
_DESCRIBED = ("name", "level", "encoding", "units_per_day", "filled")


def write_variable(task: Task, variable: Variable, cell_ids: pl.Series) -> None:
    name = pl.lit(variable.name)
    shared = {
        "variable": variable.name,
        "level": variable.level,
        "encoding": variable.encoding,
        "filled": variable.filled,
    }
    scales = [scale._asdict() | shared for end in range(len(variable.ends)) for scale in variable.scales(end)]
    task.write(VARIABLE_COLUMNS, VARIABLE_COLUMNS.from_rows(scales))
    values = pl.Series("features", variable.table).arr.to_list().to_frame()
    task.write(VARIABLE_VALUES, values.with_row_index("unit").with_columns(variable=name))
    second = variable.units[:, 1] if len(variable.ends) == 2 else None
    units = pl.DataFrame({"cell_id": cell_ids, "unit": variable.units[:, 0], "second_unit": second})
    task.write(VARIABLE_UNITS, units.with_columns(variable=name))
    described = {key: getattr(variable, key) for key in _DESCRIBED}
    task.note(variable=described | {"features": list(variable.features), "indicators": sorted(variable.indicators)})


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


def retained_mask(task: Task) -> np.ndarray:
    return task.upstream["hdbscan_mask"].read(HDBSCAN_MASK, "retained")["retained"].to_numpy()


def retained_structure(task: Task) -> Variable:
    return read_variable(task.upstream["hdbscan_mask"]).restricted(retained_mask(task))


def read_cells(task: Task, *columns: str, among: np.ndarray | None = None) -> Cells:
    rows = task.upstream["od_tensor"].read(OD_TENSOR, "cell_id", "origin", "destination", "slot_start", *columns)
    sensors = task.upstream["sensors"].read(SENSORS)
    return Cells(rows if among is None else rows.filter(among), sensors, task.month, task.settings)
