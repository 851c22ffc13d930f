"""Tables from raw rows to the tensor."""

from dataclasses import replace
from typing import Literal, NamedTuple

import polars as pl

from odpipeline.spacetime.clocks import INSTANT
from odpipeline.warehouse.table import Column, Table, count, text

# The dyadic cuts of the day, as (first hour, hour after the last).
DAY_CUTS = [(start, start + hours) for hours in (24, 12, 6, 3) for start in range(0, 24, hours)]
CUT_COLUMNS = [f"trips_{start:02}_{end:02}" for start, end in DAY_CUTS]

ENDS = ("origin", "destination")
ORIGIN = text("origin", "The sensor or station left.")
DESTINATION = text("destination", "The sensor or station reached.")
CELL_ID = count("cell_id", "The cell's number in od_tensor.")
_DEPARTED = Column("departed_at", INSTANT, "The last sighting at the origin, or the trip's start.")
_ARRIVED = Column("arrived_at", INSTANT, "The first sighting at the destination, or the trip's end.")
_STAGE = Column("stage", pl.String, "The asset that counted them.", one_of=("detections", "transitions"))
_DEVICE = "A number for the device that holds for this month only. It is never the source's identifier."
_TRAVELLER = count("device", f"{_DEVICE} Null for trips without a device column.", nullable=True)
_DEVICE_AS_TEXT = "REPLACE (month || '/' || device AS device)"

SENSORS = Table(
    "sensors",
    "One row per sensor, station or zone.",
    (
        text("sensor", "Its id, as the sensor table spells it."),
        text("name", "Its name, or else its id."),
        Column("lat", pl.Float64, "Latitude in degrees, if known.", True, -90, 90),
        Column("lon", pl.Float64, "Longitude in degrees, if known.", True, -180, 180),
    ),
    unique=("sensor",),
)

STATION_IDS = Table(
    "station_ids",
    "One row per id and name as written, with the sensor or zone that it stands for. Every merge and split is here. "
    "It is empty when a sensor table alone settles the ids.",
    (
        text("id", "The id as written."),
        text("name", "The name as written.", nullable=True),
        Column("lat", pl.Float64, "Its latitude in degrees, if known.", True, -90, 90),
        Column("lon", pl.Float64, "Its longitude in degrees, if known.", True, -180, 180),
        text("sensor", "The sensor or zone. Null if it has no zone.", nullable=True),
        Column(
            "reason",
            pl.String,
            "`respelled`: the id passed through a float. `renumbered`: the same name at the same place had another id. "
            "`reused`: the id belonged to another station.",
            one_of=("as_written", "respelled", "renumbered", "reused", "zoned"),
        ),
    ),
)

ZONE_SHAPES = Table(
    "zone_shapes",
    "One row per zone, with its exact shape.",
    (text("sensor", "The zone."), Column("wkb", pl.Binary, "Its polygons in degrees, as well-known binary.")),
    unique=("sensor",),
)

ZONE_OUTLINES = Table(
    "zone_outlines",
    "One row per ring of a zone, simplified for drawing. The holes of a polygon follow its outer ring.",
    (
        text("sensor", "The zone."),
        Column("hole", pl.Boolean, "Whether the ring is a hole."),
        Column("lon", pl.List(pl.Float64), "The longitudes of its corners. The last is the first again."),
        Column("lat", pl.List(pl.Float64), "Their latitudes."),
    ),
)

ROUTES = Table(
    "routes",
    "One row per ordered pair of sensors that has a route.",
    (ORIGIN, DESTINATION, Column("distance_m", pl.Float64, "Metres through the network.", at_least=0)),
)

DETECTIONS = Table(
    "detections",
    "One row per distinct sighting of a device at a known sensor.",
    (
        count("device", _DEVICE),
        text("sensor", "Where it was seen."),
        Column("seen_at", INSTANT, "When it was seen."),
        Column("entry", pl.Boolean, "For smart cards, true for a tap in and false for a tap out.", True),
        Column("in_month", pl.Boolean, "False for sightings just outside the month, which the catalogue leaves out."),
    ),
    device_level=True,
    catalogue_select=f"SELECT * EXCLUDE (in_month) {_DEVICE_AS_TEXT} FROM stored WHERE in_month",
)

TRIPS = Table(
    "trips",
    "One row per trip record between known stations, before the transition rules.",
    (ORIGIN, DESTINATION, _DEPARTED, _ARRIVED, _TRAVELLER),
    device_level=True,
    catalogue_select=f"SELECT * {_DEVICE_AS_TEXT} FROM stored",
)

COUNTS = Table(
    "counts",
    "One row per pair of known stations and period that has trips, when the source holds counts.",
    (
        ORIGIN,
        DESTINATION,
        Column("period_start", INSTANT, "The start of the period."),
        Column("trips", pl.Float64, "The sum of its counts.", at_least=0),
    ),
)

TRANSITIONS = Table(
    "transitions",
    "One row per movement from one sensor to the next that departs in the month. Counts have none.",
    (
        _TRAVELLER,
        ORIGIN,
        DESTINATION,
        _DEPARTED,
        _ARRIVED,
        Column(
            "duration_s", pl.Float64, "Seconds from departure to arrival. Null if the clock is too coarse.", True, 0
        ),
    ),
    device_level=True,
    catalogue_select=f"SELECT * {_DEVICE_AS_TEXT} FROM stored",
)


class Reason(NamedTuple):
    """Why rows are left out. Faults can fail a month; notable rows give a warning if they are many."""

    words: str
    kind: Literal["fault", "notable", "routine"]


REASONS = {
    "unreadable": Reason("are unreadable", "fault"),
    "not_kept": Reason("are left out by the keep setting", "notable"),
    "randomised_address": Reason("have a randomised address", "notable"),
    "zero_count": Reason("count no trips", "routine"),
    "no_station": Reason("have no station at one end", "notable"),
    "outside_zones": Reason("are outside every zone", "notable"),
    "unknown_sensor": Reason("are at unknown sensors", "fault"),
    "repeated": Reason("repeat a row that was already counted", "routine"),
    "between_journeys": Reason("lie between a tap out and the next tap in", "routine"),
    "unmatched_tap": Reason("lack a tap in or a tap out", "fault"),
    "shared_identifier": Reason("belong to identifiers that repeatedly move impossibly fast", "fault"),
    "impossible_speed": Reason("are impossibly fast", "fault"),
    "fixed_device": Reason("are fixed devices between neighbouring sensors", "notable"),
    "flicker": Reason("are flicker between overlapping sensors", "notable"),
    "no_direction": Reason("end where they began, or have no direction", "fault"),
    "too_long": Reason("take too long", "fault"),
}

DROPPED = Table(
    "dropped",
    "One row per reason for leaving rows out. A row is counted under one reason only.",
    (_STAGE, text("reason", "Why they were left out."), count("rows", "How many raw rows, or moves between sensors.")),
    unique=("reason",),
)

ROW_COUNTS = Table(
    "row_counts",
    "One row per stage: what came in and what was kept. The difference is that stage's rows in dropped.",
    (
        _STAGE,
        count("rows_in", "Raw rows of the month; then trips, counts, or moves between two sensors."),
        count("rows_kept", "Rows that the stage kept."),
    ),
)

UNREADABLE_ROWS = Table(
    "unreadable_rows",
    "Where the unreadable rows are: the first 1,000 of each file. Their contents are not stored.",
    (
        text("file", "The raw file."),
        count("line", "The line, or the row of a Parquet file."),
        text("cause", "What is wrong."),
    ),
)

SENSOR_DAYS = Table(
    "sensor_days",
    "One row per sensor that saw anything in the month, and local day.",
    (
        text("sensor", "The sensor."),
        Column("day", pl.Date, "The local day."),
        count("rows", "Its detections, or the trips that start or end there."),
        Column(
            "silent",
            pl.Boolean,
            "It saw nothing, though it had started, usually sees 20 rows a day or more, and the others were busy.",
        ),
    ),
)

HEALTH = Table(
    "health",
    "One row per comparison of the month with the six before it.",
    (
        text("name", "The check."),
        Column("passed", pl.Boolean, "False if the month is unlike the earlier ones."),
        text("finding", "What was found."),
    ),
)

OD_TENSOR = Table(
    "od_tensor",
    "One row per non-empty cell (origin, destination, slot), sorted and numbered in that order.",
    (
        CELL_ID,
        ORIGIN,
        DESTINATION,
        Column("slot_start", INSTANT, "The start of the slot in which the trips depart."),
        Column("trips", pl.Int32, "Transitions in the cell. Like the cuts, a float for weighted counts.", at_least=1),
        Column("devices", pl.Int32, "Distinct devices in the cell. Where there are no devices, the trips.", at_least=1),
        Column("duration_s", pl.Float64, "Their median duration in seconds, if any has one.", True, 0),
        *(
            Column(
                name, pl.Int32, f"The pair's trips on the cell's local day, {start:02}:00 to {end:02}:00.", at_least=0
            )
            for name, (start, end) in zip(CUT_COLUMNS, DAY_CUTS, strict=True)
        ),
    ),
)


def weighted(tensor: Table) -> Table:
    """The tensor as it is stored when counts are not whole numbers."""
    columns = (
        replace(column, dtype=pl.Float64, at_least=0) if column.dtype == pl.Int32 else column
        for column in tensor.columns
    )
    return replace(tensor, columns=tuple(columns))
