"""Local time from instants, and back, by the rules in `zoneinfo`.

polars and DuckDB carry rules of their own, which can be older. So that months, days, slots and parsed times agree,
every conversion of a column goes through here.
"""

from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

INSTANT = pl.Datetime("us", "UTC")
WALL = pl.Datetime("us")
YEARS = (1980, 2099)
"""Times are read from the start of the first year to the start of the last."""

_MICROSECONDS = 1_000_000
_SEARCH_STEP_S = 5 * 86_400


class _Rules(NamedTuple):
    """In microseconds. `offsets[0]` holds before `changes[0]`, and `offsets[n + 1]` from `changes[n]` on."""

    changes: np.ndarray
    offsets: np.ndarray


@cache
def _rules(zone: str) -> _Rules:
    """Found by asking `zoneinfo` every few days, and bisecting where the offset has changed."""
    rules = ZoneInfo(zone)

    def offset(second: int) -> int:
        held = datetime.fromtimestamp(second, rules).utcoffset()
        return int(held.total_seconds()) if held else 0

    first, last = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in (YEARS[0] - 1, YEARS[1] + 1))
    changes, offsets = [], [offset(first)]
    for after in range(first, last, _SEARCH_STEP_S):
        if offset(after) != offsets[-1]:
            before = after - _SEARCH_STEP_S
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (middle, after) if offset(middle) == offsets[-1] else (before, middle)
            changes.append(after)
            offsets.append(offset(after))
    return _Rules(np.array(changes, np.int64) * _MICROSECONDS, np.array(offsets, np.int64) * _MICROSECONDS)


def _span(times: pl.Series) -> np.ndarray:
    return np.array([times.min() or 0, times.max() or 0])


def _offsets_at(times: pl.Series, span: np.ndarray, edges: np.ndarray, offsets: np.ndarray) -> pl.Series | int:
    first, last = np.searchsorted(edges, span, "right")
    if first == last:
        return int(offsets[first])
    return pl.Series(offsets[first + np.searchsorted(edges[first:last], times.fill_null(0).to_numpy(), "right")])


def local_times(instants: pl.Series, zone: str) -> pl.Series:
    """What the zone's clocks showed, as times without a zone."""
    times = instants.dt.epoch("us")
    return (times + _offsets_at(times, _span(times), *_rules(zone))).cast(WALL)


def local_time(instants: pl.Expr, zone: str) -> pl.Expr:
    """`local_times` as an expression."""
    return instants.map_batches(lambda column: local_times(column, zone), WALL, is_elementwise=True)


def instants_of(local: pl.Series, zone: str) -> tuple[pl.Series, pl.Series | None]:
    """When the zone's clocks showed these times, with the offsets from before any change and from after it.

    The two differ only for a time that the clocks skipped or repeated. Where none can be, the second is None.
    """
    changes, offsets = _rules(zone)
    times = local.cast(WALL).to_physical()
    span = _span(times)
    before, after = (
        _offsets_at(times, span, changes + edge(offsets[:-1], offsets[1:]), offsets)
        for edge in (np.maximum, np.minimum)
    )
    is_steady = isinstance(before, int) and isinstance(after, int) and before == after
    return (times - before).cast(INSTANT), None if is_steady else (times - after).cast(INSTANT)
