"""In-memory DuckDB for work that may not fit in memory, and safe ways to name files in SQL."""

import glob
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl

_BATCH_ROWS = 2_000_000


def literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def parquet_source(paths: Iterable[Path], options: str = "") -> str:
    names = ", ".join(literal(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{names}], hive_partitioning = false{options})"


@contextmanager
def spilling_database(scratch: Path, memory_gb: float) -> Iterator[duckdb.DuckDBPyConnection]:
    limits = {"memory_limit": f"{memory_gb}GB", "temp_directory": str(scratch / f"spill-{uuid.uuid4().hex[:8]}")}
    with duckdb.connect(config={**limits}) as database:
        database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        yield database


def whole_groups(result: duckdb.DuckDBPyRelation, key: str) -> Iterator[pl.DataFrame]:
    """The rows of a query sorted by `key`, in batches that never split rows with the same key."""
    held = pl.DataFrame()
    for batch in result.to_arrow_reader(_BATCH_ROWS):
        rows = pl.DataFrame(batch)
        rows = pl.concat([held, rows], rechunk=True) if held.height else rows
        is_last = batch.num_rows < _BATCH_ROWS
        cut = rows.height if is_last else rows[key].search_sorted(rows[key][-1], side="left")
        held = rows.slice(cut)
        if cut:
            yield rows.head(cut)
    if held.height:
        yield held
