"""The geometry of charts. Positions are percentages, so a chart fits any width while its text keeps its size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from odpipeline.reporting.phrases import compact, roughly, signed_percent

_FILLED = 0.76
_STUB = 2
_TOPS = (1, 1.2, 1.4, 1.6, 2, 3, 4, 5, 6, 8, 10)
_REACHES = (10, 25, 50, 100, 200, 300)


class Bar(NamedTuple):
    """Without a value it is a stub, unless it is "missing", which shades the chart's whole height."""

    value: float | None
    look: str
    title: str
    expected: float | None = None


class Column(NamedTuple):
    left: float
    middle: float
    width: float
    right: float
    top: float
    height: float
    look: str
    title: str
    expected: float | None
    flag: float | None


class Chart(NamedTuple):
    caption: str
    description: str
    columns: list[Column]
    levels: list[tuple[int, str]]
    ticks: list[tuple[float, str]]
    legend: list[tuple[str, str]]


class Interval(NamedTuple):
    low: float
    estimate: float
    high: float
    look: str
    ticks: list[tuple[float, str]]


def axis_top(highest: float) -> float:
    """The least round number that is no lower, and whose half is round too."""
    power = 10 ** math.floor(math.log10(highest or 1))
    return next(top * power for top in _TOPS if top * power >= highest)


def axis_labels(top: float) -> list[str]:
    return [compact(top), compact(top / 2), "0"]


def column_chart(
    caption: str,
    description: str,
    bars: Sequence[Bar],
    ticks: Sequence[tuple[float, str]],
    *,
    highest: float = 0,
    keys: Sequence[tuple[str, str]] = (),
) -> Chart:
    """A tick's position counts bars from the left edge. The legend has those of `keys` that the chart uses."""
    top = axis_top(max(highest, *(max(bar.value or 0, bar.expected or 0) for bar in bars)))

    def across(position: float) -> float:
        return round(100 * position / len(bars), 2)

    def down(value: float) -> float:
        return round(100 * (1 - value / top), 2)

    def column(middle: float, bar: Bar) -> Column:
        summit = down(bar.value) if bar.value is not None else 0 if bar.look == "missing" else 100 - _STUB
        return Column(
            left=across(middle - _FILLED / 2),
            middle=across(middle),
            right=across(middle + _FILLED / 2),
            width=across(_FILLED),
            top=summit,
            height=round(100 - summit, 2),
            look=bar.look,
            title=bar.title,
            expected=None if bar.expected is None else down(bar.expected),
            flag=down(max(bar.value or 0, bar.expected or 0)) if bar.look == "unusual" else None,
        )

    used = {bar.look for bar in bars} | {"expected" for bar in bars if bar.expected is not None}
    return Chart(
        caption,
        description,
        [column(number + 0.5, bar) for number, bar in enumerate(bars)],
        list(zip((0, 50, 100), axis_labels(top), strict=True)),
        [(across(position), label) for position, label in ticks],
        [(look, label) for look, label in keys if look in used],
    )


def hours_chart(caption: str, trips: dict[int, float], look: str, highest: float = 0) -> Chart:
    """Trips a day in each hour."""
    said = {hour: f"{roughly(value)} trips a day" for hour, value in trips.items()}
    bars = [Bar(trips.get(hour, 0), look, f"{hour:02}:00, {said.get(hour, 'none or withheld')}") for hour in range(24)]
    ticks = [(hour + 0.5, f"{hour:02}:00") for hour in range(0, 24, 6)]
    return column_chart(caption, f"{caption}: trips in each hour of the day", bars, ticks, highest=highest)


def intervals(changes_pct: Sequence[tuple[float, float, float]]) -> list[Interval]:
    """Each (low, estimate, high), on one scale. An interval that passes its end is cut there."""
    furthest = max((abs(change) for three in changes_pct for change in three), default=0)
    most = next((reach for reach in _REACHES if reach >= furthest), _REACHES[-1])
    least = -min(most, 100)

    def across(change: float) -> float:
        return round(100 * (min(change, most) - least) / (most - least), 1)

    ticks = [(0, signed_percent(least)), (across(0), "0"), (100, signed_percent(most))]
    return [
        Interval(across(low), across(estimate), across(high), "clear" if low * high > 0 else "", ticks)
        for low, estimate, high in changes_pct
    ]
