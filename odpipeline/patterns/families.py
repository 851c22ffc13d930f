"""Families: groups of pairs with one daily rhythm. This chooses how many there are, and gives each pair its own."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from odpipeline.patterns import mixture
from odpipeline.patterns.activity import Activity
from odpipeline.patterns.agreement import adjusted_rand
from odpipeline.patterns.counts import HOURS, KINDS, quotient
from odpipeline.patterns.mixture import Mixture, Rows

MOST_FAMILIES = 10
_MOST_TRIPS_OF_A_PAIR = 200
_PAIRS_TO_CHOOSE_ON = 2_000
_PAIRS_TO_FIT_ON = 20_000
_LEAST_GAIN = 10
_LEAST_SHARE_OF_GAIN = 0.02
_MAJOR_SHARE_OF_GAIN = 0.15
_RECURS_WELL = 0.85
_PRIOR_PAIRS = 2
_PLACE_STEPS = 12


class Families(NamedTuple):
    rhythms: np.ndarray
    """By family, kind of day and hour: the trips of a pair that has one trip on the average day. Busiest first."""
    of_pair: np.ndarray
    confidence: np.ndarray
    volume: np.ndarray
    """Each pair's trips on an average day in service."""

    @property
    def membership(self) -> csr_array:
        """By family and pair, 1 where the pair belongs."""
        places = self.of_pair.astype(np.int32), np.arange(len(self.of_pair), dtype=np.int32)
        return csr_array((np.ones(len(self.of_pair)), places), shape=(len(self.rhythms), len(self.of_pair)))


class _Trial(NamedTuple):
    """One number of families, fitted to each half of the days."""

    fitted: Mixture
    held_out: float
    """The log-likelihood of each half under the other's families."""
    recurs: float
    """How alike the pairs are grouped before and after the fit moves to the other half."""


def find_families(activity: Activity, seed: int, number: int | None = None, last_time: int | None = None) -> Families:
    """`last_time` is last month's number of families, which is kept unless this month speaks against it."""
    rng, counts = np.random.default_rng(seed), activity.counts
    month = activity.rows(np.ones(counts.days, bool))
    sample = _informative(month.totals / counts.weight, rng)
    fitted_on = _capped(month, sample[:_PAIRS_TO_FIT_ON], counts.weight)
    if not len(sample) or (number is None and (activity.pace > 0).sum() < 4):
        number = 1
    if number is None:
        fitted = mixture.refit(_choose(activity, month, sample[:_PAIRS_TO_CHOOSE_ON], rng, last_time), fitted_on)
    else:
        fitted = mixture.fit(fitted_on, min(number, max(len(sample), 1)), rng)
    member = _with_places(fitted, Rows(month.trips / counts.weight, month.days), counts.origin, counts.destination)
    trips = np.bincount(member.argmax(axis=0), activity.everything.of_pair, len(member))
    order = np.argsort(-trips, kind="stable")[: max(np.count_nonzero(trips), 1)]
    of_pair = member[order].argmax(axis=0)

    days = np.bincount(counts.kind, (activity.pace > 0) | (not activity.pace.any()), KINDS)
    rhythms = fitted.rhythms[order].reshape(-1, KINDS, HOURS) * (days > 0)[:, None]
    rhythms /= (rhythms.sum(axis=2) @ days / days.sum())[:, None, None]
    volume = quotient(month.totals, (month.days * rhythms.sum(axis=2)[of_pair]).sum(axis=1))
    # A pair with trips only on days with gaps still needs a volume.
    volume = np.where(volume > 0, volume, activity.everything.of_pair / counts.days)
    return Families(rhythms, of_pair, member.max(axis=0), volume)


def _informative(trips: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The pairs with trips in a random order, in which those that show a rhythm tend to come first."""
    pairs = np.flatnonzero(trips)
    return pairs[np.argsort(rng.exponential(size=len(pairs)) / np.minimum(trips[pairs], _MOST_TRIPS_OF_A_PAIR) ** 2)]


def _capped(rows: Rows, pairs: np.ndarray, weight: float) -> Rows:
    """Busy pairs are scaled down, so that a few of them do not decide."""
    trips = csr_array(rows.trips)[pairs].toarray() / weight
    trips *= np.minimum(quotient(_MOST_TRIPS_OF_A_PAIR, trips.sum(axis=1, keepdims=True)), 1)
    return Rows(trips.astype(np.float32), rows.days[pairs].astype(np.float32))


def _choose(
    activity: Activity, month: Rows, pairs: np.ndarray, rng: np.random.Generator, last_time: int | None
) -> Mixture:
    """The most families of which the last is either a major one or a distinct one, judged on held-out days.

    Where rhythms shade into each other, every further family predicts a little better. A major one brings much of the
    gain, counted only as far as the families recur. Where they are distinct, the gain ends at their true number.
    """
    whole, *halves = (_capped(rows, pairs, activity.counts.weight) for rows in (month, *_alternate_days(activity)))
    trials = [_try(1, halves, whole, rng)]
    for number in range(2, min(MOST_FAMILIES + 1, len(pairs)) + 1):
        trials.append(_try(number, halves, whole, rng))
        gains = [trial.held_out - trials[0].held_out for trial in trials]
        if gains[-1] - gains[-2] < max(_LEAST_GAIN, _LEAST_SHARE_OF_GAIN * gains[-1]):
            break
    chosen = trials[0]
    for before, trial, after in zip(trials, trials[1:], trials[2:], strict=False):
        gain, total = trial.held_out - before.held_out, trial.held_out - trials[0].held_out
        # Last month's number gets the benefit of the doubt, so that a near thing does not regroup the pairs.
        lean = 1 if last_time is None else 0.6 if len(trial.fitted.shares) <= last_time else 1.4
        is_major = gain * trial.recurs >= _MAJOR_SHARE_OF_GAIN * lean * total
        is_distinct = after.held_out - trial.held_out < gain / 4 and trial.recurs >= _RECURS_WELL
        if is_major or is_distinct:
            chosen = trial
    return chosen.fitted


def _alternate_days(activity: Activity) -> tuple[Rows, Rows]:
    """Two halves of the days, alike in their kinds of day, their weekdays and their spread over the month."""
    days = np.flatnonzero(activity.pace > 0)
    first = np.zeros(activity.counts.days, bool)
    weekday, kind = activity.counts.weekday[days], activity.counts.kind[days]
    first[days[np.lexsort([weekday, kind])][::2]] = True
    return activity.rows(first), activity.rows(~first)


def _try(number: int, halves: list[Rows], whole: Rows, rng: np.random.Generator) -> _Trial:
    fits = [mixture.fit(half, number, rng) for half in halves]
    held_out = sum(mixture.memberships(*two)[1].sum(dtype=np.float64) for two in zip(fits, halves[::-1], strict=True))
    best = int(np.argmax([mixture.memberships(fitted, whole)[1].sum(dtype=np.float64) for fitted in fits]))
    # The better fit is carried to the other days. Two fresh fits would also differ by the luck of their starts.
    members = [mixture.memberships(one, whole)[0] for one in (fits[best], mixture.refit(fits[best], halves[1 - best]))]
    # A pair counts by its trips, so that the many pairs that show no rhythm do not decide.
    votes = np.rint(10 * whole.totals / whole.totals.max()).astype(np.intp)
    recurs = adjusted_rand(*(member.argmax(axis=0).repeat(votes) for member in members))
    return _Trial(fits[best], float(held_out), recurs)


def _with_places(fitted: Mixture, rows: Rows, origin: np.ndarray, destination: np.ndarray) -> np.ndarray:
    """Memberships in which a quiet pair borrows from the other pairs at its two ends.

    A family's prior odds are its share, times a factor for the origin, times one for the destination. Trips from a
    suburb to an office district are a morning peak even if only five were seen.
    """
    shares = fitted.shares[:, None]
    evidence = (mixture.memberships(fitted, rows)[0] / shares).astype(np.float32)
    has_trips, pairs = (rows.totals > 0).astype(np.float32), np.arange(len(origin))
    ends = [(end, csr_array((has_trips, (pairs, end)))) for end in (origin, destination)]
    factors = [np.ones((len(shares), at_end.shape[1]), np.float32) for _, at_end in ends]
    prior = member = np.broadcast_to(shares.astype(np.float32), evidence.shape).copy()
    for step in range(_PLACE_STEPS):
        (end, at_end), factor = ends[step % 2], factors[step % 2]
        member = prior * evidence
        member /= member.sum(axis=0)
        # Each end also has a few imagined pairs in the families' overall shares, which pull its factors towards 1.
        imagined = shares * factor / (shares * factor).sum(axis=0)
        change = ((member @ at_end + _PRIOR_PAIRS * shares) / (prior @ at_end + _PRIOR_PAIRS * imagined)).astype("f4")
        factor *= change
        prior = prior * change[:, end]
        prior /= prior.sum(axis=0)
    return np.minimum(member, 1).astype(np.float64)
