"""Reads the sheet of an xlsx workbook that has the wanted columns."""

from collections.abc import Iterator
from typing import NamedTuple

import fastexcel
import polars as pl

from odpipeline.sources.matching import FAULT, LINE, ROWS_SEARCHED, Wanted, fields_of, is_header
from odpipeline.sources.opening import Opened, UnreadableFileError


class Row(NamedTuple):
    sheet: pl.DataFrame
    above: int
    """How many of the sheet's rows come before it."""
    cells: list[str]


def first_rows(table: Opened, sheet: str | None) -> list[Row]:
    """The first filled rows of the named sheet, or else of every sheet."""
    try:
        workbook = fastexcel.read_excel(table.path.read_bytes())
        if sheet is not None and sheet not in workbook.sheet_names:
            raise UnreadableFileError(f"there is no sheet {sheet!r}. It has: {', '.join(workbook.sheet_names)}.")
        sheets = [
            workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in ([sheet] if sheet else workbook.sheet_names)
        ]
    except fastexcel.FastExcelError, OSError:
        raise UnreadableFileError("it is not a readable xlsx workbook.") from None
    return [
        Row(cells, above, list(row))
        for cells in sheets
        for above, row in enumerate(cells.head(ROWS_SEARCHED).fill_null("").iter_rows())
        if any(row)
    ]


def read(table: Opened, wanted: Wanted) -> Iterator[pl.DataFrame]:
    rows = first_rows(table, wanted.file.sheet)
    if not rows:
        return
    best, layout = wanted.locate(row.cells for row in rows)
    sheet, above, cells = rows[best]
    if any(row.sheet is not sheet and not wanted.lacking(wanted.match(row.cells)) for row in rows):
        raise UnreadableFileError('several sheets have these columns. Name one beside its path: sheet = "its name".')
    above += is_header(cells, layout)
    body = sheet.slice(above)
    filled = body.select(pl.any_horizontal(pl.all().str.strip_chars().fill_null("") != "")).to_series()
    fields = body.select(*fields_of(layout, table.name, pl.nth), pl.lit(None, pl.String).alias(FAULT))
    yield fields.with_row_index(LINE, offset=above + 1).filter(filled)
