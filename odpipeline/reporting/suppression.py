"""How much was withheld, and how much of that may be said."""

from typing import Any

import polars as pl

from odpipeline.reporting.disclosure import rounded
from odpipeline.reporting.flows import Flows

_FLOWS_ROUNDED_TO = 20


def suppression(flows: Flows, min_devices: int) -> pl.DataFrame:
    published, trips = pl.col("published"), pl.col("trips")
    levels = (
        rows.select(
            level=pl.lit(level),
            min_devices=min_devices,
            published=published.sum(),
            withheld=(~published).sum(),
            withheld_as_cover=(~published & pl.col("enough")).sum(),
            published_trips=pl.col("shown").filter(published).sum(),
            withheld_trips=trips.filter(~published).sum(),
        )
        for level, rows in (("pairs", flows.pairs), ("pair periods", flows.periods))
    )
    return pl.concat(levels, how="vertical_relaxed")


def stated(levels: pl.DataFrame, min_devices: int, *, exact: bool = True) -> dict[str, dict[str, Any]]:
    """What may be said of each level. Withheld trips are the total less what is shown, so they add nothing to it.

    The number of withheld flows is rough: were it seen to equal their trips, each would be known to have one.
    Only a whole month's total is `exact`. A selection's is rounded, and is not given if nothing is published.
    """
    withheld = pl.col("withheld_trips")
    if not exact:
        withheld = pl.when(withheld > 0).then(rounded(withheld, min_devices)).otherwise(0)
    total, flows = levels.filter(level="pairs").select(pl.col("published_trips") + withheld, "published").row(0)
    missing = (total - pl.col("published_trips")).clip(0) * (min_devices > 1)
    roughly = (pl.col("withheld") / _FLOWS_ROUNDED_TO).round().clip(1).cast(pl.Int64) * _FLOWS_ROUNDED_TO
    rows = levels.filter(pl.col("level").str.starts_with("pair")).select(
        "level",
        "published",
        pl.when(missing > 0).then(roughly).otherwise(0).alias("withheld"),
        "published_trips",
        withheld_trips=missing,
        withheld_share=missing / (total or 1),
    )
    if not (exact or flows):
        rows = rows.with_columns(withheld=None, withheld_trips=None, withheld_share=1.0)
    return rows.rows_by_key("level", named=True, unique=True)
