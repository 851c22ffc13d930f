"""Proposes the source's kind and columns from a sample file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, get_args

import polars as pl

from odpipeline.settings.inputs import DETECTION_FIELDS, TRIP_FIELDS, DateOrder, Preset, Source, TableFile
from odpipeline.sources import payloads
from odpipeline.sources.files import UnreadableFileError, format_of
from odpipeline.sources.headers import FAULT, LINE, Wanted, looks_like_header
from odpipeline.sources.readers import first_rows, read_batches
from odpipeline.sources.records import source_fields
from odpipeline.sources.times import orders_shown, parse_times

_SAMPLE_ROWS = 5000
_ANY_ORDER: DateOrder = "day-first"
_ENDS = {
    "origin": {"origin", "orig", "start", "started", "from", "departure", "departed", "pickup", "pu", "begin"},
    "destination": {
        "destination",
        "dest",
        "end",
        "ended",
        "to",
        "return",
        "arrival",
        "arrived",
        "dropoff",
        "do",
        "stop",
    },
}
_ABOUT_AN_END = {"_lat": {"lat", "latitude"}, "_lon": {"lon", "lng", "long", "longitude"}, "_name": {"name"}}
_DETECTION_WORDS = {
    "randomised": {"randomised", "randomized", "random"},
    "sensor": {"sensor", "station", "camera", "reader", "scanner", "site", "location", "ap", "gateway", "node"},
    "device": {"device", "mac", "hash", "plate", "address", "client", "user", "tag", "anonymized", "identifier"},
}
_COUNT_WORDS = {"count", "counts", "total", "people", "flow", "volume", "occupancy"}
_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "seen", "at", "epoch"}


class Proposal(NamedTuple):
    kind: str = "detections"
    preset: Preset | None = None
    columns: dict[str, str | list[str]] = {}
    earliest: Any = None
    guessed_from_values: tuple[str, ...] = ()
    needs_date_order: bool = False

    @property
    def not_found(self) -> list[str]:
        needed = TRIP_FIELDS if self.kind == "trips" else DETECTION_FIELDS
        return [] if self.preset else [name for name in needed if name not in self.columns]


def propose(path: Path, encoding: str, zone: str) -> Proposal:
    if format_of(path) == "json":
        for preset in get_args(Preset):
            rows = _first_batch(path, source_fields(Source(path=path.name, encoding=encoding, preset=preset)), preset)
            if rows.height and rows["device"].count():
                return Proposal(preset=preset, earliest=_instants(rows["time"], zone).min())
    names = column_names(path, encoding)
    sample = _first_batch(path, Wanted(TableFile(path=path.name, encoding=encoding), names), None)
    times = [name for name in names if _is_time(sample[name], zone)]
    others = [name for name in names if name not in times]
    guessed: list[str] = []
    columns = _trip_columns(sample, times, others, zone)
    kind = "trips" if "origin" in columns and "destination" in columns else "detections"
    if kind == "detections":
        columns, guessed = _detection_columns(sample, times, others)
    time = columns.get("start" if kind == "trips" else "time")
    if not isinstance(time, str):
        return Proposal(kind, None, columns, _instants(sample[times[0]], zone).min() if times else None, tuple(guessed))
    open_order = not _instants(sample[time], zone, "day-first").equals(_instants(sample[time], zone, "month-first"))
    needs_order = open_order and len(orders_shown(sample[time])) != 1
    return Proposal(
        kind, None, columns, None if needs_order else _instants(sample[time], zone).min(), tuple(guessed), needs_order
    )


def column_names(path: Path, encoding: str) -> list[str]:
    if format_of(path) == "json":
        records = payloads.sample_records(next(payloads.read_messages(path, encoding), pl.DataFrame({"text": []})))
        names = [name for record in records for name in _leaf_paths(record)]
    else:
        headers = [row for row in first_rows(path, encoding) if looks_like_header(row)]
        names = max(headers, key=lambda row: sum(map(bool, row)), default=[])
    if not (names := list(dict.fromkeys(filter(None, map(str.strip, names))))):
        raise UnreadableFileError("it has no header row, or no rows.")
    return names


def _leaf_paths(value: Any, path: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaf_paths(inner, f"{path}.{key}" if path else key)
    elif value is not None and not isinstance(value, list):
        yield path


def _first_batch(path: Path, wanted: Wanted, preset: Preset | None) -> pl.DataFrame:
    nothing = pl.DataFrame(schema=dict.fromkeys([LINE, FAULT, *wanted.fields], pl.String))
    return next(read_batches(path, wanted, preset), nothing).head(_SAMPLE_ROWS)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name).lower()))


def _instants(values: pl.Series, zone: str, order: DateOrder | None = None) -> pl.Series:
    return parse_times(values, zone, order or min(orders_shown(values) or {_ANY_ORDER})).instants


def _is_time(values: pl.Series, zone: str) -> bool:
    if values.dtype.is_nested() or values.dtype in (pl.Time, pl.Duration, pl.Binary) or not values.count():
        return False
    # Any number of the right size reads as a time, so a number needs a name that says so.
    is_number = not values.dtype.is_temporal() and values.cast(pl.Float64, strict=False).count() > 0
    named_so = _words(values.name) & _TIME_WORDS or values.name.lower() in ("start", "end")
    return bool(named_so or not is_number) and _instants(values, zone).count() >= 0.8 * values.count()


def _trip_columns(sample: pl.DataFrame, times: list[str], others: list[str], zone: str) -> dict[str, str | list[str]]:
    columns: dict[str, str | list[str]] = {}
    for end, end_words in _ENDS.items():
        about_end = [name for name in others if _words(name) & end_words]
        for suffix, words in _ABOUT_AN_END.items():
            if found := [name for name in about_end if _words(name) & words]:
                columns[end + suffix] = found[0]
        ids = [name for name in about_end if name not in columns.values()] or about_end
        if ids and (len(times) > 1 or "origin" in columns or end == "origin"):
            columns[end] = max(ids, key=lambda name: bool(_words(name) & {"id", "code", "number"}))
    if len(times) > 1:
        first, second = (_instants(sample[name], zone) for name in times[:2])
        columns["start"], columns["end"] = (
            times[:2] if (first <= second).sum() >= (first > second).sum() else times[1::-1]
        )
    return columns


def _detection_columns(
    sample: pl.DataFrame, times: list[str], others: list[str]
) -> tuple[dict[str, str | list[str]], list[str]]:
    columns: dict[str, str | list[str]] = {"time": times[0]} if times else {}
    clocks = [
        name
        for name in others
        if sample[name].dtype == pl.String and sample[name].str.contains(r"^\d\d?:\d\d(:\d\d)?$").all()
    ]
    if times and clocks and sample.height:
        columns["time"] = [times[0], clocks[0]]
    left = [name for name in others if name not in clocks and not _words(name) & _COUNT_WORDS]
    for field, words in _DETECTION_WORDS.items():
        if found := [name for name in left if _words(name) & words]:
            columns[field] = found[0]
            left = [name for name in left if name not in found]
    # Where names say nothing and no other column is left, devices outnumber sensors.
    open_fields = [field for field in ("sensor", "device") if field not in columns]
    if len(left) != len(open_fields):
        return columns, []
    return columns | dict(
        zip(open_fields, sorted(left, key=lambda name: sample[name].n_unique()), strict=True)
    ), open_fields
