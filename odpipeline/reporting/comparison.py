"""What changed between two months, in trips per day with data. A withheld count is never given away."""

from typing import NamedTuple

import polars as pl

from odpipeline.reporting.disclosure import rounded, totals
from odpipeline.warehouse.tables.mobility import ENDS

_TRIPS, _PREVIOUS = pl.col("trips"), pl.col("previous_trips")


class Compared(NamedTuple):
    """One month's side of a comparison."""

    pairs: pl.DataFrame
    """Each pair's exact `trips`, whether it is `published`, and its `family`, if the month has families."""
    families: pl.DataFrame
    """The table `published_families`."""
    days: float
    """Its trips over its trips a day, so a day with a gap counts as part of one."""
    has_devices: bool


def change_pct(now: Compared, before: Compared) -> pl.Expr:
    """From `previous_trips` to `trips`, per day with data."""
    return 100 * (_TRIPS * before.days / (_PREVIOUS * now.days) - 1)


def flow_changes(now: Compared, before: Compared, min_devices: int) -> pl.DataFrame:
    """Every pair that either month publishes. A withheld side is taken to be as near to the other as it can be."""
    ours, theirs = (month.pairs.filter("published").select(*ENDS, "trips") for month in (now, before))
    both = ours.join(theirs.rename({"trips": "previous_trips"}), on=ENDS, how="full", coalesce=True)
    per_day = _TRIPS.fill_null(min_devices - 1) / now.days - _PREVIOUS.fill_null(min_devices - 1) / before.days
    bound = pl.when(_PREVIOUS.is_null()).then(per_day.clip(0)).when(_TRIPS.is_null()).then(per_day.clip(None, 0))
    changes = both.with_columns(change=_TRIPS - _PREVIOUS, change_per_day=bound.otherwise(per_day))
    return changes.sort(-pl.col("change_per_day").abs(), *ENDS)


def leader_is_under_threshold(changes: pl.DataFrame, now: Compared, before: Compared, min_devices: int) -> bool:
    """Whether the largest change has a withheld side with fewer trips than the threshold. Cover has more."""
    sides = (month.pairs.join(changes.head(1), on=ENDS, how="semi")["trips"].sum() for month in (now, before))
    return not changes.is_empty() and min(sides) < min_devices


def family_changes(now: Compared, before: Compared, min_devices: int) -> pl.DataFrame:
    """The same pairs in both months, so that a pair that moves to another family changes nothing.

    A pair is in this month's family, or in last month's if it now has no trips.
    """
    family = pl.concat(month.pairs.select(*ENDS, "family") for month in (now, before)).unique(ENDS, keep="first")
    earlier = before.pairs.drop("family").join(family.drop_nulls(), on=ENDS)
    # Last month's devices may be purged, but a published pair is known to have enough.
    known = earlier.group_by("family").agg(enough=pl.col("published").any() | (not before.has_devices))
    previous = (
        totals(earlier, "family", min_devices)
        .join(known, on="family")
        .select("family", previous_trips=pl.when("enough").then(rounded(_TRIPS, min_devices)), previous_family="family")
    )
    change = (
        pl.when(pl.col("previous_family").is_null())
        .then(pl.lit("appears"))
        .when(pl.col("current").is_null())
        .then(pl.lit("vanishes"))
        .otherwise(pl.lit("persists"))
    )
    return (
        now.families.select("family", "name", "trips", current="family")
        .join(previous, on="family", how="full", coalesce=True)
        .join(before.families.select("family", previous_name="name"), on="family", how="left")
        .filter(_TRIPS.is_not_null() | _PREVIOUS.is_not_null())
        .sort("family")
        .with_columns(change=change, family="current", change_pct=change_pct(now, before))
    )


def decision_changes(now: pl.DataFrame, before: pl.DataFrame) -> pl.DataFrame:
    judged = ["outcome", "verdict"]
    earlier = _as_previous(before.select("candidate", *judged)).rename({"previous_candidate": "candidate"})
    both = now.select("candidate", *judged).join(
        earlier, on="candidate", how="full", coalesce=True, maintain_order="left_right"
    )
    # A month whose evidence was never computed has no verdicts, which is not a change.
    differs = pl.col("outcome").ne_missing(pl.col("previous_outcome")) | pl.col("verdict").ne(
        pl.col("previous_verdict")
    )
    return both.filter(differs)


def _as_previous(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(pl.all().name.prefix("previous_"))
