"""Safe ways to put text and file names into DuckDB's SQL."""

import glob
from collections.abc import Iterable
from pathlib import Path


def literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def parquet_source(paths: Iterable[Path]) -> str:
    names = ", ".join(literal(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{names}], hive_partitioning = false)"
