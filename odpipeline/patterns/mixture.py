"""A mixture of multinomials, fitted by expectation-maximisation (EM).

A row is a pair's trips in each hour of each kind of day. Under a family, a trip's odds of falling in an hour are the
family's rhythm there, times the pair's days of that kind. So pairs with different days in service share one model.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from odpipeline.patterns.counts import HOURS, KINDS, quotient

_RESTARTS = 6
_STEPS_PER_RESTART = 8
_MOST_STEPS = 200
SETTLED = 3e-6
"""The gain in log-likelihood per trip at which EM stops."""
_PRIOR_TRIPS = 10
"""Each family starts with this many trips in the overall rhythm, so that no hour has odds of zero."""


class Rows(NamedTuple):
    trips: np.ndarray | csr_array
    """By pair, then kind of day and hour."""
    days: np.ndarray
    """By pair and kind of day: its days in service, each weighted by how busy the city was."""

    @property
    def totals(self) -> np.ndarray:
        return self.trips.sum(axis=1)


class Mixture(NamedTuple):
    """Leading axes, if any, hold several mixtures that are fitted side by side."""

    rhythms: np.ndarray
    """By family, then kind of day and hour. Each family's sum to 1."""
    shares: np.ndarray
    """Each family's share of the pairs."""


def memberships(mixture: Mixture, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """By family and pair, the probability of that family. By pair, the log-likelihood, up to a constant."""
    return _expect(mixture, rows, rows.totals)[:2]


def fit(rows: Rows, families: int, rng: np.random.Generator) -> Mixture:
    """Takes several seeded starts a few steps, and the best of them to the end. `rows.trips` is dense."""
    trips, totals = rows.trips, rows.totals
    overall = _overall(rows)
    # Seeds are drawn as in k-means++, among shrunken profiles, so that a rare rhythm can get a family.
    profiles = quotient(trips, rows.days.repeat(HOURS, axis=1))
    profiles = quotient(profiles, profiles.sum(axis=1, keepdims=True)) * totals[:, None] + 30 * overall
    profiles /= profiles.sum(axis=1, keepdims=True)
    roots = np.sqrt(profiles)
    seeds = np.empty((_RESTARTS, families), np.intp)
    for chosen in seeds:
        distance = np.ones(len(totals))
        for family in range(families):
            odds = np.cumsum(totals * distance**2 + 1e-12)
            chosen[family] = np.searchsorted(odds, rng.random() * odds[-1])
            distance = np.minimum(distance, 1 - roots @ roots[chosen[family]])
    starts = Mixture(profiles[seeds], np.full(seeds.shape, 1 / families, profiles.dtype))
    tried, likelihood = _climb(starts, rows, _STEPS_PER_RESTART)
    return refit(Mixture(*(part[likelihood.argmax()] for part in tried)), rows)


def refit(start: Mixture, rows: Rows) -> Mixture:
    return _climb(start, rows, _MOST_STEPS)[0]


def _overall(rows: Rows) -> np.ndarray:
    """The one rhythm of all pairs, with a little in every hour."""
    weighted_days = quotient(rows.totals, rows.days.sum(axis=1)) @ rows.days
    rhythm = quotient(rows.trips.sum(axis=0), weighted_days.repeat(HOURS))
    rhythm = quotient(rhythm, rhythm.sum()) + 1e-3 / len(rhythm)
    return rhythm / rhythm.sum()


def _climb(mixture: Mixture, rows: Rows, steps: int) -> tuple[Mixture, np.ndarray]:
    totals, overall = rows.totals, _overall(rows)
    before = likelihood = np.array(-np.inf)
    for _ in range(steps):
        member, by_pair, reach = _expect(mixture, rows, totals)
        before, likelihood = likelihood, by_pair.sum(axis=-1, dtype=np.float64)
        if (np.abs(likelihood - before) <= SETTLED * totals.sum()).all():
            break
        seen = _product(member, rows.trips) + _PRIOR_TRIPS * overall
        offered = _product(member * totals / reach, rows.days) + _PRIOR_TRIPS
        rhythms = seen / offered.repeat(HOURS, axis=-1)
        shares = member.sum(axis=-1) + 1
        mixture = Mixture(*(part / part.sum(axis=-1, keepdims=True) for part in (rhythms, shares)))
    return mixture, likelihood


def _expect(mixture: Mixture, rows: Rows, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    by_kind = mixture.rhythms.reshape(*mixture.shares.shape, KINDS, HOURS).sum(axis=-1)
    reach = np.maximum(_product(by_kind, rows.days.T), 1e-12)
    odds = _product(np.log(mixture.rhythms), rows.trips.T)
    odds -= totals * np.log(reach)
    odds += np.log(mixture.shares)[..., None]
    top = odds.max(axis=-2, keepdims=True)
    odds -= top
    # Smaller exponents change nothing, and are slow to compute with.
    np.exp(np.maximum(odds, -40, out=odds), out=odds)
    total = odds.sum(axis=-2, keepdims=True)
    odds /= total
    return odds, (top + np.log(total))[..., 0, :], reach


def _product(left: np.ndarray, right: np.ndarray | csr_array) -> np.ndarray:
    """One matrix product for all the mixtures."""
    return np.ascontiguousarray(left.reshape(-1, left.shape[-1]) @ right).reshape(*left.shape[:-1], -1)
