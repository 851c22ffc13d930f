"""The month day by day, and the days that stood out."""

from datetime import date, timedelta
from statistics import fmean
from typing import Any, NamedTuple

import polars as pl

from odpipeline.reporting.charts import Bar, Chart, column_chart
from odpipeline.reporting.grids import Cell, Grid, Heading, figures, grid
from odpipeline.reporting.phrases import (
    amount,
    compared,
    counted,
    day_runs,
    hours,
    listed,
    long_day,
    roughly,
    short_day,
    signed_percent,
)
from odpipeline.reporting.results import Results

type Row = dict[str, Any]

_LISTED = 8
_PLACES_NAMED = 20
_KEYS = (
    ("working", "Working day"),
    ("rest", "Weekend or holiday"),
    ("unusual", "Unusual"),
    ("expected", "Expected"),
    ("partial", "Data for part of the day"),
    ("withheld", "Withheld"),
    ("missing", "No data"),
)
_AROUND = timedelta(days=7)


class Holiday(NamedTuple):
    day: date
    sentence: str
    change_pct: float = 0


def days_section(results: Results) -> dict[str, Any]:
    city, places, pairs = (results.unusual_days.filter(scope=scope) for scope in ("city", "sensor", "pair"))
    lasting = results.lasting_changes.sort(pl.col("scope") == "pair", pl.col("scope") == "sensor", maintain_order=True)
    gaps = service_gaps(results).group_by("words", maintain_order=True).agg("sensor")
    gaps = gaps.sort(pl.col("sensor").list.len(), descending=True, maintain_order=True)
    return {
        "city": _unusual_grid(results, city.sort("day"), "Holiday"),
        "places": _unusual_grid(results, places.head(_LISTED), "Place"),
        "places_note": _selection(places.height, "unusual day"),
        "pairs": _unusual_grid(results, pairs.head(_LISTED), "Flow"),
        "pairs_note": _selection(pairs.height, "unusual day"),
        "lasting": grid(
            [Heading("From", "tight"), "Where", *figures("Trips a day before", "Since")],
            (
                [short_day(row["day"]), results.subject(row), *(amount(row[f"trips_{t}"]) for t in ("before", "after"))]
                for row in lasting.head(_LISTED).iter_rows(named=True)
            ),
            "narrow",
        ),
        "lasting_note": _selection(lasting.height, "lasting change"),
        "gaps": grid(
            ["Days", "Places"],
            (
                [what, listed([results.name(sensor) for sensor in sensors], _PLACES_NAMED)]
                for what, sensors in gaps.head(_LISTED).iter_rows()
            ),
            "wide narrow",
        ),
        "gaps_note": f"{_LISTED} of {gaps.height:,} runs of days are listed." if gaps.height > _LISTED else "",
    }


def daily_chart(results: Results) -> Chart:
    unusual = set(results.unusual_days.filter(scope="city")["day"])
    days = results.days.to_dicts()
    mondays = [(number + 0.5, f"Mon {number + 1}") for number, day in enumerate(days) if day["day"].weekday() == 0]
    description = "Trips on each day of the month against what was expected."
    description += f" Unusual: {day_runs(unusual)}." if unusual else " No day was unusual."
    bars = [_bar(day, day["day"] in unusual) for day in days]
    return column_chart("Trips each day", description, bars, mondays, keys=_KEYS)


def weekday_holidays(results: Results) -> list[Holiday]:
    """Each is compared with the ordinary working days within a week, since the level can move during a month."""
    holidays = []
    for day in results.days.filter(weekend=False, kind="rest").drop_nulls("holiday").iter_rows(named=True):
        when, trips = day["day"], day["trips"]
        name = f"{day['holiday']} ({long_day(when)})"
        around = results.ordinary_working_days.filter(pl.col("day").is_between(when - _AROUND, when + _AROUND))["trips"]
        if day["data"] != "complete":
            holidays.append(Holiday(when, f"{name} has {'no' if day['data'] == 'missing' else 'incomplete'} data."))
        elif trips is None:
            holidays.append(Holiday(when, f"{name} had too few trips to be shown."))
        elif around.is_empty() or around.has_nulls():
            holidays.append(Holiday(when, f"{name} had about {amount(trips)} trips."))
        else:
            usual = fmean(around)
            change = 100 * (trips / usual - 1)
            against = f"{compared(change)} a usual working day around then ({roughly(usual)})"
            holidays.append(Holiday(when, f"{name} had about {amount(trips)} trips, {against}.", change))
    return holidays


def _bar(day: Row, is_unusual: bool) -> Bar:
    name = ", ".join(filter(None, [short_day(day["day"]), day["holiday"]]))
    if day["data"] == "missing":
        return Bar(None, "missing", f"{name}: no data")
    if day["trips"] is None:
        return Bar(None, "partial" if day["data"] == "partial" else "withheld", f"{name}: too few trips to be shown")
    title = f"{name}: {amount(day['trips'])} trips"
    title += f", {roughly(day['expected'])} expected" if day["expected"] else ""
    look = "partial" if day["data"] == "partial" else day["kind"]
    return Bar(day["trips"], "unusual" if is_unusual else look, title, day["expected"])


def standing_out(row: Row) -> tuple[str, float | None, float | None]:
    """The hours in which an unusual day stood out (empty for all of it), their trips, and what was expected."""
    if (row["from_hour"], row["to_hour"]) in ((0, 24), (None, None)):
        return "", row["trips"], row["expected"]
    return hours(row["from_hour"], row["to_hour"]), row["trips_in_hours"], row["expected_in_hours"]


def unusual_words(results: Results, row: Row) -> str:
    when, trips, expected = standing_out(row)
    had = results.too_few if trips is None else f"about {amount(trips)} trips"
    usual = f"under {results.min_devices:,} were" if expected is None else f"about {roughly(expected)} were"
    return f"{', '.join(filter(None, [short_day(row['day']), when]))}: {had} where {usual} expected"


def service_gaps(results: Results) -> pl.DataFrame:
    """Each place's runs of days without service, with `words` for them."""
    gaps = results.gaps.filter(pl.col("sensor").is_not_null(), pl.col("gap") != "hours")
    gaps = gaps.sort("first_day", "last_day", "sensor")
    words = [
        f"Not in use {'from' if (last - first).days > 1 else 'on'} {day_runs(pl.date_range(first, last, eager=True))}"
        for first, last in gaps.select("first_day", "last_day").iter_rows()
    ]
    return gaps.with_columns(words=pl.Series(words, dtype=pl.String))


def _unusual_grid(results: Results, unusual: pl.DataFrame, subject: str) -> Grid | None:
    rows = []
    for row in unusual.join(results.days.select("day", "holiday"), on="day", maintain_order="left").to_dicts():
        when, trips, expected = standing_out(row)
        change = signed_percent(100 * (trips / expected - 1)) if trips is not None and expected else ""
        rows.append(
            [
                Cell(short_day(row["day"]), when),
                (row["holiday"] or "") if row["scope"] == "city" else results.subject(row),
                results.too_few if trips is None else amount(trips),
                f"under {results.min_devices:,}" if expected is None else roughly(expected),
                change,
            ]
        )
    return grid([Heading("When", "tight"), subject, *figures("Trips", "Expected", "Difference")], rows, "wide narrow")


def _selection(found: int, singular: str) -> str:
    return f"The {_LISTED} largest of {counted(found, singular)} are listed." if found > _LISTED else ""
