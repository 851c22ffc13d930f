"""Turns detections into transitions.

A move is two consecutive sightings of a device at different sensors. Each move that departs in the month becomes a
transition, or is left out under the first reason that applies.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit

from odpipeline.settings.movement import Transitions
from odpipeline.sources.sensors import sensor_codes
from odpipeline.spacetime.geography import distance_m


class Judged(NamedTuple):
    transitions: pl.DataFrame
    moves: int
    dropped: Counter[str]


def detection_transitions(
    detections: pl.DataFrame, sensors: pl.DataFrame, rules: Transitions, max_minutes: float
) -> Judged:
    """`detections` holds whole devices, sorted by device, time and sensor."""
    device = detections["device"].to_numpy()
    time = detections["seen_at"].dt.epoch().to_numpy()
    sensor = sensor_codes(detections["sensor"], sensors["sensor"]).to_numpy().astype(np.int32)
    _order_simultaneous(device, time, sensor)
    in_flicker = _flicker(device, time, sensor, round(rules.scan_window_s * 1e6))

    leaves = (device[1:] == device[:-1]) & (sensor[1:] != sensor[:-1]) & detections["in_month"].to_numpy()[:-1]
    departure = np.flatnonzero(leaves)
    origin, destination = sensor[departure], sensor[departure + 1]
    seconds = (time[departure + 1] - time[departure]) / 1e6
    impossible = _impossible(origin, destination, seconds, sensors, rules)
    reasons = {
        "shared_identifier": _of_shared_identifier(device[departure], impossible, rules),
        "impossible_speed": impossible & (seconds > 0),
        "flicker": in_flicker[departure],
        "no_direction": (seconds == 0) | _returns_from_tie(departure, device, time, sensor),
        "too_long": seconds > max_minutes * 60,
    }
    kept = np.ones(len(departure), dtype=bool)
    dropped: Counter[str] = Counter()
    for reason, applies in reasons.items():
        dropped[reason] = int(np.count_nonzero(applies & kept))
        kept &= ~applies

    departure = departure[kept]
    transitions = {
        "device": device[departure],
        "origin": sensors["sensor"].gather(origin[kept]),
        "destination": sensors["sensor"].gather(destination[kept]),
        "departed_at": detections["seen_at"].gather(departure),
        "arrived_at": detections["seen_at"].gather(departure + 1),
        "duration_s": seconds[kept],
    }
    return Judged(pl.DataFrame(transitions), len(kept), dropped)


def _impossible(
    origin: np.ndarray, destination: np.ndarray, seconds: np.ndarray, sensors: pl.DataFrame, rules: Transitions
) -> np.ndarray:
    """Too fast even from the edge of one sensor's range to the other's, with a scan window to spare."""
    lat, lon = sensors["lat"].to_numpy(), sensors["lon"].to_numpy()
    reach_m = 2 * rules.sensor_range_m + rules.max_speed_kmh / 3.6 * (seconds + rules.scan_window_s)
    # No two sensors are further apart than this, which spares most moves the trigonometry.
    span_m = 2 * distance_m(lat, lon, lat[len(lat) // 2], lon[len(lon) // 2]).max()
    quick = np.flatnonzero(reach_m < span_m)
    impossible = np.zeros(len(seconds), dtype=bool)
    start, end = origin[quick], destination[quick]
    impossible[quick] = distance_m(lat[start], lon[start], lat[end], lon[end]) > reach_m[quick]
    return impossible


def _returns_from_tie(departure: np.ndarray, device: np.ndarray, time: np.ndarray, sensor: np.ndarray) -> np.ndarray:
    """Moves to a sensor that also saw the device at the instant it left: it may never have been elsewhere."""
    before = np.maximum(departure - 1, 0)
    tied = (device[before] == device[departure]) & (time[before] == time[departure])
    return tied & (sensor[before] == sensor[departure + 1])


def _of_shared_identifier(device: np.ndarray, impossible: np.ndarray, rules: Transitions) -> np.ndarray:
    if not impossible.any():
        return impossible
    device = device - device[0]
    return (np.bincount(device, weights=impossible) >= rules.shared_after_moves)[device]


@njit(cache=True, nogil=True)
def _order_simultaneous(device: np.ndarray, time: np.ndarray, sensor: np.ndarray) -> None:
    """Among sightings with one timestamp, puts the sensor just left first and the sensor seen next last.

    Otherwise the order of sensor ids would invent a transition on either side of the tie.
    """
    first = 0
    while first < len(device):
        last = first
        while last + 1 < len(device) and device[last + 1] == device[first] and time[last + 1] == time[first]:
            last += 1
        free = first
        if last > first and first > 0 and device[first - 1] == device[first]:
            for row in range(first, last + 1):
                if sensor[row] == sensor[first - 1]:
                    sensor[row], sensor[first] = sensor[first], sensor[row]
                    free = first + 1
                    break
        if last > first and last + 1 < len(device) and device[last + 1] == device[last]:
            for row in range(free, last):
                if sensor[row] == sensor[last + 1]:
                    sensor[row], sensor[last] = sensor[last], sensor[row]
                    break
        first = last + 1


@njit(cache=True, nogil=True)
def _flicker(device: np.ndarray, time: np.ndarray, sensor: np.ndarray, window: int) -> np.ndarray:
    """Marks each step to the next sighting that lies between two sightings at one sensor within the window."""
    in_flicker = np.zeros(len(device), dtype=np.bool_)
    row = 0
    while row < len(device) - 1:
        back = row + 1
        while back < len(device) and device[back] == device[row] and time[back] - time[row] <= window:
            if sensor[back] == sensor[row]:
                in_flicker[row:back] = True
                row = back - 1
                break
            back += 1
        row += 1
    return in_flicker
