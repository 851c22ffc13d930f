"""The step that counts transitions into cells."""

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Check, Step
from odpipeline.feedback.progress import Progress
from odpipeline.mobility.tensor import tensor_cells
from odpipeline.settings.model import Settings
from odpipeline.warehouse.sql import parquet_source
from odpipeline.warehouse.tables import mobility as tables

TRIPS_ADD_UP = Check("trips_add_up", "The cells' trips make up the month's transitions.")


def _od_tensor(context: StepContext) -> None:
    transitions = context.upstream["transitions"]
    sensors = context.upstream["sensors"].read(tables.SENSORS)["sensor"]
    expected, trips = transitions.facts["rows"], 0
    progress = Progress("Counting cells", expected)
    with context.database() as database:
        source = parquet_source(transitions.paths(tables.TRANSITIONS))
        for cells in tensor_cells(database, source, context.month, sensors, context.settings.tensor.slot_minutes):
            context.write(tables.OD_TENSOR, cells)
            trips += int(cells["trips"].sum())
            progress.reach(trips)
    context.check(TRIPS_ADD_UP, trips == expected, f"{trips:,} trips in cells, and {expected:,} transitions.")
    context.note(cells=context.rows_written(tables.OD_TENSOR), trips=trips)


_CELL_KEY = ["transitions.origin", "transitions.destination", "transitions.departed_at"]


def od_tensor_step(settings: Settings) -> Step:
    return Step(
        "od_tensor",
        "movement",
        tables.OD_TENSOR.description,
        _od_tensor,
        [tables.OD_TENSOR],
        reads=["sensors", "transitions"],
        settings=["timezone", "tensor.slot_minutes"],
        checks=[TRIPS_ADD_UP],
        column_sources=dict.fromkeys(["cell_id", "trips", *tables.CUT_COLUMNS], _CELL_KEY)
        | {name: [f"transitions.{name}"] for name in ("origin", "destination", "duration_s")}
        | {"slot_start": ["transitions.departed_at"], "devices": ["transitions.device"]},
    )
