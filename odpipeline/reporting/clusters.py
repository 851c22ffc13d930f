"""Describes the last epoch's clusters, and what HDBSCAN excluded, for the audit trail."""

import numpy as np
import polars as pl

from odpipeline.reporting.disclosure import rounded
from odpipeline.reporting.travel import Travel
from odpipeline.warehouse.tables.mobility import ENDS

_BAND_HOURS = 3
_LEADERS = 3
_TRIPS = pl.col("trips")


def profiles(
    travel: Travel, cluster: np.ndarray, pairs: pl.DataFrame, traits: pl.DataFrame, names: pl.Series
) -> pl.DataFrame:
    """One row per cluster. Its leaders and rhythm hold only what may be published.

    `cluster` has each cell's label, or -1, and `traits` its `duration_s` and `pair_day_trips`. `pairs` has the
    `family` and `distance_m` of each of `travel.pairs`, and whether it is `published`.
    """
    counts = travel.count(cluster, int(cluster.max()) + 1, all_devices=True)
    rows = counts.with_columns(cluster=pl.int_range(pl.len(), dtype=pl.Int32)).filter(pl.col("cells") > 0)
    by_cell = traits.with_columns(cluster=cluster, distance_m=pairs["distance_m"].gather(travel.pairs.of_cell))
    typical = by_cell.group_by("cluster").median()

    by_pair = travel.grouped(cluster=cluster, pair=travel.pairs.of_cell).rows
    by_pair = by_pair.hstack(pairs.select(*ENDS, "family", "published")[by_pair["pair"]])
    by_family = by_pair.group_by("cluster", "family").agg(_TRIPS.sum()).sort(-_TRIPS, "family")
    origin, destination = (pl.lit(names).gather(pl.col(end)) for end in ENDS)
    parts = {
        "origins": (travel.grouped("origin", cluster=cluster).rows, origin),
        "destinations": (travel.grouped("destination", cluster=cluster).rows, destination),
        "pairs": (by_pair.filter("published"), pl.format("{} → {}", origin, destination)),
    }
    described = [
        typical,
        by_family.group_by("cluster").agg(pl.first("family")),
        _rhythms(travel, cluster, rows),
        *(_leaders(_shares(part, rows, travel.min_devices), name, title) for title, (part, name) in parts.items()),
    ]
    for columns in described:
        rows = rows.join(columns, on="cluster", how="left", maintain_order="left")
    volume = pl.col("pair_day_trips").round_sig_figs(2).round().clip(1).cast(pl.Int64)
    pairs_of = pl.format(
        "with about {} {} a day", volume, pl.when(volume == 1).then(pl.lit("trip")).otherwise(pl.lit("trips"))
    )
    busiest = pl.format(", busiest {}", "busiest").fill_null("")
    return rows.with_columns(pl.col(*parts).fill_null([]), published="enough", name="Pairs " + pairs_of + busiest)


def _shares(parts: pl.DataFrame, clusters: pl.DataFrame, min_devices: int) -> pl.DataFrame:
    """The parts with enough devices, busiest first. A share is of rounded counts, so it tells no more than they do."""
    trips = rounded(_TRIPS, min_devices)
    wholes = clusters.select("cluster", whole=trips)
    joined = parts.filter("enough").join(wholes, on="cluster", maintain_order="left")
    return joined.sort(-_TRIPS, maintain_order=True).with_columns(share=(trips / pl.col("whole")).round(3))


def _leaders(shares: pl.DataFrame, name: pl.Expr, title: str) -> pl.DataFrame:
    leading = shares.filter(pl.int_range(pl.len()).over("cluster") < _LEADERS).with_columns(name=name)
    return leading.group_by("cluster").agg(pl.struct("name", "share").alias(title))


def _rhythms(travel: Travel, cluster: np.ndarray, clusters: pl.DataFrame) -> pl.DataFrame:
    start = travel.cells["hour"].to_numpy() // _BAND_HOURS * _BAND_HOURS
    shares = _shares(travel.grouped(cluster=cluster, start=start).rows, clusters, travel.min_devices)
    share_of = (pl.col("share").filter(pl.col("start") == hour).first() for hour in range(0, 24, _BAND_HOURS))
    first, last = ((pl.first("start") + hours).cast(pl.String).str.zfill(2) for hours in (0, _BAND_HOURS))
    bands = {f"band_{number}": share for number, share in enumerate(share_of)}
    rows = shares.group_by("cluster").agg(**bands, busiest=first + "-" + last)
    return rows.select("cluster", "busiest", rhythm=pl.concat_list(*bands))


def for_publication(rows: pl.DataFrame, min_devices: int) -> pl.DataFrame:
    """The rows of `cluster_profiles` that may be shown, rounded."""
    return rows.filter("published").select(
        *("cluster", "family", "name"),
        *(rounded(pl.col(name), min_devices).alias(name) for name in ("cells", "trips")),
        (pl.col("duration_s") / 60).round().cast(pl.Int64).alias("minutes"),
        (pl.col("distance_m") / 1000).round(1).alias("km"),
        pl.col("pair_day_trips").round().cast(pl.Int64),
        *("origins", "destinations", "pairs", "rhythm"),
    )


def exclusion_shares(
    travel: Travel, excluded: np.ndarray, pair_day_trips: np.ndarray, names: pl.Series
) -> pl.DataFrame:
    """The excluded share of each origin, hour and class of volume. It is null if either part has too few devices."""
    # Class n holds the days on which the pair had 2^n to 2^(n+1) - 1 trips.
    volume = np.maximum(np.frexp(pair_day_trips.astype(np.float32))[1] - 1, 0)
    least = pl.lit(2, pl.Int64) ** pl.col("key").cast(pl.UInt32)
    groupings = {
        "origin": (travel.cells["origin"].to_numpy(), pl.lit(names).gather(pl.col("key"))),
        "hour": (travel.cells["hour"].to_numpy(), pl.col("key").cast(pl.String).str.zfill(2)),
        "volume": (volume, pl.when(least == 1).then(pl.lit("1")).otherwise(pl.format("{}-{}", least, 2 * least - 1))),
    }
    is_known, tables = pl.col("enough").all(), []
    counts = {name: rounded(pl.col(name), travel.min_devices) for name in ("cells", "trips")}
    shares = {
        f"of_{name}": pl.when(is_known).then((count * pl.col("excluded")).sum() / count.sum())
        for name, count in counts.items()
    }
    for by, (key, label) in groupings.items():
        parts = travel.grouped(key=key, excluded=excluded.astype(np.int8)).rows
        most = pl.when(is_known).then((pl.col("cells") * pl.col("excluded")).sum())
        rows = parts.filter(pl.col("enough").any().over("key")).group_by("key").agg(**shares, most=most)
        order = [-pl.col("most"), pl.col("key")] if by == "origin" else [pl.col("key")]
        tables.append(rows.sort(order, nulls_last=True).select(*shares, by=pl.lit(by), label=label))
    return pl.concat(tables)
