"""Finds the sensors at which losses gather, and says what is likely to be wrong with them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from odpipeline.mobility.moves import Moves
from odpipeline.spacetime.geography import distance_m

_MOST_NAMED = 5
_LEAST_MOVES_LOST = 10
_LEAST_SHARE_LOST = 0.2
_MOST_SHARE_LOST_ELSEWHERE = 0.55
_ODDS_RATIO = 8
_MINUTES_COMPARED = 240
_LEAST_MOVES_COMPARED = 60
_STANDARD_ERRORS = 4.5
_LEAST_RATIO = 1.7


class Suspect(NamedTuple):
    code: int
    lost: int
    share: float
    share_elsewhere: float


def where_losses_gather(lost: pl.DataFrame, moves_at: np.ndarray) -> list[Suspect]:
    """`lost` counts moves by their ends, and `moves_at` counts all the moves that start or end at each sensor.

    A faulty sensor raises its neighbours' losses too, so its moves are set aside before the next is looked for.
    """
    origin, destination, moves = (lost[name].to_numpy() for name in ("origin", "destination", "moves"))
    suspects: list[Suspect] = []
    others = moves_at > 0
    while moves.sum() >= _LEAST_MOVES_LOST and len(suspects) < _MOST_NAMED:
        lost_at = np.bincount(origin, moves, len(moves_at)) + np.bincount(destination, moves, len(moves_at))
        shares = lost_at / np.maximum(moves_at, 1)
        worst = int(np.argmax(np.where(lost_at >= _LEAST_MOVES_LOST, shares, 0)))
        others[worst] = False
        moves_elsewhere = moves_at.sum() / 2 - moves_at[worst]
        if moves_elsewhere < 1 or not others.any():
            break
        share, elsewhere = float(shares[worst]), float((moves.sum() - lost_at[worst]) / moves_elsewhere)
        usual = min(elsewhere, float(np.median(shares[others])))
        if usual > _MOST_SHARE_LOST_ELSEWHERE:
            break
        expected = usual * moves_at[worst]
        is_beyond_chance = lost_at[worst] >= max(_LEAST_MOVES_LOST, expected + 5 * np.sqrt(expected * (1 - usual)))
        if not (
            is_beyond_chance and share >= _LEAST_SHARE_LOST and share * (1 - usual) > _ODDS_RATIO * usual * (1 - share)
        ):
            break
        suspects.append(Suspect(worst, int(lost_at[worst]), share, elsewhere))
        moves = moves * ((origin != worst) & (destination != worst))
    return suspects


class Remoteness(NamedTuple):
    nearest_km: float
    is_remote: bool
    """It lies much further from every other sensor than they lie from each other."""
    is_a_degree_off: bool
    """It is remote, and would lie among the others with a whole degree more or less."""


def remoteness(sensors: pl.DataFrame, code: int) -> Remoteness:
    lat, lon = sensors["lat"].to_numpy(), sensors["lon"].to_numpy()
    others = np.delete(lat, code), np.delete(lon, code)
    spread = max(float(np.percentile(distance_m(*others, *np.median(others, axis=1)), 75)), 500)
    nearest = float(distance_m(*others, lat[code], lon[code]).min())
    mended = [(lat[code] + north, lon[code] + east) for north, east in ((1, 0), (-1, 0), (0, 1), (0, -1))]
    is_remote = nearest > 3 * spread
    fits = any(distance_m(*others, *place).min() < spread for place in mended)
    return Remoteness(nearest / 1000, is_remote, is_remote and fits and len(lat) > 2)


def durations_at(moves: Moves, sensors: int) -> np.ndarray:
    """Moves by direction (out, in), sensor and whole minutes. The last bin holds all the longer ones."""
    minutes = np.minimum(moves.seconds * (1 / 60), _MINUTES_COMPARED).astype(np.int32)
    bins = _MINUTES_COMPARED + 1
    counts = [np.bincount(end * bins + minutes, minlength=sensors * bins) for end in (moves.origin, moves.destination)]
    return np.array(counts, dtype=np.int32).reshape(2, sensors, bins)


class Skew(NamedTuple):
    code: int
    minutes_out: int
    minutes_in: int


def skewed_clock(durations: np.ndarray) -> Skew | None:
    """The sensor, if any, that takes far longer to reach than to leave, or the reverse, unlike the others.

    A clock that is ahead lengthens the moves to its sensor and shortens those from it. It also makes the sensor the
    last of more journeys, so that more moves go the slow way.
    """
    so_far = np.cumsum(durations[:, :, :-1], axis=2)
    moves = so_far[:, :, -1]
    codes = np.flatnonzero((moves.min(axis=0) >= 3) & (moves.sum(axis=0) >= _LEAST_MOVES_COMPARED))
    if len(codes) < 4:
        return None
    moves = moves[:, codes]
    out, into = 1 + np.argmax(so_far[:, codes] >= moves[:, :, None] / 2, axis=2)
    imbalance = np.abs(np.log(into / out))
    by_chance = _STANDARD_ERRORS * np.sqrt((1 / moves).sum(axis=0))
    stands_out = imbalance >= np.maximum(by_chance, max(np.log(_LEAST_RATIO), 4 * np.median(imbalance)))
    slow_way, quick_way = np.where(into > out, moves[::-1], moves)
    stands_out &= (np.abs(into - out) >= 3) & (slow_way >= 0.9 * quick_way)
    worst = int(np.argmax(imbalance * stands_out))
    return Skew(int(codes[worst]), int(out[worst]), int(into[worst])) if stands_out[worst] else None
