import numpy as np
import polars as pl
import pytest
from scipy import stats

import odpipeline
from benchmarks.findings import burst_scores
from odpipeline.patterns.levels import find_steps
from odpipeline.patterns.noise import fit_noise, two_sided_p
from odpipeline.patterns.tabular import counts_of


def found(town, **settings):
    return odpipeline.usual_days(town.counts(), families=2, **settings)


def days_of(result, scope):
    return result.unusual_days.filter(scope=scope)["day"].unique().sort().to_list()


def test_an_ordinary_month_has_next_to_nothing_unusual(town):
    result = found(town)
    assert result.unusual_days.height <= 3
    assert days_of(result, "city") == []
    assert result.service_gaps.is_empty()
    assert result.lasting_changes.is_empty()
    assert result.daily_trips["expected"].to_numpy() == pytest.approx(town.mean.sum(axis=(0, 2)), rel=0.03)


def test_a_storm_is_the_citys_and_not_each_pairs(town):
    town.mean[:, [7, 8, 21]] *= 0.3
    result = found(town)
    city = result.unusual_days.filter(scope="city")
    assert city["day"].to_list() == [town.day(7), town.day(8), town.day(21)]
    assert city["trips"][0] == town.counts().filter(pl.col("time").dt.day() == 8)["count"].sum()
    assert city["expected"][0] == pytest.approx(town.mean[:, 6].sum(), rel=0.03)
    assert result.unusual_days.height <= 6


def test_a_storm_that_stops_travel_is_unusual_and_a_failed_feed_is_a_gap(town):
    town.mean[:, 7, 7:10] *= [0.4, 0.2, 0.1]
    town.mean[:, 7, 10:] = town.mean[:, 14, 10:] = 0
    town.mean[:, 14, 9] *= 0.05
    result = found(town)
    assert days_of(result, "city") == [town.day(7)]
    assert result.daily_trips.filter(data="partial")["day"].to_list() == [town.day(14)]
    assert result.service_gaps.rows() == [(None, town.day(14), town.day(14), "hours")]


def test_a_day_at_a_third_is_unusual_even_in_a_stormy_month(town):
    weather = np.tile([1.3, 0.75, 1, 0.7, 1.35], 7)[:31]
    weather[15] = 0.35
    town.mean *= weather[:, None]
    assert days_of(found(town), "city") == [town.day(15)]


def test_weather_is_seldom_taken_for_a_lasting_change():
    rng, kind = np.random.default_rng(0), (np.arange(30) % 7 > 4).astype(int)
    usual = np.tile(np.where(kind, 700.0, 1000), (2000, 1))
    mean = (
        usual
        * np.where(rng.random(usual.shape) < 0.3, 0.75, 1)
        * rng.lognormal(-0.006 * np.arange(30), 0.15, (2000, 30))
    )
    assert (find_steps(rng.poisson(mean), usual, kind, 1.06).ratio != 1).mean() < 0.008
    mean[:, 15:] *= 0.6
    assert (find_steps(rng.poisson(mean), usual, kind, 1.06).ratio != 1).mean() > 0.85


def test_a_station_that_carries_on_through_the_citys_bad_day_is_not_unusual(town):
    town.mean[~town.at(2), 7] *= 0.4
    unusual = found(town).unusual_days
    assert unusual.filter(scope="city")["day"].to_list() == [town.day(7)]
    assert unusual.filter((pl.col("sensor") == "2") | (pl.col("origin") == "2")).is_empty()


def test_a_burst_is_named_with_its_hours(town):
    town.mean[0, 14, 21:] += 12
    row = found(town).unusual_days.sort("p_value").row(0, named=True)
    assert (row["scope"], row["origin"], row["destination"], row["day"]) == ("pair", "0", "1", town.day(14))
    assert (row["from_hour"], row["to_hour"]) == (21, 24) or row["from_hour"] == 0
    assert row["expected"] == pytest.approx(town.mean[0, 13].sum(), rel=0.1)


def test_one_huge_day_does_not_make_the_others_look_low(town):
    town.mean[0, 10] *= 60
    unusual = found(town).unusual_days
    assert unusual.filter(scope="pair", origin="0", destination="1")["day"].to_list() == [town.day(10)]
    assert unusual.filter(scope="pair").height <= 3


def test_a_real_drop_is_unusual_and_an_outage_is_not(town):
    town.mean[town.at(2), 6] *= 0.3
    town.mean[town.at(5), 13:16] = 0
    town.mean[town.at(6), 20, 12:] = 0
    result = found(town)
    assert result.unusual_days.filter(scope="sensor").select("sensor", "day").rows() == [("2", town.day(6))]
    assert result.service_gaps.rows() == [
        ("5", town.day(13), town.day(15), "outage"),
        ("6", town.day(20), town.day(20), "hours"),
    ]
    assert not {town.day(day) for day in (13, 14, 15, 20)} & set(days_of(result, "city"))
    assert result.daily_trips["expected"][14] == pytest.approx(town.mean[:, 14].sum(), rel=0.03)


def test_a_day_without_data_is_neither_usual_nor_unusual(town):
    town.mean[:, 9] = 0
    town.mean[:, 15, 12:] = 0
    result = found(town)
    days = result.daily_trips
    assert days.filter(pl.col("data") != "complete").select("day", "data").rows() == [
        (town.day(9), "missing"),
        (town.day(15), "partial"),
    ]
    assert days["trips"][9] is None
    assert days["trips"].sum() == town.counts()["count"].sum()
    assert not {town.day(9), town.day(15)} & set(result.unusual_days["day"])


def test_a_station_that_opens_was_no_zero_before(town):
    town.mean[town.at(7), :20] *= 0.0002  # staff try the gates
    result = found(town)
    assert result.service_gaps.rows() == [("7", town.day(0), town.day(19), "not_started")]
    assert days_of(result, "city") == days_of(result, "sensor") == []
    new, old = (result.pair_families.filter(origin="0", destination=end)["usual_trips"][0] for end in "71")
    assert new == pytest.approx(old, rel=0.15)


def test_what_happens_every_week_is_usual(town):
    town.mean[np.ix_(town.at(3), town.weekday == 5)] *= 3
    town.mean[:, town.weekday == 6, :9] = 0
    result = found(town)
    assert days_of(result, "city") == days_of(result, "sensor") == []
    assert result.service_gaps.is_empty()


def test_a_level_that_lasts_is_a_change_and_not_many_unusual_days(town):
    town.mean[0, 16:] *= 2
    result = found(town)
    change = result.lasting_changes.filter(scope="pair").row(0, named=True)
    assert (change["origin"], change["destination"], change["day"]) == ("0", "1", town.day(16))
    assert change["change_pct"] == pytest.approx(100, abs=20)
    assert result.unusual_days.filter(origin="0", destination="1").is_empty()


@pytest.mark.parametrize(("pace", "unusual"), [(0.5, False), (1, False), (0.1, True)])
def test_a_holiday_is_unusual_only_if_unlike_both_kinds_of_day(town, pace, unusual):
    town.mean[:, 12] *= pace
    result = found(town, country="US")
    assert result.daily_trips.select("kind", "holiday").row(12) == ("rest", "Columbus Day")
    assert days_of(result, "city") == [town.day(12)] * unusual


def test_a_season_is_expected_and_does_not_hide_a_bad_day(town):
    town.mean *= 0.97 ** np.arange(31)[:, None]
    usual = town.mean.sum(axis=(0, 2))
    town.mean[:, 1] *= 0.7
    result = found(town)
    assert result.daily_trips["expected"].to_numpy() == pytest.approx(usual, rel=0.04)
    assert days_of(result, "city") == [town.day(1)]
    assert result.lasting_changes.is_empty()


def test_a_step_of_the_whole_city_is_no_trend(town):
    town.mean[:, 20:] *= 1.4
    result = found(town)
    assert result.lasting_changes.select("scope", "day").rows() == [("city", town.day(20))]
    assert days_of(result, "city") == []


def test_a_place_that_is_busy_only_now_and_then_is_not_out_of_service(town):
    town.mean[town.at(4)] *= np.where(np.arange(31) == 2, 0.04, 0.0005)[:, None]
    assert found(town).service_gaps.is_empty()


def test_the_hour_that_the_clocks_skip_is_no_gap():
    times = pl.datetime_range(pl.datetime(2025, 3, 1), pl.datetime(2025, 3, 31), "1h", time_zone="UTC", eager=True)
    counts = pl.DataFrame({"origin": "a", "destination": "b", "time": times[23:-3], "count": 5_000})
    counts = counts.with_columns(count=pl.when(pl.col("time").dt.hour() < 4).then(50_000).otherwise("count"))
    assert set(odpipeline.usual_days(counts, "Europe/Madrid").daily_trips["data"]) == {"complete"}


def test_weights_change_no_finding(town):
    town.mean[0, 14] *= 3
    counts = town.counts()
    plain, weighted = (odpipeline.usual_days(counts.with_columns(pl.col("count") * by), families=2) for by in (1, 17.3))
    assert weighted.unusual_days.select("day", "origin").equals(plain.unusual_days.select("day", "origin"))
    assert weighted.unusual_days["trips"].to_numpy() == pytest.approx(17.3 * plain.unusual_days["trips"], rel=1e-5)


def test_doubled_days_of_busy_pairs_are_found(town):
    town.mean *= 3
    planted, share_found, share_flagged = burst_scores(counts_of(town.counts()), np.random.default_rng(0))
    assert planted == 56
    assert share_found >= 0.9
    assert share_flagged < 0.01


def test_what_was_planted_is_found(simulated):
    result, planted = odpipeline.usual_days(simulated.counts, "Europe/Madrid", families=6), simulated.planted
    days, ids = result.daily_trips["day"], simulated.sensors["sensor"]
    assert days[planted.strike_day] in days_of(result, "city")
    assert result.unusual_days.filter(day=days[planted.event_day], sensor=ids[planted.event_sensor]).height == 1
    outage = ids[planted.outage_sensor], days[planted.outage_days[0]], days[planted.outage_days[-1]], "outage"
    assert result.service_gaps.rows() == [outage]


def test_the_tails_are_scipys():
    counts, size, mean = np.array([0.0, 3, 40, 90]), 8, 20.0
    law = stats.nbinom(size, size / (size + mean))
    right = 2 * np.where(counts > mean, law.sf(counts - 1), law.cdf(counts))
    assert two_sided_p(counts, np.full(4, mean), np.ones(4), np.full(4, 1 / size)) == pytest.approx(right)


def test_the_noise_is_recovered_despite_outliers():
    rng = np.random.default_rng(0)
    mean = rng.lognormal(4, 1, 20_000)
    counts = 2.0 * rng.poisson(rng.gamma(50, mean / 50) / 2)
    counts[:40] *= 20
    assert fit_noise(counts, mean, 1) == pytest.approx((2, 0.02), rel=0.15)
