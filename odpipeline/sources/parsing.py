"""Types one batch of detections, trips or counts, and says of each row that cannot be used why not."""

import polars as pl

from odpipeline.settings import inputs
from odpipeline.settings.inputs import Source
from odpipeline.sources import values
from odpipeline.sources.matching import FAULT, LINE, Wanted
from odpipeline.sources.reading import not_kept
from odpipeline.sources.times import TimeReader
from odpipeline.warehouse.tables.mobility import ENDS

CLOCK_CHANGE = "_clock_change"
NOT_KEPT = "_not_kept"

_STAND_INS = {"end": ["duration"]} | {end: [f"{end}_lat", f"{end}_lon"] for end in ENDS}
_MAC_ADDRESS = r"^[0-9A-Fa-f]{2}([:-]?[0-9A-Fa-f]{2}){5}$"
_LONGEST_DURATION_S = 1e9

type _Typed = tuple[dict[str, pl.Series], dict[str, pl.Series]]
"""A batch's typed columns, and by the name to blame, those without which a row is unreadable."""


def source_fields(source: Source) -> Wanted:
    required = {
        "detections": (*inputs.DETECTION_FIELDS, *(["event"] if source.has_events else [])),
        "trips": inputs.TRIP_FIELDS,
        "counts": inputs.COUNT_FIELDS,
    }[source.kind]
    optional = [name for name in source.known_fields() if name not in (*required, "event")]
    return Wanted(source, required, optional, {"randomised": ["randomized"]}, _STAND_INS)


def typed_rows(batch: pl.DataFrame, source: Source, times: TimeReader) -> pl.DataFrame:
    """The batch with typed fields, where `time` places each row in a month. Device ids leave here only as hashes."""
    typed, needed = {"detections": _detections, "trips": _trips, "counts": _counts}[source.kind](batch, source, times)
    rows = pl.DataFrame(typed | {LINE: batch[LINE], FAULT: batch[FAULT], NOT_KEPT: not_kept(batch, source)})
    faults = [
        pl.when(column.is_null() & ~rows[NOT_KEPT]).then(pl.lit(f"its {name} is empty or unreadable"))
        for name, column in needed.items()
        if column.has_nulls()
    ]
    return rows.with_columns(pl.coalesce(FAULT, *faults)) if faults else rows


def looks_like_address(ids: pl.Series) -> pl.Series:
    return ids.str.contains(_MAC_ADDRESS)


def device_hashes(devices: pl.Series) -> pl.Series:
    """Letter case counts, except in a MAC address."""
    if devices.str.contains("[A-F]").any():
        devices = devices.str.to_lowercase().zip_with(looks_like_address(devices), devices)
    hashes = devices.hash()
    return hashes.set(devices.is_null(), None) if devices.has_nulls() else hashes


def _devices(batch: pl.DataFrame) -> pl.Series:
    return device_hashes(values.without_nulls_spelled_out(values.as_ids(batch["device"])))


def _nulls(batch: pl.DataFrame, dtype: pl.DataType) -> pl.Series:
    return pl.Series(dtype=dtype).clear(batch.height)


def _detections(batch: pl.DataFrame, source: Source, times: TimeReader) -> _Typed:
    seen = times.read(batch["time"])
    never = pl.repeat(False, batch.height, eager=True)
    needed = {
        "device": _devices(batch),
        "sensor": values.as_places(batch["sensor"]),
        "time": seen.instants,
        "randomised": values.as_flags(batch["randomised"]) if "randomised" in batch else never,
    }
    typed = needed | {CLOCK_CHANGE: seen.in_clock_change}
    if source.has_events:
        events = source.events or inputs.Events()
        enters, leaves = (values.is_kept(batch["event"], words) for words in (events.entry, events.exit))
        typed["entry"] = needed["event, which [source] events must list,"] = enters.set(enters == leaves, None)
    return typed, needed


def _places(batch: pl.DataFrame) -> dict[str, pl.Series]:
    """A row may have no station. Names and coordinates are given only if the file has them."""
    ends = {end: values.as_places(batch[end]) if end in batch else _nulls(batch, pl.Enum([])) for end in ENDS}
    names = {name: values.as_places(batch[name]) for name in inputs.TRIP_NAMES if name in batch}
    axes = [name for name in inputs.TRIP_COORDINATES if name in batch]
    return ends | names | {name: values.as_numbers(batch[name], below_thousand=True) for name in axes}


def _trips(batch: pl.DataFrame, source: Source, times: TimeReader) -> _Typed:
    start = times.read(batch["start"])
    if "end" not in batch:
        ended, changed = _nulls(batch, start.instants.dtype), start.in_clock_change
    else:
        end = times.read_end(batch["end"], batch["start"], start)
        ended, changed = end.instants, start.in_clock_change | end.in_clock_change
        if end.second_pass is not None:
            # A trip under way when the clocks go back ends in the repeated hour's second pass.
            ended = end.second_pass.fill_null(ended).zip_with((ended < start.instants).fill_null(False), ended)
    # Beside an end, a column that only happens to be called duration may count anything.
    is_preferred = "duration" in source.columns
    if "duration" in batch and (is_preferred or not ended.count()):
        seconds = values.as_seconds(batch["duration"], source.duration_unit, source.decimal)
        lasted = (seconds.clip(-_LONGEST_DURATION_S, _LONGEST_DURATION_S) * 1e6).round().cast(pl.Int64)
        ended = (start.instants + lasted.cast(pl.Duration("us"))).fill_null(ended)
    typed = _places(batch) | {"time": start.instants, "end": ended, CLOCK_CHANGE: changed}
    typed |= {"device": _devices(batch)} if "device" in batch else {}
    return typed, {"start": start.instants, "duration" if is_preferred or "end" not in batch else "end": ended}


def _counts(batch: pl.DataFrame, source: Source, times: TimeReader) -> _Typed:
    period = times.read(_with_range_apart(batch["time"]))
    needed = {"time": period.instants, "count": values.as_counts(batch["count"], source.decimal)}
    typed = _places(batch) | needed | {"period_minutes": period.period_minutes, CLOCK_CHANGE: period.in_clock_change}
    return typed, needed


def _with_range_apart(written: pl.Series) -> pl.Series:
    """`2025-05-13 07:00-08:00` is a range, not a time with an offset, if every row's end follows its start."""
    form = r"^(?<date>\S+) (?<clock>(?<first>\d\d?):\d\d ?[-\u2013] ?(?<last>\d\d?):\d\d)$"
    if written.dtype != pl.String or not written.head(100).str.contains(form).any():
        return written
    parts = values.by_distinct(written, lambda distinct: distinct.str.extract_groups(form).struct.unnest())
    hours = (parts["last"].cast(pl.Int8) - parts["first"].cast(pl.Int8)) % 24
    return parts.select("date", "clock").to_struct() if (hours <= 6).all() else written
