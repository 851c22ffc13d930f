"""Compiled passes over each device's sightings in time order: ties, flicker and fixed devices."""

import numpy as np

from odpipeline.clustering.runtime import compiled

_MINUTE_US = 60_000_000
_MOVES_OF_A_FIXED_DEVICE = 8
_MOVES_REMEMBERED = 12


@compiled
def order_simultaneous(device: np.ndarray, time: np.ndarray, sensor: np.ndarray) -> None:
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


@compiled
def flicker(device: np.ndarray, time: np.ndarray, sensor: np.ndarray, window: int) -> np.ndarray:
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


@compiled
def of_fixed_devices(
    device: np.ndarray,
    origin: np.ndarray,
    destination: np.ndarray,
    departed: np.ndarray,
    arrived: np.ndarray,
    points_m: np.ndarray,
    neighbours_m: float,
    quick_us: float,
    least_us: float,
) -> np.ndarray:
    """Marks a device's moves among the neighbouring sensors between which it has alternated for hours.

    Its other moves stay: a phone may lie on a desk all day, and then go home. Without coordinates any two sensors may
    be neighbours, so each move must take `quick_us` at most.
    """
    fixed = np.zeros(len(device), dtype=np.bool_)
    fixed_at = np.full(len(points_m), -1, dtype=np.int64)
    first = 0
    while first < len(device):
        end = first + 1
        while end < len(device) and device[end] == device[first]:
            end += 1
        began = marked = first
        for move in range(first + 1, end if end - first >= _MOVES_OF_A_FIXED_DEVICE else first):
            left, reached, pause = origin[move], destination[move], arrived[move] - arrived[move - 1]
            alternates = False
            if pause <= 60 * _MINUTE_US:
                squared = 0.0
                for axis in range(3):
                    squared += (points_m[left, axis] - points_m[reached, axis]) ** 2
                if arrived[move] - departed[move] <= quick_us if np.isnan(squared) else squared <= neighbours_m**2:
                    for earlier in range(max(first, move - _MOVES_REMEMBERED), move):
                        alternates |= origin[earlier] == reached
            if not alternates:
                began = move
            elif move - began + 1 >= _MOVES_OF_A_FIXED_DEVICE and arrived[move] - arrived[began] >= least_us:
                for own in range(max(began, marked), move + 1):
                    fixed_at[destination[own]] = first
                marked = move
        for move in range(first, end if marked > first else first):
            fixed[move] = fixed_at[origin[move]] == first and fixed_at[destination[move]] == first
        first = end
    return fixed
