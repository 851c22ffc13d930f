from datetime import datetime

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.naive_bayes import MultinomialNB

import odpipeline
from benchmarks import findings
from benchmarks.findings import months
from odpipeline.patterns import mixture
from odpipeline.patterns.activity import Activity
from odpipeline.patterns.agreement import adjusted_rand, busiest
from odpipeline.patterns.families import find_families
from odpipeline.patterns.naming import family_names
from odpipeline.patterns.service import find_service
from odpipeline.patterns.tabular import counts_of
from odpipeline.simulation.counts import simulate_counts
from odpipeline_tests.support import needs_real_data

ENDS = ["origin", "destination"]


@pytest.fixture(scope="module")
def result(simulated):
    return odpipeline.usual_days(simulated.counts, "Europe/Madrid")


def test_the_true_families_are_recovered(simulated, result):
    pairs = result.pair_families.join(simulated.pairs, on=ENDS).filter(pl.col("trips") >= 100)
    assert result.cluster_families.height == 6
    assert adjusted_rand_score(pairs["family"], pairs["family_right"]) > 0.95
    assert result.recurrence["verdict"][0] == "recur"


def test_the_tables_add_up(simulated, result):
    trips = simulated.counts.join(result.pair_families, on=ENDS).group_by("family").agg(pl.sum("count")).sort("family")
    assert result.cluster_families.sort("family")["trips"].to_list() == trips["count"].to_list()
    assert result.structure()["trips"].sum() == simulated.counts["count"].sum()
    assert result.profiles().height == 48 * result.pair_families.height


def test_families_keep_their_numbers_in_the_next_month(result):
    june = simulate_counts(24, 150_000, seed=5, month="2025-06").counts
    smallest = result.pair_families.filter(family=6).select(*ENDS, grows=4)
    june = june.join(smallest, on=ENDS, how="left").with_columns(pl.col("count") * pl.col("grows").fill_null(1))
    later = odpipeline.usual_days(june, "Europe/Madrid", previous=result)
    both = later.pair_families.join(result.pair_families, on=ENDS).filter(pl.col("trips_right") >= 100)
    assert later.cluster_families["family"][0] == 6
    assert (both["family"] == both["family_right"]).mean() > 0.95


def test_a_new_rhythm_gets_a_new_number(town):
    before = odpipeline.usual_days(town.counts())
    town.mean[town.destination < town.origin] = np.roll(town.mean[town.destination < town.origin], -7, axis=2)
    after = odpipeline.usual_days(town.counts(), previous=before)
    names = dict(before.cluster_families.select("name", "family").rows())
    assert sorted(names) == ["Evening peak, working days", "Morning peak, working days"]
    assert dict(after.cluster_families.select("name", "family").rows()) == {
        "Evening peak, working days": names["Evening peak, working days"],
        "Night peak, working days": 3,
    }


def test_one_rhythm_is_one_family_and_the_result_says_so(town):
    town.mean[:] = town.mean[0]
    result = odpipeline.usual_days(town.counts())
    assert result.cluster_families.height == 1
    assert result.recurrence["ari"][0] is None


def test_families_of_noise_are_said_not_to_recur(town):
    town.mean[:] = town.mean[0] / 20
    assert odpipeline.usual_days(town.counts(), families=3).recurrence["verdict"][0] == "do not recur"


def test_the_order_of_rows_changes_nothing(town):
    counts = town.counts()
    first, second = map(odpipeline.usual_days, (counts, counts.sample(fraction=1, shuffle=True, seed=1).to_pandas()))
    assert first.pair_families.equals(second.pair_families)


def test_memberships_are_those_of_naive_bayes():
    rng = np.random.default_rng(0)
    trips = rng.poisson(rng.gamma(1, 1, (2, 48))[np.arange(200) % 2] * 0.3).astype(float)
    rows = mixture.Rows(trips, np.ones((200, 2)))
    fitted = mixture.fit(rows, 2, rng)
    member = mixture.memberships(fitted, rows)[0]
    # At a fixed point of EM, a classifier trained on the soft memberships gives them back.
    stock = MultinomialNB(alpha=0.2).fit(np.vstack([trips, trips]), np.repeat([0, 1], 200), member.ravel())
    assert pytest.approx(member, abs=0.03) == stock.predict_proba(trips).T
    assert adjusted_rand_score(member.argmax(axis=0), np.arange(200) % 2) > 0.8


def test_the_rand_index_is_scikit_learns_with_noise_as_single_groups():
    rng = np.random.default_rng(0)
    first = rng.integers(-1, 4, 500)
    second = np.where(rng.random(500) < 0.7, first, rng.integers(-1, 4, 500))
    alone = [np.where(labels < 0, -1 - np.arange(500), labels) for labels in (first, second)]
    assert adjusted_rand(first, second) == pytest.approx(adjusted_rand_score(*alone))


def day(**peaks):
    hours = np.full(24, 0.1)
    for hour, height in peaks.items():
        hours[int(hour[1:])] = height
    return hours


@pytest.mark.parametrize(
    ("working", "rest", "name"),
    [
        (day(h8=5), day(), "Morning peak, working days"),
        (day(h8=5, h18=4), day(), "Morning and evening peaks, working days"),
        (day(), day(h23=5), "Night peak, rest days"),
        (day(h12=5), day(h13=5), "Midday peak, every day"),
        (day(), day(), "Spread over the day, every day"),
        (day(h8=5), day(h15=5), "Morning peak on working days, afternoon peak on rest days"),
    ],
)
def test_names_follow_the_numbers(working, rest, name):
    assert family_names(np.array([[working, rest]])) == [name]


def test_namesakes_are_told_apart():
    assert family_names(np.array([[day(h7=5), day()], [day(h9=5), day()]])) == [
        "Morning peak, working days (busiest at 07:00)",
        "Morning peak, working days (busiest at 09:00)",
    ]
    assert len(set(family_names(np.array([[day(h7=5), day()]] * 2)))) == 2


@pytest.mark.parametrize("seed", range(25))
def test_any_scrap_of_a_month_gives_tables_that_add_up(seed):
    rng = np.random.default_rng(seed)
    rows, hours, stations = (int(rng.choice(sizes)) for sizes in ([1, 2, 9, 300], [1, 30, 200, 740], [1, 2, 6]))
    times = np.datetime64(datetime(2025, 5, 3), "us") + rng.integers(hours, size=rows).astype("m8[h]")
    counts = pl.DataFrame({end: rng.integers(stations, size=rows) for end in ENDS} | {"time": times})
    counts = counts.with_columns(count=rng.integers(1, rng.choice([2, 500]), size=rows) * rng.choice([1, 0.37]))
    result = odpipeline.usual_days(counts)
    for table in (result.daily_trips, result.pair_families, result.cluster_families):
        assert table["trips"].sum() == pytest.approx(counts["count"].sum())
    assert np.isfinite(result.structure().select(pl.selectors.float()).to_numpy()).all()
    weather = pl.DataFrame({"time": np.unique(times)}).with_row_index("x")
    effect = odpipeline.effects(counts, {"x": weather, "d": counts.select(ENDS).unique().with_row_index("d")})
    assert (effect["reason"].is_null() == effect["change_pct"].is_finite().fill_null(False)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop("origin"), "no column origin"),
        (lambda rows: rows.with_columns(count=-1), "impossible value"),
        (lambda rows: rows.with_columns(pl.col("time").cast(pl.String)), "Convert it to datetimes"),
        (lambda rows: rows.clear(), "no trips"),
    ],
)
def test_bad_counts_are_refused(town, change, message):
    with pytest.raises(odpipeline.PipelineError, match=message):
        odpipeline.usual_days(change(town.counts()))


def test_profiles_predict_held_out_days_best(simulated):
    profile, own, city = findings.held_out_losses(counts_of(simulated.counts, "Europe/Madrid"))
    assert profile < own < city


@needs_real_data
def test_bengaluru_recurs_and_its_festival_day_is_found():
    name, zone, _, rows = next(findings.real_tables())
    result = odpipeline.usual_days(rows.filter(pl.col("origin") != pl.col("destination")), zone)
    families, clusters = result.recurrence.iter_rows(named=True)
    assert (name, result.cluster_families.height) == ("Bengaluru", 3)
    assert families["ari"] >= 0.8
    assert clusters["ari"] >= 0.7
    assert clusters["in_first_half"] >= 20
    assert result.unusual_days.filter(scope="city")["day"].dt.day().to_list() == [8]
    opened = result.service_gaps.filter(gap="not_started")
    assert (opened.height, set(opened["last_day"].dt.day())) == (15, {10})


@needs_real_data
def test_the_metros_families_do_not_depend_on_the_seed():
    metro = months()["Bengaluru"]
    activity, among = Activity(metro, find_service(metro)), busiest(metro.of_pair)
    first, *others = (find_families(activity, seed) for seed in range(5))
    assert {len(found.rhythms) for found in (first, *others)} == {3}
    assert min(adjusted_rand_score(first.of_pair[among], other.of_pair[among]) for other in others) > 0.95
