"""Checks on what callers pass in, so that kernels only ever see finite, C-ordered float64 rows."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from odpipeline.clustering.runtime import kernel, read_only
from odpipeline.clustering.workers import Workers
from odpipeline.feedback.errors import PipelineError

ENGINES = ("compiled", "reference")
MOST_ROWS = 2**29  # Rows and tree slots are numbered in 32 bits.
_LARGEST_VALUE = 1e100  # Sums of squares stay finite.


def _as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        # A masked value is a missing one.
        array = np.asarray(
            np.ma.filled(values.astype(float), np.nan) if isinstance(values, np.ma.MaskedArray) else values
        )
        if array.dtype.kind in "biufO":
            return np.require(array, np.float64, ["C", "A"])
    except (TypeError, ValueError, OverflowError) as error:
        raise PipelineError(f"{name} must be a rectangular array of real numbers.") from error
    raise PipelineError(f"{name} must hold real numbers, not {array.dtype}.")


@kernel
def _count_unusable(values: np.ndarray) -> int:
    count = 0
    for i in range(values.size):
        count += not abs(values[i]) <= _LARGEST_VALUE
    return count


def as_rows(x: ArrayLike) -> np.ndarray:
    """`x` as a read-only float64 matrix, copied only if its type or layout differs."""
    rows = read_only(_as_numbers(x, "x"))
    if rows.ndim != 2:
        raise PipelineError(f"x must have two dimensions, rows and columns, but has shape {rows.shape}.")
    if rows.size == 0:
        raise PipelineError(f"x is empty: it has shape {rows.shape}.")
    if len(rows) > MOST_ROWS:
        raise PipelineError(f"x has {len(rows):,} rows; the most that can be clustered is {MOST_ROWS:,}.")
    with Workers() as workers:
        unusable = workers.spread(lambda start, stop: _count_unusable(rows[start:stop].ravel()), len(rows), "Checking")
    if any(unusable):
        row, column = np.argwhere(~(np.abs(rows) <= _LARGEST_VALUE))[0]
        raise PipelineError(
            f"x holds NaN, infinity or a magnitude above {_LARGEST_VALUE:g}, first in row {row}, column {column}."
        )
    return rows


def as_weights(weights: ArrayLike | None, rows: int) -> np.ndarray:
    """One positive float64 weight per row; ones if there are none."""
    if weights is None:
        return np.ones(rows)
    values = _as_numbers(weights, "weights")
    if values.shape != (rows,):
        raise PipelineError(f"weights must have one value for each of the {rows:,} rows, but has shape {values.shape}.")
    if not ((values > 0).all() and values.sum() < 2**53):
        raise PipelineError("weights must be positive, and add up to less than 2**53.")
    return values


def as_repeats(weights: ArrayLike | None, rows: int) -> np.ndarray | None:
    """Weights that count how often each row occurs."""
    if weights is None:
        return None
    values = as_weights(weights, rows)
    if (values != np.floor(values)).any():
        raise PipelineError("weights count repeated rows, so they must be whole numbers.")
    return values


def whole_number(value: object, name: str, least: int, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise PipelineError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def distance(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise PipelineError(f"{name} must be a finite number, zero or more, not {value!r}.")
    return float(value)


def is_reference(engine: str) -> bool:
    if engine not in ENGINES:
        raise PipelineError(f"engine must be 'compiled' or 'reference', not {engine!r}.")
    return engine == "reference"
