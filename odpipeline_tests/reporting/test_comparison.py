import polars as pl
import pytest

from odpipeline.reporting import comparison
from odpipeline.simulation.workspace import simulate
from odpipeline.warehouse.tables.profiles import PUBLISHED_FAMILIES
from odpipeline_tests.support import needs_real_data, released_workspace


def month(*pairs, days=30, cover=(), has_devices=False):
    """From (destination, trips, family), all from one origin."""
    rows = pl.DataFrame(pairs, schema=["destination", "trips", "family"], orient="row").with_columns(
        origin=pl.lit("hub"), published=(pl.col("trips") >= 16) & ~pl.col("destination").is_in(list(cover))
    )
    families = rows.group_by("family").agg(pl.sum("trips")).with_columns(name=pl.format("family {}", "family"))
    return comparison.Compared(rows, PUBLISHED_FAMILIES.from_rows(families.to_dicts()), days, has_devices)


def test_pairs_that_change_family_are_no_change_in_travel():
    before = month(("a", 100, 1), ("b", 200, 1), ("c", 300, 2), ("closed", 50, 3))
    now = month(("a", 100, 1), ("b", 200, 2), ("c", 400, 2), ("opened", 70, 4))
    changes = comparison.family_changes(now, before, 16)
    assert changes.select("change", "previous_family", "family", "previous_trips", "trips", "change_pct").rows() == [
        ("persists", 1, 1, 100, 100, 0),
        ("persists", 2, 2, 500, 600, pytest.approx(20)),
        ("vanishes", 3, None, 50, None, None),
        ("appears", None, 4, None, 70, None),
    ]


def test_last_months_few_devices_stay_withheld():
    before = month(("a", 90, 1), ("b", 90, 1), cover="ab", has_devices=True)
    changes = comparison.family_changes(month(("a", 100, 1), ("b", 100, 1)), before, 16)
    assert changes.select("change", "previous_trips", "change_pct").rows() == [("persists", None, None)]


def test_months_are_compared_per_day_with_data():
    now, before = month(("a", 100, 1), ("b", 50, 2), days=10), month(("a", 300, 1), ("b", 60, 2))
    assert comparison.family_changes(now, before, 16)["change_pct"].to_list() == [0, 150]
    assert comparison.flow_changes(now, before, 16).select("destination", "change_per_day").rows() == [
        ("b", 3),
        ("a", 0),
    ]


@pytest.mark.parametrize(
    ("hidden", "cover", "is_under"), [(1, "", True), (8, "", True), (15, "", True), (40, "b", False)]
)
def test_a_withheld_side_changes_nothing_in_the_table(hidden, cover, is_under):
    now, before = month(("a", 160, 1), ("b", 114, 1)), month(("a", 100, 1), ("b", hidden, 1), cover=cover)
    changes = comparison.flow_changes(now, before, 16)
    assert changes.select("destination", "previous_trips", "trips", "change", "change_per_day").rows() == [
        ("b", None, 114, None, pytest.approx(99 / 30)),
        ("a", 100, 160, 60, pytest.approx(2)),
    ]
    assert comparison.leader_is_under_threshold(changes, now, before, 16) == is_under


def test_changed_outcomes_verdicts_and_candidates_are_listed():
    def record(**judged):
        rows = [(name, *pair) for name, pair in judged.items()]
        return pl.DataFrame(rows, schema=["candidate", "outcome", "verdict"], orient="row")

    stable = ("accepted", "stable")
    before = record(same=stable, outcome=stable, verdict=stable, unweighed=("accepted", None), gone=stable)
    now = record(same=stable, outcome=("skipped", None), verdict=("accepted", "chance"), unweighed=stable, new=stable)
    assert comparison.decision_changes(now, before)["candidate"].to_list() == ["outcome", "verdict", "new", "gone"]


RECOUNTED = """WITH pairs AS (SELECT month, origin, destination, sum(trips)::INT AS trips FROM od_tensor
                              SEMI JOIN published_flows USING (month, origin, destination) GROUP BY ALL)
               SELECT origin, destination, may.trips, june.trips FROM (FROM pairs WHERE month = '2025-05') may
               FULL JOIN (FROM pairs WHERE month = '2025-06') june USING (origin, destination) ORDER BY ALL"""
FLOW_CHANGES = (
    "SELECT origin, destination, previous_trips, trips FROM flow_changes WHERE month = '2025-06' ORDER BY ALL"
)


def test_a_gap_blocks_nothing_and_is_filled_when_the_month_arrives(city):
    simulate(city.root, "tiny", months=2)
    city.add_settings("[enrichment]\ncandidates = []")
    city.compute("month_comparison", month="2025-06")
    assert "no results for May 2025" in city.facts("month_comparison", "2025-06")["not_compared"]

    city.compute("published_flows", month="2025-05")
    assert "month_comparison" in city.compute("month_comparison", month="2025-06")
    assert city.sql(FLOW_CHANGES) == city.sql(RECOUNTED)
    same_pairs = city.sql(
        """SELECT now, (5 * round(sum(may.trips) / 5))::INT FROM (FROM pair_families WHERE month = '2025-05') may
           JOIN (SELECT origin, destination, arg_max(family, month) AS now FROM pair_families GROUP BY ALL)
           USING (origin, destination) GROUP BY now ORDER BY now"""
    )
    assert city.sql("SELECT previous_family, previous_trips FROM family_changes") == same_pairs

    city.add_settings("[privacy]\nmin_devices = 40")
    city.compute("month_comparison", month="2025-06")
    assert "another privacy threshold" in city.facts("month_comparison", "2025-06")["not_compared"]
    assert city.one("SELECT count(*) FROM flow_changes") == 0


def test_a_purged_month_of_the_first_release_can_be_compared_with(tmp_path):
    city = released_workspace(tmp_path, "detections")
    city.edit("odpipeline.toml", 'engine = "reference"', "")
    city.compute("month_comparison", month="2025-06")
    assert city.sql(FLOW_CHANGES) == city.sql(RECOUNTED)
    assert city.sql("SELECT previous_days, days FROM month_comparison WHERE month = '2025-06'") == [(31, 30)]


@needs_real_data
def test_edinburghs_largest_change_and_busiest_mornings_are_published(city):
    city.use_example("edinburgh").add_settings("[enrichment]\ncandidates = []")
    for key, step in (("2019-09", "published_flows"), ("2019-10", "month_comparison"), ("2019-11", "published_flows")):
        city.compute(step, month=key)
    # West Crosscauseway changed its id on 26 September: 25 trips went to the old one and 8 to the new.
    by_name = city.sql(
        f"""SELECT count(*) FILTER (filename LIKE '%09.csv'), count(*) FILTER (filename LIKE '%10.csv')
            FROM read_csv('{city.root}/input/*.csv', filename = true)
            WHERE start_station_name = 'Pollock Halls' AND end_station_name = 'West Crosscauseway'"""
    )
    assert city.sql("SELECT previous_trips, trips FROM flow_changes LIMIT 1") == by_name == [(33, 114)]
    # September's file ends in the first hour of the 30th, after four trips.
    assert city.one("SELECT previous_trips_per_day FROM month_comparison") == pytest.approx((12_578 - 4) / 29)
    mornings = city.sql(
        """SELECT origin, destination, (5 * round(count(*) / 5))::INT FROM transitions
           WHERE month = '2019-11' AND hour(timezone('Europe/London', departed_at)) BETWEEN 6 AND 11
           GROUP BY 1, 2 HAVING count(*) >= 16 ORDER BY count(*) DESC, 1, 2"""
    )
    shown = city.sql(
        """SELECT origin, destination, trips FROM published_flows
           WHERE month = '2019-11' AND period = '06-12' AND family IS NULL ORDER BY rank"""
    )
    assert (sorted(shown), shown[:10]) == (sorted(mornings), mornings[:10])
    busiest = city.sql(
        f"""SELECT (5 * round(count(*) / 5))::INT FROM '{city.root}/input/2019-11.csv'
            WHERE hour(timezone('Europe/London', started_at)) BETWEEN 6 AND 11
              AND start_station_name != end_station_name
            GROUP BY start_station_name, end_station_name ORDER BY 1 DESC LIMIT 5"""
    )
    assert [(trips,) for *_, trips in shown[:5]] == busiest
