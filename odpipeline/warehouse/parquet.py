"""Reads and writes the Parquet files of the warehouse."""

import base64
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

CODED_TEXT = pa.dictionary(pa.int32(), pa.large_string())
# Fixed row groups make equal rows give equal bytes, and so an equal data version.
_ROWS_IN_A_GROUP = 500_000


def scan_parquet(paths: Path | list[Path]) -> pl.LazyFrame:
    """Brackets and `key=value` in a folder's name are just part of the name."""
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False)


def as_arrow(rows: pl.DataFrame) -> pa.Table:
    """Enums become dictionaries of one type, whatever their categories, and are read back as text."""
    table = rows.to_arrow()
    fields = [(one.name, CODED_TEXT if pa.types.is_dictionary(one.type) else one.type) for one in table.schema]
    return table.cast(pa.schema(fields))


def write_compressed(rows: pl.DataFrame, path: Path) -> None:
    # Enums are quicker to write than text. This schema has them read back as text.
    schema = rows.clear().cast({pl.Enum: pl.String}).to_arrow().schema
    metadata = {"ARROW:schema": base64.b64encode(schema.serialize()).decode()}
    with path.open("wb") as file:
        rows.rechunk().write_parquet(
            file, compression="zstd", compression_level=1, row_group_size=_ROWS_IN_A_GROUP, metadata=metadata
        )


def write_as_differences(rows: pl.DataFrame, path: Path) -> None:
    """For journeys and sightings, whose times are mostly in order. It is smaller and quicker than compression."""
    stepping = rows.select(pl.selectors.integer() | pl.selectors.datetime()).columns
    with path.open("wb") as file:
        pq.write_table(
            as_arrow(rows.rechunk()),
            file,
            row_group_size=4 * _ROWS_IN_A_GROUP,  # A whole batch, which is then read without a copy.
            compression="none",
            column_encoding=dict.fromkeys(stepping, "DELTA_BINARY_PACKED"),
            use_dictionary=[name for name in rows.columns if name not in stepping],
            write_statistics=stepping,
            write_batch_size=32_768,
            store_schema=False,
        )
