"""Joins a variable from the user's own table to the cells."""

from datetime import time, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from odpipeline.enrichment.variable import Absent, Variable
from odpipeline.feedback.errors import PipelineError
from odpipeline.mobility.cells import Cells, Units
from odpipeline.settings.inputs import KEY_FIELDS, VariableFile
from odpipeline.sources.keyed_tables import read_variable
from odpipeline.spacetime.clocks import local_times
from odpipeline.warehouse.tables.mobility import ENDS


def user_variable(name: str, root: Path, cells: Cells) -> Variable | Absent:
    file = cells.settings.variables[name]
    table = read_variable(root, file, cells.sensors["sensor"], cells.month.zone)
    encoding = f"from {file.path}, by {file.key}"
    if file.key in ("time", "cell"):
        tolerance = _tolerance(table, file, cells)
        encoding += f", the latest value up to {tolerance / timedelta(minutes=1):g} min before the slot's start"
        units = cells.day_slots if file.key == "time" else _each_cell(cells)
        values = _as_of(units.keys, table, file, tolerance)
        if file.default is not None:
            encoding += ", or an event within the slot"
            within = _events_within(units.keys, table, file, cells)
            values = pl.DataFrame([within[column].fill_null(values[column]) for column in file.values])
    else:
        units = cells.pairs if file.key == "pair" else cells.at_ends(*(ENDS if file.key == "sensor" else [file.key]))
        ours = ENDS if file.key == "pair" else ["sensor"]
        values = units.keys.select(ours).join(
            table, left_on=ours, right_on=KEY_FIELDS[file.key], how="left", maintain_order="left"
        )
    values = _with_default(values.select(pl.selectors.by_name(file.values)), file)
    prefix = f"{file.key}_" if file.key in ENDS else ""
    return cells.variable(name, values.rename(lambda column: prefix + column), units, encoding)


def _each_cell(cells: Cells) -> Units:
    return Units(cells.rows.select(*ENDS, time="slot_start"), np.arange(cells.rows.height), "cell")


def _tolerance(table: pl.DataFrame, file: VariableFile, cells: Cells) -> timedelta:
    """By default a value lasts for the table's usual interval. With a `default`, rows are events instead."""
    if file.tolerance_minutes is not None:
        return timedelta(minutes=file.tolerance_minutes)
    interval = table["time"].unique().sort().diff().median()
    if file.key == "cell" or file.default is not None or not isinstance(interval, timedelta):
        interval = timedelta(0)
    return interval


def _as_of(keys: pl.DataFrame, table: pl.DataFrame, file: VariableFile, tolerance: timedelta) -> pl.DataFrame:
    """Each column takes its own latest value, since instruments report at different intervals."""
    by = ENDS if file.key == "cell" else None
    values = keys.with_row_index("_row").sort("time")
    for name in file.values:
        known = table.select(pl.selectors.by_name(*KEY_FIELDS[file.key], name)).drop_nulls().sort("time")
        values = values.join_asof(known, on="time", by=by, tolerance=tolerance, check_sortedness=False)
    return values.sort("_row")


def _events_within(keys: pl.DataFrame, table: pl.DataFrame, file: VariableFile, cells: Cells) -> pl.DataFrame:
    """For each key, the event that its slot holds. Numbers add up if the default is 0, and otherwise the latest counts.

    In a table of dates without times of day, an event counts in every slot of its day.
    """
    zone, ends = cells.month.zone, ENDS if file.key == "cell" else []
    if (local_times(table["time"], zone).dt.time() == time()).all():
        table, keys = (rows.with_columns(time=local_times(rows["time"], zone).dt.date()) for rows in (table, keys))
    else:
        starts = cells.month.slots(cells.settings.tensor.slot_minutes)["slot_start"]
        table = table.filter(
            pl.col("time")
            .dt.epoch("s")
            .is_between(cells.month.start.timestamp(), cells.month.end.timestamp(), closed="left")
        ).sort("time")
        slot = np.searchsorted(starts.dt.epoch().to_numpy(), table["time"].dt.epoch().to_numpy(), side="right") - 1
        table = table.with_columns(time=starts.gather(slot))
    known = {name: pl.selectors.by_name(name).as_expr().drop_nulls() for name in file.values}
    events = table.group_by(*ends, "time").agg(
        pl.when(values.len() > 0).then(values.sum()).alias(name)
        if file.default == 0 and table[name].dtype.is_numeric()
        else values.last()
        for name, values in known.items()
    )
    return keys.join(events, on=[*ends, "time"], how="left", maintain_order="left")


def _with_default(values: pl.DataFrame, file: VariableFile) -> pl.DataFrame:
    if file.default is None:
        return values
    if isinstance(file.default, str) and any(column.dtype.is_numeric() for column in values):
        raise PipelineError(f"{file.path}: default is the text {file.default!r}, but the values are numbers.")
    as_text = file.default if isinstance(file.default, str) else f"{file.default:g}"
    return pl.DataFrame([column.fill_null(file.default if column.dtype.is_numeric() else as_text) for column in values])
