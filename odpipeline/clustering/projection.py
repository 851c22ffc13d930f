"""Projects rows to float32 for a quick first screening of neighbours, with an error bound that keeps searches exact.

Rows are centred, scaled and rotated onto their principal axes, and axes without variance are dropped. None of this
lengthens a distance by more than rounding, which `screen_limit` allows for. So the screen never rejects a true
neighbour. Rows that agree to about six digits all pass it together, and need the slower `exact_projection`.
"""

import math
from typing import NamedTuple

import numpy as np

from odpipeline.clustering.joined_rows import Rows
from odpipeline.clustering.runtime import inline, kernel
from odpipeline.clustering.simd import WIDTH, add_product, fill, in_whole_vectors, load, prefetch, store
from odpipeline.clustering.workers import Workers

_SAMPLE = 4096
_CACHE_LINE = 8  # In float64 values.
_NEGLIGIBLE_VARIANCE = 1e-13
_LARGEST_COORDINATE = 1e14  # Its square fits float32, as does that of a gap 1e32 times smaller.
NO_LIMIT = 1e38  # Beyond any screened distance, yet below the infinity that marks an empty lane.


class Projection(NamedTuple):
    centre: np.ndarray
    axes: np.ndarray  # Columns by scaled axes, padded with zeros to whole vectors.
    rank: int
    scale: float
    rounding: np.floating  # Twice the relative error of one operation, in the type of the screening coordinates.
    drift: float  # How far projecting may move a row, as a share of its distance from the centre.
    underflow: float  # A screened distance below this may be lost when it is squared.


def exact_projection(x: np.ndarray) -> Projection:
    """Keeps every column in float64, and scales by a power of two, so that no row moves at all."""
    columns, scale = x.shape[1], 2.0 ** math.floor(math.log2(_scale_of(x)))
    axes = np.eye(columns, in_whole_vectors(columns)) * scale
    return Projection(np.zeros(columns), axes, columns, scale, np.finfo(np.float64).eps, 0.0, 1e-150)


def _scale_of(x: Rows) -> float:
    return float(_LARGEST_COORDINATE / max(x.max(), -x.min(), 1e-100))


def projection_of(x: Rows) -> Projection:
    """A projection for `x`, and for any point within its range. The sample affects speed only."""
    sample = x[np.linspace(0, len(x) - 1, min(len(x), _SAMPLE)).astype(np.intp)]
    # A real row, because the median itself may lie outside the subspace that the rows span.
    centre = sample[np.abs(sample - np.median(sample, axis=0)).sum(axis=1).argmin()].copy()
    scale, rounding = _scale_of(x), np.finfo(np.float32).eps
    offsets = (sample - centre) * scale
    # Each row counts by direction alone, so that an outlier cannot make the other axes look negligible.
    offsets /= np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-100)
    # Not a matrix product: waking BLAS threads for so little work costs far more than the work on a busy machine.
    variances, directions = np.linalg.eigh(np.einsum("ri,rj->ij", offsets, offsets))
    directions = directions[:, variances >= _NEGLIGIBLE_VARIANCE * variances[-1]]
    rank = directions.shape[1]
    axes = np.zeros((x.shape[1], in_whole_vectors(rank)))
    axes[:, :rank] = directions * scale
    return Projection(centre, axes, rank, scale, rounding, 2 * float(rounding), 1e-18)


@inline
def squared_distance(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    """The exact distance: float64, summed in column order."""
    total = 0.0
    for column in range(a.shape[1]):
        step = a[i, column] - b[j, column]
        total += step * step
    return total


@inline
def prefetch_row(x: np.ndarray, row: int) -> None:
    """For a loop that will soon come to a row that is far from the others in memory."""
    for column in range(0, x.shape[1], _CACHE_LINE):
        prefetch(x, row * x.shape[1] + column)
    prefetch(x, (row + 1) * x.shape[1] - 1)


@inline
def same_row(x: np.ndarray, i: int, j: int) -> bool:
    same = True
    for column in range(x.shape[1]):
        same &= x[i, column] == x[j, column]
    return same


@inline
def project_row(
    projection: Projection, x: np.ndarray, row: int, scratch: np.ndarray, out: np.ndarray, at: int
) -> float:
    """Write the row's screening coordinates to `out[at:]`, and return how far rounding may have moved them."""
    padded = projection.axes.shape[1]
    length = 0.0
    for first in range(0, padded, WIDTH):
        total = fill(0.0)
        length = 0.0
        for column in range(x.shape[1]):
            offset = x[row, column] - projection.centre[column]
            length += offset * offset
            total = add_product(total, fill(offset), load(projection.axes, column * padded + first))
        store(scratch, first, total)
    for axis in range(projection.rank):
        out[np.uint64(at + axis)] = scratch[axis]
    return projection.drift * math.sqrt(length) * projection.scale + projection.underflow


@inline
def on_screen(projection: Projection, value: float) -> np.floating:
    """A number in the type of the screening coordinates."""
    return type(projection.rounding)(value)


@inline
def screen_limit(projection: Projection, squared: float, slack: float) -> np.floating:
    """The largest screened squared distance of any point whose exact squared distance is at most `squared`."""
    reach = (math.sqrt(squared) * projection.scale + slack) * (1 + (projection.rank + 8) * projection.rounding)
    return on_screen(projection, min(reach * reach, NO_LIMIT))


@kernel
def _project(
    projection: Projection,
    x: np.ndarray,
    rows: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
    slack: np.ndarray,
) -> None:
    for row in rows:
        slack[row] = project_row(projection, x, row, scratch, out, row * projection.rank)


def project(projection: Projection, x: np.ndarray, workers: Workers | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Flat screening coordinates, with room for a vector load past the last row, and each row's slack."""
    out, slack = np.zeros(len(x) * projection.rank + WIDTH, projection.rounding.dtype), np.empty(len(x))

    def work(start: int, stop: int) -> None:
        _project(projection, x, np.arange(start, stop), np.empty(projection.axes.shape[1]), out, slack)

    if workers:
        workers.spread(work, len(x), "Projecting")
    else:
        work(0, len(x))
    return out, slack


def project_again(projection: Projection, x: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Bring the coordinates that `project` gave up to date, for these rows that have moved."""
    _project(projection, x, rows, np.empty(projection.axes.shape[1]), out, np.empty(len(x)))
