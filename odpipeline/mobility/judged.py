"""What the transition rules make of one batch."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl


class Judged(NamedTuple):
    transitions: pl.DataFrame
    moves: int
    dropped: Counter[str]
    round_trips: int
    """Those of the moves without direction that end where they began."""
    lost: dict[str, pl.DataFrame]
    """By cause, the moves that may point to a faulty sensor."""


def lost_pairs(origin: np.ndarray, destination: np.ndarray) -> pl.DataFrame:
    """Moves counted by the codes of their ends."""
    pairs, moves = np.unique(origin.astype(np.uint32) << 16 | destination.astype(np.uint32), return_counts=True)
    return pl.DataFrame({"origin": pairs >> 16, "destination": pairs & 0xFFFF, "moves": moves})
