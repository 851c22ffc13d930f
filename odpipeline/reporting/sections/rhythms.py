"""When people travel: the city's hours, and the families of pairs that share a daily rhythm."""

from typing import Any

import polars as pl

from odpipeline.reporting.charts import Chart, hours_chart
from odpipeline.reporting.flows import ALL_DAY
from odpipeline.reporting.grids import figures, grid
from odpipeline.reporting.phrases import amount, counted, hours, percent, roughly
from odpipeline.reporting.results import Results

_KINDS = {"working": "Working days", "rest": "Weekends and holidays"}
_PAIRS_LISTED = 3
_DOUBTS = {
    "partly recur": "These families only partly recur when each half of the month's trips is analysed by itself. "
    "Rely on their broad outline, and not on which family a single flow is in.",
    "do not recur": "Do not rely on these families. They do not recur: each half of the month's trips, "
    "analysed by itself, gives different ones.",
}


def hours_section(results: Results) -> dict[str, Any]:
    return {
        "lead": " ".join(filter(None, (peak_sentence(results, kind) for kind in _KINDS))),
        "charts": rhythm_charts(results.hours.filter(scope="city")),
    }


def peak_sentence(results: Results, kind: str) -> str:
    for peak in results.hours.filter("peak", scope="city", days=kind).head(1).iter_rows(named=True):
        when, trips = hours(peak["hour"], peak["hour"] + 1), roughly(peak["trips_per_day"])
        return f"On {_KINDS[kind].lower()} the busiest hour was {when}, with about {trips} trips."
    return ""


def rhythm_charts(rows: pl.DataFrame) -> list[Chart]:
    """A chart for each kind of day that has published hours, on one scale."""
    highest = max(rows["trips_per_day"], default=0)
    by_kind = {kind: dict(rows.filter(days=kind).select("hour", "trips_per_day").iter_rows()) for kind in _KINDS}
    return [hours_chart(_KINDS[kind], trips, kind, highest) for kind, trips in by_kind.items() if trips]


def families_section(results: Results) -> dict[str, Any]:
    if results.families.height == 1:
        return {"alone": True, "warning": "", "cards": [], "withheld": ""}
    shown = results.families.drop_nulls("name")
    return {
        "alone": False,
        "warning": _DOUBTS.get(results.recurrence["families"]["verdict"], results.doubt("families")),
        "cards": [_card(results, family) for family in shown.iter_rows(named=True)],
        "withheld": counted(results.families.height - shown.height, "family is", "families are")
        if shown.height < results.families.height
        else "",
    }


def _card(results: Results, family: dict[str, Any]) -> dict[str, Any]:
    number = family["family"]
    flows = results.flows.filter(family=number, period=ALL_DAY).head(_PAIRS_LISTED)
    size = f"It carries {percent(family['share'])} of all trips ({amount(family['trips'])})."
    return {
        "number": number,
        "name": family["name"],
        "size": size if family["trips"] else "Its number of trips is withheld.",
        "charts": rhythm_charts(results.hours.filter(scope="family", family=number)),
        "pairs": grid(
            ["Its busiest flows", *figures("Trips")],
            ([results.subject(flow), amount(flow["trips"])] for flow in flows.iter_rows(named=True)),
        ),
    }
