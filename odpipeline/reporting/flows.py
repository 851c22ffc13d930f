"""The flows that may be published, and what was excluded by origin, hour and volume."""

from typing import NamedTuple

import numpy as np
import polars as pl

from odpipeline.reporting.disclosure import Census, Groups, rounded

ALL_DAY = "all"


class FlowTree(NamedTuple):
    """The only counts, with the month's total, that are published exactly."""

    pairs: Groups
    periods: Groups


def flow_tree(census: Census) -> FlowTree:
    pairs = census.split(census.month, "pair", exact=True)
    periods = census.split(pairs, "period", exact=True)
    ends = census.cells.select("pair", "origin", "destination").filter(pl.col("pair").is_first_distinct())
    return FlowTree(pairs._replace(rows=pairs.rows.join(ends, on="pair", maintain_order="left")), periods)


def published_flows(census: Census, tree: FlowTree, period_names: list[str]) -> pl.DataFrame:
    """By pair and period, exactly; and the same by family, rounded."""
    period = pl.lit(pl.Series(period_names)).gather(pl.col("period"))
    no_family = pl.lit(None, census.cells["family"].dtype).alias("family")
    parts = []
    for groups, named in ((tree.pairs, pl.lit(ALL_DAY)), (tree.periods, period)):
        trips = rounded(pl.col("trips"), census.min_devices)
        parts.append(groups.shown.select("pair", named.alias("period"), no_family, "trips"))
        parts.append(census.split(groups, "family").shown.select("pair", named.alias("period"), "family", trips))
    ends = tree.pairs.rows.select("pair", "origin", "destination")
    return pl.concat(parts).join(ends, on="pair").sort("pair", "period", "family")


def pair_totals(flows: pl.DataFrame, period: str = ALL_DAY) -> pl.DataFrame:
    """The exact rows of `published_flows` for one period."""
    return flows.filter(pl.col("family").is_null(), period=period).select("origin", "destination", "trips")


def exclusion_shares(census: Census, tree: FlowTree, sensors: pl.DataFrame) -> pl.DataFrame:
    volume = pl.lit(2, pl.Int64) ** pl.col("volume").cast(pl.UInt32)
    labels = {
        "origin": pl.lit(sensors["name"]).gather(pl.col("origin")),
        "hour": pl.col("hour").cast(pl.String).str.zfill(2),
        "volume": pl.when(volume == 1).then(pl.lit("1")).otherwise(pl.format("{}-{}", volume, 2 * volume - 1)),
    }
    parts = []
    for key, label in labels.items():
        shares = _shares(_without_exposed_pairs(census, tree, sensors.height) if key == "origin" else census, key)
        order = [-pl.col("excluded_cells"), pl.col(key)] if key == "origin" else [pl.col(key)]
        parts.append(shares.sort(order).select("of_cells", "of_trips", by=pl.lit(key), label=label))
    return pl.concat(parts)


def _shares(census: Census, key: str) -> pl.DataFrame:
    wholes = census.split(census.month, key)
    counts = [rounded(pl.col(name), census.min_devices) for name in ("cells", "trips")]
    # A withheld part counts as nothing, so the shares say nothing about its size.
    parts = census.split(wholes, "excluded").shown.filter(pl.col(key) >= 0).select(key, "excluded", *counts)
    excluded = {name: (pl.col(name) * pl.col("excluded")).sum() for name in ("cells", "trips")}
    return parts.group_by(key).agg(
        excluded_cells=excluded["cells"],
        **{f"of_{name}": (count / pl.col(name).sum()).round(2) for name, count in excluded.items()},
    )


def _without_exposed_pairs(census: Census, tree: FlowTree, sensors: int) -> Census:
    """An origin's figures, less its published flows, must not show its withheld ones."""
    origin = census.cells["origin"].to_numpy()
    withheld = ~tree.pairs.rows["shown"].to_numpy()[tree.pairs.of_cell]
    left_out = withheld & census.exposed(np.where(withheld, origin, -1), sensors)[origin]
    cells = census.cells.with_columns(origin=np.where(left_out, -1, origin))
    return Census(cells, census.journeys, census.min_devices)
