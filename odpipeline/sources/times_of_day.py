"""Times of day as people write them: a clock time, a bare hour, or a range of either."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

_DAY_S = 86_400
# Timetables count the small hours with the day before, as 24:30 or 26:00.
_LAST_HOUR_OF_A_SERVICE_DAY = 30
_CLOCK = re.compile(
    r"(?P<hour>\d\d?)(?:\.0|\.(?=\d\d)(?P<dotted>\d\d)|[:h](?P<minute>\d\d?))?"
    r"(?:[:.](?P<second>\d\d?)(?:[.,](?P<fraction>\d+))?)? ?(?:(?P<half>[ap])\.?m\.?|h|hrs?|時|시)?"
)
_OFFSET = re.compile(r"(.*?) ?(z|utc|gmt)? ?(?:([+-])(\d\d?):?(\d\d)?)?")
_SECONDS_THEN_OFFSET = re.compile(r"\d+:\d+:[\d.]+ ?-\d\d:?(\d\d)?")
_RANGE = re.compile(r"(.+?) ?(?:[-\u2013\u2014~]| to ) ?(.+)")


class TimeOfDay(NamedTuple):
    microseconds: int | None = None
    """Since midnight. None if the text is no time of day."""
    offset_minutes: int | None = None
    period_minutes: int | None = None
    """The length of a range."""


@lru_cache(maxsize=200_000)
def read_time_of_day(text: str, *, own_column: bool) -> TimeOfDay:
    """Only a column of its own may hold a range, or an hour past 24. After a date, `-08:00` is an offset."""
    text = re.sub(r"^1899-12-3\d ", "", unicodedata.normalize("NFKC", text).strip().lower())  # a spreadsheet's time
    ends = _RANGE.fullmatch(text) if own_column and not _SECONDS_THEN_OFFSET.fullmatch(text) else None
    if ends and (period := _period(*ends.groups())):
        return period
    parts = _OFFSET.fullmatch(text)
    if parts is None:
        return TimeOfDay()
    clock, utc, sign, hours, minutes = parts.groups()
    seconds = _seconds(clock) if clock or own_column else 0
    latest = _LAST_HOUR_OF_A_SERVICE_DAY * 3600 if own_column else _DAY_S
    if seconds is None or seconds > latest or int(hours or 0) > 14:
        return TimeOfDay()
    offset = (int(hours or 0) * 60 + int(minutes or 0)) * (-1 if sign == "-" else 1)
    return TimeOfDay(int(seconds * 1e6 + 0.01), offset if utc or sign else None)


def _period(first: str, last: str) -> TimeOfDay | None:
    start, end = _seconds(first), _seconds(last)
    if start is None or end is None or start > _LAST_HOUR_OF_A_SERVICE_DAY * 3600:
        return None
    if re.search(r"[ap]\.?m", last) and not re.search(r"[ap]\.?m", first):
        start = (end - (end - start) % (_DAY_S / 2)) % _DAY_S  # 7-8 pm
    minutes = -int(-((end - start) % _DAY_S or end - start) // 60)
    # 07:00-07:59 names its last minute.
    return TimeOfDay(int(start * 1e6), None, minutes + (minutes % 5 == 4) or None)


def _seconds(clock: str) -> float | None:
    if re.fullmatch(r"\d{3,6}", clock):
        digits = clock.zfill(len(clock) + len(clock) % 2)
        clock = ":".join(re.findall("..", digits))
    found = _CLOCK.fullmatch(clock)
    if not found or (found["second"] and not (found["minute"] or found["dotted"])):
        return None
    hour, minute, second = int(found["hour"]), int(found["minute"] or found["dotted"] or 0), int(found["second"] or 0)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "p" or hour > 12)
    fraction = float(f"0.{(found['fraction'] or '0')[:6]}")
    return hour * 3600 + minute * 60 + second + fraction if minute < 60 and second <= 60 else None
