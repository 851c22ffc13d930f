"""One way to read a table of any format: batches of the wanted fields, each row with its line and any fault."""

from collections.abc import Iterator

import polars as pl

from odpipeline.settings.inputs import Preset, TableFile
from odpipeline.sources.finding import format_of
from odpipeline.sources.formats import delimited, parquet, payloads, workbook
from odpipeline.sources.matching import FAULT, KEEP, Wanted
from odpipeline.sources.opening import Opened
from odpipeline.sources.values import is_kept


def read_batches(table: Opened, wanted: Wanted, preset: Preset | None = None) -> Iterator[pl.DataFrame]:
    match "json" if preset else format_of(table.name):
        case "json":
            return payloads.read(table, wanted, preset)
        case "parquet":
            return parquet.read(table, wanted)
        case "xlsx":
            return workbook.read(table, wanted)
        case _:
            return delimited.read(table, wanted)


def first_rows(table: Opened, encoding: str) -> list[list[str]]:
    """The rows of a table among which its header is."""
    match format_of(table.name):
        case "json":
            return [payloads.leaf_paths(table, encoding)]
        case "parquet":
            return [parquet.header(table)]
        case "xlsx":
            return [row.cells for row in workbook.first_rows(table, None)]
        case _:
            return [row.cells for row in delimited.first_rows(table, encoding)]


def not_kept(batch: pl.DataFrame, file: TableFile) -> pl.Series:
    """The rows that `keep` leaves out. A broken row is not among them, since its values may be in the wrong columns."""
    kept = pl.repeat(True, batch.height, eager=True)
    for theirs, allowed in file.keep.items():
        kept &= is_kept(batch[KEEP + theirs], allowed)
    return ~kept & batch[FAULT].is_null()
