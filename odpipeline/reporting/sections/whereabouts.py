"""Where people go: the busiest flows and places."""

from typing import Any

from odpipeline.reporting.flows import ALL_DAY
from odpipeline.reporting.grids import figures, grid
from odpipeline.reporting.phrases import amount, counted, percent, period_name
from odpipeline.reporting.results import Results

_PLACES_LISTED = 8


def flows_section(results: Results) -> dict[str, Any]:
    unplaced = results.places["lat"].null_count()
    places = results.places.drop_nulls("rank").head(_PLACES_LISTED).select("name", "trips_out", "trips_in")
    return {
        "lead": _coverage(results),
        "has_map": results.has_map,
        "periods": {ALL_DAY: "Whole day"} | {name: period_name(name) for name in results.periods},
        "unplaced": counted(unplaced, "place") if unplaced else "",
        "has_roads": not results.ground.roads.is_empty(),
        "places": grid(
            ["Place", *figures("Departures", "Arrivals")],
            ([name, amount(out), amount(back)] for name, out, back in places.iter_rows()),
            "narrow",
        ),
    }


def _coverage(results: Results) -> str:
    trips = results.flows.filter(period=ALL_DAY)["trips"]
    if trips.is_empty():
        return ""
    of_all, of_ten = (percent(float(some.sum()) / results.trips) for some in (trips, trips.head(10)))
    shown = f"{counted(trips.len(), 'flow')} can be shown, with {of_all} of all trips."
    return f"{shown} The ten busiest carry {of_ten}." if trips.len() > 10 else shown
