import polars as pl
import pytest

import odpipeline
from odpipeline.simulation.planted import RAIN_EFFECT
from odpipeline.simulation.workspace import simulate
from odpipeline_tests.support import City


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    city = City(tmp_path_factory.mktemp("planted"))
    simulate(city.root, sensors=14, detections=120_000, months=2, planted=True)
    for month in ("2025-05", "2025-06"):
        for step in ("usual_days", "effects"):
            city.compute(step, month)
    city.compute("recurrence")
    return city


def test_what_was_planted_in_detections_is_found(planted):
    truth = pl.read_csv(planted.root / "data/planted.csv", try_parse_dates=True)
    unusual = planted.frame("FROM unusual_days")
    assert set(truth.filter(what="strike")["day"]) <= set(unusual.filter(scope="city")["day"])
    assert truth.filter(what="event").join(unusual, on=["day", "sensor"]).height == 2
    outages = truth.filter(what="outage")
    assert outages.join(unusual, on=["day", "sensor"]).is_empty()
    gaps = planted.frame("FROM service_gaps")
    assert outages.join(gaps, on="sensor").filter(pl.col("day").is_between("first_day", "last_day")).height == 6


def test_effects_have_a_number_or_a_reason_and_are_pooled(planted):
    rows = planted.frame("FROM effects WHERE month = '2025-05'")
    assert rows["candidate"].unique(maintain_order=True).len() == 6
    assert (rows["reason"].is_null() != rows["change_pct"].is_null()).all()
    assert rows.filter(candidate="route_distance")["high_pct"][0] < 0
    per, low, high, months = planted.sql(
        "SELECT per, low_pct, high_pct, months FROM pooled_effects WHERE feature = 'rain_mm'"
    )[0]
    assert low < 100 * ((1 + RAIN_EFFECT) ** per - 1) < high < 0
    assert months == 2


def test_the_api_gives_what_the_pipeline_stored(planted):
    result = odpipeline.usual_days(planted.frame("FROM od_tensor WHERE month = '2025-05'"), "Europe/Madrid")
    for name in ("cluster_families", "recurrence"):
        ours = getattr(result, name)
        stored = planted.frame(f"FROM {name} WHERE month = '2025-05'").select(ours.columns)
        assert stored.select(ours.columns[:3]).equals(ours.select(ours.columns[:3]))


def test_families_keep_their_numbers_between_stored_months(planted):
    kept = planted.one(
        """SELECT sum(may.trips * (may.family = june.family)::INT) / sum(may.trips)
           FROM pair_families may JOIN pair_families june USING (origin, destination)
           WHERE may.month = '2025-05' AND june.month = '2025-06'"""
    )
    assert kept > 0.8
