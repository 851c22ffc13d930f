"""In-memory DuckDB for work that may not fit in memory, and safe ways to name files in SQL."""

import glob
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl

BATCH_ROWS = 2_000_000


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
    held: list[pl.DataFrame] = []
    for chunk in result.to_arrow_reader():
        held.append(pl.DataFrame(chunk))
        while sum(map(len, held)) > BATCH_ROWS:
            # DuckDB's chunks vary from run to run, so the cut depends on the rows alone.
            rows = pl.concat(held, rechunk=True)
            cut = rows[key].search_sorted(rows[key][BATCH_ROWS], side="right")
            if cut == rows.height:
                break
            yield rows.head(cut)
            held = [rows.slice(cut)]
    if sum(map(len, held)):
        yield pl.concat(held, rechunk=True)
