"""Reads what the sensors step stored, for the steps that place rows."""

import polars as pl
import shapely

from odpipeline.engine.context import StepContext
from odpipeline.mobility.places import Places
from odpipeline.mobility.zones import Zones
from odpipeline.warehouse.tables.mobility import SENSORS, STATION_IDS, ZONE_SHAPES


def stored_places(context: StepContext) -> Places:
    stored = context.upstream["sensors"]
    sensors, shapes = stored.read(SENSORS), stored.read(ZONE_SHAPES)["wkb"]
    zones = Zones(sensors["sensor"], sensors["name"], shapely.from_wkb(shapes.to_list())) if len(shapes) else None
    return Places(sensors["sensor"], stored.read(STATION_IDS), zones)


def detectors(context: StepContext) -> pl.DataFrame:
    """The sensors that see devices, each with the `place` that stands for it in transitions: itself, or its zone."""
    stored = context.upstream["sensors"]
    if stored.facts.get("sensors_in_zones"):
        return stored.read(STATION_IDS).select("name", "lat", "lon", sensor="id", place="sensor").sort("sensor")
    sensors = stored.read(SENSORS).with_columns(place="sensor")
    # The centre of a zone says nothing of how far a device has moved.
    return sensors.with_columns(pl.col("lat", "lon") * None) if stored.facts.get("zones") else sensors
