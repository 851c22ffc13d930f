"""The step that lists the month's sensors, stations or zones."""

from contextlib import suppress

import polars as pl
import shapely

from odpipeline.engine import raw_rows
from odpipeline.engine.context import StepContext
from odpipeline.engine.result import Result
from odpipeline.engine.step import Step
from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import log
from odpipeline.feedback.wording import some_of
from odpipeline.mobility import stations, zoning
from odpipeline.mobility.staged import StagedRows
from odpipeline.mobility.zone_files import companion_files, read_zones
from odpipeline.settings.model import Settings
from odpipeline.settings.movement import H3_RESOLUTION, Zoning
from odpipeline.sources import sensors as sensor_tables
from odpipeline.spacetime.months import Month
from odpipeline.steps.shared.accounting import staged_rows
from odpipeline.warehouse.tables import mobility as tables


def sensors_step(settings: Settings) -> Step:
    polygons = [companion_files(settings.zones)] if settings.zones and settings.zones.path else []
    return Step(
        "sensors",
        "movement",
        "The sensors, stations or zones: from the sensor table, the zones, or else the source's own rows.",
        _sensors,
        [tables.SENSORS, tables.STATION_IDS, tables.ZONE_SHAPES, tables.ZONE_OUTLINES],
        settings=["timezone", "zones", *(["sensors"] if settings.sensors else ["source", "stations"])],
        paths=[*([settings.sensors.path] if settings.sensors else []), *polygons],
        reads_raw=settings.sensors is None,
        consults_earlier=None if settings.sensors or settings.zones else "sensors",
        revision=2,
    )


def _sensors(context: StepContext) -> None:
    settings = context.settings
    if settings.sensors:
        sensors = _from_sensor_table(context)
        if settings.zones:
            sensors = _zones(context, settings.zones, sensors.rename({"sensor": "id"}), None)
            context.note(sensors_in_zones=True)
    else:
        staged = staged_rows(context.workspace, context.month)
        listings = stations.listings_in(staged, settings.source.path)
        if settings.zones or (listings.is_empty() and staged.has("origin_lat")):
            sensors = _zones(context, settings.zones or Zoning(), listings, staged)
        else:
            sensors = _stations(context, listings)
    context.write(tables.SENSORS, sensors)
    context.note(sensors=sensors.height, with_coordinates=sensors["lat"].count())


def _from_sensor_table(context: StepContext) -> pl.DataFrame:
    settings = context.settings
    assert settings.sensors
    sensors, unplaced = sensor_tables.read_sensors(context.workspace.root, settings.sensors, settings.timezone)
    if unplaced:
        context.note(unplaced=unplaced)
        log.warning("Left out of the sensors: %s.", some_of(list(unplaced.values()), 3))
    if context.kept and not settings.zones:
        # The month's stored rows cannot be read again, and may name sensors that the table has since lost.
        lost = context.kept.read(tables.SENSORS).join(sensors, "sensor", how="anti")
        sensors = pl.concat([sensors, lost]).sort("sensor")
    return sensors


def _stations(context: StepContext, listings: pl.DataFrame) -> pl.DataFrame:
    settings = context.settings
    sensor_tables.refuse_too_many_sensors(listings["id"].n_unique(), settings.source.path)
    register = stations.Register(settings.stations.same_place_m)
    if stations.may_change_identity(listings):
        _recall_earlier_months(context, register)
    identified = register.identify(listings)
    context.write(tables.STATION_IDS, identified)
    changed = identified.filter(pl.col("id") != pl.col("sensor"))
    context.note(ids_changed=changed.height)
    if changed.height:
        changes = [f"{id_} is {sensor} ({why})" for id_, sensor, why in changed.select("id", "sensor", "reason").rows()]
        log.warning("Station ids were merged or split, as the table station_ids shows: %s.", some_of(changes, 3))

    sensors = stations.stations_of(identified)
    sensor_tables.refuse_unplaced(sensors, settings.source)
    sensor_tables.refuse_swapped(sensors, settings.timezone, settings.source.path)
    if sensors["lat"].count() and (unplaced := sensors.filter(pl.col("lat").is_null())["sensor"].to_list()):
        log.warning("No trip gives coordinates in range for these stations: %s.", some_of(unplaced))
    return sensors


def _recall_earlier_months(context: StepContext, register: stations.Register) -> None:
    """A month that has not been run is read from its raw files, so that the order of runs changes no id."""
    workspace, stored = context.workspace, context.earlier
    earlier = {*stored, *(month.key for month in raw_rows.months_with_data(workspace))}
    for key in sorted(key for key in earlier if key < context.month.key):
        if key in stored:
            register.remember(_stored_listings(stored[key]))
        else:
            _recall_raw_files(context, workspace.month(key), register)


def _stored_listings(stored: Result) -> list[stations.Listing]:
    listings = stored.read(tables.STATION_IDS).filter(pl.col("reason") != "zoned")
    if "ids_changed" not in stored.facts and "zones" not in stored.facts:
        name = pl.when(pl.col("name") != pl.col("sensor")).then("name")
        listings = stored.read(tables.SENSORS).with_columns(name, id="sensor")
    return [stations.Listing(**row) for row in listings.iter_rows(named=True)]


def _recall_raw_files(context: StepContext, month: Month, register: stations.Register) -> None:
    # A month that cannot be read says so when it is run, and must not stop this one.
    with suppress(PipelineError):
        register.identify(stations.listings_in(staged_rows(context.workspace, month), context.settings.source.path))


def _zones(context: StepContext, chosen: Zoning, listings: pl.DataFrame, staged: StagedRows | None) -> pl.DataFrame:
    settings = context.settings
    if chosen.path:
        zones = read_zones(context.workspace.root, chosen)
    else:
        where = settings.sensors.path if settings.sensors else settings.source.path
        zones = zoning.cells_in_use(listings, staged, chosen.h3_resolution or H3_RESOLUTION, where)
    sensor_tables.refuse_swapped(zones.table, settings.timezone, chosen.path or settings.source.path)
    context.write(tables.STATION_IDS, zoning.zoned(listings, zones))
    context.write(tables.ZONE_SHAPES, pl.DataFrame({"sensor": zones.ids, "wkb": shapely.to_wkb(zones.shapes).tolist()}))
    context.write(tables.ZONE_OUTLINES, zones.outlines())
    context.note(zones="polygons" if chosen.path else "h3")
    return zones.table
