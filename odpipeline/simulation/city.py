"""The invented city: where its sensors stand, what draws people to each, and the roads between them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from odpipeline.spacetime.geography import EARTH_RADIUS_M, distance_m

_CENTRE_LAT, _CENTRE_LON = 39.25, -3.05
_OVERLAP_M = 60.0
_SENSORS_PER_OVERLAP = 20

_PLACES = {
    "old town": ["Plaza", "Mercado", "Teatro", "Puerta"],
    "housing": ["Calle", "Barrio", "Colonia", "Ronda"],
    "business": ["Torre", "Polígono", "Campus", "Hospital"],
    "station": ["Estación", "Intercambiador", "Apeadero", "Terminal"],
    "park": ["Parque", "Paseo", "Jardines", "Mirador"],
}
_NAMESAKES = [
    *("del Olmo", "de la Noria", "del Alba", "de los Tilos", "del Molino", "de la Vega", "del Almendro"),
    *("de las Eras", "del Batán", "de la Alondra", "del Romero", "de los Telares", "del Cierzo", "de la Fragua"),
    *("del Azafrán", "de las Cigüeñas", "del Aljibe", "de la Jara", "del Lagar", "de los Cántaros"),
]
# One row per land use above: its pull as a place to live, to work and to spend free time.
_PULL = np.array([[0.7, 1.4, 2.4], [2.0, 0.4, 0.5], [0.3, 2.6, 0.5], [1.7, 1.7, 1.2], [0.5, 0.3, 1.9]])
# The land use of each district around the old town.
_DISTRICT_USES = np.array([1, 2, 1, 4, 1, 2, 1])


class City(NamedTuple):
    """Every array is indexed by a sensor's row in `sensors`."""

    sensors: pl.DataFrame
    position_m: np.ndarray  # east and north of the centre
    homes: np.ndarray
    jobs: np.ndarray
    leisure: np.ndarray
    overlaps: np.ndarray  # the sensor that also hears devices here, or -1
    route_m: np.ndarray


def build_city(count: int, rng: np.random.Generator) -> City:
    radius_m = min(450 * count**0.45, 8000)
    position_m, use = _lay_out(count, radius_m, rng)
    overlaps = _pair_up(position_m, rng)
    lat = np.round(_CENTRE_LAT + np.degrees(position_m[:, 1] / EARTH_RADIUS_M), 6)
    lon = np.round(_CENTRE_LON + np.degrees(position_m[:, 0] / EARTH_RADIUS_M / np.cos(np.radians(_CENTRE_LAT))), 6)
    ids = [f"S{number:0{len(str(count))}}" for number in range(1, count + 1)]
    sensors = pl.DataFrame({"sensor": ids, "name": _names(use, rng), "lat": lat, "lon": lon})
    homes, jobs, leisure = (_PULL[use] * rng.lognormal(0, 0.3, (count, 1))).T
    straight_m = distance_m(lat[:, None], lon[:, None], lat, lon)
    return City(sensors, position_m, homes, jobs, leisure, overlaps, _routes(position_m, straight_m, radius_m, rng))


def route_table(city: City) -> pl.DataFrame:
    origin, destination = np.nonzero(~np.eye(len(city.sensors), dtype=bool))
    ids = city.sensors["sensor"]
    return pl.DataFrame(
        {"origin": ids[origin], "destination": ids[destination], "distance_m": city.route_m[origin, destination]}
    )


def _lay_out(count: int, radius_m: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A jittered sunflower spiral keeps sensors apart, and denser towards the centre."""
    rank = np.arange(count)
    reach = ((rank + 0.5) / count) ** 0.65
    angle = rank * np.pi * (3 - np.sqrt(5)) + rng.uniform(0, 2 * np.pi)
    position_m = radius_m * reach[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    position_m += rng.uniform(-0.3, 0.3, (count, 2)) * radius_m / np.sqrt(count)
    district = (angle / (2 * np.pi) * len(_DISTRICT_USES)).astype(int) % len(_DISTRICT_USES)
    use = np.where(reach < 0.35, 0, _DISTRICT_USES[district])
    use[2::14] = list(_PLACES).index("station")
    return position_m, use


def _pair_up(position_m: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Moves a few sensors to within radio range of another."""
    overlaps = np.full(len(position_m), -1)
    anchors = np.arange(0, len(position_m) - 3, _SENSORS_PER_OVERLAP)
    moved = anchors + 3
    angle = rng.uniform(0, 2 * np.pi, len(anchors))
    position_m[moved] = position_m[anchors] + _OVERLAP_M * np.column_stack([np.cos(angle), np.sin(angle)])
    overlaps[anchors], overlaps[moved] = moved, anchors
    return overlaps


def _names(use: np.ndarray, rng: np.random.Generator) -> list[str]:
    names = [""] * len(use)
    for index, places in enumerate(_PLACES.values()):
        choices = rng.permutation([f"{place} {namesake}" for place in places for namesake in _NAMESAKES])
        for taken, sensor in enumerate(np.flatnonzero(use == index)):
            lap, choice = divmod(taken, len(choices))
            names[sensor] = f"{choices[choice]} {lap + 1}" if lap else str(choices[choice])
    return names


def _routes(position_m: np.ndarray, straight_m: np.ndarray, radius_m: float, rng: np.random.Generator) -> np.ndarray:
    """Streets wind, differently in each direction, and a river south of the centre has only two bridges."""
    river_m = -0.4 * radius_m
    bridges_m = np.array([[-0.45 * radius_m, river_m], [0.3 * radius_m, river_m]])
    to_bridges_m = np.linalg.norm(position_m - bridges_m[:, None], axis=2)
    by_bridge_m = np.min(to_bridges_m[:, :, None] + to_bridges_m[:, None, :], axis=0)
    south = position_m[:, 1] < river_m
    shortest_m = np.where(south[:, None] != south, by_bridge_m, straight_m)
    return np.round(shortest_m * rng.uniform(1.15, 1.4, straight_m.shape)).astype(np.int64)
