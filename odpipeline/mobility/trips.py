"""The rules that make trip records transitions."""

from collections import Counter

import numpy as np
import polars as pl

from odpipeline.mobility.judged import Judged, lost_pairs
from odpipeline.settings.movement import Transitions
from odpipeline.warehouse.tables.mobility import ENDS


def has_direction(rules: Transitions) -> pl.Expr:
    return (pl.col("origin") != pl.col("destination")) | rules.keep_round_trips


def trip_transitions(trips: pl.DataFrame, rules: Transitions, max_minutes: float) -> Judged:
    """The ends are enums. An end equal to the start comes from a coarse clock: the trip stays, with no duration."""
    seconds = (trips["arrived_at"].to_physical().to_numpy() - trips["departed_at"].to_physical().to_numpy()) / 1e6
    round_trip = trips.with_columns(round=~has_direction(rules))["round"].to_numpy()
    backwards = (seconds < 0) & ~round_trip
    too_long = (seconds > max_minutes * 60) & ~round_trip
    dropped = Counter(no_direction=int(np.count_nonzero(round_trip | backwards)), too_long=int(too_long.sum()))
    lost = {
        cause: lost_pairs(*(trips[end].to_physical().to_numpy()[rows] for end in ENDS))
        for cause, rows in (("backwards", backwards), ("too_long", too_long))
    }
    kept = trips.with_columns(duration_s=seconds).filter(~(round_trip | backwards | too_long))
    if not kept["duration_s"].to_numpy().all():
        kept = kept.with_columns(pl.col("duration_s").replace(0, None))
    return Judged(kept, trips.height, dropped, int(np.count_nonzero(round_trip)), lost)
