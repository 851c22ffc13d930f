"""One way to read a table of any format: batches of the wanted fields, each row with its line and any fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fastexcel
import polars as pl

from odpipeline.settings.inputs import Preset
from odpipeline.sources.delimited import candidate_headers, read_delimited
from odpipeline.sources.files import UnreadableFileError, format_of
from odpipeline.sources.headers import FAULT, LINE, ROWS_SEARCHED, Wanted, joined
from odpipeline.sources.payloads import read_payloads
from odpipeline.warehouse.parquet import scan_parquet

_PARQUET_BATCH_ROWS = 1_000_000


def read_batches(path: Path, wanted: Wanted, preset: Preset | None = None) -> Iterator[pl.DataFrame]:
    match "json" if preset else format_of(path):
        case "json":
            return read_payloads(path, wanted, preset)
        case "parquet":
            return _read_parquet(path, wanted)
        case "xlsx":
            return _read_workbook(path, wanted)
        case _:
            return read_delimited(path, wanted)


def first_rows(path: Path, encoding: str) -> list[list[str]]:
    """The rows of a table among which its header is."""
    match format_of(path):
        case "parquet":
            with _damage_explained():
                return [scan_parquet(path).collect_schema().names()]
        case "xlsx":
            return [cells for _, _, cells in _first_sheet_rows(path, None)]
        case _:
            return [cells for _, _, cells in candidate_headers(path, encoding)]


def _fields(cells: pl.LazyFrame, positions: dict[str, list[int]], first_line: int) -> pl.LazyFrame:
    return cells.select(
        pl.lit(None, pl.String).alias(FAULT),
        *(joined([pl.nth(position) for position in parts]).alias(name) for name, parts in positions.items()),
    ).with_row_index(LINE, offset=first_line)


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except pl.exceptions.ComputeError, OSError:
        raise UnreadableFileError("it is not a whole, readable Parquet file.") from None


def _read_parquet(path: Path, wanted: Wanted) -> Iterator[pl.DataFrame]:
    _, positions = wanted.locate(first_rows(path, wanted.file.encoding))
    with _damage_explained():
        yield from _fields(scan_parquet(path), positions, 1).collect_batches(chunk_size=_PARQUET_BATCH_ROWS)


def _first_sheet_rows(path: Path, sheet: str | None) -> list[tuple[pl.DataFrame, int, list[str]]]:
    """(sheet, row number, cells) for the first rows of the named sheet, or else of every sheet."""
    try:
        workbook = fastexcel.read_excel(path)
        if sheet is not None and sheet not in workbook.sheet_names:
            raise UnreadableFileError(f"there is no sheet {sheet!r}. It has: {', '.join(workbook.sheet_names)}.")
        sheets = [
            workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in ([sheet] if sheet else workbook.sheet_names)
        ]
    except fastexcel.FastExcelError:
        raise UnreadableFileError("it is not a readable xlsx workbook.") from None
    return [
        (cells, number, list(row))
        for cells in sheets
        for number, row in enumerate(cells.head(ROWS_SEARCHED).fill_null("").iter_rows(), start=1)
    ]


def _read_workbook(path: Path, wanted: Wanted) -> Iterator[pl.DataFrame]:
    rows = _first_sheet_rows(path, wanted.file.sheet)
    if not rows:
        return
    best, positions = wanted.locate([cells for _, _, cells in rows])
    sheet, header_row, _ = rows[best]
    if any(other is not sheet and not wanted.lacking(wanted.match(cells)) for other, _, cells in rows):
        raise UnreadableFileError('several sheets have these columns. Name one beside its path: sheet = "its name".')
    body = sheet.slice(header_row)
    filled = body.select(pl.any_horizontal(pl.all().str.strip_chars().fill_null("") != "")).to_series()
    yield _fields(body.lazy(), positions, header_row + 1).collect().filter(filled)
