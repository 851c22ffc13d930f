"""Reads the rows that were staged from a month's raw files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import polars as pl
import pyarrow as pa

from odpipeline.mobility import batches
from odpipeline.warehouse.arrow import as_frame


class _Part(NamedTuple):
    """A staged file."""

    path: Path
    file: int
    rows: int
    filled: set[str]
    """The columns that have a value."""
    first: datetime
    last: datetime

    @classmethod
    def at(cls, path: Path, file: int) -> _Part:
        held = _mapped(path)
        filled = {name for name in held.column_names if held[name].null_count < len(held)}
        times = pl.Series(held["time"]).dt
        return cls(path, file, len(held), filled, cast(datetime, times.min()), cast(datetime, times.max()))

    def read(self, columns: Sequence[str]) -> pa.RecordBatch:
        held = _mapped(self.path)
        return pa.record_batch(
            {name: held[name] if name in held.column_names else self._nulls(name) for name in columns}
        )

    def _nulls(self, column: str) -> pa.Array:
        """An optional column that the raw file lacks."""
        if column.endswith(("_lat", "_lon")):
            return pa.nulls(self.rows, pa.float64())
        return pa.nulls(self.rows, pa.uint64() if column == "device" else pa.dictionary(pa.uint8(), pa.string()))


def _mapped(path: Path) -> pa.RecordBatch:
    """Only the columns that are used are read from the disk."""
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).get_batch(0)


@dataclass(frozen=True)
class StagedRows:
    files: Sequence[Sequence[Path]]
    """The parts of each raw file."""
    window: tuple[datetime, datetime]

    def has(self, column: str) -> bool:
        """Whether any file gives values for the column."""
        return any(column in part.filled for part in self._parts)

    def map[Made](self, work: Callable[[pl.DataFrame], Made], *columns: str) -> Iterator[Made]:
        """Applies `work` to batches of the window's rows, with these columns, `time` and the number of their `file`.

        Ids and names come as enums, whose categories differ from batch to batch.
        """
        return batches.in_parallel(lambda parts: work(self._read(parts, columns)), self._batches())

    def device_scrambler(self, start: datetime, end: datetime) -> Callable[[pl.Series], np.ndarray]:
        """A hash keyed by all of a month's identifiers, so that a device's number cannot be worked out from its own."""
        sums = self.map(lambda rows: rows["device"].filter(rows["time"].is_between(start, end, "left")).sum(), "device")
        secret = sum(map(int, sums)) % 2**64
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
        parts = [_Part.at(path, file) for file, paths in enumerate(self.files) for path in paths]
        start, end = self.window
        return [part for part in parts if part.last >= start and part.first < end] or parts[:1]

    def _batches(self) -> Iterator[list[_Part]]:
        batch: list[_Part] = []
        rows = 0
        for part in self._parts:
            if batch and rows + part.rows > batches.BATCH_ROWS:
                yield batch
                batch, rows = [], 0
            batch.append(part)
            rows += part.rows
        yield batch

    def _read(self, parts: list[_Part], columns: Sequence[str]) -> pl.DataFrame:
        rows = as_frame([part.read(["time", *columns]) for part in parts])
        numbers = np.array([part.file for part in parts], dtype=np.min_scalar_type(len(self.files)))
        files = np.repeat(numbers, [part.rows for part in parts])
        inside = rows["time"].is_between(*self.window, closed="left")
        rows = rows.with_columns(file=files)
        return rows if inside.all() else rows.filter(inside)
