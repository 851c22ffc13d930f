"""Types one batch of detections or trips, and says of each row that cannot be used why not."""

import polars as pl

from odpipeline.settings import inputs
from odpipeline.sources.headers import FAULT, LINE, Wanted
from odpipeline.sources.times import parse_times
from odpipeline.sources.values import as_flags, as_ids, as_numbers, is_kept

CLOCK_CHANGE = "_clock_change"
_STAND_INS = {"end": ["duration"]} | {end: [f"{end}_lat", f"{end}_lon"] for end in ("origin", "destination")}
_MAC_ADDRESS = r"^[0-9A-Fa-f]{2}([:-]?[0-9A-Fa-f]{2}){5}$"


def source_fields(source: inputs.Source) -> Wanted:
    required = {
        "detections": inputs.DETECTION_FIELDS + (("event",) if source.has_events else ()),
        "trips": inputs.TRIP_FIELDS,
        "counts": inputs.COUNT_FIELDS,
    }[source.kind]
    optional = [name for name in source.known_fields() if name not in required]
    return Wanted(source, required, optional, {"randomised": ["randomized"]}, _STAND_INS)


def time_fields(source: inputs.Source) -> list[str]:
    return ["start", "end"] if source.kind == "trips" else ["time"]


def typed_records(
    batch: pl.DataFrame, source: inputs.Source, zone: str, order: inputs.DateOrder | None
) -> pl.DataFrame:
    """The batch with typed fields, where `time` places each row in a month. Device ids leave here only as hashes."""
    typed = {"detections": _detections, "trips": _trips, "counts": _counts}[source.kind](
        batch, source.timezone or zone, order
    )
    if source.has_events:
        events = source.events or inputs.Events()
        entry, leaving = is_kept(batch["event"], events.entry), is_kept(batch["event"], events.exit)
        typed = typed.with_columns(entry=entry.set(~entry & ~leaving, None))
    needed = ["sensor", "start", "end", "time", "count", "randomised", "entry"]
    needed = [name for name in (["device"] if source.kind == "detections" else []) + needed if name in typed]
    faults = [
        pl.when(pl.col(name).is_null()).then(pl.lit(f"its {name} is empty or unreadable"))
        for name in needed
        if typed[name].has_nulls()
    ]
    typed = typed.with_columns(batch[LINE], batch[FAULT]).with_columns(pl.coalesce(FAULT, *faults))
    return typed.rename({"start": "time"}, strict=False)


def looks_like_address(ids: pl.Series) -> pl.Series:
    return ids.str.contains(_MAC_ADDRESS)


def device_hashes(devices: pl.Series) -> pl.Series:
    """Letter case counts, except in a MAC address."""
    if devices.str.contains("[A-F]").any():
        devices = devices.str.to_lowercase().zip_with(looks_like_address(devices), devices)
    hashes = devices.hash()
    return hashes.set(devices.is_null(), None) if devices.has_nulls() else hashes


def _detections(batch: pl.DataFrame, zone: str, order: inputs.DateOrder | None) -> pl.DataFrame:
    times = parse_times(batch["time"], zone, order)
    return pl.DataFrame(
        {
            "device": device_hashes(as_ids(batch["device"])),
            "sensor": as_ids(batch["sensor"]),
            "time": times.instants,
            CLOCK_CHANGE: times.in_clock_change,
        }
    ).with_columns(randomised=as_flags(batch["randomised"]) if "randomised" in batch else False)


def _places(batch: pl.DataFrame) -> dict[str, pl.Series]:
    texts = ("origin", "destination", *inputs.TRIP_NAMES)
    batch = batch.with_columns(
        pl.lit(None, pl.String).alias(name) for name in texts + inputs.TRIP_COORDINATES if name not in batch
    )
    return {name: as_ids(batch[name]).replace(["NULL", "\\N"], None) for name in texts} | {
        name: as_numbers(batch[name], below_thousand=True) for name in inputs.TRIP_COORDINATES
    }


def _counts(batch: pl.DataFrame, zone: str, order: inputs.DateOrder | None) -> pl.DataFrame:
    times, counts = parse_times(batch["time"], zone, order), as_numbers(batch["count"])
    return pl.DataFrame(
        _places(batch)
        | {"time": times.instants, "count": counts.set(counts < 0, None), CLOCK_CHANGE: times.in_clock_change}
    ).with_columns(period_minutes=pl.lit(None, pl.Int32))


def _trips(batch: pl.DataFrame, zone: str, order: inputs.DateOrder | None) -> pl.DataFrame:
    start = parse_times(batch["start"], zone, order)
    if "duration" not in batch or ("end" in batch and batch["end"].count()):
        end = parse_times(batch["end"], zone, order)
        # A trip under way when the clocks go back ends in the repeated hour's second pass.
        ends_first = (end.instants < start.instants).fill_null(False)
        ended = end.second_pass.fill_null(end.instants).zip_with(ends_first, end.instants)
        changed = start.in_clock_change | end.in_clock_change
    else:
        ended = start.instants + (as_numbers(batch["duration"]) * 1e6).cast(pl.Int64).cast(pl.Duration("us"))
        changed = start.in_clock_change
    device = device_hashes(as_ids(batch["device"])) if "device" in batch else pl.lit(None, pl.UInt64)
    return pl.DataFrame(_places(batch) | {"start": start.instants, "end": ended, CLOCK_CHANGE: changed}).with_columns(
        device=device
    )
