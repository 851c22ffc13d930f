"""The step that types a month's raw rows and removes their repeats."""

from odpipeline.engine import raw_rows
from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.feedback.progress import Progress
from odpipeline.mobility import detections, trips
from odpipeline.mobility.activity import Activity
from odpipeline.settings.model import Settings
from odpipeline.steps.shared import accounting, health
from odpipeline.warehouse.sql import parquet_source
from odpipeline.warehouse.tables import mobility as tables


def detections_step(settings: Settings) -> Step:
    is_trips = settings.source.kind == "trips"
    rows = tables.TRIPS if is_trips else tables.DETECTIONS
    return Step(
        "detections",
        "movement",
        f"The month's raw rows, typed and without repeats. {rows.description}",
        _trips if is_trips else _detections,
        [rows, tables.DROPPED, tables.ROW_COUNTS, tables.UNREADABLE_ROWS, tables.SENSOR_DAYS],
        reads=["sensors"],
        settings=[
            "timezone",
            "source",
            "transitions.max_lost_share",
            *([] if is_trips else ["minutes_past_month_end"]),
        ],
        reads_raw=True,
        checks=[accounting.ROWS_ADD_UP, health.NO_SILENT_SENSORS],
        column_sources={name: ["sensors.sensor"] for name in (["origin", "destination"] if is_trips else ["sensor"])},
    )


def _detections(context: StepContext) -> None:
    month, sensors = context.month, context.upstream["sensors"].read(tables.SENSORS)["sensor"]
    source = parquet_source(part for parts in raw_rows.staged_parts(context.workspace, month) for part in parts)
    activity = Activity(month, sensors)
    kept = 0
    with context.database() as database:
        census = detections.take_census(database, source, month, sensors)
        unknown_ids = detections.ids_safe_to_name(database, source, census)
        dropped = accounting.screen_raw_rows(context, sum(census.unknown.values()), unknown_ids)
        progress = Progress("Ordering detections", census.known)
        window = raw_rows.window(context.settings, month)
        for batch in detections.distinct_detections(database, source, month, window, sensors, census):
            context.write(tables.DETECTIONS, batch)
            inside = batch.select("sensor", "seen_at").filter(batch["in_month"])
            activity.add(inside["sensor"], inside["seen_at"])
            kept += inside.height
            progress.reach(kept)
    _close_books(
        context, kept, dropped | {"randomised_address": census.randomised, "repeated": census.known - kept}, activity
    )


def _trips(context: StepContext) -> None:
    month, sensors = context.month, context.upstream["sensors"].read(tables.SENSORS)["sensor"]
    files = raw_rows.staged_parts(context.workspace, month)
    source = parquet_source([part for parts in files for part in parts], ", filename = true")
    source = f"(SELECT *, parse_dirpath(filename) AS file FROM {source})"
    activity = Activity(month, sensors)
    with context.database() as database:
        pairs = trips.station_pairs(database, source, month, sensors)
        known_rows = int(pairs.drop_nulls()["rows"].sum())
        dropped = accounting.screen_raw_rows(
            context, int(pairs["rows"].sum()) - known_rows, trips.unknown_stations(pairs)
        )
        for batch in trips.distinct_trips(database, source, month, pairs):
            context.write(tables.TRIPS, batch)
            for end in ("origin", "destination"):
                activity.add(batch[end], batch["departed_at"])
    kept = context.rows_written(tables.TRIPS)
    _close_books(context, kept, dropped | {"repeated": known_rows - kept}, activity)


def _close_books(context: StepContext, kept: int, dropped: dict[str, int], activity: Activity) -> None:
    accounting.record(context, context.facts["raw_rows"], kept, dropped)
    sensor_days = activity.sensor_days()
    context.write(tables.SENSOR_DAYS, sensor_days)
    health.check_silence(context, sensor_days)
