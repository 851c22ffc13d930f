"""Attaches sensors to the nearest point of the connected street network.

Only streets that the mode can both reach and leave count, and never tunnels. The longest connected network is
preferred. A sensor out of its reach may attach to a separate one of at least 2 km, such as an island's.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from odpipeline.mobility.road_network import Network, edges
from odpipeline.mobility.shortest_paths import as_matrix
from odpipeline.spacetime.geography import in_space

_SAMPLE_SPACING_M = 100.0
_SHORTEST_ISLAND_M = 2_000.0
# A sensor this close to a junction stands at it, rather than just inside one of its one-way streets.
_AT_NODE_M = 2.0


class Snapped(NamedTuple):
    edges: pl.DataFrame  # the network's, and those to and from the new nodes
    sensors: pl.DataFrame  # row (in the input), node, offset_m; only those within reach


def snap(network: Network, lat: np.ndarray, lon: np.ndarray, max_snap_m: float) -> Snapped:
    nodes_xyz, sensors_xyz = in_space(network.lat, network.lon), in_space(lat, lon)
    waiting = np.arange(len(lat))
    found = []
    for segments in _main_network_then_islands(network):
        nearest = _nearest_points(segments, nodes_xyz, sensors_xyz, waiting).filter(pl.col("offset_m") <= max_snap_m)
        found.append(nearest)
        waiting = np.setdiff1d(waiting, nearest["row"])
    return _insert_nodes(network, pl.concat(found).sort("row"))


def _main_network_then_islands(network: Network) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Surface segments that can be both reached and left: of the longest connected part, then of sizeable others."""
    _, part = connected_components(as_matrix(edges(network.segments), len(network.lat)), connection="strong")
    tail_part, head_part = (part[network.segments[end].to_numpy()] for end in ("tail", "head"))
    inside = tail_part == head_part
    part_length_m = np.bincount(tail_part, weights=network.segments["length_m"].to_numpy() * inside)
    usable = inside & ~network.segments["tunnel"].to_numpy()
    main = tail_part == part_length_m.argmax()
    sizeable = part_length_m[tail_part] >= _SHORTEST_ISLAND_M
    return network.segments.filter(usable & main), network.segments.filter(usable & ~main & sizeable)


def _nearest_points(
    segments: pl.DataFrame, nodes_xyz: np.ndarray, sensors_xyz: np.ndarray, rows: np.ndarray
) -> pl.DataFrame:
    """For each of these sensors, its nearest segment, how far along it the nearest point is, and how far away."""
    tail, head, length_m = (segments[name].to_numpy() for name in ("tail", "head", "length_m"))
    start, span = nodes_xyz[tail], nodes_xyz[head] - nodes_xyz[tail]
    pieces = (length_m // _SAMPLE_SPACING_M).astype(int) + 1
    owner = np.repeat(np.arange(len(segments)), pieces)
    middle = (np.arange(len(owner)) - (pieces.cumsum() - pieces)[owner] + 0.5) / pieces[owner]
    samples = KDTree(start[owner] + middle[:, None] * span[owner], balanced_tree=False)
    # The nearest segment has a sample at most half a spacing farther away than the nearest sample.
    near = samples.query_ball_point(sensors_xyz[rows], samples.query(sensors_xyz[rows])[0] + _SAMPLE_SPACING_M / 2)
    row = np.repeat(rows, [len(each) for each in near])
    segment = owner[[sample for each in near for sample in sorted(each)]]

    to_sensor, span = sensors_xyz[row] - start[segment], span[segment]
    share = np.clip(np.vecdot(to_sensor, span) / np.maximum(np.vecdot(span, span), 1e-12), 0, 1)
    offset_m = np.linalg.norm(to_sensor - share[:, None] * span, axis=1)
    return (
        segments[segment]
        .with_columns(row=row, along_m=share * length_m[segment], offset_m=offset_m)
        .sort("offset_m", maintain_order=True)
        .unique("row", keep="first")
    )


def _insert_nodes(network: Network, nearest: pl.DataFrame) -> Snapped:
    """Splits segments at their sensors. Sensors at the same point share a node."""
    along_m, left_m = pl.col("along_m"), pl.col("length_m") - pl.col("along_m")
    new_node = len(network.lat) + pl.struct("tail", "head", "along_m").rank("dense").cast(pl.Int64) - 1
    nearest = nearest.with_columns(
        node=pl.when(pl.min_horizontal(along_m, left_m) > _AT_NODE_M)
        .then(new_node)
        .when(along_m <= left_m)
        .then("tail")
        .otherwise("head")
    )
    inserted = nearest.filter(pl.col("node") >= len(network.lat)).unique("node").sort("node")
    from_previous = inserted.select(
        "forward",
        "backward",
        tail=pl.col("node").shift().over("tail", "head").fill_null(pl.col("tail")),
        head="node",
        length_m=along_m - along_m.shift(fill_value=0).over("tail", "head"),
    )
    to_head = inserted.select("forward", "backward", "head", tail="node", length_m=left_m)
    all_edges = pl.concat(map(edges, (network.segments, from_previous, to_head)))
    return Snapped(all_edges, nearest.select("row", "node", "offset_m"))
