"""Parses one raw file into typed Parquet in scratch space, and sums up what it holds for each month."""

from datetime import datetime
from pathlib import Path

import polars as pl
from pydantic import BaseModel

from odpipeline.feedback.progress import Progress
from odpipeline.settings.inputs import DateOrder, Source
from odpipeline.sources.files import UnreadableFileError
from odpipeline.sources.headers import FAULT, LINE
from odpipeline.sources.readers import read_batches
from odpipeline.sources.records import CLOCK_CHANGE, source_fields, time_fields, typed_records
from odpipeline.sources.times import orders_shown
from odpipeline.spacetime.months import QUARTER_HOUR_US

MAX_LINES_LOCATED = 1000


class MonthContents(BaseModel):
    """What one file holds for one month. `rows` includes the unreadable ones."""

    rows: int
    unreadable: int
    not_kept: int = 0
    in_clock_change: int
    first: datetime
    last: datetime
    unreadable_lines: list[tuple[int, str]]


def stage_file(
    path: Path, source: Source, zone: str, order: DateOrder | None, folder: Path
) -> dict[str, MonthContents]:
    """Writes the file's readable rows into `folder`. A row with no usable time counts in the month of the row above."""
    summaries = []
    last_time = None
    unplaced = []
    progress = Progress(f"Reading {path.name}, line")
    for number, batch in enumerate(read_batches(path, source_fields(source), source.preset)):
        records = typed_records(batch, source, zone, order)
        if records.height:
            progress.reach(records[LINE][-1])
        readable = records.filter(pl.col(FAULT).is_null()) if records[FAULT].count() else records
        if readable.height:
            readable.drop(LINE, FAULT, CLOCK_CHANGE).write_parquet(folder / f"{number}.parquet", compression="lz4")
        unplaced.append(records.select("time", LINE, FAULT, CLOCK_CHANGE))
        if last_time is not None or records["time"].count():
            placed = pl.concat(unplaced).with_columns(pl.col("time").forward_fill())
            if placed["time"].has_nulls():
                placed = placed.with_columns(pl.col("time").fill_null(last_time or placed["time"].drop_nulls()[0]))
            if placed.height:
                summaries.append(_by_month(placed, zone))
                last_time = placed["time"][-1]
            unplaced = []
    if faults := [rows.row(0, named=True) for rows in unplaced if rows.height]:
        raise UnreadableFileError(f"no row has a readable time. At line {faults[0][LINE]}, {faults[0][FAULT]}.")
    return _combined(summaries)


def date_orders_in(path: Path, source: Source) -> set[DateOrder]:
    batches = read_batches(path, source_fields(source), source.preset)
    return {order for batch in batches for name in time_fields(source) for order in orders_shown(batch[name])}


def _by_month(placed: pl.DataFrame, zone: str) -> pl.DataFrame:
    time, faulty = pl.col("time"), pl.col(FAULT).is_not_null()
    # Months begin on a quarter hour, so zone arithmetic is needed only once for each of those.
    quarters = placed.group_by(quarter=time.dt.epoch() // QUARTER_HOUR_US, maintain_order=True).agg(
        rows=pl.len().cast(pl.Int64),
        in_clock_change=pl.col(CLOCK_CHANGE).sum(),
        first=time.min(),
        last=time.max(),
    )
    faults = placed.filter(faulty).select(first=time, line=LINE, cause=FAULT)
    month = pl.col("first").dt.convert_time_zone(zone).dt.strftime("%Y-%m").alias("month")
    located = faults.group_by(month).agg(
        unreadable=pl.len(), unreadable_lines=pl.struct("line", "cause").head(MAX_LINES_LOCATED)
    )
    months = quarters.group_by(month).agg(pl.sum("rows", "in_clock_change"), pl.min("first"), pl.max("last"))
    return months.join(located, on="month", how="left")


def _combined(summaries: list[pl.DataFrame]) -> dict[str, MonthContents]:
    if not summaries:
        return {}
    months = (
        pl.concat(summaries)
        .group_by("month")
        .agg(
            pl.sum("rows", "unreadable", "in_clock_change"),
            pl.min("first"),
            pl.max("last"),
            pl.col("unreadable_lines").explode().drop_nulls().head(MAX_LINES_LOCATED),
        )
    )
    return {
        row["month"]: MonthContents.model_validate(
            row | {"unreadable_lines": [(fault["line"], fault["cause"]) for fault in row["unreadable_lines"]]}
        )
        for row in months.sort("month").iter_rows(named=True)
    }
