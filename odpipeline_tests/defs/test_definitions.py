import uuid
from datetime import datetime
from zoneinfo import ZoneInfo

import dagster as dg
import pytest

from odpipeline.defs.definitions import build_definitions
from odpipeline.defs.instance import close_dead_runs
from odpipeline.defs.runner import process_tag
from odpipeline.engine.workspace import Workspace
from odpipeline.simulation.workspace import simulate
from odpipeline.steps.graph import steps_of
from odpipeline_tests.support import CHECKOUT


def materialise(city, assets, month="2025-05", **config):
    return (
        build_definitions(Workspace(city.root))
        .resolve_job_def("month")
        .execute_in_process(
            run_config={"resources": {"odpipeline": {"config": config}}},
            partition_key=month,
            asset_selection=[dg.AssetKey(name) for name in assets],
            raise_on_error=False,
        )
    )


def metadata(result, asset):
    return {key: value.value for key, value in result.asset_materializations_for_node(asset)[0].metadata.items()}


def test_the_checkout_is_a_workspace_whose_definitions_load_and_are_documented():
    workspace = Workspace(CHECKOUT)
    definitions = build_definitions(workspace)
    dg.Definitions.validate_loadable(definitions)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    assert [dep.asset_key.to_user_string() for dep in specs["epoch_hour"].deps] == ["epoch_duration"]
    steps = steps_of(workspace.settings)
    for name, step in steps.items():
        assert specs[name].description and specs[name].partitions_def.get_first_partition_key() == "2025-05"
        assert all(column.description for table in step.tables for column in table.columns)
        for column, sources in step.column_sources.items():
            assert column in step.tables[0].schema
            for asset, source in (source.split(".") for source in sources):
                assert any(source in table.schema for table in steps[asset].tables)


def test_metadata_checks_and_data_versions(tiny):
    rejected = tiny.one("SELECT min(candidate) FROM decision_record WHERE outcome LIKE 'rejected%'")
    result = materialise(tiny, ["detections", "hdbscan_mask", f"epoch_{rejected}"])
    assert result.success
    epoch = metadata(result, f"epoch_{rejected}")
    assert epoch["outcome"].startswith("rejected") and epoch["reason"].startswith("Rejected at stage")
    assert "2025-05-01.csv" in epoch["from_files"] and epoch["reference"] and epoch["features"]
    assert metadata(result, "hdbscan_mask")["excluded_share_of_trips"] == pytest.approx(
        tiny.one(
            "SELECT sum(trips * (NOT retained)::INT) / sum(trips) FROM od_tensor JOIN hdbscan_mask USING (cell_id)"
        )
    )
    checks = {check.check_name: check for check in result.get_asset_check_evaluations()}
    assert {"detections_schema", "rows_add_up", "epoch_labels_schema", "same_cells"} <= set(checks)
    assert all(check.partition == "2025-05" for check in checks.values())
    tags = result.asset_materializations_for_node("hdbscan_mask")[0].tags
    stored = "SELECT DISTINCT data_version, run_id FROM lineage WHERE asset = 'hdbscan_mask'"
    assert tiny.sql(stored) == [(tags["dagster/data_version"], result.run_id)]


def test_launchpad_overrides_are_honoured_and_recorded(tiny):
    overrides = {"discovery": {"min_cluster_size": 250}}
    k = tiny.facts("hdbscan_mask")["k"]
    result = materialise(tiny, ["od_tensor", "hdbscan_mask"], settings=overrides)
    mask = metadata(result, "hdbscan_mask")
    assert mask["k"] < k and mask["overrides"] == {"discovery.min_cluster_size": [250]}
    assert "overrides" not in metadata(result, "od_tensor")
    assert tiny.sql("FROM decision_record") == []
    (failure,) = materialise(tiny, ["epoch_duration"]).get_step_failure_events()
    assert "epoch_baseline, epoch_coordinates" in failure.step_failure_data.user_failure_data.description


def test_an_unusual_month_warns_but_succeeds(city):
    simulate(city.root, "tiny", months=2, detections=30_000)
    city.compute("transitions")
    for path in (city.root / "data/raw").glob("2025-06-[12]*.csv"):
        path.unlink()
    result = materialise(city, ["sensors", "detections", "transitions"], "2025-06")
    failed = {check.check_name: check.severity for check in result.get_asset_check_evaluations() if not check.passed}
    assert result.success and failed == dict.fromkeys(["no_silent_sensors", "usual_volume"], dg.AssetCheckSeverity.WARN)


def test_the_schedule_asks_for_last_month_after_its_grace_period(city):
    definitions = build_definitions(Workspace(city.configure(timezone="Pacific/Auckland").root))
    schedule = definitions.resolve_schedule_def("monthly")
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("0 4 3 * *", "Pacific/Auckland")
    tick = datetime(2026, 1, 3, 4, tzinfo=ZoneInfo("Pacific/Auckland"))
    context = dg.build_schedule_context(scheduled_execution_time=tick, repository_def=definitions.get_repository_def())
    assert [request.partition_key for request in schedule.evaluate_tick(context).run_requests] == ["2025-12"]


def test_the_sensor_waits_for_files_to_settle_then_asks_for_what_is_stale(tiny):
    definitions = build_definitions(Workspace(tiny.root))

    def tick():
        context = dg.build_sensor_context(instance=dg.DagsterInstance.ephemeral(), definitions=definitions)
        return definitions.resolve_sensor_def("raw_files").evaluate_tick(context).run_requests

    assert tick() == []
    tiny.write("data/raw/late.csv", "device,sensor,time\nd,1,2025-05-20 10:00\n")
    assert tick() == []
    tiny.add_settings("[schedule]\nsettle_seconds = 0")
    assert [request.job_name for request in tick()] == ["index_raw_files"]
    assert definitions.resolve_job_def("index_raw_files").execute_in_process().success
    (request,) = tick()
    assert request.partition_key == "2025-05" and request.run_key == tick()[0].run_key
    assert (
        dg.AssetKey("detections") in request.asset_selection and dg.AssetKey("sensors") not in request.asset_selection
    )


def test_only_runs_whose_process_is_gone_are_closed(city):
    workspace, instance = Workspace(city.configure().root), dg.DagsterInstance.ephemeral()
    dead, alive, retry = (str(uuid.uuid4()) for _ in range(3))
    with workspace.scratch:
        tags = dict.fromkeys([dead, retry], process_tag(workspace, dead))
    with workspace.scratch:
        for run_id, tag in (tags | {alive: process_tag(workspace, alive)}).items():
            instance.add_run(dg.DagsterRun("month", run_id, status=dg.DagsterRunStatus.STARTED, tags=tag))
        close_dead_runs(instance, workspace)
    assert {run.run_id: run.status.name for run in instance.get_runs()} == {
        dead: "FAILURE",
        alive: "STARTED",
        retry: "STARTED",
    }
