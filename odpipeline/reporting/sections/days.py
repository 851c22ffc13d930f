"""The month day by day, and the days that stood out."""

from typing import Any

import polars as pl

from odpipeline.reporting.charts import Bar, Chart, column_chart
from odpipeline.reporting.grids import Cell, Grid, Heading, figures, grid
from odpipeline.reporting.phrases import amount, counted, day_runs, hours, listed, roughly, short_day, signed_percent
from odpipeline.reporting.results import Results

type Row = dict[str, Any]

_LISTED = 8
_PLACES_NAMED = 20
_KEYS = (
    ("working", "Working day"),
    ("rest", "Weekend or holiday"),
    ("unusual", "Unusual"),
    ("expected", "Expected"),
    ("withheld", "Withheld"),
    ("missing", "No data"),
)
_GAPS = {"not_started": "Not yet in use", "stopped": "No longer in use", "outage": "Out of use"}


def days_section(results: Results) -> dict[str, Any]:
    city, places, pairs = (results.unusual_days.filter(scope=scope) for scope in ("city", "sensor", "pair"))
    lasting = results.lasting_changes.sort(pl.col("scope") == "pair", pl.col("scope") == "sensor", maintain_order=True)
    gaps = service_gaps(results).group_by("words", maintain_order=True).agg("sensor")
    gaps = gaps.sort(pl.col("sensor").list.len(), descending=True, maintain_order=True)
    return {
        "city": _unusual_grid(results, city.sort("day"), "Holiday"),
        "places": _unusual_grid(results, places.head(_LISTED), "Place"),
        "places_note": _selection(places.height, "unusual day of a place", "unusual days of places"),
        "pairs": _unusual_grid(results, pairs.head(_LISTED), "Flow"),
        "pairs_note": _selection(pairs.height, "unusual day of a flow", "unusual days of flows"),
        "lasting": grid(
            [Heading("From", "tight"), "Where", *figures("Trips a day before", "After")],
            (
                [short_day(row["day"]), results.subject(row), *(amount(row[f"trips_{t}"]) for t in ("before", "after"))]
                for row in lasting.head(_LISTED).iter_rows(named=True)
            ),
            "narrow",
        ),
        "lasting_note": _selection(lasting.height, "lasting change", "lasting changes"),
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


def _bar(day: Row, is_unusual: bool) -> Bar:
    name = ", ".join(filter(None, [short_day(day["day"]), day["holiday"]]))
    if day["data"] == "missing":
        return Bar(None, "missing", f"{name}: no data")
    if day["trips"] is None:
        return Bar(None, "withheld", f"{name}: withheld")
    title = f"{name}: {amount(day['trips'])} trips"
    title += f", {roughly(day['expected'])} expected" if day["expected"] else ""
    title += "; some hours have no data" if day["data"] == "partial" else ""
    return Bar(day["trips"], "unusual" if is_unusual else day["kind"], title, day["expected"])


def standing_out(row: Row) -> tuple[str, float | None, float | None]:
    """The hours in which an unusual day stood out (empty for all of it), their trips, and what was expected."""
    if (row["from_hour"], row["to_hour"]) in ((0, 24), (None, None)):
        return "", row["trips"], row["expected"]
    return hours(row["from_hour"], row["to_hour"]), row["trips_in_hours"], row["expected_in_hours"]


def unusual_words(results: Results, row: Row) -> str:
    when, trips, expected = standing_out(row)
    had = results.too_few if trips is None else f"{amount(trips)} trips"
    usual = "few were" if expected is None else f"about {roughly(expected)} were"
    return f"{', '.join(filter(None, [short_day(row['day']), when]))}: {had} where {usual} expected"


def service_gaps(results: Results) -> pl.DataFrame:
    """Each place's runs of days without service, with `words` for them."""
    gaps = results.gaps.filter(pl.col("sensor").is_not_null(), pl.col("gap").is_in(list(_GAPS)))
    gaps = gaps.sort("first_day", "last_day", "sensor")
    words = [
        f"{_GAPS[gap]}, {day_runs(pl.date_range(first, last, eager=True))}"
        for gap, first, last in gaps.select("gap", "first_day", "last_day").iter_rows()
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
                "few" if expected is None else roughly(expected),
                change,
            ]
        )
    return grid([Heading("When", "tight"), subject, *figures("Trips", "Expected", "Difference")], rows, "wide narrow")


def _selection(found: int, singular: str, plural: str) -> str:
    return f"The {_LISTED} largest of {counted(found, singular, plural)} that can be shown." if found > _LISTED else ""
