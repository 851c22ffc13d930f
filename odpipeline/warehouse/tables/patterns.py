"""Tables of what is usual, what was unusual, and what moves with travel. They are exact, not suppressed."""

from dataclasses import replace

import polars as pl

from odpipeline.spacetime.calendar import DAY_KINDS
from odpipeline.warehouse.table import Column, Table, count, share, text
from odpipeline.warehouse.tables.enrichment import CANDIDATE
from odpipeline.warehouse.tables.mobility import DESTINATION, ORIGIN


def _amount(name: str, description: str, *, nullable: bool = False) -> Column:
    return Column(name, pl.Float64, description, nullable, at_least=0)


def _day(name: str, description: str) -> Column:
    return Column(name, pl.Date, description)


_FAMILY = count("family", "The family's number, which it keeps from month to month.")
_KIND = Column("kind", pl.String, "Rest days are weekends and public holidays.", one_of=DAY_KINDS)
_WHOSE = (
    Column("scope", pl.String, "Whose trips these are.", one_of=("city", "sensor", "pair")),
    text("sensor", "The sensor, whose trips are those that start or end there. Null in other scopes.", nullable=True),
    text("origin", "The pair's origin. Null in other scopes.", nullable=True),
    text("destination", "The pair's destination. Null in other scopes.", nullable=True),
)

PAIR_FAMILIES = Table(
    "pair_families",
    "One row per pair with trips: the family whose daily rhythm it follows.",
    (
        ORIGIN,
        DESTINATION,
        _FAMILY,
        share("confidence", "The probability of that family, given the pair's trips."),
        _amount("trips", "Its trips in the month."),
        _amount("usual_trips", "Its trips on an average day in service."),
    ),
)

CLUSTER_FAMILIES = Table(
    "cluster_families",
    "One row per family: a group of pairs with one daily rhythm.",
    (
        _FAMILY,
        text("name", "Its rhythm in words."),
        count("pairs", "Its pairs."),
        _amount("trips", "Their trips in the month."),
        share("share", "Their share of the month's trips."),
        _amount("working_day_trips", "Their trips on a usual working day. Null without such days.", nullable=True),
        _amount("rest_day_trips", "Their trips on a usual rest day. Null without such days.", nullable=True),
    ),
    unique=("family",),
)

FAMILY_RHYTHMS = Table(
    "family_rhythms",
    "One row per family, kind of day that the month has data for, and local hour.",
    (
        _FAMILY,
        _KIND,
        count("hour", "The local hour, 0 to 23."),
        _amount("trips", "Its pairs' trips in that hour of a usual day of that kind."),
        _amount("rhythm", "The fitted rhythm: that hour's trips for a pair with one trip on an average day."),
    ),
    unique=("family", "kind", "hour"),
)

DAILY_TRIPS = Table(
    "daily_trips",
    "One row per day of the month.",
    (
        _day("day", "The local day."),
        _KIND,
        text("holiday", "The public holiday's name.", nullable=True),
        Column("data", pl.String, "A partial day has a gap of hours.", one_of=("complete", "partial", "missing")),
        _amount("trips", "The city's trips. Null on a day without data.", nullable=True),
        _amount("expected", "The trips of a usual such day, at the sensors and hours in service.", nullable=True),
    ),
    unique=("day",),
)

UNUSUAL_DAYS = Table(
    "unusual_days",
    "One row per unusual day of the city, a sensor or a pair. Sensors and pairs are judged against the city that day.",
    (
        _day("day", "The local day."),
        *_WHOSE,
        _amount("trips", "The day's trips."),
        _amount("expected", "The trips expected that day."),
        count("from_hour", "The start of the hours that stand out most: 0 if the whole day does."),
        count("to_hour", "Their end: 24 if the whole day stands out."),
        _amount("trips_in_hours", "The trips in those hours."),
        _amount("expected_in_hours", "The trips expected in those hours."),
        share("p_value", "How often an ordinary day would stand out so far in those hours."),
    ),
)

LASTING_CHANGES = Table(
    "lasting_changes",
    "One row per city, sensor or pair whose trips moved to a new level and stayed there until the month's end.",
    (
        _day("day", "The first day at the new level."),
        *_WHOSE,
        Column("change_pct", pl.Float64, "The new level against the old, beyond the city's own change."),
        _amount("trips_before", "Its mean daily trips before."),
        _amount("trips_after", "Its mean daily trips from that day on."),
    ),
)

SERVICE_GAPS = Table(
    "service_gaps",
    "One row per run of days on which a sensor, or the whole feed, had no trips where many were expected.",
    (
        text("sensor", "The sensor. Null for the whole feed.", nullable=True),
        _day("first_day", "The first day affected."),
        _day("last_day", "The last day affected."),
        Column(
            "gap",
            pl.String,
            "Whether it ends before the first trips, starts after the last, or lies between; or is only some hours.",
            one_of=("not_started", "stopped", "outage", "hours"),
        ),
    ),
)

_FEATURE = text("feature", "The variable's column. Null if the reason is about the whole variable.", nullable=True)
_SIZE = (
    text("against", "For a category, the one that it is compared with. For a 0/1 column, 0.", nullable=True),
    _amount("per", "The step, in the column's own units: 1 for a 0/1 column.", nullable=True),
    Column("change_pct", pl.Float64, "The change in trips that goes with one step more.", True, -100),
    Column("low_pct", pl.Float64, "The lower end of its 95% interval.", True, -100),
    Column("high_pct", pl.Float64, "The upper end of its 95% interval.", True, -100),
    text("compared", "What is compared, such as the same hour on days of the same kind.", nullable=True),
    Column("resampled", pl.String, "What the interval resamples.", True, one_of=("days", "sensors")),
    count("units", "How many days or sensors it rests on.", nullable=True),
)

EFFECTS = Table(
    "effects",
    "One row per column of each candidate: how trips vary with it. It is an association, and alters no decision.",
    (CANDIDATE, _FEATURE, *_SIZE, text("reason", "Why there is no number.", nullable=True)),
)

EFFECT_REPLICATES = Table(
    "effect_replicates",
    "One row per effect and day or sensor left out. Months are pooled from these.",
    (
        CANDIDATE,
        replace(_FEATURE, nullable=False, description="The variable's column."),
        text("unit", "The day or sensor."),
        Column("shift", pl.Float64, "How far the log change per unit of the column moves without it."),
        _amount("information", "Its part of the Fisher information about that change."),
    ),
)

POOLED_EFFECTS = Table(
    "pooled_effects",
    "One row per effect, averaged over every stored month that has a number for it.",
    (
        CANDIDATE,
        replace(_FEATURE, nullable=False, description="The variable's column."),
        *_SIZE,
        count("months", "The months pooled."),
        text("first_month", "The first of them."),
        text("last_month", "The last of them."),
    ),
)

RECURRENCE = Table(
    "recurrence",
    "Two rows: how well the month's families, and its clusters, recur between two random halves of its trips.",
    (
        Column("of", pl.String, "What was compared.", one_of=("families", "clusters")),
        Column("ari", pl.Float64, "The adjusted Rand index: 1 is the same groups, 0 is unrelated ones.", True, -1, 1),
        count("in_first_half", "The groups found in one half.", nullable=True),
        count("in_second_half", "The groups found in the other.", nullable=True),
        Column(
            "verdict",
            pl.String,
            "They recur from 0.7, and partly from 0.4. Null if there was nothing to compare.",
            True,
            one_of=("recur", "partly recur", "do not recur"),
        ),
        text("explanation", "The verdict in a plain sentence."),
    ),
    unique=("of",),
)
