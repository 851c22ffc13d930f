"""The period that each row of counts covers."""

import numpy as np
import polars as pl

from odpipeline.spacetime.months import Month

_MINUTES_A_DAY = 24 * 60
_STARTS_THAT_SHOW_A_PERIOD = 5


def period_minutes(starts: pl.Series, month: Month) -> int | None:
    """The period, if the distinct start times show one: they are evenly spaced and few of the day's are missing."""
    quarters = month.quarter_hours(15)
    local = quarters.filter(pl.col("slot_start").is_in(starts.implode()))["local_start"]
    if local.len() < starts.len():
        return None
    if starts.len() > 1 and (starts.dt.epoch("s") % (_MINUTES_A_DAY * 60) == 0).all():
        return _MINUTES_A_DAY
    minutes = np.unique(local.dt.hour().cast(pl.Int64) * 60 + local.dt.minute())
    if len(minutes) == 1:
        is_daily = minutes[0] == 0 or local.len() >= 7
        return _MINUTES_A_DAY if is_daily else None
    step = int(np.gcd.reduce(np.diff(minutes)))
    if step <= 60:
        return step
    fills_the_day = len(minutes) * step >= 2 / 3 * _MINUTES_A_DAY and (len(minutes) > 2 or minutes[0] == 0)
    return step if fills_the_day or len(minutes) >= _STARTS_THAT_SHOW_A_PERIOD else int(np.gcd(step, 60))
