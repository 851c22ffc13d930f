"""The table behind the report's street map."""

import polars as pl

from odpipeline.warehouse.table import Column, Table

ROAD_LINES = Table(
    "road_lines",
    "One row per line of a simplified drawing of the streets around the sensors. It is empty without a street network. "
    "The data is © OpenStreetMap contributors.",
    (
        Column("lon", pl.List(pl.Float32), "The longitudes of its points."),
        Column("lat", pl.List(pl.Float32), "The latitudes of its points."),
        Column("major", pl.Boolean, "Whether it is a main road: tertiary or above."),
    ),
)
