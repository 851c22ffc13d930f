"""A small drawing of the streets around the sensors, for maps."""

import numpy as np
import polars as pl
import shapely

from odpipeline.mobility.road_network import Network
from odpipeline.mobility.road_rules import RoadClass
from odpipeline.warehouse.tables.roads import ROAD_LINES

MOST_POINTS = 60_000
_MARGIN_SHARE = 0.15
_LEAST_MARGIN_DEGREES = 0.005
_DETAILS_ACROSS = 4000


def drawing(network: Network, lat: np.ndarray, lon: np.ndarray) -> pl.DataFrame:
    """Main roads, then streets, then paths, while a whole class still fits. Of too many main roads, the longest."""
    # Degrees of latitude north and east of one sensor, which has no seam at the antimeridian.
    origin, stretch = np.array([lon[0], lat[0]]), np.array([np.cos(np.radians(lat[0])), 1])
    sensors, nodes = (
        _wrapped(np.column_stack(points) - origin) * stretch for points in ((lon, lat), (network.lon, network.lat))
    )
    margin = max(_MARGIN_SHARE * np.ptp(sensors, axis=0).max(), _LEAST_MARGIN_DEGREES)
    low, high = sensors.min(axis=0) - margin, sensors.max(axis=0) + margin
    inside = ((low <= nodes) & (nodes <= high)).all(axis=1)
    rows: list[dict[str, object]] = []
    room = MOST_POINTS
    for road_class in RoadClass:
        ends = network.segments.filter(road_class=road_class.value).select("tail", "head").to_numpy()
        ends = ends[inside[ends].any(axis=1)]
        meeting = np.bincount(ends.ravel())
        if rows and meeting[meeting != 2].sum() > room:
            break
        lines = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(nodes[ends]))) if len(ends) else []
        lines = shapely.simplify(lines, (high - low).max() / _DETAILS_ACROSS, preserve_topology=False)
        lines = lines[np.argsort(-shapely.length(lines), kind="stable")]
        sizes = shapely.get_num_coordinates(lines)
        if rows and sizes.sum() > room:
            break
        for line in lines[np.cumsum(sizes) <= room]:
            east, north = _wrapped(shapely.get_coordinates(line) / stretch + origin).T.tolist()
            rows.append({"lon": east, "lat": north, "major": road_class == RoadClass.MAIN})
        room -= sizes.sum()
    return ROAD_LINES.from_rows(rows)


def _wrapped(degrees: np.ndarray) -> np.ndarray:
    return (degrees + 180) % 360 - 180
