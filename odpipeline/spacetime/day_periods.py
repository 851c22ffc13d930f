"""The periods of a day, such as 06-12."""

from collections.abc import Sequence

WHOLE_DAY = (0, 24)


def hours_from(start: int, end: int) -> list[int]:
    """The hours from one clock time up to another, past midnight if need be. Equal times are a day apart."""
    return [(start + hour) % 24 for hour in range((end - start) % 24 or 24)]


def day_periods(starts: Sequence[int], hours: tuple[int, int] = WHOLE_DAY) -> dict[str, list[int]]:
    """The hours of each day period, named like 06-12, cut down to the chosen hours."""
    chosen = hours_from(*hours)
    cuts = sorted({*starts, *(hour % 24 for hour in hours if len(chosen) < 24)})
    spans = zip(cuts, [*cuts[1:], cuts[0]], strict=True)
    return {f"{start:02}-{end:02}": hours_from(start, end) for start, end in spans if start in chosen}


def period_names(starts: Sequence[int]) -> list[str]:
    return list(day_periods(starts))
