"""Puts a source's stations and points into zones."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from odpipeline.feedback.errors import PipelineError
from odpipeline.mobility.staged import StagedRows
from odpipeline.mobility.zones import Zones, grid_step, h3_zones
from odpipeline.settings.inputs import TRIP_COORDINATES
from odpipeline.sources.sensors import on_earth, resolved


def zoned(listings: pl.DataFrame, zones: Zones) -> pl.DataFrame:
    """Adds each listing's zone as `sensor`. Where the listings have places, their ids are not those of zones."""
    if listings["lat"].count():
        positions = pl.Series(zones.locate(listings["lat"], listings["lon"])).replace(-1, None)
        return listings.with_columns(sensor=zones.ids.gather(positions), reason=pl.lit("zoned"))
    return listings.with_columns(sensor=resolved(listings["id"], zones.ids), reason=pl.lit("zoned"))


def cells_in_use(listings: pl.DataFrame, staged: StagedRows | None, resolution: int, where: str) -> Zones:
    """The H3 cells that hold a listing or an end of a row. Points are rounded first, since H3 takes one at a time."""
    axes = [name for name in TRIP_COORDINATES if staged and staged.has(name)]
    step = grid_step(resolution)

    def on_grid(rows: pl.DataFrame) -> pl.DataFrame:
        return pl.concat(points.select((pl.all() / step).round()).unique() for points in _points(rows))

    grid = pl.concat([on_grid(listings), *(staged.map(on_grid, *axes) if staged and axes else [])]).unique()
    if grid.is_empty():
        raise PipelineError(
            f"{where}: no row has coordinates in range, which H3 cells need. Map lat and lon in degrees, "
            "or give a path to polygons under [zones]."
        )
    cells = h3_zones((grid * step).iter_rows(), resolution)

    def in_use(rows: pl.DataFrame) -> np.ndarray:
        found = np.concatenate([cells.locate(*points) for points in _points(rows)])
        return np.bincount(found + 1, minlength=len(cells.ids) + 1)[1:] > 0

    return cells.only(np.any([in_use(listings), *(staged.map(in_use, *axes) if staged and axes else [])], axis=0))


def _points(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    for prefix in ("", "origin_", "destination_"):
        if f"{prefix}lat" in rows and f"{prefix}lon" in rows:
            yield rows.select(lat=f"{prefix}lat", lon=f"{prefix}lon").filter(on_earth(pl.col("lat"), pl.col("lon")))
