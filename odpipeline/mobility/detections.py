"""Orders a month's detections by device and time, and replaces each device by a number for that month."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import duckdb
import polars as pl

from odpipeline.sources.records import device_hashes, looks_like_address
from odpipeline.sources.sensors import refuse_too_many_sensors, resolved, sensor_codes
from odpipeline.spacetime.months import Month
from odpipeline.warehouse.sql import whole_groups

_ROWS_OF_A_SENSOR = 100


class Census(NamedTuple):
    """The month's readable rows, before repeats are removed."""

    randomised: int
    unknown: dict[str, int]
    """Rows by sensor id, for the ids that the sensor table lacks."""
    known: int
    secret: int
    """Derived from all the month's identifiers, so that a device's number cannot be worked out from its own."""
    codes: pl.DataFrame
    """The position in the sensor table of each id as written."""


def take_census(database: duckdb.DuckDBPyConnection, source: str, month: Month, sensors: pl.Series) -> Census:
    groups = database.sql(
        f"""SELECT sensor, randomised, time >= $start AND time < $end AS in_month, count(*) AS rows,
                   (sum(device >> 24) % 4294967296)::BIGINT AS secret
            FROM {source} GROUP BY ALL""",
        params={"start": month.start, "end": month.end},
    ).pl()
    refuse_too_many_sensors(groups["sensor"].n_unique(), "The source")
    groups = groups.with_columns(code=sensor_codes(resolved(groups["sensor"], sensors), sensors))
    usable = groups.filter("in_month", ~pl.col("randomised"))
    return Census(
        randomised=int(groups.filter("in_month", "randomised")["rows"].sum()),
        unknown=dict(usable.filter(pl.col("code").is_null()).select("sensor", "rows").iter_rows()),
        known=int(usable.drop_nulls("code")["rows"].sum()),
        secret=int(usable["secret"].sum()) % 2**32,
        codes=groups.select("sensor", pl.col("code").cast(pl.UInt16)).drop_nulls().unique(),
    )


def ids_safe_to_name(database: duckdb.DuckDBPyConnection, source: str, census: Census) -> list[str]:
    """The unknown sensor ids, busiest first, without any that may be a device's id in the wrong column."""
    if not census.unknown or not census.known:
        return []
    ids = pl.Series(sorted(census.unknown, key=lambda name: (-census.unknown[name], name)))
    suspects = pl.DataFrame({"id": ids, "device": device_hashes(ids)})
    database.register("suspects", suspects)
    devices = database.sql(f"SELECT id FROM suspects SEMI JOIN {source} USING (device)").pl()["id"]
    # A device seen only in one displaced row is in no other, but nor does it recur as a sensor does.
    lone_addresses = [name for name in ids.filter(looks_like_address(ids)) if census.unknown[name] < _ROWS_OF_A_SENSOR]
    return ids.filter(~ids.is_in([*devices, *lone_addresses])).to_list()


def distinct_detections(
    database: duckdb.DuckDBPyConnection,
    source: str,
    month: Month,
    window: tuple[datetime, datetime],
    sensors: pl.Series,
    census: Census,
) -> Iterator[pl.DataFrame]:
    """Batches of whole devices. The window reaches past the month, for the journeys that cross its edges."""
    database.register("codes", census.codes)
    result = database.sql(
        f"""SELECT hash(xor(device, hash($secret::UBIGINT))) AS scrambled, time AS seen_at, code
            FROM {source} JOIN codes USING (sensor)
            WHERE time >= $first AND time < $last AND NOT randomised ORDER BY ALL""",
        params={"secret": census.secret, "first": window[0], "last": window[1]},
    )
    devices_so_far = 0
    for batch in whole_groups(result, "scrambled"):
        distinct = batch.filter(pl.any_horizontal(pl.all().ne_missing(pl.all().shift())))
        detections = distinct.select(
            device=pl.col("scrambled").rle_id().cast(pl.Int64) + devices_so_far,
            sensor=sensors.gather(distinct["code"]),
            seen_at=pl.col("seen_at"),
            in_month=pl.col("seen_at").is_between(month.start, month.end, closed="left"),
        )
        devices_so_far = detections["device"][-1] + 1
        yield detections
