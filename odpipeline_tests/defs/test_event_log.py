"""The event log that a command keeps open, as the UI's own process sees it."""

import queue

import dagster as dg
import psutil

from odpipeline.defs.event_log import OpenEventLog, instance_at


@dg.asset(check_specs=[dg.AssetCheckSpec("sound", asset="counted")])
def counted():
    return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)])


def open_databases(folder):
    return {file.path for file in psutil.Process().open_files() if file.path.startswith(str(folder))}


def test_dagster_reads_what_its_own_log_would_hold(tmp_path):
    def history(home, opened):
        home.mkdir()
        with opened(home) as instance:
            run_id = dg.materialize([counted], instance=instance).run_id
        with dg.DagsterInstance.from_config(str(home)) as plain:
            assert plain.get_latest_materialization_event(counted.key).run_id == run_id
            assert plain.get_run_by_id(run_id).is_success
            return [event.dagster_event_type for event in plain.all_logs(run_id)]

    ours = history(tmp_path / "ours", instance_at)
    assert ours == history(tmp_path / "theirs", lambda home: dg.DagsterInstance.from_config(str(home)))


def test_the_ui_follows_a_run_as_it_goes(tmp_path):
    with instance_at(tmp_path) as ours, dg.DagsterInstance.from_config(str(tmp_path)) as ui:
        assert isinstance(ours.event_log_storage, OpenEventLog)
        run = ours.get_run_by_id(dg.materialize([counted], instance=ours).run_id)
        seen = queue.Queue()
        cursor = ui.get_records_for_run(run.run_id).cursor
        ui.watch_event_logs(run.run_id, cursor, lambda event, _: seen.put(event.message))
        for message in ("first", "second"):
            ours.report_engine_event(message, run)
            assert seen.get(timeout=20) == message


def test_many_runs_keep_no_more_files_open_than_one(tmp_path):
    with instance_at(tmp_path) as instance:
        held = [dg.materialize([counted], instance=instance) and len(open_databases(tmp_path)) for _ in range(3)]
    assert held[0] == held[-1] > 0
    assert not open_databases(tmp_path)


def test_the_folder_that_the_settings_name_is_used(tmp_path):
    (tmp_path / "dagster.yaml").write_text(f"storage:\n  sqlite:\n    base_dir: {tmp_path / 'elsewhere'}\n")
    with instance_at(tmp_path) as instance:
        run_id = dg.materialize([counted], instance=instance).run_id
    with dg.DagsterInstance.from_config(str(tmp_path)) as plain:
        assert plain.all_logs(run_id) and plain.get_run_by_id(run_id)
    assert not (tmp_path / "history").exists()
