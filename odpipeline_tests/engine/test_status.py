"""A month's status notices whatever a run would act on, and changes nothing."""

import pytest

from odpipeline.simulation.workspace import simulate
from odpipeline.steps import graph

MAY = "2025-05"


def files(city):
    return {path: path.stat().st_mtime_ns for path in city.root.rglob("*")}


def delete(pattern):
    return lambda city: next(city.root.glob(pattern)).unlink()


@pytest.mark.parametrize(
    ("change", "state", "reason"),
    [
        (
            lambda city: city.write("data/raw/new.csv", "device,sensor,time\nd,S01,2025-05-09 10:00\n"),
            "stale",
            "new.csv is new",
        ),
        (lambda city: city.write("data/raw/2025-05-09.csv", "a,b\n1,2\n"), "failed", "2025-05-09.csv"),
        (lambda city: city.add_settings("[characterisation]\nseed = 1"), "stale", "characterisation.seed: 42 -> 1"),
        (delete("data/warehouse/2025-05/od_tensor/*/od_tensor-*"), "stale", "od_tensor: a stored file is missing"),
        (delete("data/reports/2025-05.html"), "stale", "data/reports/2025-05.html is missing"),
        (
            lambda city: city.write("data/exports/2025-05/flows.csv", "mine"),
            "stale",
            "flows.csv is missing or was changed",
        ),
        (delete("data/catalog.duckdb"), "stale", "catalog.duckdb is missing"),
    ],
)
def test_a_change_is_noticed_and_nothing_is_written(tiny, change, state, reason):
    assert tiny.statuses()[MAY][1:3] == ("current", [])
    change(tiny)
    before = files(tiny)
    status = tiny.statuses()[MAY]
    assert status.state == state and reason in " ".join(status.reasons)
    assert files(tiny) == before


def test_months_that_have_not_run_are_missing_up_to_last_month(city):
    simulate(city.root, "tiny", months=3)
    city.edit("odpipeline.toml", "[source]", 'last_month = "2025-06"\n[source]')
    before = files(city)
    assert {key: status.state for key, status in city.statuses().items()} == {MAY: "missing", "2025-06": "missing"}
    assert files(city) == before
    assert "after last_month" in city.cli("run", "--month", "2025-07").output


def test_the_readers_and_the_holidays_are_inputs(tiny, monkeypatch):
    monkeypatch.setattr(graph, "_version", lambda _: "9999")
    reasons = tiny.statuses()[MAY].reasons
    assert any("code holidays" in reason for reason in reasons) and "detections" not in tiny.plan()
    monkeypatch.setattr(graph, "READER_REVISION", 9999)
    assert "code readers" in tiny.plan()["detections"][0]


def test_one_months_error_does_not_hide_another(city):
    city.configure('kind = "trips"')
    city.write("data/raw/a.csv", "origin,destination,start,end\nA,B,2025-05-09 10:00,2025-05-09 23:00\n")
    city.write("data/raw/2025-08.csv", "nothing,we,know\n1,2,3\n")
    finished = city.cli("run")
    assert finished.code == 1 and "Error: 2025-05" in finished.output and "2025-08.csv" in finished.output
