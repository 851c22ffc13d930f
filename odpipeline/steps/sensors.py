"""The step that lists the sensors, stations or zones."""

import polars as pl

from odpipeline.engine import raw_rows
from odpipeline.engine.context import StepContext
from odpipeline.engine.step import Step
from odpipeline.feedback.progress import log
from odpipeline.mobility import trips
from odpipeline.settings.model import Settings
from odpipeline.sources import sensors as sensor_tables
from odpipeline.steps.shared import accounting
from odpipeline.warehouse.parquet import scan_parquet
from odpipeline.warehouse.tables import mobility as tables


def sensors_step(settings: Settings) -> Step:
    return Step(
        "sensors",
        "movement",
        "The sensors or stations, from the sensor table or else from the source's own rows.",
        _sensors,
        [tables.SENSORS],
        settings=["timezone", "sensors" if settings.sensors else "source"],
        paths=[settings.sensors.path] if settings.sensors else [],
        reads_raw=settings.sensors is None,
    )


def _sensors(context: StepContext) -> None:
    settings = context.settings
    if settings.sensors:
        sensors, unplaced = sensor_tables.read_sensors(context.workspace.root, settings.sensors, settings.timezone)
        if unplaced:
            context.note(unplaced=unplaced)
            log.warning("Left out of the sensors: %s.", accounting.some_of(list(unplaced.values()), 3))
    else:
        sensors = _sensors_in_source(context)
    context.write(tables.SENSORS, sensors)
    context.note(sensors=sensors.height, with_coordinates=sensors["lat"].count())


def _sensors_in_source(context: StepContext) -> pl.DataFrame:
    source = context.settings.source
    parts = [part for parts in raw_rows.staged_parts(context.workspace, context.month) for part in parts]
    in_window = pl.col("time").is_between(*raw_rows.window(context.settings, context.month), closed="left")
    rows = scan_parquet(parts).filter(in_window)
    if source.kind == "trips":
        sensors = trips.stations_of(rows)
        sensor_tables.refuse_unplaced(sensors, source)
        sensor_tables.refuse_swapped(sensors, context.settings.timezone, source.path)
        if sensors["lat"].count() and (unplaced := sensors.filter(pl.col("lat").is_null())["sensor"].to_list()):
            log.warning("No trip gives coordinates in range for these stations: %s.", accounting.some_of(unplaced))
    else:
        ids = rows.select("sensor").unique().collect(engine="streaming")
        sensors = ids.sort("sensor").with_columns(name="sensor", lat=None, lon=None)
    sensor_tables.refuse_too_many_sensors(sensors.height, source.path)
    return sensors
