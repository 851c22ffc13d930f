"""Carries a family's number from month to month."""

from typing import NamedTuple

import numpy as np
import polars as pl

from odpipeline.patterns.counts import HOURS, KINDS, quotient
from odpipeline.spacetime.calendar import DAY_KINDS

_SAME_WITHIN = 0.25
"""The Hellinger distance beyond which two rhythms are different families. Morning and evening peaks are 0.4 apart."""


class KnownFamilies(NamedTuple):
    numbers: list[int]
    rhythms: np.ndarray
    highest: int
    """The highest number given so far. Numbers of families that have gone are never used again."""

    @classmethod
    def from_table(cls, rhythms: pl.DataFrame, highest: int = 0) -> KnownFamilies:
        """From the rows of family_rhythms."""
        numbers, family = np.unique(rhythms["family"], return_inverse=True)
        values = np.zeros((len(numbers), KINDS, HOURS))
        kind = rhythms["kind"].cast(pl.Enum(DAY_KINDS)).to_physical()
        values[family, kind.to_numpy(), rhythms["hour"].to_numpy()] = rhythms["rhythm"]
        return cls(numbers.tolist(), values, max(highest, int(numbers.max(initial=0))))


def family_numbers(rhythms: np.ndarray, known: KnownFamilies | None) -> np.ndarray:
    """Each family takes the number of the known one with the nearest rhythm, nearest first, or else a new one."""
    numbers = np.zeros(len(rhythms), np.int64)
    if known and (in_both := rhythms.any(axis=(0, 2)) & known.rhythms.any(axis=(0, 2))).any():
        now, before = (
            np.sqrt(quotient(part, part.sum(axis=1, keepdims=True)))
            for part in (whole[:, in_both].reshape(len(whole), -1) for whole in (rhythms, known.rhythms))
        )
        distance = np.sqrt(np.maximum(1 - now @ before.T, 0))
        while distance.min() <= _SAME_WITHIN:
            family, match = np.unravel_index(distance.argmin(), distance.shape)
            numbers[family] = known.numbers[match]
            distance[family] = distance[:, match] = np.inf
    new = numbers == 0
    numbers[new] = (known.highest if known else 0) + np.cumsum(new)[new]
    return numbers
