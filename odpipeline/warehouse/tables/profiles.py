"""Tables of what may be published, of the clusters, and of how the month differs from the last."""

from dataclasses import replace

import polars as pl

from odpipeline.warehouse.table import Column, Table, count, share, text
from odpipeline.warehouse.tables.enrichment import CANDIDATE
from odpipeline.warehouse.tables.mobility import DESTINATION, ORIGIN

_ROUNDED = "Rounded to 5. Null if withheld."
_RANK = count("rank", "Its place among the ten busiest, by the true counts. Null for the others.", nullable=True)
_DAY = Column("day", pl.Date, "The local day.")
_EXPECTED = count("expected", "The trips expected, rounded to 5. Null if too few to publish.", nullable=True)
_WHOSE = (
    Column("scope", pl.String, "Whose trips these are.", one_of=("city", "sensor", "pair")),
    text("sensor", "The sensor. Null in other scopes.", nullable=True),
    replace(ORIGIN, nullable=True),
    replace(DESTINATION, nullable=True),
)

PUBLISHED_FLOWS = Table(
    "published_flows",
    "Every flow that may be published, by pair and day period: once with no family, and once with its pair's.",
    (
        ORIGIN,
        DESTINATION,
        text("period", "A day period such as 06-12, or all for the whole day."),
        count("family", "The pair's family, or null. Choose one or the other, or flows count twice.", nullable=True),
        count("trips", "Exact for the whole day, and a float for weighted counts. Rounded to 5 for a period."),
        replace(_RANK, description="Its place among the ten busiest of its period and family, or else null."),
    ),
)

PUBLISHED_PLACES = Table(
    "published_places",
    "One row per sensor, station or zone whose departures or arrivals may be published. "
    "A total leaves out withheld pairs that subtraction would give away.",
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
        Column("trips_per_day", pl.Float64, "The same, per complete day of that kind.", at_least=0),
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
        *_WHOSE,
        count("trips", f"The day's trips. {_ROUNDED}", nullable=True),
        _EXPECTED,
        count("from_hour", "The start of the hours that stand out most: 0 if the whole day does."),
        count("to_hour", "Their end: 24 if the whole day stands out."),
        count("trips_in_hours", f"The trips in those hours. {_ROUNDED}", nullable=True),
        replace(_EXPECTED, name="expected_in_hours"),
    ),
)

PUBLISHED_LASTING_CHANGES = Table(
    "published_lasting_changes",
    "The rows of lasting_changes that may be published, the largest change in trips first.",
    (
        replace(_DAY, description="The first day at the new level."),
        *_WHOSE,
        Column("change_pct", pl.Float64, f"The new level against the old, beyond the city's change. {_ROUNDED}", True),
        count("trips_before", "Its mean daily trips before, to a whole trip. Null if withheld.", nullable=True),
        count("trips_after", "The same from that day on.", nullable=True),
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

SUPPRESSION = Table(
    "suppression",
    "How much is published and how much withheld, by pair and by period. It is exact, and not for publication.",
    (
        Column("level", pl.String, "What was counted.", one_of=("pairs", "pair periods")),
        count("min_devices", "The threshold."),
        count("published", "Flows that are published."),
        count("withheld", "Flows that are not."),
        count("withheld_as_cover", "Those among them that have enough devices, but would give another away."),
        count("published_trips", "The sum of the published flows, as they are shown."),
        count("withheld_trips", "Trips in the others."),
    ),
    unique=("level",),
)

_LEADERS = pl.List(pl.Struct({"name": pl.String, "share": pl.Float64}))

CLUSTER_PROFILES = Table(
    "cluster_profiles",
    "One row per occupied cluster of the last accepted epoch. It is exact, and not for publication.",
    (
        count("cluster", "Its label in epoch_labels."),
        count("family", "The family of pairs that has most of its trips."),
        Column("published", pl.Boolean, "Whether the report may show it."),
        text("name", "Its volume and busiest hours, in words."),
        count("cells", "Its cells. The report rounds them."),
        count("trips", "Its trips. The report rounds them."),
        count("devices", "Its distinct devices, or else its trips."),
        Column("duration_s", pl.Float64, "The median over its cells, if they have durations.", True, 0),
        Column("distance_m", pl.Float64, "The median over its cells, by route or else in a straight line.", True, 0),
        Column("pair_day_trips", pl.Float64, "The median over its cells of the pair's trips that day.", at_least=0),
        *(
            Column(name, _LEADERS, f"Its three leading {name} that may be published, with their shares of its trips.")
            for name in ("origins", "destinations", "pairs")
        ),
        Column("rhythm", pl.List(pl.Float64), "Its shares in each three hours. Null: none, or withheld.", True),
    ),
    unique=("cluster",),
)

EXCLUSION_SHARES = Table(
    "exclusion_shares",
    "The share that HDBSCAN excluded, by origin, hour and volume, where it may be published.",
    (
        Column("by", pl.String, "What the cells are grouped by.", one_of=("origin", "hour", "volume")),
        text("label", "The origin's name (most excluded cells first), the local hour, or the pair's trips that day."),
        share("of_cells", "The share of the group's cells. Null if withheld.", nullable=True),
        share("of_trips", "The share of the group's trips. Null if withheld.", nullable=True),
    ),
)


def _before_and_now(column: Column) -> tuple[Column, Column]:
    now = replace(column, nullable=True)
    return replace(now, name=f"previous_{column.name}", description="The same, last month."), now


_CHANGE_PCT = Column("change_pct", pl.Float64, "The change in trips per day with data, in per cent.", True)

MONTH_COMPARISON = Table(
    "month_comparison",
    "One row: this month's trips against last month's, or why the two were not compared.",
    (
        text("previous_month", "The month before."),
        *_before_and_now(count("trips", "The month's trips.")),
        *_before_and_now(count("days", "Its days with data.")),
        *_before_and_now(Column("trips_per_day", pl.Float64, "Its mean trips on days with complete data.", at_least=0)),
        _CHANGE_PCT,
        Column(
            "leader_under_threshold",
            pl.Boolean,
            "Whether the first row of flow_changes has a side with fewer trips than the threshold.",
            True,
        ),
        text("not_compared", "The reason, if the tables of changes are empty for want of last month.", nullable=True),
    ),
)

FAMILY_CHANGES = Table(
    "family_changes",
    "One row per family that either month can publish. Both months count the same pairs: this month's family's.",
    (
        Column(
            "change",
            pl.String,
            "Whether its pairs had trips in both months, in this one only, or in the last only.",
            one_of=("persists", "appears", "vanishes"),
        ),
        *_before_and_now(count("family", "Its number. Null if its pairs had no trips.")),
        *_before_and_now(text("name", "Its name.")),
        *_before_and_now(count("trips", f"Its pairs' trips. {_ROUNDED}")),
        _CHANGE_PCT,
    ),
)

FLOW_CHANGES = Table(
    "flow_changes",
    "One row per pair that is published in either month, the largest change per day first.",
    (
        ORIGIN,
        DESTINATION,
        *_before_and_now(count("trips", "The month's trips. Null if there were none, or they are withheld.")),
        Column("change", pl.Int64, "trips - previous_trips.", True),
        Column(
            "change_per_day",
            pl.Float64,
            "The change in trips per day with data. A null side counts as just under the threshold.",
        ),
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


def fitted(table: Table, rows: pl.DataFrame) -> Table:
    """The table with floats where these rows have them, since exact totals of weighted counts are not whole."""
    weighted = [name for name, dtype in rows.schema.items() if dtype.is_float()]
    columns = (replace(one, dtype=pl.Float64) if one.name in weighted else one for one in table.columns)
    return replace(table, columns=tuple(columns))
