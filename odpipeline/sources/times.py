"""Turns a file's columns of times, as people and programs write them, into instants."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from odpipeline.settings.inputs import DateOrder
from odpipeline.sources import dates
from odpipeline.sources.opening import UnreadableFileError
from odpipeline.sources.times_of_day import read_time_of_day
from odpipeline.sources.values import by_distinct
from odpipeline.spacetime.clocks import INSTANT, WALL, YEARS, instants_of, local_times

# A number's size says what it counts: (from, below, microseconds per unit).
_EPOCH_UNITS = ((3e8, 5e9, 1e6), (3e11, 5e12, 1e3), (3e14, 5e15, 1.0), (3e17, 5e18, 1e-3))
_SPREADSHEET_DAYS = (29_221, 73_051)
_SPREADSHEET_DAY_OF_1970 = 25_569
_EARLIEST, _LATEST = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) * 1_000_000 for year in YEARS)
_CLOCK_SCHEMA = pl.Schema({"since_midnight": pl.Int64(), "offset": pl.Int64(), "period": pl.Int32()})
_DATE_THEN_CLOCK = (
    r"^(?<date>.*?[\d日]\.?)(?:[Tt ,_]+(?<clock>\d\d?(?:[:.]\d| ?[aApP]\.?[mM]).*)| ?(?<zone>[Zz]|UTC|GMT))?$"
)


class Times(NamedTuple):
    instants: pl.Series
    """Null where unreadable. A local time that the clocks skipped or repeated takes the offset from before."""
    in_clock_change: pl.Series
    """True for a local time that the clocks skipped or repeated."""
    second_pass: pl.Series | None
    """The later reading of each repeated local time, else null. None if no time is in a clock change."""
    period_minutes: pl.Series
    """The length of a range such as 07-08, else null."""


class TimeReader:
    """Reads the times of one file. It notes the dates that depend on an order, to be judged once all are seen.

    Between the methods, a column is a frame of the `wall` time as written, its `offset` in minutes, and its `period`.
    """

    def __init__(
        self, zone: str, order: DateOrder | None = None, time_format: str | None = None, name: str = ""
    ) -> None:
        self._zone, self._format, self._name = zone, time_format, name
        self.order = order
        """The order in use. Unless it was given, it is the best guess from the first dates."""
        self.written: set[dates.Numbers] = set()

    def read(self, values: pl.Series) -> Times:
        return self._resolved(self._as_written(values))

    def read_end(self, values: pl.Series, start_values: pl.Series, start: Times) -> Times:
        """When trips end. A clock time with no date of its own is on the start's date, or past midnight on the next."""
        shares_date = values.dtype == start_values.dtype == pl.Struct and values.struct[0].equals(
            start_values.struct[0]
        )
        if not shares_date and not _is_clock_alone(values):
            return self.read(values)
        began = self._as_written(start_values)
        start_wall = began["wall"]
        if began["offset"].count() and not shares_date:
            start_wall = local_times(start.instants, self._zone)
        written = self._as_written(values) if shares_date else _at_clock(start_wall.dt.truncate("1d"), values, True)
        next_day = pl.col("wall") < start_wall - timedelta(hours=12)
        return self._resolved(written.with_columns(wall=pl.col("wall") + pl.duration(days=next_day.cast(pl.Int8))))

    def _resolved(self, written: pl.DataFrame) -> Times:
        wall, offset = written["wall"], written["offset"]
        stated = (wall.to_physical() - offset * 60_000_000).cast(INSTANT) if offset.count() else None
        if stated is not None and not offset.has_nulls():
            first, second = stated, None
        else:
            first, second = instants_of(wall, self._zone)
            if stated is not None:
                first, second = stated.fill_null(first), None if second is None else stated.fill_null(second)
        # As numbers, since a stray time may be past the years that Python has.
        counted = first.to_physical()
        if first.count() and not _EARLIEST <= counted.min() <= counted.max() < _LATEST:  # type: ignore[operator]
            first = first.set(~counted.is_between(_EARLIEST, _LATEST, closed="left").fill_null(False), None)
        changed = pl.repeat(False, len(first), eager=True) if second is None else (first != second).fill_null(False)
        repeated = pl.select(pl.when(second > first).then(second)).to_series() if changed.any() else None
        return Times(first, changed, repeated, written["period"])

    def _as_written(self, values: pl.Series) -> pl.DataFrame:
        if values.dtype == pl.Struct and values.struct.fields == ["date", "clock"]:
            day, clock = values.struct.unnest()
            if self._format and any(code in self._format for code in ("%H", "%I", "%T", "%R")):
                return self._formatted(day.cast(pl.String) + " " + clock.cast(pl.String))
            return _at_clock(by_distinct(day, self._as_written)["wall"].dt.truncate("1d"), clock, True)
        if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
            return _frame(values.dt.epoch("us").cast(WALL), 0)
        if values.dtype.base_type() in (pl.Datetime, pl.Date):
            return _frame(values.cast(WALL))
        if values.dtype.is_nested() or values.dtype.is_temporal() or values.dtype == pl.Binary:
            raise UnreadableFileError(f"a time column holds {values.dtype} values, which have no date.")
        text = values.cast(pl.String)
        if self._format:
            return self._formatted(text)
        if (iso := _iso(text)) is not None:
            return self._as_written(iso)
        counted = _counted(text)
        if counted is not None and counted["wall"].count() == text.count():
            return counted
        written = self._dated(text)
        return (
            written if counted is None else written.select(pl.coalesce(name, counted[name]) for name in written.columns)
        )

    def _formatted(self, text: pl.Series) -> pl.DataFrame:
        pattern, text = str(self._format).replace(".%f", "%.f"), text.str.strip_chars()
        if ("%H" in pattern or "%I" in pattern) and "%M" not in pattern:
            pattern, text = f"{pattern} %M", text + " 00"
        try:
            times = text.str.to_datetime(pattern, time_unit="us", strict=False)
        except pl.exceptions.PolarsError:
            raise UnreadableFileError(f"time_format = {self._format!r} is not a pattern that can be read.") from None
        return self._as_written(times)

    def _dated(self, text: pl.Series) -> pl.DataFrame:
        """Dates and times of day recur far more often than their combinations, so each is read on its own."""
        day, clock = _halves(text)
        return _at_clock(by_distinct(day, self._midnights), clock.fill_null(""), False)

    def _midnights(self, texts: pl.Series) -> pl.Series:
        found = [dates.read_date(text) if text else None for text in texts]
        self.written.update(numbers for numbers in found if isinstance(numbers, tuple))
        if self.order is None and self.written:
            self.order = "day-first"
            with suppress(UnreadableFileError):
                self.order = dates.settle_order(self.written, self._name).order or self.order
        days: list[date | None] = [
            dates.in_order(day, self.order or "day-first") if isinstance(day, tuple) else day for day in found
        ]
        return pl.Series(days, dtype=pl.Date).cast(WALL)


def _frame(wall: pl.Series, offset: int | None = None) -> pl.DataFrame:
    return wall.to_frame("wall").with_columns(offset=pl.lit(offset, pl.Int64), period=pl.lit(None, pl.Int32))


def _is_clock_alone(values: pl.Series) -> bool:
    if values.dtype != pl.String:
        return values.dtype == pl.Time
    return 2 * values.head(100).str.contains(r"^\s*(1899-12-3\d )?\d\d?:\d\d").sum() > values.head(100).count()


def _iso(text: pl.Series) -> pl.Series | None:
    """The values as times if all are ISO 8601 of one kind, which Arrow reads fastest."""
    if text.head(1).str.ends_with(" UTC").any():
        text = text.str.replace(" UTC", "Z", literal=True)  # as BigQuery exports them
    for kind in (pa.timestamp("us", "UTC"), pa.timestamp("us")):
        with suppress(pa.ArrowInvalid):
            text.head(1).to_arrow().cast(kind)
            return pl.Series(text.to_arrow().cast(kind))
    return None


def _counted(text: pl.Series) -> pl.DataFrame | None:
    """Epoch times and a spreadsheet's serial days. None if no value is a number."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.count() < text.count():
        if not text.str.contains(r"^\s*\d+([.,]\d+)?\s*$").any():
            return None
        numbers = text.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    number = pl.col("number")
    epoch = pl.coalesce(pl.when(number.is_between(low, high)).then(number * unit) for low, high, unit in _EPOCH_UNITS)
    days = pl.when(number.is_between(*_SPREADSHEET_DAYS)).then(number - _SPREADSHEET_DAY_OF_1970)
    return numbers.to_frame("number").select(
        wall=pl.coalesce(epoch.round(), (days * 86_400).round() * 1e6).cast(pl.Int64).cast(WALL),
        offset=pl.when(epoch.is_not_null()).then(pl.lit(0, pl.Int64)),
        period=pl.lit(None, pl.Int32),
    )


def _halves(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each value's date and time of day. Most are simply either side of a space."""
    day, clock = text.str.splitn(" ", 2).struct.unnest()
    others = (~text.str.contains(r"^[0-9/.-]{6,10} [0-9]")).arg_true()
    if others.is_empty():
        return day, clock
    tidy = text.gather(others).str.normalize("NFKC").str.strip_chars()
    tidy = tidy.str.replace(r"^((?:19|20)\d{6})[Tt ]?(\d\d)(\d\d)(\d\d)?", "$1 $2:$3:$4").str.replace(
        r":($|[Zz+-])", "$1"
    )
    parts = tidy.str.extract_groups(_DATE_THEN_CLOCK).struct.unnest()
    return day.scatter(others, parts["date"]), clock.scatter(others, parts["clock"].fill_null(parts["zone"]))


def _at_clock(midnights: pl.Series, clock: pl.Series, own_column: bool) -> pl.DataFrame:
    clocks = by_distinct(clock, lambda distinct: _times_of_day(distinct.cast(pl.String), own_column))
    return clocks.select("offset", "period", wall=(midnights.to_physical() + clocks["since_midnight"]).cast(WALL))


def _times_of_day(texts: pl.Series, own_column: bool) -> pl.DataFrame:
    """Times to the second are many, so polars reads their two common forms."""
    form = "%I:%M:%S %p" if texts.head(100).str.ends_with("M").any() else "%H:%M:%S%.f"
    common = texts.str.to_time(form, strict=False, cache=False).cast(pl.Int64) // 1000
    known = _CLOCK_SCHEMA.to_frame().clear(len(texts)).with_columns(since_midnight=common)
    others = (common.is_null() & texts.is_not_null()).arg_true()
    if others.is_empty():
        return known
    found = zip(*(read_time_of_day(text, own_column=own_column) for text in texts.gather(others)), strict=True)
    return pl.DataFrame(
        [column.scatter(others, pl.Series(part, dtype=column.dtype)) for column, part in zip(known, found, strict=True)]
    )
