import polars as pl

from odpipeline.reporting import comparison
from odpipeline.simulation.workspace import simulate


def family_table(*rows):
    return pl.DataFrame(rows, schema=["family", "name", "trips", "signature", "published"], orient="row")


def test_families_are_matched_by_signature_and_not_by_number():
    before = family_table((1, "a", 101, [0.0], True), (2, "b", 51, [5.0], True), (3, "hidden", 4, [9.0], False))
    now = family_table((1, "b again", 72, [5.3], True), (2, "near b", 45, [5.6], True), (3, "new", 33, [9.0], True))
    changes = comparison.family_changes(now, before, 16)
    assert changes.select("change", "previous_name", "previous_trips", "name", "trips").rows() == [
        ("persists", "b", 60, "b again", 80),
        ("appears", None, None, "near b", 40),
        ("appears", None, None, "new", 40),
        ("vanishes", "a", 100, None, None),
    ]
    assert comparison.family_changes(now[:0], before, 16)["change"].to_list() == ["vanishes"] * 2


def test_changed_outcomes_verdicts_and_candidates_are_listed():
    def record(**judged):
        rows = [(name, *pair) for name, pair in judged.items()]
        return pl.DataFrame(rows, schema=["candidate", "outcome", "verdict"], orient="row")

    stable = ("accepted", "stable")
    before = record(same=stable, outcome=stable, verdict=stable, unweighed=("accepted", None), gone=stable)
    now = record(same=stable, outcome=("skipped", None), verdict=("accepted", "chance"), unweighed=stable, new=stable)
    assert comparison.decision_changes(now, before)["candidate"].to_list() == ["outcome", "verdict", "new", "gone"]


def test_a_gap_blocks_nothing_and_is_filled_when_the_month_arrives(city, page_of):
    simulate(city.root, "tiny", months=2)
    city.add_settings('[enrichment]\ncandidates = ["duration"]')
    city.compute(month="2025-06")
    assert "no results for 2025-05" in page_of(city, "2025-06")[0]

    city.compute("cluster_profiles", month="2025-05")
    assert city.compute(month="2025-06") == ["month_comparison", "report"]
    assert "Change since May 2025" in page_of(city, "2025-06")[0]
    recounted = city.sql(
        """WITH pairs AS (SELECT month, origin, destination, count(*) AS trips FROM transitions
                          GROUP BY ALL HAVING count(DISTINCT device) >= 16)
           SELECT origin, destination, may.trips, june.trips FROM pairs may JOIN pairs june USING (origin, destination)
           WHERE may.month < june.month ORDER BY abs(june.trips - may.trips) DESC, origin, destination"""
    )
    assert city.sql("SELECT origin, destination, previous_trips, trips FROM flow_changes") == recounted
    assert city.one("SELECT count(*) FROM family_changes WHERE change = 'persists'") >= 3

    city.add_settings("[privacy]\nmin_devices = 40")
    city.compute("month_comparison", month="2025-06")
    assert "another privacy threshold" in city.facts("month_comparison", "2025-06")["not_compared"]
    assert city.one("SELECT count(*) FROM flow_changes") == 0
