"""Tables from raw rows to the tensor."""

import polars as pl

from odpipeline.spacetime.months import INSTANT
from odpipeline.warehouse.table import Column, Table, count, text

# The dyadic cuts of the day, as (first hour, hour after the last).
DAY_CUTS = [(start, start + hours) for hours in (24, 12, 6, 3) for start in range(0, 24, hours)]
CUT_COLUMNS = [f"trips_{start:02}_{end:02}" for start, end in DAY_CUTS]

ORIGIN = text("origin", "The sensor or station left.")
DESTINATION = text("destination", "The sensor or station reached.")
CELL_ID = count("cell_id", "The cell's number in od_tensor.")
_DEPARTED = Column("departed_at", INSTANT, "The last sighting at the origin, or the trip's start.")
_ARRIVED = Column("arrived_at", INSTANT, "The first sighting at the destination, or the trip's end.")
_STAGE = Column("stage", pl.String, "The asset that counted them.", one_of=("detections", "transitions"))
_DEVICE = "A number for the device that holds for this month only. It is never the source's identifier."
_DEVICE_AS_TEXT = "REPLACE (month || '/' || device AS device)"

SENSORS = Table(
    "sensors",
    "One row per sensor or station.",
    (
        text("sensor", "Its id, as the sensor table spells it."),
        text("name", "Its name, or else its id."),
        Column("lat", pl.Float64, "Latitude in degrees, if known.", True, -90, 90),
        Column("lon", pl.Float64, "Longitude in degrees, if known.", True, -180, 180),
    ),
    unique=("sensor",),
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
        Column("in_month", pl.Boolean, "False for sightings just outside the month, which the catalogue leaves out."),
    ),
    device_level=True,
    catalogue_select=f"SELECT * EXCLUDE (in_month) {_DEVICE_AS_TEXT} FROM stored WHERE in_month",
)

TRIPS = Table(
    "trips",
    "One row per trip record between known stations, before the transition rules.",
    (ORIGIN, DESTINATION, _DEPARTED, _ARRIVED),
    device_level=True,
)

TRANSITIONS = Table(
    "transitions",
    "One row per movement from one sensor to the next that departs in the month.",
    (
        count("device", f"{_DEVICE} Null for trips.", nullable=True),
        ORIGIN,
        DESTINATION,
        _DEPARTED,
        _ARRIVED,
        Column("duration_s", pl.Float64, "Seconds from departure to arrival.", at_least=0),
    ),
    device_level=True,
    catalogue_select=f"SELECT * {_DEVICE_AS_TEXT} FROM stored",
)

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
        count("rows_in", "Raw rows of the month; then trips, or moves between two sensors."),
        count("rows_kept", "Rows that the stage stored."),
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
        Column("silent", pl.Boolean, "It saw nothing, though on its median active day it sees 20 rows or more."),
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
        Column("trips", pl.Int32, "Transitions in the cell.", at_least=1),
        Column("devices", pl.Int32, "Distinct devices in the cell. For trips, which have none, the trips.", at_least=1),
        Column("duration_s", pl.Float64, "Their median duration in seconds.", at_least=0),
        *(
            Column(
                name, pl.Int32, f"The pair's trips on the cell's local day, {start:02}:00 to {end:02}:00.", at_least=0
            )
            for name, (start, end) in zip(CUT_COLUMNS, DAY_CUTS, strict=True)
        ),
    ),
)
