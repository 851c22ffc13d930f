"""Reads Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from odpipeline.sources.matching import FAULT, LINE, Wanted, fields_of
from odpipeline.sources.opening import Opened, UnreadableFileError
from odpipeline.warehouse.parquet import scan_parquet

_BATCH_ROWS = 500_000


def header(table: Opened) -> list[str]:
    with _damage_explained():
        return scan_parquet(table.path).collect_schema().names()


def read(table: Opened, wanted: Wanted) -> Iterator[pl.DataFrame]:
    names = header(table)
    _, layout = wanted.locate([names])
    used = sorted({place.position for places in layout.values() for place in places if place.position is not None})
    fields = fields_of(layout, table.name, lambda position: pl.nth(used.index(position)))
    line = 1
    with _damage_explained():
        for cells in scan_parquet(table.path).select(pl.nth(used)).collect_batches(chunk_size=_BATCH_ROWS):
            yield cells.select(*fields, pl.lit(None, pl.String).alias(FAULT)).with_row_index(LINE, offset=line)
            line += cells.height


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except pl.exceptions.ComputeError, OSError:
        raise UnreadableFileError("it is not a whole, readable Parquet file.") from None
