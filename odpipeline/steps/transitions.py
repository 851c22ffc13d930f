"""The step that turns detections or trips into transitions."""

from collections import Counter

from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import Progress
from odpipeline.mobility.moves import detection_transitions
from odpipeline.mobility.trips import trip_transitions
from odpipeline.settings.model import Settings
from odpipeline.steps.shared import accounting, health
from odpipeline.warehouse.parquet import scan_parquet
from odpipeline.warehouse.tables import mobility as tables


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


def _transitions(context: StepContext) -> None:
    settings, sensors = context.settings, context.upstream["sensors"].read(tables.SENSORS)
    is_trips = settings.source.kind == "trips"
    parts = context.upstream["detections"].paths(tables.TRIPS if is_trips else tables.DETECTIONS)
    progress = Progress("CheckResult transitions", len(parts))
    dropped: Counter[str] = Counter()
    moves = 0
    for done, part in enumerate(parts, start=1):
        rows = scan_parquet(part).collect()
        if is_trips:
            judged = trip_transitions(rows, settings.max_minutes)
        else:
            judged = detection_transitions(rows, sensors, settings.transitions, settings.max_minutes)
        context.write(tables.TRANSITIONS, judged.transitions)
        moves += judged.moves
        dropped += judged.dropped
        progress.reach(done)
    accounting.refuse_impossible_feed(context, moves, dropped)
    accounting.record(context, moves, context.rows_written(tables.TRANSITIONS), dropped)
    if not context.facts["rows"]:
        causes = ", ".join(f"{rows:,} {reason}" for reason, rows in dropped.items())
        why = f"every move was left out ({causes})" if moves else "no device was seen at two sensors"
        raise PipelineError(f"{context.month.key} is empty: {settings.source.path} gives no transitions, since {why}.")
    health.check_volume(context)
