"""Reads an OpenStreetMap extract as the straight segments that one mode of travel may use.

Nodes with negative ids, as in an editor's unsaved files, count as missing.
"""

from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np
import osmium
import polars as pl

from odpipeline.feedback.errors import PipelineError
from odpipeline.feedback.progress import log
from odpipeline.mobility.road_rules import Mode, blocks, class_of, directions
from odpipeline.spacetime.geography import distance_m

_UNITS_PER_DEGREE = 10_000_000
_SAME_PLACE_DEGREES = 1e-5
_WAYS_BETWEEN_REPORTS = 100_000


class Network(NamedTuple):
    """Nodes are numbered from 0. A segment joins `tail` to `head`, and no two segments join the same nodes."""

    lat: np.ndarray
    lon: np.ndarray
    segments: pl.DataFrame  # tail, head, forward, backward, tunnel, road_class, length_m


def read_network(path: Path, mode: Mode) -> Network:
    if not path.is_file():
        raise PipelineError(f"The road network {path} does not exist.")
    try:
        points, barriers = _read_ways(path, mode)
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise PipelineError(f"Cannot read {path} as an OpenStreetMap extract (.osm.pbf or .osm): {error}") from error
    network = _join_points(points, barriers)
    if network.segments.is_empty():
        raise PipelineError(f"{path} has no streets for {mode}. The extract needs highway ways and their nodes.")
    return network


def edges(segments: pl.DataFrame) -> pl.DataFrame:
    """One row of `tail`, `head` and `length_m` for each direction that may be travelled."""
    return pl.concat(
        [
            segments.filter("forward").select("tail", "head", "length_m"),
            segments.filter("backward").select(tail="head", head="tail", length_m="length_m"),
        ]
    )


def _read_ways(path: Path, mode: Mode) -> tuple[pl.DataFrame, list[int]]:
    """Every point of every usable way, in order, and the nodes that block the mode."""
    locations = osmium.NodeLocationsForWays(osmium.index.create_map("flex_mem"))
    locations.ignore_errors()
    # Nodes get a pass of their own, because Overpass writes them after the ways.
    nodes = osmium.FileProcessor(path, osmium.osm.NODE).with_filter(locations)
    barriers = [node.id for node in nodes.with_filter(osmium.filter.KeyFilter("barrier")) if blocks(node.tags, mode)]

    points, ways = array("q"), array("q")
    highways = osmium.FileProcessor(path, osmium.osm.WAY).with_filter(osmium.filter.KeyFilter("highway"))
    for count, way in enumerate(highways.with_filter(locations), start=1):
        forward, backward = directions(way.tags, mode)
        if isinstance(way, osmium.osm.Way) and (forward or backward):
            ways.extend(
                (len(way.nodes), forward, backward, way.tags.get("tunnel") == "yes", class_of(way.tags["highway"]))
            )
            for node in way.nodes:
                location = node.location
                points.extend((node.ref, location.x, location.y))
        if count % _WAYS_BETWEEN_REPORTS == 0:
            log.info("Reading streets: %s so far", f"{count:,}")

    node_id, x, y = np.asarray(points).reshape(-1, 3).T
    lengths, *flags, road_class = np.asarray(ways).reshape(-1, 5).T
    way_number = np.repeat(np.arange(len(lengths)), lengths)
    columns = {"way": way_number, "id": node_id, "lat": y / _UNITS_PER_DEGREE, "lon": x / _UNITS_PER_DEGREE}
    for name, flag in zip(("forward", "backward", "tunnel"), flags, strict=True):
        columns[name] = flag.astype(bool)[way_number]
    return pl.DataFrame(columns | {"road_class": road_class.astype(np.int8)[way_number]}), barriers


def _joined_across_antimeridian(node_id: np.ndarray, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """A way ends at longitude 180 and goes on from another node at -180. This gives the two nodes one id."""
    on_line = np.flatnonzero(np.abs(np.abs(lon) - 180) <= _SAME_PLACE_DEGREES)
    on_line = on_line[np.argsort(lat[on_line], kind="stable")]
    is_new = np.diff(lat[on_line], prepend=-np.inf) > _SAME_PLACE_DEGREES
    joined = node_id.copy()
    joined[on_line] = node_id[on_line[is_new]][np.cumsum(is_new) - 1]
    return joined


def _join_points(points: pl.DataFrame, barriers: list[int]) -> Network:
    way, node_id, lat, lon = (points[name].to_numpy() for name in ("way", "id", "lat", "lon"))
    # A node beyond the extract's edge has a location far out of range. Its way is cut there, not bridged.
    known = np.abs(lat) <= 90
    node_id = _joined_across_antimeridian(node_id, lat, lon)
    starts = np.flatnonzero((way[:-1] == way[1:]) & known[:-1] & known[1:] & (node_id[:-1] != node_id[1:]))
    ends = np.concatenate([starts, starts + 1])
    # Each segment gets its own copy of a barrier, so that it can be reached but not passed.
    identity = np.where(np.isin(node_id[ends], barriers), -1 - np.arange(len(ends)), node_id[ends])
    _, first, numbers = np.unique(identity, return_index=True, return_inverse=True)
    lat, lon = lat[ends[first]], lon[ends[first]]

    start, end = numbers.reshape(2, -1)
    ascending = pl.Series(start < end)
    segments = (
        points[starts]
        .select(
            "tunnel",
            "road_class",
            tail=np.minimum(start, end),
            head=np.maximum(start, end),
            forward=pl.when(ascending).then("forward").otherwise("backward"),
            backward=pl.when(ascending).then("backward").otherwise("forward"),
        )
        .group_by("tail", "head")
        .agg(pl.col("forward", "backward").any(), pl.col("tunnel").all(), pl.col("road_class").min())
        .sort("tail", "head")
    )
    tail, head = segments["tail"].to_numpy(), segments["head"].to_numpy()
    return Network(lat, lon, segments.with_columns(length_m=distance_m(lat[tail], lon[tail], lat[head], lon[head])))
