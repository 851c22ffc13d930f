"""Tells which months a table that cannot be read seems to have rows for, whatever its name says."""

import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, date, datetime

import polars as pl
import polars.selectors as cs

from odpipeline.sources import dates
from odpipeline.sources.finding import format_of
from odpipeline.sources.formats import parquet, workbook
from odpipeline.sources.opening import Opened, UnreadableFileError

_BYTES_SEARCHED = 20_000_000
_ROWS_SEARCHED = 100_000
_DATE = r"\b(20\d\d[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.](?:20)?\d\d\b|20\d\d[01]\d[0-3]\d\b)"
# The first five digits of an epoch time place it within about a day.
_EPOCH = r"(?<![\w.])(1[3-9]\d{3})\d{5}(?:\d{3})*\b"


def months_mentioned(table: Opened) -> list[str]:
    """The months that hold a tenth or more of the dates that can be made out."""
    text = _text(table)
    written = Counter(re.findall(_DATE, text)) or Counter(re.findall(_EPOCH, text))
    months: Counter[str] = Counter()
    for spelling, times_seen in written.items():
        months.update(dict.fromkeys((f"{day:%Y-%m}" for day in _readings(spelling) if day), times_seen))
    return sorted(month for month, times_seen in months.items() if times_seen >= 0.1 * written.total())


def _readings(spelling: str) -> list[date | None]:
    if len(spelling) == 5 and spelling.isdigit():
        return [datetime.fromtimestamp(int(spelling) * 100_000, UTC).date()]
    found = dates.read_date(spelling)
    return [dates.in_order(found, order) for order in dates.ORDERS] if isinstance(found, tuple) else [found]


def _text(table: Opened) -> str:
    """As much of the table's start as can be had."""
    text = bytearray()
    with suppress(UnreadableFileError, pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        match format_of(table.name):
            case "parquet":
                plain = cs.date() | cs.datetime() | cs.string() | cs.integer()
                return parquet.head(table, _ROWS_SEARCHED).select(plain).write_csv()
            case "xlsx":
                return " ".join(cell for row in workbook.first_rows(table, None) for cell in row.cells)
        with table.stream() as stream:
            # Small reads lose little of what comes just before the damage.
            while len(text) < _BYTES_SEARCHED and (piece := stream.read(1024)):
                text += piece
    return text.replace(b"\0", b"").decode("latin-1")
