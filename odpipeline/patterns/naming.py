"""Names a family from its rhythm. Every word is read off the numbers, so a name never contradicts them."""

import numpy as np

from odpipeline.patterns.counts import HOURS, REST, WORKING

_PERIOD_OF_HOUR = np.repeat(["night", "morning", "midday", "afternoon", "evening", "night"], [5, 6, 3, 3, 5, 2])
_KINDS = {WORKING: "working days", REST: "rest days"}
_ALIKE_FROM = 0.75
_PEAK_FROM = 1.35
_TWO_PEAKS_FROM = 1.2
_SECOND_PEAK_FROM = 0.65
_DIP_BELOW = 0.75


def family_names(rhythms: np.ndarray) -> list[str]:
    """From a usual day's trips by family, kind of day and hour. Namesakes get more detail until they differ."""
    choices = [_names(rhythm, number) for number, rhythm in enumerate(rhythms, start=1)]
    return [next(name for name in own if sum(name in other for other in choices) == 1) for own in choices]


def _names(rhythm: np.ndarray, number: int) -> list[str]:
    totals = rhythm.sum(axis=1)
    main = int(totals.argmax())
    shape, days = _shape(rhythm[main]), _KINDS[main]
    if totals.min() < _ALIKE_FROM * totals.max() or not totals.any():
        name = f"{shape}, {days}"
    elif _shape(rhythm[WORKING]) == _shape(rhythm[REST]):
        name = f"{shape}, every day"
    else:
        name = f"{_shape(rhythm[WORKING])} on working days, {_shape(rhythm[REST])} on rest days"
    name, hour = name[0].upper() + name[1:], rhythm[main].argmax()
    at = f"busiest at {hour:02}:00 on {days}" if "rest days" in name or "every" in name else f"busiest at {hour:02}:00"
    share = f"{rhythm[main, hour] / max(totals[main], 1e-12):.0%} of the day's trips"
    return [name, f"{name} ({at})", f"{name} ({at}, with {share})", f"{name} ({at}; number {number} by trips)"]


def _shape(day: np.ndarray) -> str:
    peak = int(day.argmax())
    # A peak stands above the twelve busiest hours, since nearly every rhythm is quiet at night.
    height = day[peak] / max(np.sort(day)[HOURS // 2 :].mean(), 1e-12)
    others = [
        hour
        for hour in np.argsort(-day)
        if _PERIOD_OF_HOUR[hour] != _PERIOD_OF_HOUR[peak]
        and day[hour] >= _SECOND_PEAK_FROM * day[peak]
        and day[_between(peak, hour)].min() < _DIP_BELOW * day[hour]
    ]
    if others and height >= _TWO_PEAKS_FROM:
        return " and ".join(_PERIOD_OF_HOUR[sorted([peak, others[0]])]) + " peaks"
    return f"{_PERIOD_OF_HOUR[peak]} peak" if height >= _PEAK_FROM else "spread over the day"


def _between(first: int, second: int) -> np.ndarray:
    """The hours from one to the other, by the shorter way round the clock."""
    if (second - first) % HOURS > HOURS // 2:
        first, second = second, first
    return (first + np.arange((second - first) % HOURS + 1)) % HOURS
