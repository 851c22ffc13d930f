"""Daily trips, unusual days and lasting changes, as they may be published."""

import numpy as np
import polars as pl

from odpipeline.reporting.disclosure import ROUNDING, shown
from odpipeline.reporting.travel import Travel
from odpipeline.warehouse.tables.mobility import ENDS

_DAY, _DAY_OF_ROW, _HOUR = pl.col("day"), pl.col("day_of_row"), pl.col("hour")
# For each scope, the columns of a cell that must match those of a row. A sensor's trips start or end there.
_MATCHES: tuple[tuple[str, dict[str, str]], ...] = (
    ("city", {}),
    ("sensor", {"origin": "sensor"}),
    ("sensor", {"destination": "sensor"}),
    ("pair", {"origin": "origin", "destination": "destination"}),
)


def _expected(name: str, min_devices: int) -> pl.Expr:
    return shown(pl.col(name), min_devices, pl.col(name) >= min_devices).alias(name)


def trips_per_day(days: pl.DataFrame) -> float:
    """Of rows of `daily_trips`. A day with a gap would pull the mean down, so it counts only if every day has one."""
    complete = days.filter(data="complete")
    trips = (complete if complete.height else days)["trips"].drop_nulls()
    return float(trips.sum()) / max(trips.len(), 1)


def daily(travel: Travel, days: pl.DataFrame) -> pl.DataFrame:
    """`days` is the table `daily_trips`."""
    counted = travel.grouped("day").rows.filter("enough")["day"].to_list()
    trips = pl.col("trips")
    return days.select(
        "day",
        _expected("expected", travel.min_devices),
        working=pl.col("kind") == "working",
        has_data=trips.is_not_null(),
        trips=shown(trips, travel.min_devices, _DAY.dt.day().is_in(counted)),
    )


def unusual(travel: Travel, rows: pl.DataFrame) -> pl.DataFrame:
    """A fall to under the threshold is shown without its count. A rise that too few devices made is left out."""
    least, surplus = travel.min_devices, pl.col("trips_in_hours") - pl.col("expected_in_hours")
    in_hours = _HOUR.is_between("from_hour", "to_hour", closed="left")
    judged = _judged(travel, rows, same_day=True, in_day=pl.lit(True), in_hours=in_hours)
    fell = (surplus < 0) & (pl.col("expected_in_hours") >= least)
    return (
        judged.filter(pl.col("in_hours") | fell)
        .sort(surplus.abs(), descending=True, maintain_order=True)
        .with_columns(
            _expected("expected", least),
            _expected("expected_in_hours", least),
            trips=shown(pl.col("trips"), least, pl.col("in_day")),
            trips_in_hours=shown(pl.col("trips_in_hours"), least, pl.col("in_hours")),
        )
    )


def lasting(travel: Travel, rows: pl.DataFrame) -> pl.DataFrame:
    """Means are whole trips a day, which over several days is as coarse as the rounding of a count."""
    judged = _judged(travel, rows, same_day=False, before=_DAY < _DAY_OF_ROW, after=_DAY >= _DAY_OF_ROW)
    before, after = pl.col("before"), pl.col("after")
    return (
        judged.filter(before | after)
        .sort((pl.col("trips_after") - pl.col("trips_before")).abs(), descending=True, maintain_order=True)
        .with_columns(
            trips_before=pl.when(before).then(pl.col("trips_before").round()),
            trips_after=pl.when(after).then(pl.col("trips_after").round()),
            change_pct=pl.when(before & after).then((pl.col("change_pct") / ROUNDING).round() * ROUNDING),
        )
    )


def of_published(rows: pl.DataFrame, pairs: pl.DataFrame, places: pl.DataFrame) -> pl.DataFrame:
    """The rows about the city, or about one of these pairs or places."""
    pair, sensor = pl.struct(ENDS), pl.col("sensor")
    is_known = pair.is_in(pairs.select(pair).to_series().implode()) | sensor.is_in(places["sensor"].implode())
    return rows.filter((pl.col("scope") == "city") | is_known)


def _judged(travel: Travel, rows: pl.DataFrame, *, same_day: bool, **parts: pl.Expr) -> pl.DataFrame:
    """Adds a column for each part of a row's trips: whether it has enough devices."""
    numbers = pl.col("sensor", *ENDS).cast(pl.Enum(travel.places)).to_physical().cast(pl.Int32)
    numbered = rows.with_row_index("row").with_columns(numbers, day=_DAY.dt.day(), day_of_row=_DAY.dt.day())
    cells = travel.cells.select(*ENDS, "day", "hour", everyone=0).with_row_index("cell")
    devices = {name: np.zeros(rows.height, dtype=np.int64) for name in parts}
    for scope, keys in _MATCHES:
        on = keys | ({"day": "day"} if same_day else {})
        subjects = numbered.filter(scope=scope).select(pl.col("^(row|day_of_row|.*_hour)$"), everyone=0, **on)
        if subjects.is_empty():
            continue
        matched = cells.join(subjects, on=["everyone", *on])
        for name, condition in parts.items():
            cell, row = matched.filter(condition).select("cell", "row")
            of_cell = np.full(cells.height, -1, dtype=np.int32)
            of_cell[cell] = row
            counted = travel.count(of_cell, rows.height)["devices"].to_numpy()
            # The same devices may arrive and leave, and a round trip does both.
            devices[name] = np.maximum(devices[name], counted) if travel.has_devices else devices[name] + counted
    return rows.with_columns(**{name: counted >= travel.min_devices for name, counted in devices.items()})
