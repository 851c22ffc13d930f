import math

import polars as pl

from odpipeline.simulation.scoring import score


def moves(*rows, zone="UTC"):
    table = pl.DataFrame(rows, schema=["origin", "destination", "departed_at", "arrived_at"], orient="row")
    return table.with_columns(
        *(pl.from_epoch(end).dt.convert_time_zone(zone) for end in ("departed_at", "arrived_at")), observable=True
    )


def test_a_match_needs_the_same_ends_and_both_times_within_the_tolerance():
    true = moves(("a", "b", 0, 500), ("a", "b", 1000, 1500), ("b", "c", 0, 500), ("c", "d", 0, 500))
    found = moves(("a", "b", 60, 440), ("a", "b", 1000, 1561), ("c", "b", 0, 500), zone="Asia/Tokyo")
    assert score(found, true) == (1 / 3, 1 / 4, 1, 3, 4)
    assert score(found, true, tolerance_s=61).matched == 2


def test_a_journey_is_matched_once():
    assert score(moves(("a", "b", 0, 500), ("a", "b", 1, 500)), moves(("a", "b", 0, 500)))[:2] == (0.5, 1)


def test_the_nearest_match_gives_way_when_that_pairs_more():
    true = moves(("a", "b", 100, 600), ("a", "b", 150, 650))
    assert score(moves(("a", "b", 110, 610), ("a", "b", 50, 550)), true).matched == 2


def test_unobservable_journeys_are_not_owed():
    true = moves(("a", "b", 0, 500), ("b", "c", 600, 900)).with_columns(observable=pl.Series([True, False]))
    assert score(moves(("a", "b", 0, 500)), true).recall == 1


def test_no_transitions_have_no_precision():
    true = moves(("a", "b", 0, 500))
    result = score(true.clear(), true)
    assert math.isnan(result.precision)
    assert result.recall == 0
