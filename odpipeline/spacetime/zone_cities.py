"""What the time zone database knows of a zone's city."""

import re
from importlib.resources import files
from typing import NamedTuple


class ZoneCity(NamedTuple):
    country: str
    lat: float
    lon: float


def zone_city(zone: str) -> ZoneCity | None:
    table = files("tzdata").joinpath("zoneinfo/zone.tab").read_text(encoding="utf-8")
    entry = re.search(rf"^(\w\w)\t([-+]\d\d)\d+([-+]\d\d\d)\d+\t{re.escape(zone)}(\t|$)", table, re.MULTILINE)
    return ZoneCity(entry[1], float(entry[2]), float(entry[3])) if entry else None
