"""The steps from detections to the tensor."""

from collections import Counter

from odpipeline.errors import PipelineError
from odpipeline.mobility.moves import detection_transitions
from odpipeline.mobility.tensor import tensor_cells
from odpipeline.mobility.trips import trip_transitions
from odpipeline.parquet import scan_parquet
from odpipeline.progress import Progress
from odpipeline.settings.model import Settings
from odpipeline.steps import accounting, health
from odpipeline.steps.step import Check, Step
from odpipeline.steps.task import Task
from odpipeline.warehouse.sql import parquet_source
from odpipeline.warehouse.tables import mobility as tables

TRIPS_ADD_UP = Check("trips_add_up", "The cells' trips make up the month's transitions.")


def transitions_step(settings: Settings) -> Step:
    if settings.source.kind == "trips":
        sources = {name: [name] for name in tables.TRIPS.schema} | {"duration_s": ["departed_at", "arrived_at"]}
    else:
        sources = {"device": ["device"], "origin": ["sensor"], "destination": ["sensor"]}
        sources |= {name: ["seen_at"] for name in ("departed_at", "arrived_at", "duration_s")}
    return Step(
        "transitions",
        "movement",
        tables.TRANSITIONS.description,
        _transitions,
        [tables.TRANSITIONS, tables.DROPPED, tables.ROW_COUNTS],
        reads=["sensors", "detections"],
        settings=[
            "source.kind",
            "transitions",
            *([] if settings.source.kind == "trips" else ["minutes_past_month_end"]),
        ],
        checks=[accounting.ROWS_ADD_UP, health.USUAL_VOLUME],
        column_sources={name: [f"detections.{source}" for source in names] for name, names in sources.items()},
    )


def _transitions(task: Task) -> None:
    settings, sensors = task.settings, task.upstream["sensors"].read(tables.SENSORS)
    is_trips = settings.source.kind == "trips"
    parts = task.upstream["detections"].paths(tables.TRIPS if is_trips else tables.DETECTIONS)
    progress = Progress("Finding transitions", len(parts))
    dropped: Counter[str] = Counter()
    moves = 0
    for done, part in enumerate(parts, start=1):
        rows = scan_parquet(part).collect()
        if is_trips:
            judged = trip_transitions(rows, settings.max_minutes)
        else:
            judged = detection_transitions(rows, sensors, settings.transitions, settings.max_minutes)
        task.write(tables.TRANSITIONS, judged.transitions)
        moves += judged.moves
        dropped += judged.dropped
        progress.reach(done)
    accounting.refuse_impossible_feed(task, moves, dropped)
    accounting.record(task, moves, task.rows_written(tables.TRANSITIONS), dropped)
    if not task.facts["rows"]:
        causes = ", ".join(f"{rows:,} {reason}" for reason, rows in dropped.items())
        why = f"every move was left out ({causes})" if moves else "no device was seen at two sensors"
        raise PipelineError(f"{task.month.key} is empty: {settings.source.path} gives no transitions, since {why}.")
    health.check_volume(task)


def _od_tensor(task: Task) -> None:
    transitions = task.upstream["transitions"]
    sensors = task.upstream["sensors"].read(tables.SENSORS)["sensor"]
    expected, trips = transitions.facts["rows"], 0
    progress = Progress("Counting cells", expected)
    with task.database() as database:
        source = parquet_source(transitions.paths(tables.TRANSITIONS))
        for cells in tensor_cells(database, source, task.month, sensors, task.settings.tensor.slot_minutes):
            task.write(tables.OD_TENSOR, cells)
            trips += int(cells["trips"].sum())
            progress.reach(trips)
    task.check(TRIPS_ADD_UP, trips == expected, f"{trips:,} trips in cells, and {expected:,} transitions.")
    task.note(cells=task.rows_written(tables.OD_TENSOR), trips=trips)


_CELL_KEY = ["transitions.origin", "transitions.destination", "transitions.departed_at"]

OD_TENSOR_STEP = Step(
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
