"""Collapse equal rows into weighted points."""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.projection import same_row
from odpipeline.clustering.runtime import as_int64, inline, kernel
from odpipeline.clustering.simd import prefetch

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_ROWS_AHEAD = 64
_REPEAT = -1


class Distinct(NamedTuple):
    rows: np.ndarray  # For each point, the first row that equals it.
    weights: np.ndarray
    point_of_row: np.ndarray
    fingerprints: np.ndarray
    """64 bits for each point, which give the points an order that does not depend on that of the rows.

    Two rows with one fingerprint stay separate points, in no fixed order. Among a million distinct rows, the chance
    of such a pair is about 3 in 100 million.
    """

    def rearranged(self, order: np.ndarray) -> Distinct:
        places = np.empty(len(order), np.int32)
        places[order] = np.arange(len(order), dtype=np.int32)
        rows, weights, fingerprints = (one.take(order) for one in (self.rows, self.weights, self.fingerprints))
        return Distinct(rows, weights, places.take(self.point_of_row), fingerprints)


@inline
def _fingerprint(x: np.ndarray, row: int) -> np.uint64:
    state = _MIXER
    for column in range(x.shape[1]):
        # Adding zero turns -0.0 into 0.0.
        state ^= np.float64(x[row, column] + 0.0).view(np.uint64)
        state = (state ^ (state >> np.uint64(32))) * _MIXER
        state = (state ^ (state >> np.uint64(29))) * _MIXER
    return state ^ (state >> np.uint64(32))


@kernel
def _number_points(
    x: np.ndarray,
    table: np.ndarray,
    coming: np.ndarray,
    rows: np.ndarray,
    fingerprints: np.ndarray,
    point_of_row: np.ndarray,
) -> int:
    """Number points as they appear. `table` is an open-addressed hash table of point numbers plus one."""
    points = 0
    for row in range(len(x)):
        if row % _ROWS_AHEAD == 0:
            for soon in range(row, min(row + _ROWS_AHEAD, len(x))):
                point_of_row[soon] = _REPEAT if soon > 0 and same_row(x, soon, soon - 1) else 0
                if point_of_row[soon] != _REPEAT:
                    coming[soon - row] = _fingerprint(x, soon)
                    prefetch(table, as_int64(coming[soon - row]) & (table.size - 1))
        if point_of_row[row] == _REPEAT:
            point_of_row[row] = point_of_row[row - 1]
            continue
        fingerprint = coming[row % _ROWS_AHEAD]
        place = as_int64(fingerprint) & (table.size - 1)
        while table[place] and not (
            fingerprints[table[place] - 1] == fingerprint and same_row(x, row, as_int64(rows[table[place] - 1]))
        ):
            place = (place + 1) & (table.size - 1)
        if not table[place]:
            rows[points], fingerprints[points] = row, fingerprint
            points += 1
            table[place] = points
        point_of_row[row] = table[place] - 1
    return points


def distinct_rows(x: np.ndarray, repeats: np.ndarray | None) -> Distinct:
    """The points in the order in which they first appear."""
    rows, point_of_row = np.empty(len(x), np.int32), np.empty(len(x), np.int32)
    fingerprints = np.empty(len(x), np.uint64)
    table = np.zeros(1 << (len(x) * 5 // 4).bit_length(), np.int32)
    points = _number_points(x, table, np.empty(_ROWS_AHEAD, np.uint64), rows, fingerprints, point_of_row)
    weights = np.bincount(point_of_row, repeats).astype(np.int64, copy=False)
    return Distinct(rows[:points], weights, point_of_row, fingerprints[:points])
