"""Tables that describe clusters, families and flows, and how they changed."""

from dataclasses import replace

import polars as pl

from odpipeline.warehouse.table import Column, Table, count, share, text
from odpipeline.warehouse.tables.enrichment import CANDIDATE
from odpipeline.warehouse.tables.mobility import DESTINATION, ORIGIN

CONDITIONS = pl.List(pl.Struct({"trait": pl.String, "at_least": pl.Float64, "below": pl.Float64, "sensor": pl.String}))
_LEADERS = pl.List(pl.Struct({"name": pl.String, "share": pl.Float64}))
_FAMILY = count("family", "Its family, numbered from 1 by falling trips.")

_PROFILE = (
    Column("published", pl.Boolean, "Whether the report may show it."),
    text("name", "One line, generated from the rule."),
    count("cells", "Its cells, exactly. The report rounds them."),
    count("trips", "Its trips, exactly. The report rounds them."),
    count("devices", "Its distinct devices, or else its trips."),
    text("rule", "Up to four conditions in original units."),
    Column("conditions", CONDITIONS, "The same, for programs. Hours that pass midnight have at_least above below."),
    share("precision", "Of held-out cells that meet the rule, the share that belong here.", nullable=True),
    share("recall", "Of its own held-out cells, the share that meet the rule.", nullable=True),
    text("distinction", "What sets it apart from the other retained cells."),
    Column("duration_s", pl.Float64, "The median over its cells.", at_least=0),
    Column("distance_m", pl.Float64, "The median over its cells, by route or else in a straight line.", True, 0),
    Column("pair_day_trips", pl.Float64, "The median over its cells of the pair's trips that day.", at_least=0),
    *(
        Column(name, _LEADERS, f"Its three leading {name} that may be published, with their shares of its trips.")
        for name in ("origins", "destinations", "pairs")
    ),
    Column("rhythm", pl.List(pl.Float64), "Shares of its trips in equal parts of the day. Null: none, or too few."),
    count("prototype_cell_id", "The cell nearest to the centre of its cluster."),
    text("prototype", "The nearest cell that may be published, in words.", nullable=True),
)

CLUSTER_PROFILES = Table(
    "cluster_profiles",
    "One row per occupied cluster of the last accepted epoch.",
    (count("cluster", "Its label in epoch_labels."), _FAMILY, *_PROFILE),
    unique=("cluster",),
)

CLUSTER_FAMILIES = Table(
    "cluster_families",
    "One row per family of similar clusters.",
    (
        _FAMILY,
        count("clusters", "Its clusters."),
        *_PROFILE,
        Column("signature", pl.List(pl.Float64), "Its mean traits in fixed units, by which months are matched."),
    ),
    unique=("family",),
)

PUBLISHED_FLOWS = Table(
    "published_flows",
    "Every flow that may be published, by pair, day period and family.",
    (
        ORIGIN,
        DESTINATION,
        text("period", "A day period such as 06-12, or all for the whole day."),
        count("family", "Null for all trips, 0 for those of excluded cells, or else a family.", nullable=True),
        count("trips", "Exact where family is null, and otherwise rounded."),
    ),
)

_ROUNDED = "Rounded to 5. Null if withheld."
_RANK = count("rank", "Its place among the ten busiest, by the true counts. Null for the others.", nullable=True)
_DAY = Column("day", pl.Date, "The local day.")
_EXPECTED = count("expected", "The trips expected, rounded to 5. Null if too few to publish.", nullable=True)

PUBLISHED_PLACES = Table(
    "published_places",
    "One row per sensor, station or zone whose departures or arrivals may be published.",
    (
        text("sensor", "Its id."),
        count("trips_out", f"Trips that start there. {_ROUNDED}", nullable=True),
        count("trips_in", f"Trips that end there. {_ROUNDED}", nullable=True),
        _RANK,
    ),
    unique=("sensor",),
)

PUBLISHED_HOURS = Table(
    "published_hours",
    "Trips by local hour of departure, for the city, each place and each family. A missing hour is empty or withheld.",
    (
        Column("scope", pl.String, "Whose trips they are.", one_of=("city", "origin", "destination", "family")),
        text("sensor", "The origin or destination. Null in other scopes.", nullable=True),
        count("family", "The family. Null in other scopes.", nullable=True),
        Column("days", pl.String, "The kind of day. Places have all days together.", one_of=("working", "rest", "all")),
        count("hour", "From 0 to 23."),
        count("trips", "The month's trips in that hour, rounded to 5."),
        Column("trips_per_day", pl.Float64, "The same, per day of that kind with data.", at_least=0),
        Column("peak", pl.Boolean, "Whether it is the busiest of its published hours, by the true counts."),
    ),
)

PUBLISHED_DAYS = Table(
    "published_days",
    "One row per local day of the month: the city's trips, as they may be published.",
    (
        _DAY,
        Column("working", pl.Boolean, "False on weekends and public holidays."),
        Column("has_data", pl.Boolean, "False on a day without data."),
        count("trips", "Rounded to 5. Null if withheld, or without data.", nullable=True),
        _EXPECTED,
    ),
    unique=("day",),
)

PUBLISHED_UNUSUAL_DAYS = Table(
    "published_unusual_days",
    "The rows of unusual_days that may be published, the furthest from what was expected first.",
    (
        _DAY,
        Column("scope", pl.String, "Whose day it was.", one_of=("city", "sensor", "pair")),
        text("sensor", "The sensor. Null in other scopes.", nullable=True),
        replace(ORIGIN, nullable=True),
        replace(DESTINATION, nullable=True),
        count("trips", "Rounded to 5. Null if the day fell under the threshold.", nullable=True),
        _EXPECTED,
    ),
)

PUBLISHED_FAMILIES = Table(
    "published_families",
    "One row per family of pairs, the busiest first. Its rhythm is in published_hours, its pairs in published_flows.",
    (
        count("family", "Its number, which holds from month to month."),
        text("name", "Its rhythm in words. Null if withheld.", nullable=True),
        count("published_pairs", "Its pairs that are published."),
        count("trips", _ROUNDED, nullable=True),
        share("share", "Those rounded trips, as a share of the month's. Null if withheld.", nullable=True),
    ),
    unique=("family",),
)

EXCLUSION_SHARES = Table(
    "exclusion_shares",
    "The share that HDBSCAN excluded, by origin, hour and volume, where it may be published.",
    (
        Column("by", pl.String, "What the cells are grouped by.", one_of=("origin", "hour", "volume")),
        text("label", "The origin's name (most excluded cells first), the local hour, or the pair's trips that day."),
        share("of_cells", "The share of the group's cells."),
        share("of_trips", "The share of the group's trips."),
    ),
)

SUPPRESSION = Table(
    "suppression",
    "How much is published and how much withheld, at each level.",
    (
        Column("level", pl.String, "What was counted.", one_of=("pairs", "pair periods", "families", "clusters")),
        count("min_devices", "The threshold."),
        count("published", "Groups that are published."),
        count("withheld", "Groups that are not. The report rounds it."),
        count("withheld_as_cover", "Those among them that have enough devices, but would give another away."),
        count("published_trips", "Trips in the published groups."),
        count("withheld_trips", "Trips in the others."),
    ),
    unique=("level",),
)


def _before_and_now(column: Column) -> tuple[Column, Column]:
    now = replace(column, nullable=True)
    return replace(now, name=f"previous_{column.name}", description="The same, last month."), now


MONTH_COMPARISON = Table(
    "month_comparison",
    "One row: this month's trips against last month's, or why the two were not compared.",
    (
        text("previous_month", "The month before."),
        *_before_and_now(count("trips", "The month's trips.")),
        text("not_compared", "The reason, if the tables of changes are empty for want of last month.", nullable=True),
    ),
)

FAMILY_CHANGES = Table(
    "family_changes",
    "One row per published family of this month or the last.",
    (
        Column("change", pl.String, "What became of it.", one_of=("persists", "appears", "vanishes")),
        *_before_and_now(_FAMILY),
        *_before_and_now(text("name", "Its name.")),
        *_before_and_now(count("trips", "Its trips, rounded.")),
    ),
)

FLOW_CHANGES = Table(
    "flow_changes",
    "One row per pair that is published in both months, the largest change first.",
    (
        ORIGIN,
        DESTINATION,
        *_before_and_now(count("trips", "The month's trips.")),
        Column("change", pl.Int64, "trips - previous_trips."),
    ),
)

DECISION_CHANGES = Table(
    "decision_changes",
    "One row per candidate whose outcome or verdict differs from last month's.",
    (
        CANDIDATE,
        *_before_and_now(text("outcome", "What the rule decided. Null if it was not a candidate.")),
        *_before_and_now(text("verdict", "What the evidence says of it.")),
    ),
)
