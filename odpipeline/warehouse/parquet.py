"""Opens Parquet files by their exact names."""

from pathlib import Path

import polars as pl


def scan_parquet(paths: Path | list[Path]) -> pl.LazyFrame:
    """Brackets and `key=value` in a folder's name are just part of the name."""
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False)
