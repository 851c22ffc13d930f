from datetime import date

import numpy as np
import polars as pl
import pytest

from odpipeline.reporting import clusters, days, totals
from odpipeline.reporting.disclosure import rounded
from odpipeline.reporting.flows import month_flows, selected_flows, with_families
from odpipeline.reporting.suppression import stated, suppression
from odpipeline.spacetime.day_periods import day_periods
from odpipeline.warehouse.tables.patterns import LASTING_CHANGES, UNUSUAL_DAYS
from odpipeline_tests.reporting.small_cities import PERIODS, as_dict, of_counts, of_journeys, published

CROWD = range(100, 140)
SMALL_PAIRS = [(8, 9, 7, 9), (9, 8, 7, 10)]


def test_devices_count_and_trips_do_not():
    month = of_journeys([(0, 1, 1, 7, CROWD), (1, 0, 1, 7, [1] * 99), (2, 0, 1, 7, range(2, 17))])
    assert published(month) == {(0, 1, "all"): 40, (0, 1, "06-12"): 40}


def test_a_device_seen_in_two_periods_counts_once():
    assert published(of_journeys([(0, 1, 1, 7, range(15)), (0, 1, 1, 17, range(15))])) == {}


def test_a_lone_small_pair_takes_the_smallest_other_with_it():
    month = of_counts([(0, 1, 7, 50), (0, 2, 7, 31), (1, 0, 7, 3)])
    assert published(month) == {(0, 1, "all"): 50, (0, 1, "06-12"): 50}


@pytest.mark.parametrize(("second", "is_covered"), [(range(10), True), (range(10, 20), False)])
def test_small_pairs_hide_each_other_only_if_their_devices_differ(second, is_covered):
    month = of_journeys([(0, 1, 1, 7, CROWD), (1, 0, 1, 7, range(10)), (1, 2, 1, 7, second)])
    assert ((0, 1, "all") not in published(month)) == is_covered


def test_a_period_is_rounded_and_needs_no_cover():
    month = of_counts([(0, 1, 7, 51), (0, 1, 13, 28), (0, 1, 23, 2)])
    assert published(month) == {(0, 1, "all"): 81, (0, 1, "06-12"): 50, (0, 1, "12-21"): 30}


def test_weighted_counts_and_round_trips_keep_their_exact_totals():
    month = of_counts([(0, 0, 7, 10.25), (0, 0, 8, 12.5), (0, 1, 7, 15.9), (1, 0, 7, 0.4)])
    assert published(month) == {(0, 0, "all"): 22.75, (0, 0, "06-12"): 25}


@pytest.mark.parametrize(
    ("min_devices", "expected"),
    [(16, [5, 15, 15, 20, 20, 25]), (17, [5, 15, 20, 20, 20, 25]), (1, [1, 16, 17, 18, 22, 23])],
)
def test_rounding(min_devices, expected):
    counts = pl.DataFrame({"trips": [1, 16, 17, 18, 22, 23]})
    assert counts.select(rounded(pl.col("trips"), min_devices))["trips"].to_list() == expected


def test_leaders_are_ranked_on_true_counts():
    flows = month_flows(of_counts([(0, end, 7, 18 + end) for end in range(12)]), PERIODS)
    rows = with_families(flows.published, flows.pairs.with_columns(family=1)).filter(period="06-12", family=1)
    assert rows.sort("rank", nulls_last=True).select("destination", "trips").rows()[:3] == [(11, 30), (10, 30), (9, 25)]
    assert rows["rank"].count() == 10


@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        ((0, 24), {"06-12": 6, "12-21": 9, "21-06": 9}),
        ((7, 10), {"07-10": 3}),
        ((4, 22), {"04-06": 2, "06-12": 6, "12-21": 9, "21-22": 1}),
        ((22, 7), {"06-07": 1, "22-06": 8}),
        ((20, 24), {"20-21": 1, "21-00": 3}),
    ],
)
def test_periods_are_cut_down_to_the_chosen_hours(hours, expected):
    assert {name: len(own) for name, own in day_periods([6, 12, 21], hours).items()} == expected


def test_devices_do_not_add_up_across_months_but_trips_without_devices_do():
    people = [of_journeys([(0, 1, 1, 7, range(first, first + 10))]) for first in (0, 10)]
    assert as_dict(selected_flows(people, PERIODS, 16)) == {}
    trips = [of_counts([(0, 1, 7, 11)])] * 2
    assert as_dict(selected_flows(trips, PERIODS, 16)) == {(0, 1, "all"): 20, (0, 1, "06-12"): 20}


def test_a_purged_month_is_trusted_only_as_far_as_its_busiest_cell():
    commuters = [(1, 0, day, 7, range(10)) for day in range(1, 21)]
    month = of_journeys([(0, 1, 1, 7, CROWD), *commuters], purged=True)
    assert as_dict(selected_flows([month], PERIODS, 16)) == {(0, 1, "all"): 40, (0, 1, "06-12"): 40}


def test_a_places_total_leaves_out_a_lone_withheld_pair():
    month = of_counts(
        [(0, 1, 7, 200), (0, 2, 7, 12), (1, 0, 7, 40), (1, 2, 7, 9), (2, 0, 7, 14), (2, 1, 7, 8), (2, 3, 7, 9)]
    )
    rows = totals.places(month, month_flows(month, PERIODS).pairs)
    assert rows.rows() == [("000", 200, None, 1), ("001", None, 200, 2), ("002", 30, None, 3)]


def test_the_withheld_share_of_the_periods_says_no_more_than_the_published_flows():
    def said(morning, night):
        month = of_counts([(0, 1, 7, morning), (0, 1, 23, night), *SMALL_PAIRS])
        return stated(suppression(month_flows(month, PERIODS), 16), 16)

    assert said(49, 11) == said(52, 8)
    assert said(49, 11)["pairs"] | {"withheld": 2} == {
        "published": 1, "withheld": 2, "published_trips": 60, "withheld_trips": 19, "withheld_share": 19 / 79
    }  # fmt: skip


def test_a_selection_with_nothing_to_publish_does_not_give_its_total():
    levels = suppression(selected_flows([of_counts([(0, 1, 7, 2)])], PERIODS, 16), 16)
    assert [(one["withheld_trips"], one["withheld_share"]) for one in stated(levels, 16, exact=False).values()] == [
        (None, 1)
    ] * 2


def test_an_excluded_share_that_is_withheld_is_not_zero():
    month = of_counts([(0, 1, 7, 80), (0, 2, 7, 3), (1, 0, 7, 60), (1, 2, 7, 20), (2, 0, 7, 50)])
    excluded = np.array([False, True, False, True, False])
    shares = clusters.exclusion_shares(month, excluded, month.cells["trips"].to_numpy(), pl.Series(["A", "B", "C"]))
    assert shares.filter(by="origin").select("label", "of_trips").rows() == [("B", 0.25), ("C", 0), ("A", None)]


def test_a_fall_is_shown_without_its_count_and_one_devices_burst_is_not_shown():
    month = of_journeys([(0, 1, 1, 7, CROWD), (0, 1, 1, 19, [1] * 60), (0, 1, 2, 7, range(3)), (0, 1, 3, 7, range(88))])
    pair = {"scope": "pair", "origin": "000", "destination": "001", "from_hour": 0, "to_hour": 24}
    rows = [
        pair | {"day": date(2025, 5, 1), "trips": 100, "trips_in_hours": 60, "from_hour": 18, "to_hour": 21},
        pair | {"day": date(2025, 5, 2), "trips": 3, "trips_in_hours": 3},
        {"scope": "sensor", "sensor": "001", "day": date(2025, 5, 3), "from_hour": 6, "to_hour": 9}
        | {"trips": 88, "trips_in_hours": 88},
    ]
    found = days.unusual(
        month, UNUSUAL_DAYS.from_rows([row | {"expected": 41, "expected_in_hours": 39} for row in rows])
    )
    assert found.select("scope", "trips", "trips_in_hours", "expected").rows() == [
        ("sensor", 90, 90, 40),
        ("pair", None, None, 40),
    ]


def test_a_lasting_change_does_not_give_away_its_quiet_side():
    month = of_journeys([(0, 1, 2, 7, range(4)), (0, 1, 20, 7, CROWD)])
    row = {"day": date(2025, 5, 11), "scope": "city", "change_pct": 900, "trips_before": 0.4, "trips_after": 4.2}
    found = days.lasting(month, LASTING_CHANGES.from_rows([row]))
    assert found.select("trips_before", "trips_after", "change_pct").rows() == [(None, 4, None)]
