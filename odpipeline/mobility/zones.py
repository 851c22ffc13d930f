"""Zones: polygons with ids, into which points fall."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import h3
import numpy as np
import polars as pl
import shapely
from numpy.typing import ArrayLike

from odpipeline.mobility.polygons import PolygonIndex, index_polygons
from odpipeline.sources.sensors import refuse_too_many_sensors
from odpipeline.spacetime.geography import METRES_PER_DEGREE

_MOST_CORNERS_DRAWN = 100_000


@dataclass(frozen=True)
class Zones:
    ids: pl.Series
    """Sorted."""
    names: pl.Series
    shapes: np.ndarray
    """A valid polygon or multipolygon for each, in degrees."""

    @cached_property
    def table(self) -> pl.DataFrame:
        """The zones as sensors. Each lies at its centre, or at a point within it if the centre is outside."""
        centres = shapely.centroid(self.shapes)
        centres = np.where(shapely.contains(self.shapes, centres), centres, shapely.point_on_surface(self.shapes))
        lon, lat = shapely.get_coordinates(centres).T
        return pl.DataFrame({"sensor": self.ids, "name": self.names, "lat": lat, "lon": lon})

    def locate(self, lat: ArrayLike, lon: ArrayLike) -> np.ndarray:
        """The position of each point's zone, or -1 if it has none."""
        return self._index.locate(np.array(lat, dtype=np.float64), np.array(lon, dtype=np.float64))

    def only(self, chosen: np.ndarray) -> Zones:
        return Zones(self.ids.filter(chosen), self.names.filter(chosen), self.shapes[chosen])

    def outlines(self) -> pl.DataFrame:
        """The zones' rings, with few enough corners for a page to draw them."""
        tolerance = np.sqrt(np.median(shapely.area(self.shapes))) / 100
        for _ in range(6):
            simple = shapely.simplify(self.shapes, tolerance)
            if shapely.get_num_coordinates(simple).sum() <= _MOST_CORNERS_DRAWN:
                break
            tolerance *= 2
        parts, zone = shapely.get_parts(simple, return_index=True)
        rings, part = shapely.get_rings(parts, return_index=True)
        corners, ring = shapely.get_coordinates(rings, return_index=True)
        points = pl.DataFrame({"ring": ring, "lon": corners[:, 0].round(6), "lat": corners[:, 1].round(6)})
        return (
            points.group_by("ring", maintain_order=True)
            .agg("lon", "lat")
            .with_columns(sensor=self.ids.gather(zone[part]), hole=np.diff(part, prepend=-1) == 0)
        )

    @cached_property
    def _index(self) -> PolygonIndex:
        return index_polygons(self.shapes)


def grid_step(resolution: int) -> float:
    """Degrees. A point rounded to this lies in its own H3 cell or in a neighbour."""
    return h3.average_hexagon_edge_length(resolution, "m") / METRES_PER_DEGREE / 2


def h3_zones(points: Iterable[tuple[float, float]], resolution: int) -> Zones:
    """The H3 cells that hold these points, given as (lat, lon), and their neighbours."""
    held = {h3.latlng_to_cell(lat, lon, resolution) for lat, lon in points}
    refuse_too_many_sensors(len(held), f"In H3 cells of resolution {resolution}, which [zones] h3_resolution can lower")
    ids = pl.Series(sorted({near for cell in held for near in h3.grid_disk(cell, 1)}), dtype=pl.String)
    return Zones(ids, ids, np.array([_cell_shape(cell) for cell in ids]))


def _cell_shape(cell: str) -> shapely.Geometry:
    lat, lon = np.array(h3.cell_to_boundary(cell)).T
    if np.ptp(lon) < 180:
        return shapely.Polygon(np.column_stack([lon, lat]))
    across_antimeridian = shapely.polygons([np.column_stack([lon % 360 - turn, lat]) for turn in (0, 360)])
    return shapely.union_all(shapely.clip_by_rect(across_antimeridian, -180, -90, 180, 90))
