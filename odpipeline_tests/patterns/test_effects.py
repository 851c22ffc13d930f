import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import odpipeline
from benchmarks.findings import planted_effects
from odpipeline.enrichment.encoding import encode
from odpipeline.patterns import comparisons
from odpipeline.patterns.activity import Activity
from odpipeline.patterns.effects import effect_of, pooled
from odpipeline.patterns.regression import Sample, fit_slopes
from odpipeline.patterns.service import find_service
from odpipeline.patterns.tabular import counts_of


def by_hour(town, **columns):
    return pl.DataFrame({"time": town.times()} | {name: np.ravel(values) for name, values in columns.items()})


def daily(values):
    return np.repeat(values, 24).reshape(-1, 24)


def stock_slopes(x, sample, rows):
    levels = [np.eye(term.max() + 1)[term][rows] for term in sample.terms]
    levels = [level[:, level.any(axis=0)][:, position:] for position, level in enumerate(levels)]
    model = sm.GLM(
        sample.trips[rows], np.hstack([x[rows], *levels]), sm.families.Poisson(), exposure=sample.exposure[rows]
    )
    return model.fit().params[: x.shape[1]]


def test_slopes_and_their_jackknife_are_those_of_statsmodels():
    rng = np.random.default_rng(0)
    day, hour = np.divmod(np.arange(20 * 6), 6)
    x = rng.normal(size=(120, 2)) + rng.normal(size=(20, 2))[day]
    exposure = rng.uniform(0.5, 1, 20)[day]
    trips = rng.poisson(50 * (1 + hour) * exposure * np.exp(x @ [0.1, -0.2] + rng.normal(0, 0.1, 20)[day]))
    sample = Sample(trips, exposure, [hour + 6 * (day % 7 > 4)], [day])
    fitted = fit_slopes(x, sample)
    assert fitted.slopes == pytest.approx(stock_slopes(x, sample, day >= 0), abs=1e-6)
    refits = np.array([stock_slopes(x, sample, day != left_out) for left_out in range(20)]) - fitted.slopes
    assert np.linalg.norm(fitted.shifts - refits) < 0.05 * np.linalg.norm(refits)


def test_slopes_between_pairs_are_those_of_statsmodels():
    rng = np.random.default_rng(0)
    ends = list(np.nonzero(~np.eye(12, dtype=bool)))
    x = rng.normal(size=(132, 1))
    trips = rng.poisson(rng.lognormal(2, 1, 12)[ends[0]] * rng.lognormal(0, 1, 12)[ends[1]] * np.exp(-0.4 * x[:, 0]))
    sample = Sample(trips, np.ones(132), ends, ends)
    assert fit_slopes(x, sample).slopes == pytest.approx(stock_slopes(x, sample, trips >= 0), abs=1e-6)


def test_an_effect_is_in_the_variables_own_units(town):
    rng = np.random.default_rng(1)
    wet, warmth = daily(rng.random(31) < 0.4), daily(rng.normal(60, 10, 31))
    town.mean *= 0.75**wet * 1.19 ** ((warmth - 60) / 10)
    rows = odpipeline.effects(town.counts(), {"weather": by_hour(town, wet=wet, fahrenheit=warmth)})
    assert rows.select("feature", "per").rows() == [("wet", 1), ("fahrenheit", 10)]
    assert rows["change_pct"].to_list() == pytest.approx([-25, 19], abs=1)
    assert ((rows["low_pct"] < rows["change_pct"]) & (rows["change_pct"] < rows["high_pct"])).all()


def test_empty_slots_count_and_gaps_do_not(town):
    wet = np.random.default_rng(1).random((31, 24)) < 0.3
    town.mean *= 0.5**wet / 300
    assert odpipeline.effects(town.counts(), {"wet": by_hour(town, wet=wet)})["change_pct"][0] == pytest.approx(
        -50, abs=12
    )
    town.mean *= 300
    town.mean[:, 3:6] = 0
    town.mean[town.at(1), 10:15] = 0
    broken = daily(np.isin(np.arange(31), [3, 4, 5, 10, 11, 12, 13, 14]))
    rows = odpipeline.effects(town.counts(), {"both": by_hour(town, wet=wet, broken=broken)})
    assert rows["change_pct"].to_list() == pytest.approx([-50, 0], abs=2.5)


def test_a_category_is_set_against_the_busiest(town):
    sky = daily(np.array(["sun", "sun", "rain", "sun", "fog"])[np.arange(31) % 5])
    town.mean *= np.where(sky == "rain", 0.8, 1)
    rows = odpipeline.effects(town.counts(), {"sky": by_hour(town, sky=sky)})
    assert rows.select("feature", "against").rows() == [("sky=fog", "sun"), ("sky=rain", "sun")]
    assert rows["change_pct"].to_list() == pytest.approx([0, -20], abs=2)


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (np.full((31, 24), 3.0), "does not vary this month"),
        (daily(np.arange(31) == 4), "only 1 of the days"),
        (np.tile(np.arange(24), (31, 1)), "does not vary when comparing the same hour"),
        (daily(np.where(np.arange(31) < 5, np.arange(31), np.nan)), "only 5 days"),
    ],
)
def test_a_reason_stands_in_for_a_number(town, values, reason):
    row = odpipeline.effects(town.counts(), {"x": by_hour(town, x=values)}).row(0, named=True)
    assert row["change_pct"] is None
    assert reason in row["reason"]


def test_columns_that_move_together_are_not_both_measured(town):
    celsius = daily(np.random.default_rng(1).normal(15, 5, 31))
    rows = odpipeline.effects(town.counts(), {"x": by_hour(town, c=celsius, f=celsius * 1.8 + 32)})
    assert rows["change_pct"].is_null().to_list() == [False, True]


def test_intervals_cover_planted_effects():
    rows = planted_effects(range(30))
    assert rows["covered"].min() >= 0.85
    assert rows["estimate"].to_numpy() == pytest.approx(rows["truth"].to_numpy(), rel=0.25)


def test_pooling_narrows_the_interval_around_the_truth(town):
    months, usual = {}, town.mean
    for seed in range(9):
        rng = np.random.default_rng(seed)
        wet = daily(rng.random(31) < 0.4)
        town.mean = usual * 0.8**wet * daily(rng.lognormal(0, 0.15, 31)) / 10
        counts = counts_of(town.counts(seed).with_columns(pl.col("time").dt.offset_by(f"{364 * seed}d")))
        activity = Activity(counts, find_service(counts))
        comparison = comparisons.of_slots(activity, np.arange(744), counts.of_city.ravel(), "hour and kind")
        variable = encode("wet", pl.DataFrame({"wet": wet.ravel()}), np.arange(744), "day", "")
        months[f"{2025 + seed}-10"] = effect_of(variable, comparison)
    row = pooled(months).row(0, named=True)
    widths = [(month.effects["high_pct"] - month.effects["low_pct"])[0] for month in months.values()]
    assert row["low_pct"] < -20 < row["high_pct"]
    assert row["high_pct"] - row["low_pct"] == pytest.approx(np.mean(widths) / 3, rel=0.2)
    assert (row["months"], row["units"]) == (9, 9 * 31)
    alone = pooled({"2025-10": months["2025-10"]})
    assert alone.select("change_pct", "low_pct").row(0) == pytest.approx(
        months["2025-10"].effects.select("change_pct", "low_pct").row(0)
    )
