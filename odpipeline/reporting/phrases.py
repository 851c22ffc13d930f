"""Numbers, dates and lists as the reports write them."""

import math
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import groupby

WITHHELD = "withheld"
MINUS = "\N{MINUS SIGN}"


def amount(value: float | None) -> str:
    return WITHHELD if value is None else f"{value:,.0f}"


def signed(value: float | None) -> str:
    return "" if value is None else f"{value:+,.{0 if abs(value) >= 10 else 1}f}".replace("-", MINUS)


def roughly(value: float) -> str:
    """Three figures at most, for averages and expectations."""
    return f"{float(f'{value:.3g}'):,.{1 if value < 10 else 0}f}".removesuffix(".0")


def compact(value: float) -> str:
    """Short enough for an axis."""
    size, letter = next((size, letter) for size, letter in ((1e6, "M"), (1e3, "k"), (1, "")) if max(value, 1) >= size)
    return f"{value / size:g}{letter}"


def percent(share: float | None) -> str:
    if share is None:
        return WITHHELD
    return "under 1%" if 0 < share < 0.005 else "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def signed_percent(change_pct: float | None) -> str:
    if change_pct is None:
        return ""
    return f"{change_pct:+,.{0 if abs(change_pct) >= 1 else 1}f}%".replace("-", MINUS)


def more_or_fewer(change_pct: float) -> str:
    return f"{signed_percent(change_pct)[1:]} {'fewer' if math.copysign(1, change_pct) < 0 else 'more'}"


def compared(change_pct: float) -> str:
    return f"{more_or_fewer(change_pct)} than" if abs(change_pct) >= 1 else "much the same as"


def counted(number: float, singular: str, plural: str = "") -> str:
    return f"{number:,.0f} {singular if round(number) == 1 else plural or singular + 's'}"


def listed(items: Sequence[str], most: int = 6) -> str:
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most + 1 else list(items)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def month_name(key: str) -> str:
    return f"{date.fromisoformat(f'{key}-01'):%B %Y}"


def long_day(day: date) -> str:
    return f"{day:%A} {day.day} {day:%B}"


def short_day(day: date) -> str:
    return f"{day:%a} {day.day} {day:%b}"


def day_runs(days: Iterable[date]) -> str:
    """Days of one month, such as "3, 9 and 19 to 31 August"."""
    ordered = sorted(days)
    runs = [[day.day for _, day in run] for _, run in groupby(enumerate(ordered), lambda item: item[1].day - item[0])]
    words = [word for run in runs for word in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run))]
    return f"{listed(words, len(words))} {ordered[0]:%B}"


def hours(start: int, end: int) -> str:
    return f"{start:02}:00\N{EN DASH}{end:02}:00"


def period_name(period: str) -> str:
    return hours(*map(int, period.split("-")))


def spaced(name: str) -> str:
    return name.replace("_", " ")
