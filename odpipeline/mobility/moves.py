"""Turns detections into transitions.

A move is two consecutive sightings of a device at different sensors, or a tap in and a tap out. Each move that departs
in the month becomes a transition, or is left out under the first reason that applies.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from odpipeline.mobility import sightings
from odpipeline.mobility.coded import ids_of
from odpipeline.mobility.judged import Judged, lost_pairs
from odpipeline.settings.movement import Transitions
from odpipeline.spacetime.clocks import INSTANT
from odpipeline.spacetime.geography import distance_m, in_space

_RANGES_BETWEEN_NEIGHBOURS = 4
_HOUR_US = 3.6e9


@dataclass(frozen=True)
class Moves:
    """Arrays with an item for each move, in order of device and time. Sensors are codes, and times microseconds."""

    device: np.ndarray
    origin: np.ndarray
    destination: np.ndarray
    departed: np.ndarray
    arrived: np.ndarray
    too_fast: np.ndarray
    flaws: dict[str, np.ndarray]
    """The reasons, other than speed, that apply to each."""

    @cached_property
    def seconds(self) -> np.ndarray:
        return (self.arrived - self.departed) / 1e6

    def of_devices_too_fast(self) -> np.ndarray:
        """Marks every move of the devices that have one that is too fast."""
        return _of_devices_with(self.device, self.too_fast, 1)


@dataclass(frozen=True)
class MoveRules:
    sensors: pl.DataFrame
    """sensor, lat, lon, and the `place` that stands for it in transitions: itself, or its zone."""
    rules: Transitions
    max_minutes: float

    def moves(self, detections: pl.DataFrame) -> Moves:
        """`detections` holds whole devices, sorted by device and time. Its `sensor` is an enum of the sensors."""
        device, time = detections["device"].to_numpy(), detections["seen_at"].dt.epoch().to_numpy()
        sensor = detections["sensor"].to_physical().to_numpy().astype(np.int32)
        entry = detections["entry"].to_numpy() if detections["entry"].count() else None
        if entry is None:
            sightings.order_simultaneous(device, time, sensor)
        leaves = sensor[1:] != sensor[:-1]
        if entry is not None:
            leaves |= entry[:-1] & ~entry[1:]
        row = np.flatnonzero(leaves & (device[1:] == device[:-1]) & detections["in_month"].to_numpy()[:-1])
        moves = Moves(device[row], sensor[row], sensor[1:][row], time[row], time[1:][row], np.empty(0), {})
        if entry is None:
            flaws = {
                "fixed_device": self._of_fixed_devices(moves),
                "flicker": sightings.flicker(device, time, sensor, round(self.rules.scan_window_s * 1e6))[row],
                "no_direction": (moves.seconds == 0) | _returns_from_tie(device, time, sensor)[row],
            }
        else:
            flaws = {"between_journeys": ~entry[row] & entry[1:][row], "unmatched_tap": entry[row] == entry[1:][row]}
        return replace(moves, too_fast=self._too_fast(moves), flaws=flaws)

    def judge(self, moves: Moves, chosen: np.ndarray, impossible: np.ndarray, suspicious: np.ndarray) -> Judged:
        """Judges the `chosen` moves. The `suspicious` ones are the impossible ones that count against their device."""
        round_trip = self._place_codes[moves.origin] == self._place_codes[moves.destination]
        reasons = {
            "shared_identifier": _of_devices_with(moves.device, suspicious, self.rules.shared_after_moves),
            "impossible_speed": impossible & (moves.seconds > 0),
            **moves.flaws,
            "round_trip": round_trip & (not self.rules.keep_round_trips),
            "too_long": moves.seconds > self.max_minutes * 60,
        }
        kept, dropped = chosen.copy(), Counter[str]()
        for reason, applies in reasons.items():
            applies = applies & kept
            dropped[reason] = int(np.count_nonzero(applies))
            kept ^= applies
        lost = {"too_long": lost_pairs(moves.origin[applies], moves.destination[applies])}
        round_trips = dropped.pop("round_trip")
        dropped["no_direction"] += round_trips

        row = np.flatnonzero(kept)
        seconds = pl.Series(moves.seconds[row])
        transitions = {
            "device": moves.device[row],
            "origin": ids_of(moves.origin[row], self._places),
            "destination": ids_of(moves.destination[row], self._places),
            "departed_at": pl.Series(moves.departed[row]).cast(INSTANT),
            "arrived_at": pl.Series(moves.arrived[row]).cast(INSTANT),
            "duration_s": seconds if seconds.min() else seconds.replace(0, None),
        }
        return Judged(pl.DataFrame(transitions), int(np.count_nonzero(chosen)), dropped, round_trips, lost)

    def metres(self, origin: np.ndarray, destination: np.ndarray) -> np.ndarray:
        lat, lon = self._degrees
        return distance_m(lat[origin], lon[origin], lat[destination], lon[destination])

    @cached_property
    def _degrees(self) -> tuple[np.ndarray, np.ndarray]:
        return self.sensors["lat"].to_numpy(), self.sensors["lon"].to_numpy()

    @cached_property
    def _places(self) -> pl.Series:
        return self.sensors["place"].cast(pl.Enum(self.sensors["place"].drop_nulls().unique().sort()))

    @cached_property
    def _place_codes(self) -> np.ndarray:
        return self._places.to_physical().fill_null(0).to_numpy()

    def _too_fast(self, moves: Moves) -> np.ndarray:
        """Too fast even from the edge of one sensor's range to the other's, with a scan window to spare."""
        rules, (lat, lon) = self.rules, self._degrees
        reach_m = 2 * rules.sensor_range_m + rules.max_speed_kmh / 3.6 * (moves.seconds + rules.scan_window_s)
        # No move is longer than the way through the centre, which spares most of them the trigonometry.
        from_centre_m = distance_m(lat, lon, np.median(lat), np.median(lon))
        quick = np.flatnonzero(reach_m < from_centre_m[moves.origin] + from_centre_m[moves.destination])
        too_fast = np.zeros(len(reach_m), dtype=bool)
        too_fast[quick] = self.metres(moves.origin[quick], moves.destination[quick]) > reach_m[quick]
        return too_fast

    def _of_fixed_devices(self, moves: Moves) -> np.ndarray:
        arrays = moves.device, moves.origin, moves.destination, moves.departed, moves.arrived, in_space(*self._degrees)
        neighbours_m = float(_RANGES_BETWEEN_NEIGHBOURS * self.rules.sensor_range_m)
        hours = self.rules.fixed_after_hours
        for_hours = sightings.of_fixed_devices(*arrays, neighbours_m, _HOUR_US / 12, hours * _HOUR_US)
        # Even a shuttle rests at night, so a device that never does is fixed on weaker signs.
        return for_hours | sightings.of_fixed_devices(*arrays, 2.5 * neighbours_m, _HOUR_US, max(hours, 22) * _HOUR_US)


def _returns_from_tie(device: np.ndarray, time: np.ndarray, sensor: np.ndarray) -> np.ndarray:
    """Marks a step to a sensor that also saw the device at the instant it left: it may never have been elsewhere."""
    returns = np.zeros(len(device), dtype=bool)
    returns[1:-1] = (device[:-2] == device[1:-1]) & (time[:-2] == time[1:-1]) & (sensor[:-2] == sensor[2:])
    return returns


def _of_devices_with(device: np.ndarray, marked: np.ndarray, at_least: int) -> np.ndarray:
    if not marked.any():
        return marked
    device = device - device[0]
    return (np.bincount(device[marked], minlength=device[-1] + 1) >= at_least)[device]
