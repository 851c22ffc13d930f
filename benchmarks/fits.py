"""The families' mixture and the effects' regression, against libraries that fit the same models."""

from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from benchmarks.harness import Contender, Session, Table
from odpipeline.clustering.blas import on_one_thread
from odpipeline.patterns import mixture
from odpipeline.patterns.regression import Sample, fit_slopes

_FAMILIES, _PAIRS = 6, 20_000


@cache
def _pairs() -> tuple[mixture.Rows, mixture.Mixture]:
    rng = np.random.default_rng(0)
    rhythms = rng.dirichlet(np.full(48, 20), _FAMILIES)
    trips = rng.poisson(rhythms[rng.integers(_FAMILIES, size=_PAIRS)] * rng.uniform(5, 200, (_PAIRS, 1)))
    start = rng.dirichlet(np.full(48, 200), _FAMILIES), np.full(_FAMILIES, 1 / _FAMILIES)
    rows = mixture.Rows(trips.astype(np.float32), np.ones((_PAIRS, 2), np.float32))
    return rows, mixture.Mixture(*(part.astype(np.float32) for part in start))


def _our_mixture(rows: mixture.Rows, start: mixture.Mixture) -> float:
    return _likelihood(on_one_thread(mixture.refit)(start, rows), rows)


def _naive_bayes(rows: mixture.Rows, start: mixture.Mixture) -> float:
    """EM around scikit-learn's multinomial classifier, to the same tolerance."""
    from scipy.special import softmax
    from sklearn.naive_bayes import MultinomialNB

    repeated, classes = np.tile(rows.trips, (_FAMILIES, 1)), np.arange(_FAMILIES).repeat(_PAIRS)
    member, before = mixture.memberships(start, rows)[0], -np.inf
    while True:
        model = MultinomialNB(alpha=0.2).fit(repeated, classes, member.ravel())
        joint = model.predict_joint_log_proba(rows.trips)
        member, likelihood = softmax(joint, axis=1).T, np.logaddexp.reduce(joint, axis=1).sum() / rows.totals.sum()
        if likelihood - before <= mixture.SETTLED:
            return float(likelihood)
        before = likelihood


def _likelihood(fitted: mixture.Mixture, rows: mixture.Rows) -> float:
    return float(mixture.memberships(fitted, rows)[1].sum(dtype=np.float64) / rows.totals.sum())


@cache
def _regression(sensors: int | None) -> tuple[np.ndarray, Sample]:
    """A month of slots with two variables, or all pairs of these sensors with one."""
    rng = np.random.default_rng(0)
    if sensors is None:
        day, hour = np.divmod(np.arange(31 * 24), 24)
        x, terms, units = rng.normal(size=(len(day), 2)), [hour + 24 * (day % 7 > 4)], [day]
    else:
        terms = units = list(np.nonzero(~np.eye(sensors, dtype=bool)))
        x = rng.normal(size=(len(terms[0]), 1))
    mean = 40 * np.exp(-0.3 * x.sum(axis=1) + sum(rng.normal(0, 0.7, term.max() + 1)[term] for term in terms))
    return x, Sample(rng.poisson(mean * rng.gamma(5, 0.2, len(x))).astype(float), np.ones(len(x)), terms, units)


def _our_slope(x: np.ndarray, sample: Sample) -> float:
    return float(fit_slopes(x, sample).slopes[0])


def _table(x: np.ndarray, sample: Sample) -> tuple[Any, list[str], list[str]]:
    columns = {f"x{number}": values for number, values in enumerate(x.T)}
    levels = {f"level{number}": term for number, term in enumerate(sample.terms)}
    return (
        pl.DataFrame(columns | levels | {"y": sample.trips, "unit": sample.units[0]}).to_pandas(),
        [*columns],
        [*levels],
    )


def _pyfixest(x: np.ndarray, sample: Sample) -> float:
    import pyfixest

    rows, columns, levels = _table(x, sample)
    return float(
        pyfixest.fepois(f"y ~ {'+'.join(columns)} | {'+'.join(levels)}", rows, vcov={"CRV1": "unit"}).coef()["x0"]
    )


def _glum(x: np.ndarray, sample: Sample) -> float:
    from glum import GeneralizedLinearRegressor

    rows, columns, levels = _table(x, sample)
    model = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
    design = rows[columns + levels].astype(dict.fromkeys(levels, "category"))
    return float(model.fit(design, rows["y"], store_covariance_matrix=True, clusters=sample.units[0]).coef_[0])


def _contender(name: str, run: Any, prepare: Any) -> Contender:
    return Contender(name, run, prepare, partial(_once, run, prepare))


def _once(run: Any, prepare: Any) -> None:
    run(*prepare())


def fits(session: Session) -> Table:
    ours, peer = (
        _contender("odpipeline", _our_mixture, _pairs),
        _contender("scikit-learn, in an EM loop", _naive_bayes, _pairs),
    )
    rows = session.compare("Six families of 20,000 pairs", ours, [peer], lambda value, _: f"log-likelihood {value:.4f}")
    for work, sensors in (("An effect of time", None), ("An effect of pairs, 136 sensors", 136), ("400 sensors", 400)):
        runs = {"odpipeline": _our_slope, "pyfixest": _pyfixest, "glum": _glum}
        ours, *peers = (_contender(name, run, partial(_regression, sensors)) for name, run in runs.items())
        rows += session.compare(work, ours, peers, lambda slope, _: f"slope {slope:.5f}")
    return Table("Families and effects", rows, "Our effects include the jackknife, and the peers' a clustered error.")
