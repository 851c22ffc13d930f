"""Reads the rows that were staged from a month's raw files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from odpipeline.mobility import batches
from odpipeline.warehouse.parquet import scan_parquet


@dataclass(frozen=True)
class _Part:
    path: Path
    file: int
    rows: int
    filled: frozenset[str]
    """The columns that are not all null."""


@dataclass(frozen=True)
class StagedRows:
    files: Sequence[Sequence[Path]]
    """The Parquet parts of each raw file."""
    window: tuple[datetime, datetime]

    def has(self, column: str) -> bool:
        """Whether any file gives values for the column."""
        return any(column in part.filled for part in self._parts)

    def map[Made](self, work: Callable[[pl.DataFrame], Made], *columns: str) -> Iterator[Made]:
        """Applies `work` to batches of the window's rows, with these columns, `time` and the number of their `file`."""
        return batches.in_parallel(lambda parts: work(self._read(parts, columns)), self._batches())

    def device_scrambler(self, start: datetime, end: datetime) -> Callable[[pl.Series], np.ndarray]:
        """A hash keyed by all of a month's identifiers, so that a device's number cannot be worked out from its own."""
        rows = scan_parquet([part.path for part in self._parts]).filter(pl.col("time").is_between(start, end, "left"))
        secret = rows.select(pl.sum("device")).collect(engine="streaming").item()
        return lambda devices: devices.hash(secret).to_numpy()

    def device_numberer(self) -> Callable[[pl.Series], pl.Series]:
        """Numbers the window's devices from 0, in the order of their scrambled hashes. Null stays null."""
        scramble = self.device_scrambler(*self.window)
        each = self.map(lambda rows: scramble(rows["device"].drop_nulls().unique()), "device")
        known = np.unique(np.concatenate(list(each)))

        def numbered(devices: pl.Series) -> pl.Series:
            scrambled = scramble(devices)
            # Searching in order is several times faster.
            order, numbers = np.argsort(scrambled), np.empty(len(devices), dtype=np.int64)
            numbers[order] = np.searchsorted(known, scrambled[order])
            return pl.Series(numbers).set(devices.is_null(), None)

        return numbered

    @cached_property
    def _parts(self) -> list[_Part]:
        return [_described(path, file) for file, paths in enumerate(self.files) for path in paths]

    def _batches(self) -> Iterator[list[_Part]]:
        batch, rows = [], 0
        for part in self._parts:
            if batch and rows + part.rows > batches.BATCH_ROWS:
                yield batch
                batch, rows = [], 0
            batch.append(part)
            rows += part.rows
        yield batch

    def _read(self, parts: list[_Part], columns: Sequence[str]) -> pl.DataFrame:
        rows = scan_parquet([part.path for part in parts]).select("time", *columns).collect()
        files = np.repeat(np.array([part.file for part in parts], dtype=np.uint32), [part.rows for part in parts])
        inside = rows["time"].is_between(*self.window, closed="left")
        rows = rows.rechunk().with_columns(file=files)
        return rows if inside.all() else rows.filter(inside)


def _described(path: Path, file: int) -> _Part:
    metadata = pq.read_metadata(path)
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    chunks = (group.column(number) for group in groups for number in range(group.num_columns))
    filled = (chunk for chunk in chunks if not chunk.is_stats_set or chunk.statistics.null_count != chunk.num_values)
    return _Part(path, file, metadata.num_rows, frozenset(chunk.path_in_schema for chunk in filled))
