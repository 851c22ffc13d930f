"""Which trips are compared to measure a variable's effect."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from odpipeline.patterns.activity import Activity
from odpipeline.patterns.counts import HOURS, KINDS
from odpipeline.patterns.regression import Sample

type TimeTerms = Literal["hour and kind", "hour", "kind"]
type PairTerms = Literal["both ends", "origin", "destination", "none"]

_MOST_SENSORS = 400
_WORDS = {
    "hour and kind": "the same hour on days of the same kind",
    "hour": "the same hour on different days",
    "kind": "trips per hour on days of the same kind",
    "both ends": "pairs, allowing for how busy each origin and each destination is",
    "origin": "pairs with the same origin",
    "destination": "pairs with the same destination",
    "none": "all pairs",
}


class Comparison(NamedTuple):
    sample: Sample
    words: str
    resampled: Literal["days", "sensors"]
    unit_names: pl.Series


def of_slots(activity: Activity, hour: np.ndarray, trips: np.ndarray, terms: TimeTerms) -> Comparison:
    """Every slot, empty ones too. `hour` is its column in the counts, and `trips` are those of pairs in service."""
    calendar, (day, of_day) = activity.counts.calendar, np.divmod(hour, HOURS)
    # Each month has its own baselines, so that the seasons are not taken for an effect.
    level = calendar["day"].dt.month_start().rle_id().to_numpy().astype(np.intp)[day] * KINDS * HOURS
    level += ("kind" in terms) * activity.counts.kind[day] * HOURS + ("hour" in terms) * of_day
    sample = Sample(trips, activity.city_in_service[day], [level], [day])
    return Comparison(sample, _WORDS[terms], "days", calendar["day"].cast(pl.String))


def pairs_compared(activity: Activity) -> tuple[np.ndarray, np.ndarray]:
    """Every ordered pair of the busiest sensors, those without trips too, sorted. Round trips have no distance."""
    trips = activity.counts.of_sensor.sum(axis=(1, 2))
    sensors = np.sort(np.argsort(-trips, kind="stable")[: min(_MOST_SENSORS, np.count_nonzero(trips))])
    origin, destination = np.nonzero(~np.eye(len(sensors), dtype=bool))
    return sensors[origin], sensors[destination]


def of_pairs(activity: Activity, terms: PairTerms) -> Comparison:
    counts, (origin, destination) = activity.counts, pairs_compared(activity)
    trips = np.zeros((len(counts.sensors),) * 2)
    trips[counts.origin, counts.destination] = counts.of_pair
    days = (activity.up * activity.pace) @ activity.up.T
    levels = {
        "both ends": [origin, destination],
        "origin": [origin],
        "destination": [destination],
        "none": [0 * origin],
    }
    sample = Sample(trips[origin, destination], days[origin, destination], levels[terms], [origin, destination])
    return Comparison(sample, _WORDS[terms], "sensors", counts.sensors)
