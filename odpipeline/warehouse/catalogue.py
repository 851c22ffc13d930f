"""Rebuilds data/catalog.duckdb from the published Parquet files, and swaps it in without waiting for its readers.

A reader that has the old file open goes on seeing the old results, so the Parquet files behind its views are kept
until it lets go.
"""

import fcntl
import os
import uuid
from collections.abc import Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import duckdb
import polars as pl
from pydantic import BaseModel, ValidationError

from odpipeline.warehouse import durable
from odpipeline.warehouse.parquet import scan_parquet
from odpipeline.warehouse.sql import literal, parquet_source
from odpipeline.warehouse.table import Table

# Small tables are copied in, and so survive a move of the workspace; large ones are views of the Parquet files.
_MOST_ROWS_COPIED = 200_000
# BI tools bundle DuckDB 1.x, which cannot open a file in a later storage version.
_STORAGE_VERSION = "v1.0.0"


class Part(NamedTuple):
    month: str
    path: Path
    rows: int


type Parts = list[Part]


class _Built(BaseModel):
    """What a catalogue file was built from."""

    size: int = 0
    stamps: dict[str, str] = {}
    viewed: set[str] = set()
    """The names of the folders that its views read."""


def stamps_of(path: Path) -> dict[str, str]:
    """The stamps that the catalogue was built with, if it is still the file that was built."""
    built = _built(path)
    return built.stamps if built.size == durable.size_of(path) else {}


def folders_in_use(path: Path) -> set[str]:
    """The folders that the catalogue reads, or an earlier one that someone still has open."""
    viewed = _built(path).viewed
    for earlier in path.parent.glob(f".{path.stem}-*.held"):
        if _is_open(earlier):
            viewed |= _built(earlier).viewed
        else:
            _record_of(earlier).unlink(missing_ok=True)
            earlier.unlink()
    return viewed


def build(
    path: Path, tables: Mapping[Table, Parts | pl.DataFrame], views: Mapping[str, str], stamps: dict[str, str]
) -> None:
    durable.remove_unfinished(path)
    viewed = {table: parts for table, parts in tables.items() if isinstance(parts, list) and _is_viewed(table, parts)}
    folders = {part.path.parent.name for parts in viewed.values() for part in parts}
    with durable.replacing(path) as unfinished:
        with duckdb.connect() as database:
            options = f"STORAGE_VERSION {literal(_STORAGE_VERSION)}"
            database.execute(f"ATTACH {literal(str(unfinished))} AS built ({options}); USE built; BEGIN")
            for table, contents in tables.items():
                if table in viewed:
                    _create(database, "VIEW", table, _union(database, table, viewed[table]))
                else:
                    database.register("given", _copied(table, contents) if isinstance(contents, list) else contents)
                    _create(database, "TABLE", table, "FROM given")
            for name, query in views.items():
                database.execute(f"CREATE VIEW {name} AS {query}")
            database.execute("COMMIT; CHECKPOINT built")
        _retire(path, folders)
    record = _Built(size=path.stat().st_size, stamps=stamps, viewed=folders)
    durable.write_text(_record_of(path), record.model_dump_json())


def _is_viewed(table: Table, parts: Parts) -> bool:
    return bool(parts) and (table.device_level or sum(part.rows for part in parts) > _MOST_ROWS_COPIED)


def _no_rows(table: Table) -> pl.DataFrame:
    return pl.DataFrame(schema={"month": pl.String, **table.schema})


def _copied(table: Table, parts: Parts) -> pl.DataFrame:
    """Months stored by an earlier release may have other columns. The result has them all."""
    months = [
        table.with_every_column(scan_parquet(part.path)).with_columns(month=pl.lit(part.month))
        for part in parts
        if part.rows
    ]
    # DuckDB takes twice as long over many small chunks.
    return pl.concat([_no_rows(table).lazy(), *months], how="diagonal_relaxed").collect().rechunk()


def _union(database: duckdb.DuckDBPyConnection, table: Table, parts: Parts) -> str:
    types = database.from_arrow(_no_rows(table).to_arrow())
    columns = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in zip(types.columns, types.types, strict=True))
    months = [
        f"SELECT {literal(month)} AS month, * FROM {parquet_source(part.path for part in group)}"
        for month, group in groupby(parts, lambda part: part.month)
    ]
    return " UNION ALL BY NAME ".join([f"SELECT {columns} WHERE false", *months])


def _create(database: duckdb.DuckDBPyConnection, kind: str, table: Table, stored: str) -> None:
    database.execute(f"CREATE {kind} {table.name} AS WITH stored AS ({stored}) {table.catalogue_select}")
    database.execute(f"COMMENT ON {kind} {table.name} IS {literal(table.description)}")


def _retire(path: Path, viewed_next: set[str]) -> None:
    """Prepares the swap. Whichever file a crash leaves, its folders are kept, and the next run rebuilds it."""
    viewed = _built(path).viewed
    if path.exists() and _is_open(path):
        held = path.with_name(f".{path.stem}-{uuid.uuid4().hex[:8]}.held")
        durable.write_text(_record_of(held), _Built(viewed=viewed).model_dump_json())
        held.hardlink_to(path)
    durable.write_text(_record_of(path), _Built(viewed=viewed | viewed_next).model_dump_json())
    # A log that a notebook left for the old file must not be replayed onto the new one.
    path.with_name(f"{path.name}.wal").unlink(missing_ok=True)


def _is_open(path: Path) -> bool:
    """Whether this process has the file open, or another holds the lock that DuckDB takes on it."""
    status = path.stat()
    for descriptor in Path("/dev/fd").iterdir():
        with suppress(OSError):
            if os.path.samestat(os.fstat(int(descriptor.name)), status):
                return True
    with path.open("rb+") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError, PermissionError:
            return True
    return False


def _record_of(path: Path) -> Path:
    return path.with_name(f".{path.stem.lstrip('.')}.stamp")


def _built(path: Path) -> _Built:
    try:
        return _Built.model_validate_json(_record_of(path).read_bytes())
    except FileNotFoundError, ValidationError:
        return _Built()
