"""The step that counts transitions into cells."""

import math
from pathlib import Path

import polars as pl

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Check, Step
from odpipeline.feedback.errors import PipelineError
from odpipeline.mobility.batches import Bucketed, in_parallel
from odpipeline.mobility.coded import as_enum, read_part
from odpipeline.mobility.tensor import Tensor
from odpipeline.mobility.trips import has_direction
from odpipeline.settings.model import Settings
from odpipeline.steps.shared.regrouping import regrouped
from odpipeline.warehouse.tables import mobility as tables

TRIPS_ADD_UP = Check("trips_add_up", "The cells' trips make up the month's transitions.")


def od_tensor_step(settings: Settings) -> Step:
    if is_counts := settings.source.kind == "counts":
        origin, destination, time, *others = (f"detections.{name}" for name in tables.COUNTS.schema)
        sources = {}
    else:
        origin, destination, time, *others = (
            f"transitions.{name}" for name in ("origin", "destination", "departed_at")
        )
        sources = {"duration_s": ["transitions.duration_s"], "devices": ["transitions.device"]}
    return Step(
        "od_tensor",
        "movement",
        tables.OD_TENSOR.description,
        _od_tensor,
        [tables.OD_TENSOR],
        reads=["sensors", *["detections"] * is_counts, "transitions"],
        settings=["timezone", "tensor.slot_minutes", *["transitions.keep_round_trips"] * is_counts],
        checks=[TRIPS_ADD_UP],
        column_sources={
            name: [origin, destination, time, *others] for name in ("cell_id", "trips", *tables.CUT_COLUMNS)
        }
        | {"origin": [origin], "destination": [destination], "slot_start": [time]}
        | sources,
        revision=2,
    )


def _od_tensor(context: StepContext) -> None:
    settings, transitions = context.settings, context.upstream["transitions"]
    sensors = context.upstream["sensors"].read(tables.SENSORS)["sensor"]
    tensor = Tensor(context.month, as_enum(sensors), settings.tensor.slot_minutes)
    expected = transitions.facts.get("trips", transitions.facts["rows"])
    has_devices = transitions.facts.get("has_devices", settings.source.kind == "detections")
    is_counts, weighted = settings.source.kind == "counts", False
    if is_counts:
        _refuse_coarse_counts(context)
        weighted = context.upstream["detections"].facts["weighted"] or expected >= 2**31

    def keyed(part: Path) -> Bucketed:
        if is_counts:
            rows = read_part(part, tables.COUNTS, sensors).filter(has_direction(settings.transitions))
            rows = rows if weighted else rows.cast({"trips": pl.Int32})
            return tensor.keyed(rows.rename({"period_start": "departed_at"}))
        columns = ["origin", "destination", "departed_at", "duration_s", *["device"] * has_devices]
        return tensor.keyed(read_part(part, tables.TRANSITIONS, sensors, columns))

    parts = context.upstream["detections"].paths(tables.COUNTS) if is_counts else transitions.paths(tables.TRANSITIONS)
    table, trips = tables.weighted(tables.OD_TENSOR) if weighted else tables.OD_TENSOR, 0.0
    for cells in in_parallel(tensor.cells, regrouped(context, in_parallel(keyed, parts))):
        context.write(table, cells.with_row_index("cell_id", offset=context.rows_written(table)))
        trips += float(cells["trips"].to_numpy().sum(dtype=float))
    trips = round(trips, 3) if weighted else int(trips)
    adds_up = math.isclose(trips, expected, rel_tol=1e-10, abs_tol=0.01)
    context.check(TRIPS_ADD_UP, adds_up, f"{trips:,} trips in cells, of {expected:,}.")
    context.note(cells=context.rows_written(table), trips=trips, has_devices=has_devices, weighted=weighted)


def _refuse_coarse_counts(context: StepContext) -> None:
    period, slot = context.upstream["detections"].facts["period_minutes"], context.settings.tensor.slot_minutes
    if period and period > slot:
        length = {60: "an hour", 1440: "a day"}.get(period, f"{period} minutes")
        advice = "Set slot_minutes under [tensor] to match." if period <= 60 else "Counts must be hourly or finer."
        if period == 1440:
            advice += ' If the hour is in a column of its own, map time = ["Date", "Hour"].'
        raise PipelineError(
            f"{context.settings.source.path}: each count covers {length}, which is coarser than the slot of {slot} "
            f"minutes, and a count cannot be split. {advice}"
        )
