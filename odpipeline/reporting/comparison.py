"""What changed between two months. It uses only what each month may publish by itself."""

import numpy as np
import polars as pl

from odpipeline.reporting.disclosure import rounded
from odpipeline.reporting.families import matched
from odpipeline.reporting.flows import pair_totals


def family_changes(now: pl.DataFrame, before: pl.DataFrame, min_devices: int) -> pl.DataFrame:
    now, before = now.filter("published"), before.filter("published")
    matches = matched(*(np.array(month["signature"].to_list()) for month in (now, before)))
    links = pl.DataFrame(
        [(now["family"][ours], before["family"][theirs]) for ours, theirs in matches],
        schema={"family": pl.Int64, "previous_family": pl.Int64},
        orient="row",
    )
    described = [pl.col("family", "name"), rounded(pl.col("trips"), min_devices)]
    both = (
        now.select(described)
        .join(links, on="family", how="left")
        .join(_as_previous(before.select(described)), on="previous_family", how="full", coalesce=True)
    )
    change = (
        pl.when(pl.col("family").is_null())
        .then(pl.lit("vanishes"))
        .when(pl.col("previous_family").is_null())
        .then(pl.lit("appears"))
        .otherwise(pl.lit("persists"))
    )
    return both.with_columns(change=change).sort("family", "previous_family", nulls_last=True)


def flow_changes(now: pl.DataFrame, before: pl.DataFrame) -> pl.DataFrame:
    """A pair that either month withholds is left out, since its change would give that month away."""
    both = pair_totals(now).join(pair_totals(before).rename({"trips": "previous_trips"}), on=["origin", "destination"])
    change = pl.col("trips") - pl.col("previous_trips")
    return both.with_columns(change=change).sort(-change.abs(), "origin", "destination")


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
