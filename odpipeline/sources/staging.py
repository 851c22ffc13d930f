"""Writes one table's typed rows to scratch space, and sums up what it holds for each month."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyarrow as pa
from pydantic import BaseModel

from odpipeline.feedback.progress import Progress
from odpipeline.settings import inputs
from odpipeline.sources import dates
from odpipeline.sources.ahead import one_ahead
from odpipeline.sources.formats.payloads import QUIET
from odpipeline.sources.matching import FAULT, LINE
from odpipeline.sources.opening import Opened, UnreadableFileError
from odpipeline.sources.parsing import CLOCK_CHANGE, NOT_KEPT, source_fields, typed_rows
from odpipeline.sources.reading import read_batches
from odpipeline.sources.times import TimeReader
from odpipeline.spacetime.clocks import local_times
from odpipeline.spacetime.months import Month

MAX_LINES_LOCATED = 1000
_BOOKKEEPING = (LINE, FAULT, NOT_KEPT, CLOCK_CHANGE)


class MonthContents(BaseModel):
    """What one file holds for one month. `rows` includes the unreadable ones and those that `keep` leaves out."""

    rows: int
    unreadable: int
    not_kept: int
    in_clock_change: int
    first: datetime
    last: datetime
    unreadable_lines: list[tuple[int, str]]

    def __add__(self, later: MonthContents) -> MonthContents:
        return MonthContents(
            rows=self.rows + later.rows,
            unreadable=self.unreadable + later.unreadable,
            not_kept=self.not_kept + later.not_kept,
            in_clock_change=self.in_clock_change + later.in_clock_change,
            first=min(self.first, later.first),
            last=max(self.last, later.last),
            unreadable_lines=(self.unreadable_lines + later.unreadable_lines)[:MAX_LINES_LOCATED],
        )


class Staged(NamedTuple):
    months: dict[str, MonthContents]
    quiet_messages: int = 0
    """Sensors' messages that name no device, which are not rows."""
    date_order: inputs.DateOrder | None = None
    """The order that the table's own dates or name settle."""
    month_if_year_first: str | None = None


def stage_table(
    table: Opened, source: inputs.Source, zone: str, target: Path, others_order: inputs.DateOrder | None = None
) -> Staged:
    """Writes the usable rows to the empty folder `target`, as Arrow files whose names are in order.

    `others_order` is the date order of the source's other files, for a table that does not settle its own.
    """

    def staged_with(order: inputs.DateOrder | None) -> tuple[Staged, TimeReader]:
        times = TimeReader(source.timezone or zone, order, source.time_format, table.name)
        return _write(table, source, zone, times, target), times

    staged, times = staged_with(source.date_order or others_order)
    if not times.written:
        return staged
    verdict = dates.settle_order(times.written, table.name, source.date_order)
    if verdict.order is None and dates.order_matters(times.written):
        if others_order is None:
            raise dates.DateOrderNeededError
        dates.refuse_scattering(times.written, others_order)
    if verdict.order not in (None, times.order):
        for misread in list(target.iterdir()):
            misread.unlink()
        staged, _ = staged_with(verdict.order)
    return staged._replace(date_order=verdict.order, month_if_year_first=verdict.month_if_year_first)


def _write(table: Opened, source: inputs.Source, zone: str, times: TimeReader, target: Path) -> Staged:
    tally = _Tally(zone)
    progress = Progress(f"Reading {table.name}, line")

    def typed(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            if QUIET in batch and batch[QUIET].any():
                tally.quiet_messages += int(batch[QUIET].sum())
                batch = batch.filter(~batch[QUIET])
            if batch.height:
                yield typed_rows(batch, source, times)

    batches = one_ahead(typed(one_ahead(read_batches(table, source_fields(source), source.preset))))
    for number, rows in enumerate(batches):
        tally.add(rows.select("time", *_BOOKKEEPING))
        progress.reach(rows[LINE][-1])
        if rows[FAULT].count() or rows[NOT_KEPT].any():
            rows = rows.filter(rows[FAULT].is_null() & ~rows[NOT_KEPT])
        if rows.height:
            _write_part(rows.drop(_BOOKKEEPING), target / f"{number:08}.arrow")
    return Staged(tally.months(), tally.quiet_messages)


def _write_part(rows: pl.DataFrame, path: Path) -> None:
    """A part is one batch, since its readers take only the first."""
    (batch,) = rows.rechunk().to_arrow().to_batches()
    with path.open("wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)


def staged_sample(part: Path) -> pl.DataFrame:
    """One staged file's rows, with ids and names as plain text."""
    return pl.read_ipc(part.read_bytes()).cast({pl.Enum: pl.String})


class _Tally:
    """Counts a table's rows by month. A row with no usable time counts in the month of the row above."""

    def __init__(self, zone: str) -> None:
        self.quiet_messages = 0
        self._zone = zone
        self._months: dict[str, MonthContents] = {}
        self._last_time: datetime | None = None
        self._before_any_time: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame) -> None:
        if self._last_time is None:
            self._before_any_time.append(rows)
            if not rows["time"].count():
                return
            self._last_time = rows["time"].drop_nulls()[0]
            rows, self._before_any_time = pl.concat(self._before_any_time), []
        if rows["time"].has_nulls():
            rows = rows.with_columns(pl.col("time").forward_fill().fill_null(self._last_time))
        self._last_time = rows["time"][-1]
        whole = _contents(rows)
        if whole.last < Month.containing(whole.first, self._zone).end:
            self._count(whole)
        else:
            by_month = rows.with_columns(month=local_times(rows["time"], self._zone).dt.truncate("1mo"))
            for part in by_month.partition_by("month"):
                self._count(_contents(part))

    def _count(self, contents: MonthContents) -> None:
        key = Month.containing(contents.first, self._zone).key
        self._months[key] = self._months[key] + contents if key in self._months else contents

    def months(self) -> dict[str, MonthContents]:
        for rows in self._before_any_time:
            for line, fault in rows.drop_nulls(FAULT).select(LINE, FAULT).head(1).iter_rows():
                raise UnreadableFileError(
                    f"no row has a readable time. At line {line}, {fault}. "
                    "For times in an unusual form, set time_format beside its path."
                )
        return dict(sorted(self._months.items()))


def _contents(rows: pl.DataFrame) -> MonthContents:
    faulty = rows.drop_nulls(FAULT) if rows[FAULT].count() else rows.clear()
    return MonthContents.model_validate(
        {
            "rows": rows.height,
            "unreadable": faulty.height,
            "not_kept": rows[NOT_KEPT].sum(),
            "in_clock_change": rows[CLOCK_CHANGE].sum(),
            "first": rows["time"].min(),
            "last": rows["time"].max(),
            "unreadable_lines": list(zip(*(faulty[name][:MAX_LINES_LOCATED] for name in (LINE, FAULT)), strict=True)),
        }
    )
