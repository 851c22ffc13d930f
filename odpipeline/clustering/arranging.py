"""Puts rows in k-d order: every aligned run of 16 rows, of 256 and so on, lies in a small box."""

import numpy as np

from odpipeline.clustering.runtime import as_int64, inline, kernel
from odpipeline.clustering.simd import WIDTH, add, add_product, fill, load, store, subtract
from odpipeline.clustering.workers import Workers

_SPLIT_SAMPLE = 128
_ROWS_FOR_ONE_THREAD = 1 << 14
_ROW_BITS = 32
_ALL_BUT_SIGN = 2**63 - 1


@inline
def _widest_axis(
    rows: np.ndarray, rank: int, entries: np.ndarray, start: int, stop: int, moments: np.ndarray
) -> tuple[int, float]:
    """The axis along which a sample of the range varies most, and its mean there."""
    step = (stop - start + _SPLIT_SAMPLE - 1) // _SPLIT_SAMPLE
    share, origin = 1 / ((stop - start + step - 1) // step), np.uint32(entries[start]) * rank
    widest, axis, middle = -1.0, 0, 0.0
    for block in range(0, rank, WIDTH):
        total = squares = fill(rows.dtype.type(0))
        for i in range(start, stop, step):
            offset = subtract(load(rows, np.uint32(entries[i]) * rank + block), load(rows, origin + block))
            total = add(total, offset)
            squares = add_product(squares, offset, offset)
        store(moments, 0, total)
        store(moments, WIDTH, squares)
        for lane in range(min(WIDTH, rank - block)):
            mean = moments[lane] * share
            spread = moments[WIDTH + lane] - mean * moments[lane]
            if spread > widest:
                widest, axis, middle = spread, block + lane, mean
    return axis, middle + rows[origin + axis]


@inline
def _move_forward(entries: np.ndarray, start: int, stop: int, below: int) -> int:
    """Move the entries below a value to the front of the range, and return where the others begin."""
    others = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        entry = entries[i]
        entries[i] = entries[others]
        entries[others] = entry
        others += np.uint64(entry < below)
    return as_int64(np.int64(others))


@inline
def _select(entries: np.ndarray, start: int, stop: int, split: int) -> None:
    """Quickselect: put the smallest entries of the range before `split`. No two are equal."""
    while start < split < stop:
        size = stop - start
        a, b, c = entries[start + size // 7], entries[start + size // 2], entries[stop - 1]
        if 2 * (split - start) < size:
            below = (min(a, min(b, c)) if 4 * (split - start) < size else min(a, c)) + 1
        else:
            below = max(a, max(b, c)) if 4 * (stop - split) < size else max(a, c)
        middle = _move_forward(entries, start, stop, below)
        start, stop = (start, middle) if split < middle else (middle, stop)


@kernel
def _halve(rows: np.ndarray, rank: int, entries: np.ndarray, start: int, stop: int, moments: np.ndarray) -> int:
    """Split a range between whole runs, as near as can be to the mean of its widest axis."""
    axis, middle = _widest_axis(rows, rank, entries, start, stop, moments)
    for i in range(np.uint64(start), np.uint64(stop)):
        row = np.uint32(entries[i])
        bits = np.float64(rows[np.uint64(row * rank + axis)] - middle).view(np.int64)
        # With all but the sign flipped in negative ones, the bits of floats are in their order.
        entries[i] = (bits ^ (bits >> 63 & _ALL_BUT_SIGN)) >> _ROW_BITS << _ROW_BITS | row
    mean, run = _move_forward(entries, start, stop, as_int64(0)), WIDTH
    while run * WIDTH < stop - start:
        run *= WIDTH
    split = start + min(max((mean - start + run // 2) // run, 1), (stop - start - 1) // run) * run
    _select(entries, start if split < mean else mean, mean if split < mean else stop, split)
    return split


@kernel
def _arrange(
    rows: np.ndarray, rank: int, entries: np.ndarray, start: int, stop: int, moments: np.ndarray, stops: np.ndarray
) -> None:
    waiting, stops[0] = 0, stop
    while waiting >= 0:
        if stops[waiting] - start > WIDTH:
            stops[waiting + 1] = _halve(rows, rank, entries, start, stops[waiting], moments)
            waiting += 1
        else:
            start, waiting = stops[waiting], waiting - 1


def kd_order(rows: np.ndarray, rank: int, workers: Workers | None = None) -> np.ndarray:
    """`rows` are flat, as `project` gives them."""
    # An entry holds a row's number, and above that its position along the axis that is being split.
    entries = np.arange((rows.size - WIDTH) // rank)

    def divided(span: tuple[int, int]) -> list[tuple[int, int]]:
        start, stop = span
        moments = np.empty(2 * WIDTH, rows.dtype)
        if stop - start > _ROWS_FOR_ONE_THREAD:
            split = _halve(rows, rank, entries, start, stop, moments)
            return [(start, split), (split, stop)]
        _arrange(rows, rank, entries, start, stop, moments, np.empty(WIDTH * WIDTH, np.int64))
        return []

    spans = [(0, entries.size)]
    while spans:
        spans = [span for halves in (workers.map if workers else map)(divided, spans) for span in halves]
    return entries.astype(np.int32)
