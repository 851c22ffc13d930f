"""How much was withheld, and how much of that may be said."""

from collections.abc import Mapping

import polars as pl

from odpipeline.reporting.disclosure import rounded


def suppression(levels: Mapping[str, pl.DataFrame], min_devices: int) -> pl.DataFrame:
    """Each level's groups have their `trips` and `devices`, and whether they are `shown`."""
    shown, trips = pl.col("shown"), pl.col("trips")
    return pl.concat(
        groups.select(
            level=pl.lit(level),
            min_devices=min_devices,
            published=shown.sum(),
            withheld=(~shown).sum(),
            withheld_as_cover=(~shown & (pl.col("devices") >= min_devices)).sum(),
            published_trips=trips.filter(shown).sum(),
            withheld_trips=trips.filter(~shown).sum(),
        )
        for level, groups in levels.items()
    )


def stated(levels: pl.DataFrame, min_devices: int) -> dict[str, dict[str, int]]:
    """The number of withheld flows is rounded: were it seen to equal their trips, each would be known to have one."""
    of_flows = pl.col("level").str.starts_with("pair")

    def rounded_where(applies: pl.Expr, name: str) -> pl.Expr:
        return (
            pl.when(applies & (pl.col(name) > 0)).then(rounded(pl.col(name), min_devices)).otherwise(name).alias(name)
        )

    rows = levels.select(
        "level",
        "published",
        rounded_where(of_flows, "withheld"),
        rounded_where(~of_flows, "published_trips"),
        rounded_where(~of_flows, "withheld_trips"),
    )
    return rows.rows_by_key("level", named=True, unique=True)
