"""Reads and writes the Parquet files of the warehouse."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

# Fixed row groups make equal rows give equal bytes, and so an equal data version.
_ROWS_IN_A_GROUP = 500_000
_DIFFERENCES = "DELTA_BINARY_PACKED"


def scan_parquet(paths: Path | list[Path]) -> pl.LazyFrame:
    """Brackets and `key=value` in a folder's name are just part of the name."""
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False)


def write_compressed(rows: pl.DataFrame, path: Path, required: Collection[str] = ()) -> None:
    """A tensor's many small counts compress as well without dictionaries, and in less time."""
    counts = rows.select(pl.col(pl.Int32)).columns
    _write(
        _as_arrow(rows, required),
        path,
        dict.fromkeys(rows.select(pl.col(pl.Int64)).columns, _DIFFERENCES) | dict.fromkeys(counts, "PLAIN"),
        compression="zstd",
        compression_level=1,
        write_statistics=[name for name in rows.columns if name not in counts],
        row_group_size=_ROWS_IN_A_GROUP,
    )


def write_as_differences(rows: pl.DataFrame, path: Path, required: Collection[str] = ()) -> None:
    """For journeys and sightings, whose times are mostly in order. It is smaller and quicker than compression."""
    stepping = rows.select(pl.selectors.integer() | pl.selectors.datetime()).columns
    durations = rows.select(pl.selectors.float()).columns
    _write(
        _as_arrow(rows, required),
        path,
        dict.fromkeys(stepping, _DIFFERENCES) | dict.fromkeys(durations, "BYTE_STREAM_SPLIT"),
        compression={name: "snappy" if name in durations else "none" for name in rows.columns},
        write_statistics=False,
        row_group_size=4 * _ROWS_IN_A_GROUP,  # A whole batch, which is then read without a copy.
    )


def _as_arrow(rows: pl.DataFrame, required: Collection[str]) -> pa.Table:
    """A `required` column is quicker to write and to read. One that has nulls after all is left to its check."""
    table = rows.rechunk().to_arrow()
    fields = [one.with_nullable(one.name not in required or table[one.name].null_count > 0) for one in table.schema]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))


def _write(rows: pa.Table, path: Path, encodings: dict[str, str], **options: Any) -> None:
    """Columns with no encoding get dictionaries. Enums are quicker to write than text, and are read back as text."""
    with pa.OSFile(str(path), "wb") as file:
        pq.write_table(
            rows,
            file,
            column_encoding=encodings,
            use_dictionary=[name for name in rows.column_names if name not in encodings],
            write_batch_size=32_768,
            max_rows_per_page=_ROWS_IN_A_GROUP,
            store_schema=False,
            **options,
        )
