"""Opens a stored month for counting trips and devices, whichever release stored it."""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

import polars as pl

from odpipeline.engine.result import Result
from odpipeline.reporting.days import trips_per_day
from odpipeline.reporting.travel import Travel, cells_of, journeys_of
from odpipeline.spacetime.months import Month
from odpipeline.steps.shared.stored_days import trips_by_day
from odpipeline.warehouse.tables.mobility import OD_TENSOR, SENSORS, TRANSITIONS
from odpipeline.warehouse.tables.patterns import DAILY_TRIPS
from odpipeline.warehouse.tables.profiles import PUBLISHED_FLOWS

FLOWS = "published_flows"
PROFILES = "cluster_profiles"
TRAVEL_STEPS = ("sensors", "transitions", "od_tensor")


def read_travel(results: Mapping[str, Result], min_devices: int) -> Travel:
    """`results` has those of TRAVEL_STEPS."""
    tensor, transitions = results["od_tensor"], results.get("transitions")
    places, month = results["sensors"].read(SENSORS)["sensor"], month_of(tensor)
    cells, journeys = cells_of(tensor.scan(OD_TENSOR), places, month), None
    if has_devices(tensor) and transitions and transitions.paths(TRANSITIONS):
        journeys = journeys_of(transitions.paths(TRANSITIONS), cells, places, month)
    return Travel(places, cells, min_devices, has_devices(tensor), journeys)


def month_of(tensor: Result) -> Month:
    """In the time zone that it was stored in."""
    return Month(tensor.store.month, tensor.manifest.inputs.settings["timezone"])


def has_devices(tensor: Result) -> bool:
    """The first release did not record this, and had devices for every source but trips."""
    if "has_devices" in tensor.facts:
        return bool(tensor.facts["has_devices"])
    detections = tensor.store.manifest("detections")
    return not detections or detections.inputs.settings.get("source.kind") != "trips"


def publication(results: Mapping[str, Result]) -> Result | None:
    """The result that holds the month's published flows. The first release kept them with the clusters."""
    found = (results.get(name) for name in (FLOWS, PROFILES))
    return next((result for result in found if result and result.paths(PUBLISHED_FLOWS)), None)


def flows_in(result: Result) -> pl.DataFrame:
    """Each published pair and period, once."""
    flows = result.scan(PUBLISHED_FLOWS).filter(pl.col("family").is_null())
    return flows.select("origin", "destination", "period", "trips").collect()


def partial_days(results: Mapping[str, Result]) -> list[date]:
    """The days that have data for only some hours. The first release did not look for them."""
    usual = results.get("usual_days")
    return usual.read(DAILY_TRIPS).filter(data="partial")["day"].to_list() if usual else []


class Volume(NamedTuple):
    trips: float
    days: int
    """Those with data."""
    trips_per_day: float


def volume_of(results: Mapping[str, Result]) -> Volume:
    """A month of the first release has no table of days, so each of its days with trips counts as complete."""
    tensor = results["od_tensor"]
    if "usual_days" in results:
        days = results["usual_days"].read(DAILY_TRIPS)
    else:
        by_day = pl.Series(list(trips_by_day(tensor).values()))
        days = by_day.to_frame("trips").with_columns(data=pl.lit("complete"))
    return Volume(tensor.facts["trips"], days["trips"].count(), trips_per_day(days))
