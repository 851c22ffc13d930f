"""Dates as people write them, and which of a date's numbers is the day."""

import calendar
import re
import unicodedata
from collections.abc import Collection
from datetime import date
from typing import Literal, NamedTuple

from odpipeline.settings.inputs import DateOrder
from odpipeline.sources.opening import UnreadableFileError

type Order = DateOrder | Literal["year-first"]
type Numbers = tuple[int, int, int]
"""The numbers of a date such as 01/02/2025 or 25-05-13, as written."""

ORDERS: tuple[Order, ...] = ("day-first", "month-first", "year-first")
YEAR_FIRST_ADVICE = 'If the year comes first, set time_format beside its path, such as "%y-%m-%d %H:%M:%S".'

_MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_abbr) if name}
_WRITTEN = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/. 年]+(\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., 月]+(\d{1,4})日?\.?"
    r"|((?:19|20)\d\d)(\d\d)(\d\d)(?:\.0)?|(\d\d?)([a-z]{3})(\d{4})"
)
_MONTH_NAMES = "|".join([*calendar.month_name[1:], *calendar.month_abbr[1:]])
_DATE_IN_NAME = re.compile(
    r"(?<!\d)(?P<year>20\d\d)[-_./]?(?P<month>0[1-9]|1[0-2])(?:[-_./]?(?P<day>[0-3]\d))?(?!\d)"
    rf"|(?<![a-z])(?P<name>{_MONTH_NAMES})[-_. ]?(?P<year_after>20\d\d)(?!\d)"
    rf"|(?<!\d)(?P<year_before>20\d\d)[-_./ ]?(?P<name_after>{_MONTH_NAMES})(?![a-z])"
    r"|(?<!\d)(?<!\d[-_.])(?P<month_before>0[1-9]|1[0-2])[-_.](?P<year_last>20\d\d)(?![-_.]?\d)",
    re.IGNORECASE,
)


class DateOrderNeededError(UnreadableFileError):
    def __init__(self, why: str = "do not settle which number is the day") -> None:
        super().__init__(
            f'its dates, written like 01/02/2025, {why}. Set date_order = "day-first" or "month-first" beside its '
            "path, or put the month in the file's name, as in 2025-02."
        )


def read_date(text: str) -> date | Numbers | None:
    """The date, or its numbers if their order has to be known first."""
    found = _WRITTEN.fullmatch(unicodedata.normalize("NFKC", text).strip().lower())
    if not found:
        return None
    a, b, c = filter(None, found.groups())
    if (a.isalpha() and b.isalpha()) or any(len(part) == 4 and part < "1" for part in (a, c)):
        return None
    if a.isalpha() or b.isalpha():
        name, number = (a, b) if a.isalpha() else (b, a)
        year, day = (number, c) if len(number) == 4 else (c, number)
        return _date(int(year), _MONTHS.get(name[:3], 0), int(day))
    if len(a) == 4:
        return _date(int(a), int(b), int(c))
    return (int(a), int(b), int(c)) if len(a) < 3 and len(c) in (2, 4) else None


def in_order(numbers: Numbers, order: Order) -> date | None:
    a, b, c = numbers
    return _date(*{"day-first": (c, b, a), "month-first": (c, a, b), "year-first": (a, b, c)}[order])


def _date(year: int, month: int, day: int) -> date | None:
    try:
        return date(year + 2000 if year < 100 else year, month, day)
    except ValueError:
        return None


def month_in_name(name: str) -> str | None:
    """The month that a file's name, or that of its nearest folders, speaks of."""
    return _date_in_name(name)[0]


def _date_in_name(name: str) -> tuple[str | None, int | None]:
    found = list(_DATE_IN_NAME.finditer("/".join(name.split("/")[-4:])))
    if not found:
        return None, None
    last = found[-1]
    month = last["month"] or last["month_before"] or _MONTHS[(last["name"] or last["name_after"])[:3].lower()]
    year = last["year"] or last["year_after"] or last["year_before"] or last["year_last"]
    return f"{year}-{int(month):02}", int(last["day"] or 0) or None


def _month_without_year(name: str) -> int | None:
    """The month of a name such as `may.csv`."""
    found = re.findall(rf"(?i)(?<![a-z])({_MONTH_NAMES})(?![a-z])", name.rpartition("/")[2])
    return _MONTHS[found[0][:3].lower()] if len(found) == 1 else None


class Verdict(NamedTuple):
    order: DateOrder | None
    """None if nothing about the file settles it."""
    month_if_year_first: str | None = None
    """The first month of the dates, if their first number could as well be the year."""


def settle_order(written: Collection[Numbers], file_name: str, stated: DateOrder | None = None) -> Verdict:
    """The order that is stated, or proven by a number above 12, or that puts the dates in the month of the file's name.

    Raises if the dates prove both orders, or if another reading of them is clearly the right one.
    """
    readings = {order: [in_order(numbers, order) for numbers in written] for order in ORDERS}
    month, named_day = _date_in_name(file_name)

    def in_named_month(order: Order) -> int:
        days = [day for day in readings[order] if day and f"{day:%Y-%m}" == month]
        # A day in the name may be that of an export, so it vouches for a lone date only if they agree.
        return 0 if named_day and len(written) == 1 and days and abs(days[0].day - named_day) > 1 else len(days)

    pairs = list(zip(readings["day-first"], readings["month-first"], strict=True))
    shows_day_first, shows_month_first = any(a and not b for a, b in pairs), any(b and not a for a, b in pairs)
    if not stated and shows_day_first and shows_month_first:
        raise UnreadableFileError(
            "some of its dates have the day first, like 13/02/2025, and others the month, like 02/13/2025. "
            "Split it, or set date_order beside its path to leave the other rows out."
        )
    lean = (shows_day_first - shows_month_first) or (in_named_month("day-first") - in_named_month("month-first"))
    if not lean and (named := _month_without_year(file_name)):
        lean = all(b == named for _, b, _ in written) - all(a == named for a, _, _ in written)
    order: DateOrder | None = stated or ("day-first" if lean > 0 else "month-first" if lean < 0 else None)
    taken: Order = order or "day-first"
    for other in ORDERS:
        if all(readings[other]) and in_named_month(other) > max(in_named_month(taken), len(written) / 2):
            advice = YEAR_FIRST_ADVICE if other == "year-first" else "Remove date_order, and the name will settle it."
            raise UnreadableFileError(f"read {taken}, its dates are {_span(readings[taken])}, not in {month}. {advice}")
    if stated or not all(readings["year-first"]) or in_named_month(taken):
        return Verdict(order)
    if _days_spanned(readings[taken]) > max(_days_spanned(readings["year-first"]), 360):
        raise UnreadableFileError(f"read {taken}, its dates are {_span(readings[taken])}. {YEAR_FIRST_ADVICE}")
    return Verdict(order, f"{min(filter(None, readings['year-first'])):%Y-%m}")


def refuse_scattering(written: Collection[Numbers], order: DateOrder) -> None:
    """The order of a source's other files is not used where it would spread a few days over the year."""
    other: Order = "month-first" if order == "day-first" else "day-first"
    borrowed, swapped = (_days_spanned([in_order(numbers, one) for numbers in written]) for one in (order, other))
    if borrowed > 55 and swapped < 31:
        raise DateOrderNeededError(f"would be months apart if they were {order}, as the other files' are")


def order_matters(written: Collection[Numbers]) -> bool:
    return any(in_order(numbers, "day-first") != in_order(numbers, "month-first") for numbers in written)


def _days_spanned(days: list[date | None]) -> int:
    valid = list(filter(None, days))
    return (max(valid) - min(valid)).days if valid else 0


def _span(days: list[date | None]) -> str:
    valid = sorted(filter(None, days))
    return "impossible" if not valid else f"on {valid[0]}" if len(valid) == 1 else f"from {valid[0]} to {valid[-1]}"
