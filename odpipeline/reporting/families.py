"""Groups clusters into families, and matches the families of two months.

A signature is in fixed units, so that it means the same in every month: doubling a trip's duration is one unit.
"""

import math

import numpy as np
import polars as pl

FAMILIES = 12
_SAME_FAMILY_WITHIN = 1.0

# Families are chosen by name, so two of the same name also get their leading origins.
_WITH_ORIGIN = pl.col("name") + ", led by " + pl.col("origins").list.first().struct.field("name")
DISTINCT_NAME = pl.coalesce(pl.when(pl.col("name").is_duplicated()).then(_WITH_ORIGIN), "name").alias("name")


def signatures(cells: pl.DataFrame, labels: np.ndarray, groups: int) -> np.ndarray:
    """Each group's mean duration, distance, volume, time of day, weekend share and position."""
    angle = (pl.col("hour").cast(pl.Float32) + 0.5) * math.tau / 24
    radius_km = pl.col("origin_out_km").mean()
    scaled = cells.select(
        pl.col("duration_s").clip(lower_bound=30).log(2),
        pl.col("distance_m").clip(lower_bound=100).log(2) * 0.7,
        pl.col("trips_00_24").log(2) * 0.7,
        pl.col("weekend") * 1.5,
        pl.col("^.*_out_km$") / radius_km,
        pl.col("^.*_(north|east)_km$") / radius_km * 0.4,
        hour_sin=angle.sin() * 1.5,
        hour_cos=angle.cos() * 1.5,
    ).cast(pl.Float64)
    filled = scaled.fill_nan(None).fill_null(strategy="mean").fill_null(0)
    sums = np.column_stack([np.bincount(labels, column.to_numpy(), groups) for column in filled])
    return (sums / np.bincount(labels, None, groups)[:, None]).round(6)


def families_of(signature: np.ndarray, cells: np.ndarray, trips: np.ndarray) -> np.ndarray:
    """Each cluster's family, numbered from 0 by falling trips.

    The clusters are cut in two, again and again, along the one trait that leaves the least spread. Such families need
    no seed, and short rules fit them.
    """
    members = [np.arange(len(signature))]
    cuts = [_best_cut(signature, cells, members[0])]
    while len(members) < FAMILIES and max(gain for gain, _ in cuts) > 0:
        widest = int(np.argmax([gain for gain, _ in cuts]))
        del members[widest]
        for half in cuts.pop(widest)[1]:
            members.append(half)
            cuts.append(_best_cut(signature, cells, half))
    family = np.empty(len(signature), dtype=np.int64)
    for number, clusters in enumerate(sorted(members, key=lambda clusters: -trips[clusters].sum())):
        family[clusters] = number
    return family


def matched(now: np.ndarray, before: np.ndarray) -> list[tuple[int, int]]:
    """Rows of the two that are the same family: the closest signatures first, each used once."""
    if not (len(now) and len(before)):
        return []
    distances = np.linalg.norm(now[:, None] - before[None], axis=2)
    matches = []
    while distances.min() <= _SAME_FAMILY_WITHIN:
        row, column = np.unravel_index(distances.argmin(), distances.shape)
        matches.append((int(row), int(column)))
        distances[row, :] = distances[:, column] = np.inf
    return matches


def _best_cut(signature: np.ndarray, cells: np.ndarray, members: np.ndarray) -> tuple[float, list[np.ndarray]]:
    best: tuple[float, list[np.ndarray]] = (0.0, [])
    centred = signature - np.average(signature[members], axis=0, weights=cells[members])
    for trait in signature.T if len(members) > 1 else []:
        order = members[np.argsort(trait[members], kind="stable")]
        weight = cells[order].cumsum()[:-1]
        sums = (centred[order] * cells[order, None]).cumsum(axis=0)[:-1]
        gains = (sums**2).sum(axis=1) * (1 / weight + 1 / (cells[order].sum() - weight)) * (np.diff(trait[order]) > 0)
        if gains.max() > best[0]:
            best = (float(gains.max()), np.split(order, [gains.argmax() + 1]))
    return best
