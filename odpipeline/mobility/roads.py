"""Route distances between sensors, through the streets of an OpenStreetMap extract.

A distance is the shortest path between the points where two sensors meet the streets, plus the straight step from each
sensor to its street. `road_rules` says which streets a mode may use, and `road_snapping` where a sensor meets them.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from odpipeline.feedback.errors import PipelineError
from odpipeline.mobility.road_drawing import drawing
from odpipeline.mobility.road_network import read_network
from odpipeline.mobility.road_rules import RULES, Mode
from odpipeline.mobility.road_snapping import snap
from odpipeline.mobility.shortest_paths import distances_between


class RouteDistances(NamedTuple):
    pairs: pl.DataFrame  # origin, destination, distance_m
    unsnapped: list[str]
    unreachable_pairs: int  # ordered pairs missing from `pairs`, those of unsnapped sensors included
    drawing: pl.DataFrame  # of the streets around the sensors that are on them


def route_distances(network: Path, sensors: pl.DataFrame, mode: Mode, max_snap_m: float) -> RouteDistances:
    """The shortest route for every ordered pair of different sensors, given as `sensor`, `lat` and `lon`."""
    if mode not in RULES:
        raise PipelineError(f"There is no route mode {mode!r}. Choose from {', '.join(RULES)}.")
    lat, lon = (sensors[name].cast(pl.Float64).to_numpy() for name in ("lat", "lon"))
    if unplaced := sensors["sensor"].filter(~np.isfinite(lat + lon)).to_list():
        raise PipelineError(f"Routes need every sensor's coordinates, and {unplaced[0]!r} has none.")
    streets = read_network(network, mode)
    edges, snapped = snap(streets, lat, lon, max_snap_m)
    if snapped.is_empty():
        raise PipelineError(
            f"No sensor is within {max_snap_m:g} m of a connected street for {mode} in {network}, which spans "
            f"latitude {streets.lat.min():.3f} to {streets.lat.max():.3f} and longitude {streets.lon.min():.3f} to "
            f"{streets.lon.max():.3f}. Check the extract and the sensors' coordinates, or raise max_snap_m."
        )
    ids, offset_m = sensors["sensor"].gather(snapped["row"]), snapped["offset_m"].to_numpy()
    route_m = distances_between(edges, snapped["node"].to_numpy()) + offset_m[:, None] + offset_m
    np.fill_diagonal(route_m, np.inf)
    origin, destination = np.nonzero(np.isfinite(route_m))
    pairs = pl.DataFrame(
        {"origin": ids[origin], "destination": ids[destination], "distance_m": route_m[origin, destination].round(1)}
    )
    unsnapped = sensors["sensor"].filter(~np.isin(np.arange(len(sensors)), snapped["row"])).to_list()
    lines = drawing(streets, lat[snapped["row"]], lon[snapped["row"]])
    return RouteDistances(pairs, unsnapped, len(sensors) * (len(sensors) - 1) - len(pairs), lines)
