"""The schedule, the two sensors, and the closing of dead runs."""

import json
import uuid
from datetime import datetime
from zoneinfo import ZoneInfo

import dagster as dg
import pytest

import odpipeline
from odpipeline.defs.instance import close_dead_runs, open_instance
from odpipeline.defs.runner import process_tags
from odpipeline.simulation.workspace import simulate
from odpipeline.steps.graph import open_workspace
from odpipeline_tests.defs.driving import Deployment
from odpipeline_tests.support import City

LATE = "device,sensor,time\nd,1,2025-05-20 10:00\n"


def test_the_schedule_asks_for_last_month_after_its_grace_period(city):
    definitions = odpipeline.defs.load(city.configure(timezone="Pacific/Auckland").root)
    schedule = definitions.resolve_schedule_def("monthly")
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("0 4 3 * *", "Pacific/Auckland")
    tick = datetime(2026, 1, 3, 4, tzinfo=ZoneInfo("Pacific/Auckland"))
    context = dg.build_schedule_context(scheduled_execution_time=tick, repository_def=definitions.get_repository_def())
    assert [request.partition_key for request in schedule.evaluate_tick(context).run_requests] == ["2025-12"]


def test_the_sensor_waits_for_files_to_settle_then_asks_for_what_is_stale(tiny):
    deployment = Deployment(tiny)
    (request,) = deployment.tick("raw_files").run_requests
    assert dg.AssetKey("sensors") in request.asset_selection, "Dagster's history is new, and lacks what is stored"
    deployment.mark_green()
    assert deployment.tick("raw_files").skip_message == "No month needs a run."
    tiny.write("data/raw/late.csv", LATE)
    assert "to settle, such as data/raw/late.csv" in deployment.tick("raw_files").skip_message
    tiny.add_settings("[schedule]\nsettle_seconds = 0")
    assert [request.job_name for request in deployment.tick("raw_files").run_requests] == ["index_raw_files"]
    assert deployment.index().success
    (request,) = deployment.tick("raw_files").run_requests
    assert request.partition_key == "2025-05"
    assert request.run_key == deployment.tick("raw_files").run_requests[0].run_key
    selected = {key.path[0] for key in request.asset_selection}
    assert {"detections", "published"} <= selected and "sensors" not in selected


def test_a_report_is_restored_each_time_that_it_is_deleted(tiny):
    deployment, report, keys = Deployment(tiny), tiny.root / "data/reports/2025-05.html", set()
    deployment.mark_green()
    for _ in range(2):
        report.unlink()
        (request,) = deployment.tick("raw_files").run_requests
        assert deployment.launch(request).success and report.exists()
        keys.add(request.run_key)
    assert len(keys) == 2


def test_a_month_that_failed_is_named_and_not_asked_for_again(tiny, monkeypatch):
    deployment = Deployment(tiny)
    deployment.mark_green()
    tiny.add_settings("[transitions]\nmax_minutes = 10")
    monkeypatch.setattr("odpipeline.engine.context.StepContext.write", lambda *_: 1 / 0)
    (request,) = deployment.tick("raw_files").run_requests
    assert not deployment.launch(request).success
    assert deployment.tick("raw_files").skip_message.startswith("2025-05 is failed after run")


def test_a_bad_file_is_named_with_its_month_and_its_repair_turns_the_month_green(tiny):
    path = tiny.root / "data/raw/2025-05-15.csv"
    sound = path.read_bytes()
    path.write_text("no,such,columns\n1,2,3\n")
    with open_instance(open_workspace(tiny.root)) as instance:
        deployment = Deployment(tiny, instance)
        assert not deployment.index().success
        said = deployment.tick("raw_files").skip_message
        assert said.startswith("2025-05 is blocked") and "2025-05-15.csv: there is no column" in said
        assert not deployment.materialise().success
        assert deployment.colour("detections") == deployment.colour("published") == "FAILED"
        path.write_bytes(sound)
        assert tiny.cli("run").code == 0
        assert {deployment.colour(name) for name in ("detections", "report", "published")} == {"MATERIALIZED"}
        ran = {step.step_key for step in instance.get_run_step_stats(instance.get_run_ids(limit=1)[0])}
        assert "published" in ran and "published_up_to_date" not in ran, "that check would look at every month"


@pytest.mark.parametrize(
    ("change", "asset", "reason"),
    [
        (lambda city: city.write("data/raw/late.csv", LATE), "detections", "late.csv is new"),
        (lambda city: city.add_settings("[privacy]\nmin_devices = 20"), "exports", "16 -> 20"),
        (lambda city: next(city.root.glob("data/warehouse/2025-05/od_tensor/*/*")).unlink(), "od_tensor", "damaged"),
        (lambda city: (city.root / "data/reports/2025-05.html").unlink(), "report", "2025-05.html is missing"),
    ],
)
def test_the_ui_and_the_status_command_give_the_same_reason_and_change_nothing(tiny, change, asset, reason):
    def files():
        return {path: path.stat().st_mtime_ns for path in tiny.root.rglob("*")}

    change(tiny)
    before = files()
    events = Deployment(tiny).tick("month_status").asset_events
    finished = tiny.cli("status", "--json")
    (row,) = json.loads(finished.output)
    assert (finished.code, row["month"], row["state"]) == (1, "2025-05", "stale") and reason in row["reasons"][0]
    label, check = events[-2:]
    assert (check.check_name, label.partition, check.passed) == ("up_to_date", "2025-05", False)
    assert row["reasons"][0] in check.description and row["reasons"][0] in label.metadata["state"].value
    assert dg.AssetKey(asset) in [event.asset_key for event in events]
    assert files() == before


def test_the_ui_is_told_once_and_told_again_when_the_change_is_undone(tiny):
    deployment = Deployment(tiny)
    late = tiny.write("data/raw/late.csv", LATE)
    labelled = {event.asset_key for event in deployment.tick("month_status").asset_events}
    assert dg.AssetKey("od_tensor") in labelled and dg.AssetKey("sensors") not in labelled
    assert not deployment.tick("month_status").asset_events
    late.unlink()
    events = deployment.tick("month_status").asset_events
    assert events[-1].passed and {event.metadata["state"].value for event in events[:-1]} == {"Up to date."}
    assert {event.asset_key for event in events if isinstance(event, dg.AssetObservation)} == labelled
    assert tiny.cli("status").code == 0


def test_more_new_files_than_a_tick_can_read_do_not_pass_for_up_to_date(tiny, monkeypatch):
    monkeypatch.setattr("odpipeline.defs.status._MOST_FILES_READ", 0)
    deployment = Deployment(tiny)
    assert deployment.tick("month_status").asset_events[-1].passed
    tiny.write("data/raw/late.csv", LATE)
    (check,) = deployment.tick("month_status").asset_events
    assert not check.passed and "unread" in check.description


def test_a_tick_that_runs_out_of_time_goes_on_from_there(city, monkeypatch):
    simulate(city.root, "tiny", months=3, detections=1_000)
    deployment = Deployment(city)
    deployment.index()
    monkeypatch.setattr("odpipeline.defs.survey._SECONDS_PER_TICK", 0)
    asked = [[request.partition_key for request in deployment.tick("raw_files").run_requests] for _ in range(4)]
    assert asked == [["2025-05"], ["2025-06"], ["2025-07"], ["2025-05"]]


def test_only_our_own_runs_whose_process_is_gone_are_closed(city, tmp_path, monkeypatch):
    workspace, other = (open_workspace(one.configure().root) for one in (city, City(tmp_path / "other")))
    instance = dg.DagsterInstance.ephemeral()
    dead, alive, retry, anothers, theirs = (str(uuid.uuid4()) for _ in range(5))

    def unfinished():
        close_dead_runs(instance, workspace)
        return {run.run_id for run in instance.get_runs() if not run.is_finished}

    with workspace.scratch:
        tags = dict.fromkeys([dead, retry], process_tags(workspace, dead))
    with workspace.scratch, other.scratch:
        tags |= {alive: process_tags(workspace, alive), anothers: process_tags(other, anothers), theirs: {}}
        for run_id, tag in tags.items():
            instance.add_run(dg.DagsterRun("month", run_id, status=dg.DagsterRunStatus.STARTED, tags=tag))
        assert unfinished() == {alive, retry, anothers, theirs}
        monkeypatch.setattr("odpipeline.defs.instance._SECONDS_TO_START", -5)
        assert unfinished() == {alive, anothers, theirs}
