"""Rebuilds data/catalog.duckdb from the published Parquet files, and swaps it in without waiting for its readers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb
import polars as pl

from odpipeline.warehouse import durable
from odpipeline.warehouse.sql import literal, parquet_source
from odpipeline.warehouse.table import Table

# Small tables are copied in, and so survive a move of the workspace; large ones are views of the Parquet files.
_MOST_ROWS_COPIED = 200_000


class Contents(NamedTuple):
    """A table's Parquet files by month, and their rows in all."""

    files: Mapping[str, Sequence[Path]]
    rows: int


def catalogue_stamp(path: Path) -> str | None:
    """What the catalogue was built from, if it is still the file that was built."""
    stamp_file = _stamp_file(path)
    if not (path.exists() and stamp_file.exists()):
        return None
    stamp, _, size = stamp_file.read_text().partition(" ")
    return stamp if size == str(path.stat().st_size) else None


def build_catalogue(
    path: Path, tables: Mapping[Table, Contents | pl.DataFrame], views: Mapping[str, str], stamp: str
) -> None:
    durable.remove_unfinished(path)
    _stamp_file(path).unlink(missing_ok=True)
    with durable.replacing(path) as unfinished:
        with duckdb.connect() as database:
            database.execute(f"ATTACH {literal(str(unfinished))} AS built (BLOCK_SIZE 16384); USE built; BEGIN")
            for table, contents in tables.items():
                _add(database, table, contents)
            for name, query in views.items():
                database.execute(f"CREATE VIEW {name} AS {query}")
            database.execute("COMMIT; CHECKPOINT built")
        # A log that a notebook left for the old file must not be replayed onto the new one.
        path.with_name(f"{path.name}.wal").unlink(missing_ok=True)
    durable.write_text(_stamp_file(path), f"{stamp} {path.stat().st_size}")


def _stamp_file(path: Path) -> Path:
    return path.with_name(f".{path.stem}.stamp")


def _add(database: duckdb.DuckDBPyConnection, table: Table, contents: Contents | pl.DataFrame) -> None:
    if isinstance(contents, Contents) and contents.files:
        kind = "TABLE" if contents.rows <= _MOST_ROWS_COPIED and not table.device_level else "VIEW"
        stored = " UNION ALL BY NAME ".join(
            f"SELECT {literal(month)} AS month, * FROM {parquet_source(paths)}"
            for month, paths in contents.files.items()
        )
    else:
        empty = pl.DataFrame(schema={"month": pl.String, **table.schema})
        database.register("given", contents if isinstance(contents, pl.DataFrame) else empty)
        kind, stored = "TABLE", "FROM given"
    database.execute(f"CREATE {kind} {table.name} AS WITH stored AS ({stored}) {table.catalogue_select}")
    database.execute(f"COMMENT ON {kind} {table.name} IS {literal(table.description)}")
