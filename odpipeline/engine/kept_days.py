"""The rule that a change in the raw files never replaces a stored day with nothing, or with far less."""

from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from itertools import groupby

from pydantic import BaseModel

# The share of a stored day that new raw files must still give.
AFTER_A_CORRECTION = 0.5
AFTER_A_REPLACEMENT = 0.9
"""Files have gone, others have come, and the month has shrunk."""
AFTER_A_DELETION = 1.0


class KeptDays(BaseModel):
    """Why a month keeps its stored rows. It holds until the raw files, or the way they are read, change again."""

    offer: str
    """The fingerprint of the raw files that were turned down."""
    lost: list[str]
    """The stored days that they lack."""
    unused: list[str] = []
    """The days that they have and the stored rows lack."""


def days_short(wanted: Mapping[str, float], found: Mapping[str, float], share: float) -> list[str]:
    """The days on which `found` has less than this share of `wanted`."""
    return sorted(day for day, amount in wanted.items() if found.get(day, 0) < amount * share)


def most_of(*amounts: Mapping[str, float]) -> dict[str, float]:
    """The most that each day has held. Losses are judged against it, so that small ones cannot add up."""
    return {day: max(held.get(day, 0) for held in amounts) for day in sorted(set().union(*amounts))}


def day_ranges(days: Iterable[str]) -> str:
    """Such as "2025-05-01 to 2025-05-16, 2025-05-20"."""
    runs = groupby(enumerate(sorted(days)), lambda item: date.fromisoformat(item[1]) - timedelta(item[0]))
    spans = ([day for _, day in run] for _, run in runs)
    return ", ".join(span[0] if len(span) == 1 else f"{span[0]} to {span[-1]}" for span in spans)
