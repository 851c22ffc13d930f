"""Reads Parquet with ids as enums, so that a long name is handled once and not in every row."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from odpipeline.mobility.batches import taken
from odpipeline.warehouse.arrow import as_frame
from odpipeline.warehouse.table import Table


def as_enum(sensors: pl.Series) -> pl.Series:
    """The sorted ids as an enum whose codes are their positions."""
    return sensors.cast(pl.Enum(sensors))


def ends_of(pair: np.ndarray, sensors: int) -> tuple[np.ndarray, np.ndarray]:
    """The codes of the origins and destinations. A pair is origin * sensors + destination."""
    origin = pair // sensors
    return origin, pair - origin * sensors


def ids_of(codes: np.ndarray, sensors: pl.Series) -> pl.Series:
    """`sensors` is an enum."""
    return taken(sensors, codes)


def read_part(path: Path, table: Table, sensors: pl.Series, columns: Sequence[str] = ()) -> pl.DataFrame:
    """One stored file of a table whose only text is the ids of `sensors`."""
    ids = [name for name, dtype in table.schema.items() if dtype == pl.String]
    with pq.ParquetFile(path, read_dictionary=ids) as file:
        stored = file.read(columns or None, use_threads=False)
    rows = as_frame(stored.to_batches() or [pa.RecordBatch.from_pylist([], stored.schema)], pl.Enum(sensors))
    others = table.with_every_column(rows.lazy().drop(ids)).drop(ids).collect()
    return rows.select(ids).hstack(others).select(columns or pl.all())
