"""The sensor table, and how ids in other tables find their sensor."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.inputs import SensorFile, Source
from odpipeline.sources.matching import Wanted
from odpipeline.sources.small_tables import SmallTable, read_small_table
from odpipeline.sources.values import as_ids
from odpipeline.spacetime.geography import distance_m
from odpipeline.spacetime.zone_cities import zone_city

MAX_SENSORS = 20_000
_SAME_PLACE_DEGREES = 1e-4
_NUMBER = re.compile(r"\d{1,18}(\.\d{1,9})?([eE]\+\d\d?)?", re.ASCII)
_LONGEST_CODE = 3
_STRAIGHT = str.maketrans("\u2018\u2019\u2013\u2014", "''--")
_FAR_M = 500_000
_PLACE = "sensor {sensor} at lat {lat}, lon {lon}"


def refuse_too_many_sensors(count: int, where: str) -> None:
    if count > MAX_SENSORS:
        raise PipelineError(
            f"{where}: there are more than {MAX_SENSORS:,} different sensor ids, which is the limit. "
            "Check that the right column is mapped."
        )


class SensorTable(NamedTuple):
    sensors: pl.DataFrame
    """sensor, name, lat and lon, sorted by sensor."""
    unplaced: dict[str, str]
    """Why each of the table's other sensors has no one place. That matters only in a month that has rows for it."""


def read_sensors(root: Path, file: SensorFile, zone: str) -> SensorTable:
    spellings = {"sensor": ["id"], "lat": ["latitude"], "lon": ["longitude", "lng"]}
    table = read_small_table(root, Wanted(file, ["sensor", "lat", "lon"], ["name"], spellings))
    ids = table.ids("sensor")
    refuse_too_many_sensors(ids.n_unique(), file.path)
    lat, lon = (table.numbers(name, below_thousand=True) for name in ("lat", "lon"))
    names = as_ids(table.rows["name"]).fill_null(ids) if "name" in table.rows else ids
    sensors = pl.DataFrame({"sensor": ids, "name": names, "lat": lat, "lon": lon})
    _refuse_misplaced(table, sensors)
    refuse_swapped(sensors, zone, file.path)

    moved = pl.max_horizontal((axis - axis.first()).abs().over("sensor") for axis in (pl.col("lat"), pl.col("lon")))
    faults = {
        "sensor {sensor} has no coordinates": lat.is_null() | lon.is_null() | ((lat == 0) & (lon == 0)),
        f"{_PLACE} is listed earlier at a different place": sensors.select(moved > _SAME_PLACE_DEGREES).to_series(),
    }
    unplaced = {
        ids[row]: table.describe(row, cause) for cause, faulty in faults.items() for row in faulty.arg_true().to_list()
    }
    placed = sensors.filter(~ids.is_in(list(unplaced))).unique("sensor", keep="first").sort("sensor")
    if placed.is_empty():
        raise PipelineError(f"{next(iter(unplaced.values()))}, and no other sensor has a place.")
    return SensorTable(placed, unplaced)


def _refuse_misplaced(table: SmallTable, sensors: pl.DataFrame) -> None:
    lat, lon = sensors["lat"], sensors["lon"]
    out_of_range = (lat.abs() > 90) | (lon.abs() > 180)
    table.refuse(out_of_range, f"{_PLACE} is out of range; lat and lon may be swapped, or not in degrees")
    centre = sensors.select(pl.col("lat", "lon").median()).to_numpy()[0]
    as_written, swapped = distance_m(lat, lon, *centre), distance_m(lon, lat, *centre)
    strays = pl.Series((as_written > _FAR_M) & (swapped < as_written / 10))
    table.refuse(strays, f"{_PLACE} is far from the others, but among them with lat and lon swapped")


def on_earth(lat: pl.Expr, lon: pl.Expr) -> pl.Expr:
    """Zero for both is how exports write an unknown place."""
    return (lat.abs() <= 90) & (lon.abs() <= 180) & ((lat != 0) | (lon != 0))


def refuse_unplaced(stations: pl.DataFrame, source: Source) -> None:
    if "origin_lat" in source.columns and stations.height and not stations["lat"].count():
        raise PipelineError(
            f"{source.path}: no row has coordinates in range. lat and lon may be swapped, or not in degrees."
        )


def refuse_swapped(sensors: pl.DataFrame, zone: str, where: str) -> None:
    """Swapped columns are in range for most cities, but land far from the time zone's own city."""
    city = zone_city(zone)
    lat, lon = sensors.select(pl.col("lat", "lon").cast(pl.Float64).median()).to_numpy()[0]
    if city is None or np.isnan(lat) or abs(lon) > 90:
        return
    as_written, swapped = distance_m(np.array([lat, lon]), np.array([lon, lat]), city.lat, city.lon)
    if as_written > 3 * _FAR_M and swapped < as_written / 3:
        raise PipelineError(
            f"{where}: lat and lon look swapped. The sensors lie around lat {lat:.2f}, lon {lon:.2f}, "
            f"{as_written / 1000:,.0f} km from the city of the time zone {zone}; swapped, they are "
            f"{swapped / 1000:,.0f} km from it. Check the column mapping and the time zone."
        )


def match_ids(written: Iterable[str], sensors: Iterable[str]) -> dict[str, str]:
    """The sensor that each id means: itself, or else the only one that differs just in case or in zeros."""
    known, written = set(sensors), list(written)
    if known.issuperset(written):
        return {text: text for text in written}
    spellings = Counter(map(_loose, known))
    unambiguous = {_loose(sensor): sensor for sensor in known if spellings[_loose(sensor)] == 1}
    matches = {text: text if text in known else unambiguous.get(_loose(text)) for text in written}
    return {text: sensor for text, sensor in matches.items() if sensor is not None}


def resolved(ids: pl.Series, sensors: pl.Series) -> pl.Series:
    """The ids as the sensor table spells them; null for those that it lacks."""
    return ids.replace_strict(match_ids(ids.unique().drop_nulls(), sensors), default=None, return_dtype=pl.String)


def sensor_codes(ids: pl.Series, sensors: pl.Series) -> pl.Series:
    """Each id's position in the sensor table."""
    return ids.cast(pl.Enum(sensors)).to_physical()


def plain_id(text: str) -> str:
    """An id without what software changes in it: zeros (007 and 7.0 are 7), curly or wide letters, a final stop."""
    text = unicodedata.normalize("NFKC", text).removesuffix(".")
    # A name in other capitals is the same name, but short codes such as 1a and 1A may be two places.
    text = text.casefold() if len(text) > _LONGEST_CODE else text
    return format(Decimal(text).normalize(), "f") if _NUMBER.fullmatch(text) else text.translate(_STRAIGHT)


def _loose(text: str) -> str:
    return plain_id(text).casefold()
