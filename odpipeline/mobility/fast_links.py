"""Tells fast travel from impossible movement.

Passengers on a train are many devices that make the same move at much the same speed. A shared identifier jumps
between sensors at any speed.
"""

import numpy as np
import polars as pl

from odpipeline.mobility.moves import MoveRules, Moves

_DEVICES_ON_A_LINK = 10
_FASTEST_TRAIN_KMH = 450
_ALIKE_WITHIN = 0.2
_SHARE_ALIKE = 0.6
_LINK = ["origin", "destination"]


def fast_moves(moves: Moves) -> pl.DataFrame:
    """The moves that are too fast, with the lower code as the origin: a link is the same in both directions."""
    row = np.flatnonzero(moves.too_fast)
    ends = moves.origin[row], moves.destination[row]
    columns = {"device": moves.device[row], "origin": np.minimum(*ends), "destination": np.maximum(*ends)}
    return pl.DataFrame(columns | {"row": row, "seconds": moves.seconds[row]})


def fast_links(fast: pl.DataFrame, rules: MoveRules) -> pl.DataFrame:
    """The links that travellers take, each with the `least_seconds` that is still believable."""
    seconds, usual = pl.col("seconds"), pl.median("seconds")
    alike = (seconds - usual).abs() <= _ALIKE_WITHIN * usual
    by_device = fast.group_by(*_LINK, "device").agg(usual)
    links = by_device.group_by(_LINK).agg(usual, devices=alike.sum(), share=alike.mean()).sort(_LINK)
    kmh = 3.6 * pl.Series(rules.metres(links["origin"].to_numpy(), links["destination"].to_numpy())) / seconds
    links = links.filter(
        pl.col("devices") >= _DEVICES_ON_A_LINK, pl.col("share") >= _SHARE_ALIKE, kmh <= _FASTEST_TRAIN_KMH
    )
    return links.select(*_LINK, least_seconds=seconds * (1 - 1.5 * _ALIKE_WITHIN))


def impossible_among(fast: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    beside = fast.join(links, _LINK, how="left", maintain_order="left")
    return beside.filter((pl.col("seconds") < pl.col("least_seconds")).fill_null(True))
