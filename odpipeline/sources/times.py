"""Turns times, as people and programs write them, into instants."""

import calendar
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from odpipeline.settings.inputs import DateOrder
from odpipeline.sources.files import UnreadableFileError
from odpipeline.spacetime.months import INSTANT

_WALL = pl.Datetime("us")
_YEARS = (1980, 2099)
_MONTH_NUMBERS = {name.lower(): str(number) for number, name in enumerate(calendar.month_abbr) if name}
_WRITTEN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<a>\d{1,4}|[a-z]{3,9})[-/. 年]+(?<b>\d\d?|[a-z]{3,9})[-/., 月]+(?<c>\d{1,4})日?\.?"
    r"(?:[t ,_]+(?<hour>\d\d?)[:.](?<minute>\d\d?)(?:[:.](?<second>\d\d?)(?:[.,](?<fraction>\d+))?)? ?(?<half>[ap]m)?)?"
    r" ?(?<utc>z|utc|gmt)? ?(?:(?<sign>[+-])(?<zone_hours>\d\d?):?(?<zone_minutes>\d\d)?)?$"
)
# A number's size says what it counts: (from, below, microseconds per unit).
_EPOCH_UNITS = ((3e8, 5e9, 1e6), (3e11, 5e12, 1e3), (3e14, 5e15, 1.0), (3e17, 5e18, 1e-3))
_SPREADSHEET_DAYS = (29_221, 73_051)
_SPREADSHEET_DAY_OF_1970 = 25_569


class DateOrderNeededError(UnreadableFileError):
    def __init__(self) -> None:
        super().__init__(
            "its dates, written like 01/02/2025, do not settle which number is the day. "
            'Set date_order = "day-first" or "month-first" beside its path.'
        )


class Times(NamedTuple):
    instants: pl.Series
    """Null where unreadable."""
    in_clock_change: pl.Series
    """True for a local time that the clocks skipped or repeated."""
    second_pass: pl.Series
    """The later reading of a repeated local time, else null."""


def parse_times(values: pl.Series, zone: str, order: DateOrder | None) -> Times:
    """A repeated local time is taken at its first pass; a skipped one is read with the offset before the change."""
    wall, instant = pl.col("wall"), pl.col("instant")
    times = _wall_or_instant(values, order).with_columns(local=_localised(wall, zone, "null"))
    changed = wall.is_not_null() & pl.col("local").is_null()
    times = times.with_columns(changed=changed, second_pass=pl.lit(None, INSTANT))
    if times["changed"].any():
        day = pl.duration(hours=24)
        first_pass = pl.coalesce(_localised(wall, zone, "earliest"), _localised(wall - day, zone, "earliest") + day)
        times = times.with_columns(
            local=first_pass, second_pass=pl.when("changed").then(_localised(wall, zone, "latest"))
        )
    resolved = pl.coalesce(instant, "local")
    earliest, latest = (pl.datetime(year, 1, 1, time_zone="UTC") for year in _YEARS)
    return Times(*times.select(pl.when(resolved.is_between(earliest, latest)).then(resolved), "changed", "second_pass"))


def orders_shown(values: pl.Series) -> set[DateOrder]:
    """Which orders of day and month these values prove."""
    if values.dtype != pl.String:
        return set()
    dates = _split(values.unique()).filter(_order_matters()).select(pl.col("a", "b").cast(pl.Int32))
    a, b = dates["a"], dates["b"]
    proofs: dict[DateOrder, pl.Series] = {
        "day-first": a.is_between(13, 31) & (b <= 12),
        "month-first": b.is_between(13, 31) & (a <= 12),
    }
    return {order for order, proof in proofs.items() if proof.any()}


def settled_order(orders: set[DateOrder]) -> DateOrder:
    if len(orders) != 1:
        raise DateOrderNeededError
    return next(iter(orders))


def _localised(wall: pl.Expr, zone: str, ambiguous: str) -> pl.Expr:
    return wall.dt.replace_time_zone(zone, ambiguous=pl.lit(ambiguous), non_existent="null").dt.convert_time_zone("UTC")


def _wall_or_instant(values: pl.Series, order: DateOrder | None) -> pl.DataFrame:
    """Each value as a wall-clock time or, where it says its offset, as an instant."""
    if not values.dtype.is_temporal():
        values = _iso(values.cast(pl.String))
    if values.dtype == pl.String:
        distinct = values.unique()
        parsed = _from_text(distinct, order).with_columns(text=distinct)
        return values.to_frame("text").join(parsed, on="text", how="left", maintain_order="left").drop("text")
    if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
        return (
            values.dt.convert_time_zone("UTC").cast(INSTANT).to_frame("instant").with_columns(wall=pl.lit(None, _WALL))
        )
    if values.dtype.base_type() not in (pl.Datetime, pl.Date):
        raise UnreadableFileError(f"a time column holds {values.dtype} values, which have no date.")
    return values.cast(_WALL).to_frame("wall").with_columns(instant=pl.lit(None, INSTANT))


def _iso(text: pl.Series) -> pl.Series:
    """The values as times if all are ISO 8601 of one kind, which Arrow reads ten times as fast; else as they are."""
    for kind in (pa.timestamp("us", "UTC"), pa.timestamp("us")):
        try:
            text.head(1).to_arrow().cast(kind)
            return pl.Series(text.to_arrow().cast(kind))
        except pa.ArrowInvalid:
            continue
    return text


def _split(text: pl.Series) -> pl.DataFrame:
    tidy = (
        text.str.normalize("NFKC")
        .str.strip_chars()
        .str.to_lowercase()
        .str.replace(r"^((?:19|20)\d\d)([01]\d)([0-3]\d)(?:[t ]?(\d\d):?(\d\d):?(\d\d)|$)", "$1-$2-$3 $4:$5:$6")
        .str.strip_suffix(" ::")
    )
    return tidy.str.extract_groups(_WRITTEN).struct.unnest()


def _order_matters() -> pl.Expr:
    return pl.col("a").str.contains(r"^\d\d?$") & pl.col("b").str.contains(r"^\d") & (pl.col("c").str.len_bytes() != 3)


def _from_text(text: pl.Series, order: DateOrder | None) -> pl.DataFrame:
    number = text.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    counted = _from_numbers(number)
    if counted["wall"].count() + counted["instant"].count() == text.count():
        return counted
    written = _from_written(_split(text), order)
    return pl.DataFrame({name: written[name].fill_null(counted[name]) for name in ("wall", "instant")})


def _from_numbers(numbers: pl.Series) -> pl.DataFrame:
    number = pl.col("number")
    epochs = [pl.when(number.is_between(low, high)).then(number * unit) for low, high, unit in _EPOCH_UNITS]
    days = pl.when(number.is_between(*_SPREADSHEET_DAYS)).then(number - _SPREADSHEET_DAY_OF_1970)
    return numbers.to_frame("number").select(
        wall=((days * 86_400).round().cast(pl.Int64) * 1_000_000).cast(_WALL),
        instant=pl.coalesce(epochs).round().cast(pl.Int64).cast(INSTANT),
    )


def _from_written(parts: pl.DataFrame, order: DateOrder | None) -> pl.DataFrame:
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    if order is None and parts.select((_order_matters() & (a.str.zfill(2) != b.str.zfill(2))).any()).item():
        raise DateOrderNeededError
    year_first = a.str.contains(r"^\d{4}$")
    month_first = a.str.contains("^[a-z]") | (_order_matters() & (order == "month-first"))
    month = pl.when(month_first).then(a).otherwise(b).str.head(3).replace(_MONTH_NUMBERS)
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    year = pl.when(year_first).then(a).otherwise(c.str.replace(r"^(\d\d)$", "20$1"))
    date = pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)

    def whole(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    half = pl.col("half")
    hour = pl.when(half.is_null()).then(whole("hour")).otherwise(whole("hour") % 12 + 12 * (half == "pm"))
    seconds = hour * 3600 + whole("minute") * 60 + whole("second")
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
    on_the_clock = (seconds <= 86_400) & (whole("minute") < 60) & (whole("second") <= 60) & (whole("zone_hours") <= 14)
    stamp = pl.when(on_the_clock & date.dt.year().is_between(*_YEARS)).then(
        date.cast(_WALL) + pl.duration(seconds=seconds, microseconds=fraction)
    )
    offset = (whole("zone_hours") * 60 + whole("zone_minutes")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    has_offset = pl.col("utc").is_not_null() | pl.col("sign").is_not_null()
    return parts.with_columns(stamp=stamp).select(
        wall=pl.when(~has_offset).then("stamp"),
        instant=pl.when(has_offset).then(pl.col("stamp") - pl.duration(minutes=offset)).dt.replace_time_zone("UTC"),
    )
