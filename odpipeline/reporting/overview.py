"""Renders the index of every month's report."""

from calendar import monthrange
from collections.abc import Callable, Sequence
from datetime import date

import polars as pl

from odpipeline.reporting.charts import Bar, Chart, column_chart
from odpipeline.reporting.grids import Cell, Grid, Tag, figures, grid
from odpipeline.reporting.phrases import amount, counted, month_name, percent, roughly, signed_percent, spaced
from odpipeline.reporting.results import MonthSummary
from odpipeline.reporting.sections.effects import CHART_HEADING, basis, effect_sentence, with_intervals
from odpipeline.reporting.templating import template

_MOST_TICKS = 4
_LEAST_BARS = 6


def render_overview(city: str, months: Sequence[MonthSummary], effects: pl.DataFrame, *, is_simulated: bool) -> str:
    """The months are in order of time."""
    reported = [month for month in months if month.headlines]
    return template("index.html").render(
        title="Travel month by month",
        city=city,
        is_simulated=is_simulated,
        lead=_span(months),
        latest=_latest(reported[-1]) if reported else None,
        trend=_trend("Trips a day", months, lambda month: month.trips_per_day, "trips a day") if months else None,
        months=_months_grid(months),
        families=_family_trends(months),
        effects=_effects_grid(effects),
        quality=_quality_grid(months),
    )


def _span(months: Sequence[MonthSummary]) -> str:
    if not months:
        return "No month has been published yet."
    first, last = month_name(months[0].month), month_name(months[-1].month)
    trips = counted(sum(month.trips for month in months), "trip was", "trips were")
    days = counted(sum(month.days_with_data for month in months), "day")
    return f"{trips} recorded on {days}, {f'in {first}' if first == last else f'from {first} to {last}'}."


def _latest(month: MonthSummary) -> dict[str, object]:
    return {"link": _link(month), "notices": month.notices, "headlines": month.headlines}


def _link(month: MonthSummary) -> Cell:
    return Cell(month_name(month.month), link=f"{month.month}.html" if month.has_report else "")


def _number(key: str) -> int:
    """Months since the year 0, so that neighbours differ by one."""
    return 12 * int(key[:4]) + int(key[5:]) - 1


def _trend(
    caption: str, months: Sequence[MonthSummary], value: Callable[[MonthSummary], float | None], unit: str
) -> Chart:
    """A bar for every month from the first to the last, so that one without results leaves a gap."""
    values = {_number(month.month): value(month) for month in months}
    starts = {number: date(number // 12, number % 12 + 1, 1) for number in range(min(values), max(values) + 1)}
    bars = [
        Bar(None, "missing", f"{start:%B %Y}: no figure")
        if (found := values.get(number)) is None
        else Bar(found, "working", f"{start:%B %Y}: {roughly(found)} {unit}")
        for number, start in starts.items()
    ]
    # Empty bars keep a short run of months from filling the chart's width.
    bars += [Bar(0, "working", "")] * (_LEAST_BARS - len(bars))
    every = -(-len(starts) // _MOST_TICKS)
    ticks = [(place + 0.5, f"{start:%b}\N{NO-BREAK SPACE}'{start:%y}") for place, start in enumerate(starts.values())][
        ::every
    ]
    return column_chart(caption, f"{caption}, month by month", bars, ticks, keys=[("missing", "No figure")])


def _months_grid(months: Sequence[MonthSummary]) -> Grid | None:
    per_day = {_number(month.month): month.trips_per_day for month in months}

    def change(month: MonthSummary, months_back: int) -> str:
        before = per_day.get(_number(month.month) - months_back)
        return signed_percent(100 * (month.trips_per_day / before - 1)) if before else ""

    comparisons = {1: "On the month before", 12: "On a year before"}
    comparisons = {back: words for back, words in comparisons.items() if any(change(month, back) for month in months)}
    return grid(
        ["Month", *figures("Trips", "Trips a day", *comparisons.values(), "Export")],
        (
            [
                _link(month),
                amount(month.trips),
                amount(month.trips_per_day),
                *(change(month, back) for back in comparisons),
                Cell("flows.csv", link=f"../exports/{month.month}/flows.csv") if month.has_exports else "",
            ]
            for month in reversed(months)
        ),
    )


def _family_trends(months: Sequence[MonthSummary]) -> list[Chart]:
    """For the latest month's families, which keep their numbers. Those that do not recur would show only chance."""
    described = [month for month in months if len(month.families) > 1 and month.recurrence.get("families") == "recur"]

    def share_of(number: int) -> Callable[[MonthSummary], float | None]:
        return lambda month: next((100 * row["share"] for row in month.families if row["family"] == number), None)

    latest = described[-1].families if len(described) > 1 else []
    return [_trend(row["name"], described, share_of(row["family"]), "per cent of trips") for row in latest]


def _effects_grid(effects: pl.DataFrame) -> Grid | None:
    return grid(
        ["Variable", "What goes with it", CHART_HEADING, *figures("Months")],
        (
            [spaced(row["candidate"]), Cell(effect_sentence(row), basis(row)), Cell(interval=drawn), str(row["months"])]
            for row, drawn in with_intervals(effects.drop_nulls("change_pct"))
        ),
        "wide",
    )


def _quality_grid(months: Sequence[MonthSummary]) -> Grid | None:
    def recurrence(month: MonthSummary) -> Cell:
        tags = [Tag(f"{of} {said}", "good" if said == "recur" else "warn") for of, said in month.recurrence.items()]
        return Cell("" if tags else "not measured", tags=tags)

    return grid(
        ["Month", *figures("Days with data", "Lost to faults"), "Patterns", "Notices"],
        (
            [
                _link(month),
                f"{month.days_with_data} of {monthrange(int(month.month[:4]), int(month.month[5:]))[1]}",
                "unknown" if month.faulty_share is None else percent(month.faulty_share),
                recurrence(month),
                " ".join(month.notices),
            ]
            for month in reversed(months)
        ),
    )
