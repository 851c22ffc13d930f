"""Lets the stages of reading a file overlap."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import polars as pl


def one_ahead(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Makes the next batch on another thread, while the caller works on this one."""
    with ThreadPoolExecutor(1) as maker:
        batch = next(batches, None)
        while batch is not None:
            following = maker.submit(next, batches, None)
            yield batch
            batch = following.result()
