"""Changes of level that are not unusual days: a step that lasts, a slow trend, and weekdays that differ every week."""

from typing import NamedTuple

import numpy as np

from odpipeline.patterns.counts import KINDS, median_where, quotient

_FEWEST_DAYS_AT_A_LEVEL = 6
_FEWEST_DAILY_TRIPS = 10
_STANDARD_ERRORS = 4.5
_TREND_ERRORS = 3
_MAD_TO_DEVIATION = 1.4826
_MEDIAN_TO_MEAN_ERROR = 1.25


class Steps(NamedTuple):
    """For each series: the first day of its new level, and that level against the old. The ratio is 1 if none."""

    day: np.ndarray
    ratio: np.ndarray

    def levels(self, days: int) -> np.ndarray:
        return np.where(np.arange(days) >= self.day[:, None], self.ratio[:, None], 1.0)


def find_steps(daily: np.ndarray, usual: np.ndarray, kind: np.ndarray, least_ratio: float) -> Steps:
    """At most one step in each series of daily trips. `usual` is zero on days out of service."""
    used, days = usual > 0, np.arange(len(kind))
    logs = np.log(quotient(daily + 0.5, usual + 0.5))
    number, passed = used.sum(axis=1, keepdims=True), np.cumsum(used, axis=1) - used
    can_start = used & (np.minimum(passed, number - passed) >= _FEWEST_DAYS_AT_A_LEVEL)
    step = np.zeros_like(logs)
    # The kinds' levels and the step each disturb the other's estimate, so both are taken twice.
    for _ in range(2):
        levelled = logs - _medians_by(logs - step, used, kind)
        reach = 2.5 * _deviation(levelled, used)
        clipped = np.clip(levelled, -reach, reach) * used
        clipped -= quotient(clipped.sum(axis=1, keepdims=True), number) * used
        cusum = quotient((np.cumsum(clipped, axis=1) - clipped) ** 2, passed * (number - passed))
        start = (cusum * can_start).argmax(axis=1, keepdims=True)
        after = days >= start
        old, new = median_where(levelled, used & ~after), median_where(levelled, used & after)
        step = (new - old) * after
    size, typical = new - old, median_where(daily, used)
    # A median of so few residuals is often far too small by chance, so their clipped squares are used.
    left = levelled - old - step
    left = np.minimum(np.abs(left), 4 * _deviation(left, used)) * used
    variance = quotient((left**2).sum(axis=1, keepdims=True), number - KINDS - 1)
    deviation = np.sqrt(np.maximum(variance, quotient(1, typical)))
    before = np.take_along_axis(passed, start, axis=1)
    error = _MEDIAN_TO_MEAN_ERROR * deviation * np.sqrt(quotient(number, before * (number - before)))
    # A long event has an end, and a step has none: the first and last days must be at their own levels.
    first, last = (median_where(levelled, used & edge) for edge in (passed < 3, passed >= number - 3))
    is_step = (
        can_start.any(axis=1, keepdims=True)
        & (typical >= _FEWEST_DAILY_TRIPS)
        & (np.abs(size) >= np.maximum(_STANDARD_ERRORS * error, np.log(least_ratio)))
        & (np.maximum(np.abs(first - old), np.abs(last - new)) < np.abs(size) / 2)
    )
    return Steps(start[:, 0], np.exp(size * is_step)[:, 0])


def trend_levels(daily: np.ndarray, usual: np.ndarray, kind: np.ndarray, steps: Steps) -> np.ndarray | None:
    """For one series, a steady rise or fall, if there clearly is one and it fits about as well as the step.

    The slope is the median over all couples of days of one kind (Theil and Sen).
    """
    used, days = usual > 0, np.arange(len(kind))
    logs = np.log(quotient(daily + 0.5, usual + 0.5))
    first, second = np.nonzero(np.triu((kind == kind[:, None]) & used & used.T, 1))
    if used.sum() < 2 * _FEWEST_DAYS_AT_A_LEVEL:
        return None
    slope = np.median((logs[0, second] - logs[0, first]) / (second - first))
    line = slope * (days - days[used[0]].mean())[None]
    off_line, off_step = (
        left - _medians_by(left, used, kind) for left in (logs - line, logs - np.log(steps.levels(len(days))))
    )
    is_clear = np.linalg.norm(line[used]) >= _TREND_ERRORS * _deviation(off_line, used).item()
    fits = np.abs(off_line[used]).sum() <= 1.1 * np.abs(off_step[used]).sum()
    return np.exp(line) if is_clear and fits else None


def weekday_levels(daily: np.ndarray, usual: np.ndarray, kind: np.ndarray, weekday: np.ndarray) -> np.ndarray:
    """For one series, each weekday against its kind of day, shrunk by as much as the differences are noise."""
    used, logs = usual > 0, np.log(quotient(daily + 0.5, usual + 0.5))
    logs = logs - _medians_by(logs, used, kind)
    weekday = weekday * KINDS + kind  # a holiday is not a usual Monday
    number = np.bincount(weekday, used[0])[weekday]
    judged = used & (number >= 3)
    own = _medians_by(logs, judged, weekday)
    levels = np.zeros_like(logs)
    for days in (judged & (kind == which) for which in range(KINDS)):
        if days.any() and (between := np.mean(own[days] ** 2)) > 0:
            # Differences between weeks measure the noise, which residuals from a median of three would understate.
            apart = [np.diff(logs[days & (weekday == which)]) for which in np.unique(weekday[days[0]])]
            within = (_MAD_TO_DEVIATION * np.median(np.abs(np.concatenate(apart)))) ** 2 / 2
            levels[days] = own[days] * max(1 - 2 * within / number[days[0]].mean() / between, 0)
    return np.exp(levels)


def _medians_by(values: np.ndarray, used: np.ndarray, group: np.ndarray) -> np.ndarray:
    medians = np.zeros_like(values)
    for days in (group == which for which in np.unique(group)):
        medians[:, days] = median_where(values[:, days], used[:, days])
    return medians


def _deviation(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    return _MAD_TO_DEVIATION * median_where(np.abs(values), used)
