"""How well a table of transitions recovers the simulator's true journeys."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching


class Score(NamedTuple):
    precision: float
    recall: float
    matched: int
    transitions: int
    journeys: int


def score(transitions: pl.DataFrame, true_journeys: pl.DataFrame, tolerance_s: float = 60) -> Score:
    """Matches transitions one to one with the observable journeys, in as many pairs as possible.

    A match has the same origin and destination, and both of its times within `tolerance_s`. A share of nothing is NaN.
    """
    tolerance_us = round(tolerance_s * 1_000_000)
    found = _keyed(transitions, tolerance_us)
    true = _keyed(true_journeys.filter("observable"), tolerance_us)
    # Departures within the tolerance fall in the same or adjacent windows, which keeps the join small.
    close = pl.concat(
        found.with_columns(pl.col("window") + step)
        .join(true, on=["origin", "destination", "window"], suffix="_true")
        .filter((pl.col(end) - pl.col(f"{end}_true")).abs() <= tolerance_us for end in ("departed_at", "arrived_at"))
        .select("row", "row_true")
        for step in (-1, 0, 1)
    )
    links = csr_array((np.ones(len(close), dtype=bool), tuple(close.to_numpy().T)), shape=(len(found), len(true)))
    matched = int(np.count_nonzero(maximum_bipartite_matching(links) >= 0))
    precision, recall = (matched / len(rows) if len(rows) else np.nan for rows in (found, true))
    return Score(precision, recall, matched, len(found), len(true))


def _keyed(moves: pl.DataFrame, tolerance_us: int) -> pl.DataFrame:
    return moves.select(
        pl.col("origin", "destination").cast(pl.String),
        pl.col("departed_at", "arrived_at").dt.epoch("us"),
        window=pl.col("departed_at").dt.epoch("us") // max(tolerance_us, 1),
    ).with_row_index("row")
