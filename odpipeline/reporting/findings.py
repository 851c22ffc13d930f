"""The report's first screen: what a reader must know about the data, then the month in at most five sentences."""

from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import NamedTuple

import polars as pl

from odpipeline.reporting.flows import ALL_DAY
from odpipeline.reporting.phrases import (
    amount,
    counted,
    day_runs,
    listed,
    long_day,
    more_or_fewer,
    percent,
    roughly,
)
from odpipeline.reporting.results import Results
from odpipeline.reporting.sections.changes import volume_change
from odpipeline.reporting.sections.days import standing_out, weekday_holidays
from odpipeline.reporting.sections.effects import IS_CLEAR, effect_sentence
from odpipeline.reporting.sections.method import setting_text
from odpipeline.reporting.sections.quality import loss_sentence
from odpipeline.reporting.sections.rhythms import peak_sentence

MOST_HEADLINES = 5
_NOTABLE_GAP = 0.01
_NOTABLE_DRIFT = 0.2
_NOTABLE_HOLIDAY_PCT = 10
_MANY_PLACES = 0.05


class Headline(NamedTuple):
    section: str
    sentence: str


def notices(results: Results) -> list[str]:
    trial = [f"This is a trial, not the month's published result. It was run with {setting_text(results.trial)}."]
    return [
        *(trial if results.trial else []),
        *_gaps(results),
        *(loss_sentence(results, stage) for stage in results.lossy_stages),
        *results.warnings,
    ]


def _gaps(results: Results) -> Iterator[str]:
    days = results.days
    missing, partial = (days.filter(data=state)["day"] for state in ("missing", "partial"))
    if missing.len():
        yield (
            f"There is no data for {missing.len()} of the month's {days.height} days ({day_runs(missing)}). "
            f"Totals cover the other {days.height - missing.len()}."
        )
    if partial.len():
        is_short = partial.is_in(results.gaps.filter(pl.col("sensor").is_null(), gap="hours")["first_day"].implode())
        kinds = {
            "Some hours have no data": partial.filter(is_short),
            "There is almost no data": partial.filter(~is_short),
        }
        said = [f"{words} on {day_runs(some)}." for words, some in kinds.items() if some.len()]
        yield " ".join([*said, *(["Daily averages rest on the complete days."] if "complete" in days["data"] else [])])
    # A quiet place that was shut for a day is listed with the unusual days, and is no warning about the month.
    shut = results.gaps.filter(pl.col("gap").is_in(["outage", "stopped"])).join(results.places, on="sensor")
    length = (pl.col("last_day") - pl.col("first_day")).dt.total_days() + 1
    days_open = (days.height - missing.len() - length.sum().over("sensor")).clip(1)
    missed = shut.select((pl.sum_horizontal("trips_out", "trips_in") * length / days_open).sum()).item()
    if missed >= _NOTABLE_GAP * results.trips:
        names = listed(sorted(set(shut["name"])), 3)
        yield f"On some days there were next to no trips at {names}: a closure, or a gap in the data."


def headlines(results: Results) -> list[Headline]:
    """The first five that the month has something to say about."""
    candidates = [
        Headline("days", _volume(results)),
        Headline("changes", volume_change(results)),
        Headline("days", _change_within(results)),
        Headline("days", _most_unusual_day(results)),
        Headline("effects", _clearest_effect(results)),
        Headline("days", _most_marked_holiday(results)),
        Headline("flows", _busiest_flow(results)),
        Headline("hours", peak_sentence(results, "working")),
        Headline("families", _largest_family(results)),
        Headline("places", _busiest_place(results)),
    ]
    return [headline for headline in candidates if headline.sentence][:MOST_HEADLINES]


def _volume(results: Results) -> str:
    days = results.days.filter(pl.col("data") != "missing")
    total = f"{counted(results.trips, 'trip was', 'trips were')} recorded on {counted(days.height, 'day')}"
    working, rest = (days.filter(data="complete", kind=kind)["trips"] for kind in ("working", "rest"))
    if any(trips.is_empty() or trips.has_nulls() for trips in (working, rest)):
        return f"{total}."
    return f"{total}: about {_mean(working)} on a working day and {_mean(rest)} on a weekend day or holiday."


def _change_within(results: Results) -> str:
    """A step that lasted, or many places opening, or else a drift from the month's start to its end."""
    for change in results.lasting_changes.filter(scope="city").drop_nulls(["trips_before", "trips_after"]).to_dicts():
        before, after = roughly(change["trips_before"]), roughly(change["trips_after"])
        return f"From {long_day(change['day'])} on, there were about {after} trips a day, against {before} before."
    ordinary = results.ordinary_working_days
    if ordinary["trips"].has_nulls():
        return ""
    return _opening(results, ordinary) or _drift(ordinary["trips"].to_list())


def _opening(results: Results, ordinary: pl.DataFrame) -> str:
    opened = results.gaps.filter(gap="not_started").drop_nulls("sensor").group_by("last_day").len()
    many = opened.filter(pl.col("len") >= max(2, _MANY_PLACES * results.places.height))
    for last_day, places in many.sort("len", "last_day").tail(1).iter_rows():
        later = pl.col("day") > last_day
        first_day = results.days.filter(later, pl.col("data") != "missing")["day"][0]
        before, after = (ordinary.filter(when)["trips"] for when in (~later, later))
        opening = f"{places:,} places came into use on {long_day(first_day)}"
        if before.is_empty() or after.is_empty():
            return f"{opening}."
        return f"{opening}, and an ordinary working day went from about {_mean(before)} trips to {_mean(after)}."
    return ""


def _drift(ordinary: list[int]) -> str:
    first, last = ordinary[:5], ordinary[-5:]
    are_apart = len(ordinary) >= 10 and (min(first) > max(last) or max(first) < min(last))
    if not are_apart or abs(sum(last) / sum(first) - 1) < _NOTABLE_DRIFT:
        return ""
    return (
        f"Trips {'rose' if sum(last) > sum(first) else 'fell'} during the month, "
        f"from about {_mean(first)} on its first five ordinary working days to {_mean(last)} on its last five."
    )


def _mean(trips: Iterable[float]) -> str:
    return roughly(fmean(trips))


def _most_unusual_day(results: Results) -> str:
    unusual = results.unusual_days.filter(scope="city")
    for row in unusual.join(results.days.select("day", "holiday"), on="day", maintain_order="left").to_dicts():
        when, trips, expected = standing_out(row)
        if trips is None or not expected:
            continue
        day = long_day(row["day"]) + (f" ({row['holiday']})" if row["holiday"] else "")
        which = "The one unusual day" if unusual.height == 1 else f"Of {unusual.height} unusual days, the most marked"
        had = f"about {amount(trips)} trips{f' in {when}' if when else ''}"
        return f"{which} was {day}, with {had}, {more_or_fewer(100 * (trips / expected - 1))} than expected."
    return ""


def _most_marked_holiday(results: Results) -> str:
    """A holiday is judged against rest days, so one that empties the city need not be unusual."""
    unusual = results.unusual_days.filter(scope="city")["day"].to_list()
    marked = [one for one in weekday_holidays(results) if abs(one.change_pct) >= _NOTABLE_HOLIDAY_PCT]
    others = [one for one in marked if one.day not in unusual]
    return max(others, key=lambda one: abs(one.change_pct)).sentence if others else ""


def _busiest_flow(results: Results) -> str:
    for flow in results.flows.filter(period=ALL_DAY).head(1).iter_rows(named=True):
        return f"The busiest flow was {results.route(flow)}, with {counted(flow['trips'], 'trip')} in the month."
    return ""


def _clearest_effect(results: Results) -> str:
    """Of the user's own variables, such as the weather. That long trips are rarer, or nights quieter, is no news."""
    clear = results.effects.filter(IS_CLEAR, pl.col("candidate").is_in(results.own_variables))
    clarity = pl.col("change_pct").abs() / (pl.col("high_pct") - pl.col("low_pct"))
    return next(map(effect_sentence, clear.sort(-clarity, maintain_order=True).iter_rows(named=True)), "")


def _largest_family(results: Results) -> str:
    if not results.has_firm_families:
        return ""
    for family in results.families.head(1).drop_nulls(["name", "share"]).iter_rows(named=True):
        return (
            f"Flows follow {results.families.height} daily rhythms; the most travelled, "
            f"“{family['name']}”, carries {percent(family['share'])} of all trips."
        )
    return ""


def _busiest_place(results: Results) -> str:
    for place in results.places.filter(rank=1).drop_nulls(["trips_out", "trips_in"]).iter_rows(named=True):
        out, back = amount(place["trips_out"]), amount(place["trips_in"])
        return f"The busiest place was {place['name']}, with about {out} departures and {back} arrivals."
    return ""
