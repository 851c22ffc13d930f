"""A Poisson regression of trips on a variable, with a jackknife over days or sensors.

Hours of one day are not independent, so textbook intervals are far too narrow. The jackknife leaves out one whole day
or sensor at a time.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.special import stdtrit

from odpipeline.clustering.blas import on_one_thread
from odpipeline.patterns.counts import quotient

_MOST_SWEEPS = 200
_ROUGH_STEPS = 6


class Sample(NamedTuple):
    """Each array has a value per row: a slot of the city, or a pair."""

    trips: np.ndarray
    exposure: np.ndarray
    """How much of the row was in service."""
    terms: list[np.ndarray]
    """Each gives every row a level, such as its hour. A level has its own baseline, so rows compare within it."""
    units: list[np.ndarray]
    """The row's day; or its origin and its destination."""

    def where(self, rows: np.ndarray) -> Sample:
        terms = [np.unique(term[rows], return_inverse=True)[1] for term in self.terms]
        return Sample(self.trips[rows], self.exposure[rows], terms, [unit[rows] for unit in self.units])


class Slopes(NamedTuple):
    """Of the log of the trips, per unit of each column."""

    slopes: np.ndarray
    units: np.ndarray
    shifts: np.ndarray
    """By unit and column: how far the slope moves without that unit."""
    information: np.ndarray


def within_levels(x: np.ndarray, terms: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """What is left of the columns once each level has lost its weighted mean."""
    levels = [_one_hot(term) for term in terms]
    for _ in range(_MOST_SWEEPS if len(terms) > 1 else 1):
        before = x
        for level in levels:
            x = x - level @ quotient(level.T @ (x * weights[:, None]), (level.T @ weights)[:, None])
        if np.abs(x - before).max(initial=0) < 1e-6:
            break
    return x


def fit_slopes(x: np.ndarray, sample: Sample) -> Slopes:
    """The columns of `x` vary within the levels, and every level has trips."""
    from sklearn.linear_model import PoissonRegressor

    scale = x.std(axis=0)
    x, exposure = (x - x.mean(axis=0)) / scale, sample.exposure
    # The solver starts near the answer: rough slopes and baselines go into the exposure, and it finds what is left.
    rough = np.zeros(x.shape[1])
    for _ in range(_ROUGH_STEPS):
        for term in sample.terms:
            exposure = exposure * (np.bincount(term, sample.trips) / np.bincount(term, exposure))[term]
        centred = x - exposure @ x / exposure.sum()
        step = np.linalg.lstsq(centred.T @ (centred * exposure[:, None]), centred.T @ (sample.trips - exposure))[0]
        step /= max(np.abs(centred @ step).max() / 2, 1)
        rough, exposure = rough + step, exposure * np.exp(centred @ step)
    first, *others = map(_one_hot, sample.terms)
    design = hstack([csr_array(x), first, *(other[:, 1:] for other in others)], format="csr")
    model = PoissonRegressor(alpha=1e-11, fit_intercept=False, solver="newton-cholesky", tol=1e-8)
    on_one_thread(model.fit)(design, sample.trips / exposure, sample_weight=exposure)
    units, shifts, information = _jackknife(x, sample, np.exp(design @ model.coef_) * exposure)
    return Slopes((rough + model.coef_[: x.shape[1]]) / scale, units, shifts / scale, information * scale**2)


def margin(shifts: np.ndarray, information: np.ndarray) -> float:
    """Half of the 95% interval of one slope. Where a few units hold most of the information, t has fewer degrees."""
    units = len(shifts)
    freedom = min(units - 1, 2 * information.sum() ** 2 / (information**2).sum())
    return float(stdtrit(freedom, 0.975) * np.sqrt((units - 1) / units * (shifts**2).sum()))


def _jackknife(x: np.ndarray, sample: Sample, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each refit is one Newton step from the full fit, which the tests compare with exact refits."""
    x, size = within_levels(x, sample.terms, mean), max(unit.max() for unit in sample.units) + 1
    columns = x.shape[1]
    scores, curvature = np.zeros((size, columns)), np.zeros((size, columns, columns))
    for unit in sample.units:
        # The levels that stay behind lose this unit's rows too, which moves their baselines.
        staying = [term for term in sample.terms if not _is_nested(term, unit)]
        lost = sum((_share_of_level(term, unit, mean) for term in staying), np.zeros(len(mean)))
        of_unit = csr_array((1 / np.maximum(1 - lost, 0.2), (unit, np.arange(len(unit)))), shape=(size, len(unit)))
        scores += of_unit @ (x * (sample.trips - mean)[:, None])
        for column in range(columns):
            curvature[:, column] += of_unit @ (x * (mean * x[:, column])[:, None])
    units, hessian = np.unique(np.concatenate(sample.units)), x.T @ (x * mean[:, None])
    shifts = -(np.linalg.pinv(hessian - curvature[units], hermitian=True) @ scores[units, :, None])[..., 0]
    if len(sample.units) == 2:
        # A pair goes with each of its ends, so its own noise is counted twice. Once is taken off.
        link = np.min(sample.units, axis=0) * size + np.max(sample.units, axis=0)
        own = ((_one_hot(link).T @ (x * (sample.trips - mean)[:, None]) @ np.linalg.pinv(hessian)) ** 2).sum(axis=0)
        own /= (1 - 2 / len(units)) ** 2
        shifts *= np.sqrt(np.maximum(1 - quotient(own, (shifts**2).sum(axis=0)), 0.4))
    return units, shifts, np.diagonal(curvature[units], axis1=1, axis2=2)


def _is_nested(term: np.ndarray, unit: np.ndarray) -> bool:
    """Whether each level belongs to one unit, and so leaves with it."""
    unit_of_level = np.zeros(term.max() + 1, unit.dtype)
    unit_of_level[term] = unit
    return bool((unit_of_level[term] == unit).all())


def _share_of_level(term: np.ndarray, unit: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """For each row, its unit's share of its level. With one level for all rows of a kind, it is a day's share."""
    both = term.astype(np.intp) * (unit.max() + 1) + unit
    return np.bincount(both, mean)[both] / np.bincount(term, mean)[term]


def _one_hot(levels: np.ndarray) -> csr_array:
    return csr_array((np.ones(len(levels)), levels.astype(np.int32), np.arange(len(levels) + 1, dtype=np.int32)))
