"""The data that the report's scripts draw: places, flows and clusters. Its limits keep a report under 10 MB."""

import base64
import gzip
import json
from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl

from odpipeline.reporting.basemap import basemap
from odpipeline.reporting.charts import axis_labels, axis_top
from odpipeline.reporting.flows import ALL_DAY
from odpipeline.reporting.phrases import amount, short_day
from odpipeline.reporting.results import Results
from odpipeline.reporting.sections.days import service_gaps, unusual_words
from odpipeline.reporting.sections.method import MOST_CLUSTERS
from odpipeline.reporting.travel import place_numbers
from odpipeline.warehouse.tables.mobility import ENDS

_MOST_PLACES = 10_000
_FLOWS_OF_A_PERIOD = 10_000
_FLOWS_OF_A_FAMILY = 500
_FLOWS_OF_A_PLACE = 15
_DAYS_OF_A_PLACE = 6
_PLACES_IN_THE_MATRIX = 100


def packed_data(results: Results) -> str:
    """Compressed, and in an alphabet in which no name can end the script element."""
    text = json.dumps(_script_data(results), separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=5, mtime=0)).decode()


def _script_data(results: Results) -> dict[str, Any]:
    places = results.places.head(_MOST_PLACES)
    flows = _flows(results, places)
    if results.has_map:
        places, drawn = basemap(places, results.ground)
    else:
        places = places.with_columns(order=_matrix_order(flows.filter(period=ALL_DAY), places.height))
        drawn = {"metres": None, "ground": {"zones": "", "roads": {}}}
    days = _days_of_places(results)
    return {
        **drawn,
        "places": {
            **places.select(pl.col("^(name|x|y|outline|order)$")).to_dict(as_series=False),
            **_hours_of_places(results, places),
            "summary": [_summary(results, *trips) for trips in places.select("trips_out", "trips_in").iter_rows()],
            "days": [days.get(sensor) for sensor in places["sensor"]],
        },
        "flows": {
            period: rows.drop("period").to_dict(as_series=False)
            for (period,), rows in flows.group_by("period", maintain_order=True)
        },
        "clusters": results.method.clusters.head(MOST_CLUSTERS).to_dict(as_series=False),
    }


def _flows(results: Results, places: pl.DataFrame) -> pl.DataFrame:
    """Each period's busiest flows, with those that lead a family or a place. They keep their order."""
    flows = results.flows.filter(pl.col(end).is_in(places["sensor"].implode()) for end in ENDS)
    number = pl.int_range(pl.len())
    leads_a_place = pl.any_horizontal(number.over("period", end) < _FLOWS_OF_A_PLACE for end in ENDS)
    return (
        flows.filter(
            (number.over("period") < _FLOWS_OF_A_PERIOD)
            | (number.over("period", "family") < _FLOWS_OF_A_FAMILY)
            | (leads_a_place & (pl.col("period") == ALL_DAY))
        )
        .with_columns(place_numbers(places["sensor"]))
        .select(*ENDS, "period", "family", pl.col("trips").round().cast(pl.Int64))
    )


def _matrix_order(flows: pl.DataFrame, places: int) -> pl.Series:
    """Positions for the busiest places, in which those with the same partners are neighbours."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    size = min(places, _PLACES_IN_THE_MATRIX)
    origin, destination, trips = flows.filter(pl.max_horizontal(ENDS) < size).select(*ENDS, "trips").to_numpy().T
    between = np.zeros((size, size))
    between[origin, destination] = trips
    between += between.T
    # Dividing by the partners' sizes stops the hubs, which every place shares, from deciding the order.
    partners = np.sqrt(between / np.maximum(between.sum(axis=0), 1))
    np.fill_diagonal(partners, partners.max(axis=1))
    partners /= np.maximum(np.linalg.norm(partners, axis=1, keepdims=True), 1e-9)
    order = leaves_list(linkage(partners, "average", optimal_ordering=True)) if size > 2 else np.arange(size)
    return pl.Series([*np.argsort(order).tolist(), *[None] * (places - size)], dtype=pl.Int64)


def _hours_of_places(results: Results, places: pl.DataFrame) -> dict[str, list[Any]]:
    """Each place's departures and then its arrivals in the 24 hours, with the axis that both charts share."""
    rows = results.hours.join(places.select("sensor").with_row_index("place"), on="sensor")
    column = pl.col("hour") + 24 * (pl.col("scope") == "destination")
    trips = np.zeros((places.height, 48))
    trips[rows["place"].to_numpy(), rows.select(column).to_series().to_numpy()] = rows["trips_per_day"].round_sig_figs(
        3
    )
    tops = [axis_top(highest) for highest in trips.max(axis=1).tolist()]
    return {"hours": trips.tolist(), "top": tops, "levels": list(map(axis_labels, tops))}


def _summary(results: Results, trips_out: float | None, trips_in: float | None) -> str:
    if trips_out is None and trips_in is None:
        return f"Its figures are withheld: each needs at least {results.threshold}."
    return f"Departures in the month: {amount(trips_out)}. Arrivals: {amount(trips_in)}."


def _days_of_places(results: Results) -> dict[str, list[str]]:
    days = defaultdict(list)
    for sensor, words in service_gaps(results).select("sensor", "words").iter_rows():
        days[sensor].append(words)
    for row in results.lasting_changes.filter(scope="sensor").iter_rows(named=True):
        before, after = amount(row["trips_before"]), amount(row["trips_after"])
        days[row["sensor"]].append(f"From {short_day(row['day'])} on: {after} trips a day, against {before} before")
    largest = results.unusual_days.filter(scope="sensor").group_by("sensor").head(_DAYS_OF_A_PLACE)
    for row in largest.sort("day").iter_rows(named=True):
        days[row["sensor"]].append(unusual_words(results, row))
    return days
