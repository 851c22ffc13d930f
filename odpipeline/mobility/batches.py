"""Sorts and regroups a month's rows a batch at a time, so that memory does not grow with the month."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from odpipeline.clustering.sorting import sort_order
from odpipeline.feedback.machine import usable_cpus
from odpipeline.feedback.progress import Progress

BATCH_ROWS = 1_000_000
# A bucket's number and a row's position in a batch fit in 32 bits together, which sort twice as fast as 64.
BUCKET_BITS = 12
BUCKETS = 2**BUCKET_BITS
_MOST_THREADS = 4


def in_parallel[Item, Made](work: Callable[[Item], Made], items: Iterable[Item]) -> Iterator[Made]:
    """Like `map`, on a few threads that stay only a few items ahead."""
    threads = min(usable_cpus(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, items, buffersize=threads)


def tick_of(microseconds: np.ndarray, ticks: Iterable[int] = (1_000_000, 1000)) -> int:
    """The first of the ticks that divides every value, or else 1."""
    for tick in ticks:
        if all((values // tick * tick == values).all() for values in (microseconds[:100], microseconds)):
            return tick
    return 1


def taken[Rows: (pl.DataFrame, pl.Series)](rows: Rows, order: np.ndarray) -> Rows:
    """`rows[order]`, without the time that polars spends on looking for negative positions."""
    return rows[pl.Series(order.astype(np.uint32))]


@dataclass(frozen=True)
class Bucketed:
    """Rows in the order of their buckets, and the rows in each bucket."""

    rows: pl.DataFrame
    sizes: np.ndarray

    @classmethod
    def of(cls, rows: pl.DataFrame, buckets: np.ndarray) -> Bucketed:
        """`buckets` are below BUCKETS."""
        in_order = (buckets[1:] >= buckets[:-1]).all()
        sizes = np.bincount(buckets, minlength=BUCKETS).astype(np.int32)
        return cls(rows if in_order else taken(rows, sort_order(buckets)), sizes)

    @classmethod
    def by_pair(cls, rows: pl.DataFrame, sensors: int) -> Bucketed:
        return cls.of(rows, rows["pair"].to_numpy() // (sensors**2 // BUCKETS + 1))


def in_whole_buckets(batches: Iterable[Bucketed], scratch: Path, memory_gb: float) -> Iterator[pl.DataFrame]:
    """The same rows in batches of whole buckets, in bucket order. A bucket's rows keep their order.

    Up to a quarter of `memory_gb` holds rows, and the rest wait in `scratch`. Work on the batches takes the remainder.
    """
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        held: list[pl.DataFrame | Path] = []
        sizes = []
        room = memory_gb * 1e9 / 4
        for batch in batches:
            room -= batch.rows.estimated_size()
            held.append(batch.rows if room > 0 else _spilled(batch.rows, Path(folder, str(len(held)))))
            sizes.append(batch.sizes)
        so_far = np.cumsum(sum(sizes, np.zeros(BUCKETS, dtype=np.int64)))
        total, done = int(so_far[-1]), 0
        last_buckets = np.unique(np.searchsorted(so_far, [*range(BATCH_ROWS, total, BATCH_ROWS), total]))
        starts = [np.append(0, np.cumsum(part)[last_buckets]).tolist() for part in sizes]
        progress = Progress("Sorting rows", total)
        for cuts in zip(*map(pairwise, starts), strict=True) if total else ():
            rows = pl.concat([_slice(part, *span) for part, span in zip(held, cuts, strict=True)], rechunk=True)
            yield rows
            progress.reach(done := done + rows.height)


def _spilled(rows: pl.DataFrame, path: Path) -> Path:
    rows.rechunk().write_ipc(path, compression="uncompressed")
    return path


def _slice(part: pl.DataFrame | Path, start: int, end: int) -> pl.DataFrame:
    if isinstance(part, pl.DataFrame):
        return part[start:end]
    # Every batch takes a little of every file. Mapping the file reads no more than that.
    with pa.memory_map(str(part)) as file:
        return pl.DataFrame(pa.ipc.open_file(file).read_all()[start:end])
