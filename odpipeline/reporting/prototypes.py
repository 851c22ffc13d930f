"""The real cell that stands for a cluster."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from odpipeline.enrichment.variable import Variable


def distances_to_centre(variables: Sequence[Variable], labels: np.ndarray) -> np.ndarray:
    """Each cell's squared distance from its cluster's mean, in the scaled columns that were clustered."""
    sizes, distances = np.bincount(labels), np.zeros(len(labels))
    for variable in variables:
        for end in range(len(variable.ends)):
            units = variable.units[:, end].astype(np.intp)
            for per_unit in variable.scaled_table(end)[1].T:
                values = np.ascontiguousarray(per_unit)[units]
                values -= (np.bincount(labels, values) / sizes)[labels]
                distances += values * values
    return distances


def prototypes(retained: pl.DataFrame, key: str, names: pl.Series, timezone: str) -> pl.DataFrame:
    """Each group's most central cell, and in words the most central of those that are `showable`."""
    most_central = pl.col("off_centre").arg_min()
    central = retained.group_by(key).agg(prototype_cell_id=pl.col("cell_id").get(most_central))
    showable = (
        retained.filter("showable")
        .group_by(key)
        .agg(pl.col("origin", "destination", "slot_start", "duration_s").get(most_central))
    )
    words = pl.format(
        "{} → {}, {}, {} min",
        pl.lit(names).gather(pl.col("origin")),
        pl.lit(names).gather(pl.col("destination")),
        pl.col("slot_start").dt.convert_time_zone(timezone).dt.strftime("%a %-d %b %H:%M"),
        (pl.col("duration_s") / 60).round().cast(pl.Int64),
    )
    return central.join(showable.select(key, prototype=words), on=key, how="left")
