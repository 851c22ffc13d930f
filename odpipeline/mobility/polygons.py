"""Finds the polygon that holds each of millions of points.

A point is inside a polygon if a ray to its east crosses an odd number of edges. The map is cut into rows and columns,
so that a point meets only the polygons near it, and only their edges in its own row.
"""

from typing import NamedTuple

import numpy as np
import shapely

from odpipeline.clustering.runtime import compiled
from odpipeline.clustering.sorting import run_starts, sort_order

_ROWS, _COLUMNS = 2048, 256


class PolygonIndex(NamedTuple):
    """A strip is one polygon's edges in one row."""

    grid: np.ndarray
    """West, columns per degree, south, rows per degree."""
    cell_starts: np.ndarray
    cell_strips: np.ndarray
    """The strips that reach each cell, as their first edge, the edge after their last, and their polygon."""
    edges: np.ndarray
    """The southern latitude, the northern one, the southern longitude, and the degrees east per degree north."""

    def locate(self, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
        """Each point's polygon, or -1. A point on a shared border has one; of overlapping ones, it has the smallest."""
        return _locate(lat, lon, *self)


def index_polygons(shapes: np.ndarray) -> PolygonIndex:
    by_area = np.argsort(shapely.area(shapes), kind="stable")
    parts, rank_of_part = shapely.get_parts(shapes[by_area], return_index=True)
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    corners, ring = shapely.get_coordinates(rings, return_index=True)
    first = np.flatnonzero((ring[1:] == ring[:-1]) & (corners[1:, 1] != corners[:-1, 1]))
    # Two neighbours then compute the same crossing for the edge that they share.
    rises = corners[first, 1] < corners[first + 1, 1]
    (x0, y0), (x1, y1) = corners[first + ~rises].T, corners[first + rises].T
    rank = rank_of_part[part_of_ring[ring[first]]]

    # A few remote polygons share the outermost cells, and leave the grid fine where the rest are.
    low, high = np.percentile(corners, [1, 99], axis=0)
    per_degree = np.array([_COLUMNS, _ROWS]) / np.maximum(high - low, 1e-6)
    grid = np.array([low[0], per_degree[0], low[1], per_degree[1]])

    edge, row = _spread(_steps(y0, grid[2:], _ROWS), _steps(y1, grid[2:], _ROWS))
    order = sort_order(row, rank[edge])
    edge, row = edge[order], row[order]
    starts = np.flatnonzero(run_starts(row, rank[edge]))
    west, east = (limit.reduceat(limit(x0, x1)[edge], starts) for limit in (np.minimum, np.maximum))
    strips = np.column_stack([starts, np.append(starts[1:], len(edge)), by_area[rank[edge[starts]]]]).astype(np.int32)

    strip, column = _spread(_steps(west, grid[:2], _COLUMNS), _steps(east, grid[:2], _COLUMNS))
    cell = row[starts][strip] * _COLUMNS + column
    cell_starts = np.append(0, np.cumsum(np.bincount(cell, minlength=_ROWS * _COLUMNS))).astype(np.int32)
    edges = np.column_stack([y0, y1, x0, (x1 - x0) / (y1 - y0)])[edge]
    return PolygonIndex(grid, cell_starts, strips[strip[sort_order(cell)]], edges)


def _steps(degrees: np.ndarray, axis: np.ndarray, steps: int) -> np.ndarray:
    origin, per_degree = axis
    return np.clip((degrees - origin) * per_degree, 0, steps - 1).astype(np.int64)


def _spread(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every step from each item's first to its last, as (item, step)."""
    spans = last - first + 1
    item = np.repeat(np.arange(len(spans)), spans)
    return item, np.arange(len(item)) - (np.cumsum(spans) - spans - first)[item]


@compiled
def _locate(
    lat: np.ndarray,
    lon: np.ndarray,
    grid: np.ndarray,
    cell_starts: np.ndarray,
    cell_strips: np.ndarray,
    edges: np.ndarray,
) -> np.ndarray:
    found = np.full(len(lat), -1, dtype=np.int32)
    for point in range(len(lat)):
        x, y = lon[point], lat[point]
        if np.isnan(x) or np.isnan(y):
            continue
        column = int(min(max((x - grid[0]) * grid[1], 0), _COLUMNS - 1))
        cell = int(min(max((y - grid[2]) * grid[3], 0), _ROWS - 1)) * _COLUMNS + column
        for strip in range(cell_starts[cell], cell_starts[cell + 1]):
            inside = False
            for edge in range(cell_strips[strip, 0], cell_strips[strip, 1]):
                south = edges[edge, 0]
                inside ^= (south <= y) & (y < edges[edge, 1]) & (x < edges[edge, 2] + (y - south) * edges[edge, 3])
            if inside:
                found[point] = cell_strips[strip, 2]
                break
    return found
