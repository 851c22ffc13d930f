"""Types one batch of detections or trips, and says of each row that cannot be used why not."""

import polars as pl

from odpipeline.settings import inputs
from odpipeline.sources.headers import FAULT, LINE, Wanted
from odpipeline.sources.times import parse_times
from odpipeline.sources.values import as_flags, as_ids, as_numbers

CLOCK_CHANGE = "_clock_change"
_MAC_ADDRESS = r"^[0-9A-Fa-f]{2}([:-]?[0-9A-Fa-f]{2}){5}$"


def source_fields(source: inputs.Source) -> Wanted:
    required = inputs.TRIP_FIELDS if source.kind == "trips" else inputs.DETECTION_FIELDS
    optional = [name for name in source.known_fields() if name not in required]
    return Wanted(source, required, optional, {"randomised": ["randomized"]})


def time_fields(source: inputs.Source) -> list[str]:
    return ["start", "end"] if source.kind == "trips" else ["time"]


def typed_records(
    batch: pl.DataFrame, source: inputs.Source, zone: str, order: inputs.DateOrder | None
) -> pl.DataFrame:
    """The batch with typed fields, where `time` places each row in a month. Device ids leave here only as hashes."""
    typed = (_trips if source.kind == "trips" else _detections)(batch, source.timezone or zone, order)
    needed = [name for name in (*source_fields(source).required, "randomised") if name in typed]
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


def _trips(batch: pl.DataFrame, zone: str, order: inputs.DateOrder | None) -> pl.DataFrame:
    start, end = (parse_times(batch[name], zone, order) for name in ("start", "end"))
    batch = batch.with_columns(
        pl.lit(None, pl.String).alias(name) for name in inputs.TRIP_COORDINATES + inputs.TRIP_NAMES if name not in batch
    )
    # A trip under way when the clocks go back ends in the repeated hour's second pass.
    ends_first = (end.instants < start.instants).fill_null(False)
    return pl.DataFrame(
        {name: as_ids(batch[name]) for name in ("origin", "destination", *inputs.TRIP_NAMES)}
        | {name: as_numbers(batch[name], below_thousand=True) for name in inputs.TRIP_COORDINATES}
        | {
            "start": start.instants,
            "end": end.second_pass.fill_null(end.instants).zip_with(ends_first, end.instants),
            CLOCK_CHANGE: start.in_clock_change | end.in_clock_change,
        }
    )
