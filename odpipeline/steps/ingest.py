"""The steps that read the user's files: sensors, detections (or trips) and routes."""

import polars as pl

from odpipeline.mobility import detections, trips
from odpipeline.mobility.activity import Activity
from odpipeline.parquet import scan_parquet
from odpipeline.progress import Progress, log
from odpipeline.settings.model import Settings
from odpipeline.sources import sensors as sensor_tables
from odpipeline.sources.keyed_tables import read_routes
from odpipeline.steps import accounting, health, raw_rows
from odpipeline.steps.step import Step
from odpipeline.steps.task import Task
from odpipeline.warehouse.sql import parquet_source
from odpipeline.warehouse.tables import mobility as tables

_GROUP = "movement"


def sensors_step(settings: Settings) -> Step:
    return Step(
        "sensors",
        _GROUP,
        "The sensors or stations, from the sensor table or else from the source's own rows.",
        _sensors,
        [tables.SENSORS],
        settings=["timezone", "sensors" if settings.sensors else "source"],
        paths=[settings.sensors.path] if settings.sensors else [],
        reads_raw=settings.sensors is None,
    )


def detections_step(settings: Settings) -> Step:
    is_trips = settings.source.kind == "trips"
    rows = tables.TRIPS if is_trips else tables.DETECTIONS
    return Step(
        "detections",
        _GROUP,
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


def routes_step(settings: Settings) -> list[Step]:
    if settings.routes is None:
        return []
    step = Step(
        "routes",
        _GROUP,
        "Route distances between sensors. A month takes over another's unless the sensors or the network differ.",
        _routes,
        [tables.ROUTES],
        reads=["sensors"],
        settings=["routes"],
        paths=[settings.routes.path or settings.routes.network],
        column_sources={
            "origin": ["sensors.sensor"],
            "destination": ["sensors.sensor"],
            "distance_m": ["sensors.lat", "sensors.lon"] if settings.routes.network else [],
        },
        same_every_month=True,
    )
    return [step]


def _sensors(task: Task) -> None:
    settings = task.settings
    if settings.sensors:
        sensors, unplaced = sensor_tables.read_sensors(task.workspace.root, settings.sensors, settings.timezone)
        if unplaced:
            task.note(unplaced=unplaced)
            log.warning("Left out of the sensors: %s.", accounting.some_of(list(unplaced.values()), 3))
    else:
        sensors = _sensors_in_source(task)
    task.write(tables.SENSORS, sensors)
    task.note(sensors=sensors.height, with_coordinates=sensors["lat"].count())


def _sensors_in_source(task: Task) -> pl.DataFrame:
    source = task.settings.source
    parts = [part for parts in raw_rows.staged_parts(task.workspace, task.month) for part in parts]
    in_window = pl.col("time").is_between(*raw_rows.window(task.settings, task.month), closed="left")
    rows = scan_parquet(parts).filter(in_window)
    if source.kind == "trips":
        sensors = trips.stations_of(rows)
        sensor_tables.refuse_unplaced(sensors, source)
        sensor_tables.refuse_swapped(sensors, task.settings.timezone, source.path)
        if sensors["lat"].count() and (unplaced := sensors.filter(pl.col("lat").is_null())["sensor"].to_list()):
            log.warning("No trip gives coordinates in range for these stations: %s.", accounting.some_of(unplaced))
    else:
        ids = rows.select("sensor").unique().collect(engine="streaming")
        sensors = ids.sort("sensor").with_columns(name="sensor", lat=None, lon=None)
    sensor_tables.refuse_too_many_sensors(sensors.height, source.path)
    return sensors


def _detections(task: Task) -> None:
    month, sensors = task.month, task.upstream["sensors"].read(tables.SENSORS)["sensor"]
    source = parquet_source(part for parts in raw_rows.staged_parts(task.workspace, month) for part in parts)
    activity = Activity(month, sensors)
    kept = 0
    with task.database() as database:
        census = detections.take_census(database, source, month, sensors)
        unknown_ids = detections.ids_safe_to_name(database, source, census)
        dropped = accounting.screen_raw_rows(task, sum(census.unknown.values()), unknown_ids)
        progress = Progress("Ordering detections", census.known)
        window = raw_rows.window(task.settings, month)
        for batch in detections.distinct_detections(database, source, month, window, sensors, census):
            task.write(tables.DETECTIONS, batch)
            inside = batch.select("sensor", "seen_at").filter(batch["in_month"])
            activity.add(inside["sensor"], inside["seen_at"])
            kept += inside.height
            progress.reach(kept)
    _close_books(
        task, kept, dropped | {"randomised_address": census.randomised, "repeated": census.known - kept}, activity
    )


def _trips(task: Task) -> None:
    month, sensors = task.month, task.upstream["sensors"].read(tables.SENSORS)["sensor"]
    files = raw_rows.staged_parts(task.workspace, month)
    source = parquet_source([part for parts in files for part in parts], ", filename = true")
    source = f"(SELECT *, parse_dirpath(filename) AS file FROM {source})"
    activity = Activity(month, sensors)
    with task.database() as database:
        pairs = trips.station_pairs(database, source, month, sensors)
        known_rows = int(pairs.drop_nulls()["rows"].sum())
        dropped = accounting.screen_raw_rows(task, int(pairs["rows"].sum()) - known_rows, trips.unknown_stations(pairs))
        for batch in trips.distinct_trips(database, source, month, pairs):
            task.write(tables.TRIPS, batch)
            for end in ("origin", "destination"):
                activity.add(batch[end], batch["departed_at"])
    kept = task.rows_written(tables.TRIPS)
    _close_books(task, kept, dropped | {"repeated": known_rows - kept}, activity)


def _close_books(task: Task, kept: int, dropped: dict[str, int], activity: Activity) -> None:
    accounting.record(task, task.facts["raw_rows"], kept, dropped)
    sensor_days = activity.sensor_days()
    task.write(tables.SENSOR_DAYS, sensor_days)
    health.check_silence(task, sensor_days)


def _routes(task: Task) -> None:
    # SciPy's graph routines and the OpenStreetMap reader are slow to import, and most runs need neither.
    from odpipeline.mobility.roads import route_distances

    file, root = task.settings.routes, task.workspace.root
    sensors = task.upstream["sensors"].read(tables.SENSORS)
    if file and file.path:
        pairs, unused = read_routes(root, file, sensors["sensor"])
        task.note(rows_unused=unused)
    elif file:
        placed = sensors.drop_nulls()
        if placed.is_empty():
            log.warning("The sensors have no coordinates, so they have no routes.")
            return
        pairs, unsnapped, unreachable = route_distances(root / file.network, placed, file.mode, file.max_snap_m)
        task.note(unreachable_pairs=unreachable, sensors_off_the_network=unsnapped)
        if unsnapped:
            log.warning("Over %g m from any connected street: %s.", file.max_snap_m, accounting.some_of(unsnapped))
        if unreachable:
            log.warning("%s of %s pairs have no route.", f"{unreachable:,}", f"{unreachable + pairs.height:,}")
    task.write(tables.ROUTES, pairs)
    task.note(pairs=pairs.height)
