"""One test of unusual days, for the city, its sensors and its pairs.

A series is judged by day and by cut. What is expected of a day comes from the series' other ordinary days of that
kind, so a day never explains itself.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtri, stdtrit

from odpipeline.patterns.counts import KINDS, Counts, median_where, quotient
from odpipeline.patterns.cuts import WHOLE_DAY, cuts_of
from odpipeline.patterns.expectation import (
    SERIES_TO_LEARN_FROM,
    common_factor,
    factor_of_end,
    from_other_days,
    near_median,
)
from odpipeline.patterns.levels import Steps, find_steps, trend_levels, weekday_levels
from odpipeline.patterns.noise import CLIPPED_AT, fit_noise, two_sided_p
from odpipeline.warehouse.tables.mobility import DAY_CUTS

FEWEST_TRIPS_APART = 10
_FEWEST_OTHER_DAYS = 2
_SHARE_OF_DAY_APART = 0.1
_PRIOR_DAYS = 10
_WIDEST_CITY_SWING = 0.2


class Series(NamedTuple):
    observed: np.ndarray
    """By series, day and eighth of the day."""
    usual: np.ndarray
    """The same, as expected before the series' own days are looked at. It is zero out of service."""
    ends: tuple[np.ndarray, ...] = ()
    """For pairs, their origins and their destinations."""


class Bar(NamedTuple):
    """What a day must reach to be unusual."""

    p_whole_day: float
    p_part_of_day: float
    ratio: float
    """With many trips, even a difference too small to matter is beyond chance."""


class JudgedDays(NamedTuple):
    expected: np.ndarray
    """By series, day and eighth."""
    steps: Steps
    unusual: pl.DataFrame
    """A row for each unusual day, by the positions of its `series` and `day`."""


def judge(series: Series, counts: Counts, bar: Bar, *, is_city: bool = False) -> JudgedDays:
    observed, usual, ends = series
    daily, kind = observed.sum(axis=2), counts.kind
    steps = find_steps(daily / counts.weight, usual.sum(axis=2) / counts.weight, kind, (1 + bar.ratio) / 2)
    levels = steps.levels(counts.days)
    if is_city and (trend := trend_levels(daily, usual.sum(axis=2), kind, steps)) is not None:
        levels, steps = trend, steps._replace(ratio=np.ones(1))
    usual = usual * levels[..., None].astype(usual.dtype)
    if is_city:
        usual *= weekday_levels(daily, usual.sum(axis=2), kind, counts.weekday)[..., None]
    # A holiday that the city worked says nothing of its rest days.
    in_service = usual.any(axis=2) & ~counts.was_worked
    ordinary = in_service & near_median(daily / counts.weight, usual.sum(axis=2) / counts.weight, kind)
    expected = from_other_days(observed, usual, ordinary, counts)
    if not is_city:
        usual *= common_factor(observed, expected, counts.weight)
        expected = from_other_days(observed, usual, ordinary, counts)
    for end in ends if len(observed) >= SERIES_TO_LEARN_FROM else ():
        factor = factor_of_end(observed, expected, end, counts.weight)
        usual *= factor
        expected *= factor
    first_look = _unusual(observed, expected, ordinary, counts, bar, is_city)
    # Those days are now kept out of what is expected of the others, and the days that only seemed odd come back.
    ordinary = in_service.copy()
    ordinary[first_look["series"], first_look["day"]] = False
    expected = from_other_days(observed, usual, ordinary, counts)
    return JudgedDays(expected, steps, _unusual(observed, expected, ordinary, counts, bar, is_city))


def _unusual(
    observed: np.ndarray, expected: np.ndarray, ordinary: np.ndarray, counts: Counts, bar: Bar, is_city: bool
) -> pl.DataFrame:
    observed, expected = cuts_of(observed), cuts_of(expected)
    series, day, cut = _far_apart(observed, expected, ordinary, counts, bar)
    clumping, spread = _noise_at(observed, expected, counts, series, day, cut)
    limit = np.where(cut == WHOLE_DAY, bar.p_whole_day, bar.p_part_of_day)
    if is_city:
        # The noise of one series is known only from its own few days, which Student's t allows for.
        freedom = max(0.8 * np.count_nonzero(expected[..., WHOLE_DAY]) - KINDS, 2)
        widening = (stdtrit(freedom, limit / 2) / ndtri(limit / 2)) ** 2
        clumping, spread = clumping * widening, spread * widening
        # However stormy the month, a day with half of the expected trips is not an ordinary one.
        spread = np.where(cut == WHOLE_DAY, np.minimum(spread, _WIDEST_CITY_SWING**2), spread)
    seen, mean = observed[series, day, cut].astype(np.float64), expected[series, day, cut].astype(np.float64)
    p_value = two_sided_p(seen, mean, clumping, spread)
    is_explained = np.zeros(len(seen), bool)
    for explanation in [_in_other_weeks] if is_city else [_in_other_weeks, _on_its_own]:
        nearer = np.clip(explanation(observed, expected, counts, series, day, cut), *np.sort([seen, mean], axis=0))
        is_nearer = np.abs(nearer - mean) > np.abs(seen - nearer)
        is_explained |= is_nearer & (two_sided_p(seen, nearer, clumping, spread) >= limit)
    rows = pl.DataFrame(
        {
            "series": series,
            "day": day,
            "trips": observed[series, day, WHOLE_DAY],
            "expected": expected[series, day, WHOLE_DAY],
            "from_hour": np.array(DAY_CUTS)[cut, 0],
            "to_hour": np.array(DAY_CUTS)[cut, 1],
            "trips_in_hours": seen,
            "expected_in_hours": mean,
            "p_value": p_value,
        }
    ).filter((p_value < limit) & ~is_explained)
    # The whole day is named if it stands out, and else the hours that do so most, as narrowly as possible.
    hours = pl.col("to_hour") - pl.col("from_hour")
    rows = rows.sort("series", "day", hours < 24, pl.col("p_value").round_sig_figs(3), hours, "from_hour")
    return rows.unique(["series", "day"], keep="first", maintain_order=True)


def _in_other_weeks(
    observed: np.ndarray, expected: np.ndarray, counts: Counts, series: np.ndarray, day: np.ndarray, cut: np.ndarray
) -> np.ndarray:
    """What the same weekday's other weeks would suggest. What happens every Saturday is not unusual, and nor is a
    holiday that passes like any Tuesday.
    """
    mean, others = expected[series, day, cut][:, None], expected[series, :, cut]
    same_kind = counts.kind == counts.kind[day, None]
    same_weekday = (counts.weekday == counts.weekday[day, None]) & (np.arange(counts.days) != day[:, None])
    used = same_weekday & (others > 0) & (same_kind | counts.was_worked[day, None])
    suggested = observed[series, :, cut] * np.where(same_kind, quotient(mean, others), 1)
    return np.where(used.any(axis=1), median_where(suggested, used)[:, 0], mean[:, 0])


def _on_its_own(
    observed: np.ndarray, expected: np.ndarray, counts: Counts, series: np.ndarray, day: np.ndarray, cut: np.ndarray
) -> np.ndarray:
    """The series' median day of that kind. One that carries on as always while the city falls is not unusual."""
    others = (counts.kind == counts.kind[day, None]) & (np.arange(counts.days) != day[:, None])
    return median_where(observed[series, :, cut], others & (expected[series, :, WHOLE_DAY] > 0))[:, 0]


def _far_apart(
    observed: np.ndarray, expected: np.ndarray, ordinary: np.ndarray, counts: Counts, bar: Bar
) -> tuple[np.ndarray, ...]:
    """The series, day and cut of each difference that is large enough to matter."""
    apart = np.abs(observed - expected)
    least = np.maximum(FEWEST_TRIPS_APART * counts.weight, _SHARE_OF_DAY_APART * expected[..., :1])
    other_days = (ordinary @ np.eye(KINDS)[counts.kind])[:, counts.kind] - ordinary
    least[(other_days < _FEWEST_OTHER_DAYS) | (expected[..., WHOLE_DAY] <= 0)] = np.inf
    series, day, cut = np.nonzero(apart >= least)
    large = apart[series, day, cut] >= (bar.ratio - 1) * np.minimum(
        observed[series, day, cut], expected[series, day, cut]
    )
    return series[large], day[large], cut[large]


def _noise_at(
    observed: np.ndarray, expected: np.ndarray, counts: Counts, series: np.ndarray, day: np.ndarray, cut: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The noise is fitted per cut, and scaled for a series that is steadier or more erratic than the rest."""
    many = len(observed) >= SERIES_TO_LEARN_FROM
    group = counts.kind if many else np.zeros_like(counts.kind)
    sample = slice(None, None, len(observed) // 1_000 + 1)
    fitted = np.empty((2, counts.days, len(DAY_CUTS)))
    for days in (group == which for which in np.unique(group)):
        seen, mean = (
            values[sample, days & ~counts.was_worked].reshape(-1, len(DAY_CUTS)) for values in (observed, expected)
        )
        fitted[:, days] = np.transpose([fit_noise(*two, counts.weight) for two in zip(seen.T, mean.T, strict=True)])[
            :, None
        ]
    mean = expected[series, :, cut]
    squares = quotient((observed[series, :, cut] - mean) ** 2, (fitted[0].T[cut] + fitted[1].T[cut] * mean) * mean)
    others = (mean > 0) & (np.arange(counts.days) != day[:, None])
    own = np.ones((len(series), 1))
    for _ in range(3 if len(observed) > 1 else 0):
        clipped = (np.minimum(squares, CLIPPED_AT * own) * others).sum(axis=1, keepdims=True)
        own = (clipped + _PRIOR_DAYS) / (others.sum(axis=1, keepdims=True) + _PRIOR_DAYS)
    clumping, spread = fitted[:, day, cut] * own[:, 0]
    return np.maximum(clumping, counts.weight), spread
