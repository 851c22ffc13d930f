"""Collapse equal rows into weighted points, in an order that does not depend on the order of the rows."""

from typing import NamedTuple

import numpy as np

from odpipeline.clustering.projection import same_row
from odpipeline.clustering.runtime import as_int64, inline, kernel
from odpipeline.clustering.sorting import sort_order

_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Distinct(NamedTuple):
    rows: np.ndarray  # For each point, a row that equals it.
    weights: np.ndarray
    point_of_row: np.ndarray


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
    x: np.ndarray, table: np.ndarray, rows: np.ndarray, fingerprints: np.ndarray, point_of_row: np.ndarray
) -> int:
    """Number points as they appear. `table` is an open-addressed hash table of point numbers plus one."""
    points = 0
    for row in range(len(x)):
        if row > 0 and same_row(x, row, row - 1):
            point_of_row[row] = point_of_row[row - 1]
            continue
        fingerprint = _fingerprint(x, row)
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
    """Points are ordered by a 64-bit fingerprint of their values, which is much quicker than sorting rows.

    Two rows with one fingerprint stay separate points, but ties between them follow row order. Among a million
    distinct rows, the chance of such a pair is about 3 in 100 million.
    """
    rows, point_of_row = np.empty(len(x), np.int32), np.empty(len(x), np.int32)
    fingerprints = np.empty(len(x), np.uint64)
    table = np.zeros(1 << (len(x) * 5 // 4).bit_length(), np.int32)
    points = _number_points(x, table, rows, fingerprints, point_of_row)
    order = sort_order(fingerprints[:points])
    rank = np.empty(points, np.int32)
    rank[order] = np.arange(points)
    weights = np.bincount(point_of_row, repeats).astype(np.int64)
    return Distinct(rows.take(order), weights.take(order), rank.take(point_of_row))
