"""The assets: their graph, what they show, and trials."""

import shutil
import subprocess
import sys
from graphlib import TopologicalSorter

import dagster as dg
import pytest

import odpipeline
from odpipeline.simulation.workspace import simulate
from odpipeline.steps.graph import open_workspace
from odpipeline_tests.defs.driving import Deployment, cause, metadata
from odpipeline_tests.support import CHECKOUT


def test_the_checkout_is_a_workspace_whose_definitions_load_with_every_real_edge():
    definitions = odpipeline.defs.load(CHECKOUT)
    dg.Definitions.validate_loadable(definitions)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    steps = open_workspace(CHECKOUT).steps
    for name, step in steps.items():
        assert set(step.reads) <= {dep.asset_key.to_user_string() for dep in specs[name].deps}
        assert specs[name].description and specs[name].partitions_def.get_first_partition_key() == "2025-05"
        assert all(column.description for table in step.tables for column in table.columns)
        for column, sources in step.column_sources.items():
            assert column in step.tables[0].schema
            for asset, source in (source.split(".") for source in sources):
                assert any(source in table.schema for table in steps[asset].tables)
    before_publishing = dg.AssetSelection.assets("published").upstream().resolve(definitions.assets)
    assert {key.path[0] for key in before_publishing} == {name for name in specs if not name.startswith("study_")}


def test_the_groups_follow_one_another_so_that_the_graph_reads_from_left_to_right():
    specs = {spec.key: spec for spec in odpipeline.defs.load(CHECKOUT).resolve_all_asset_specs()}
    groups = TopologicalSorter()
    for spec in specs.values():
        groups.add(spec.group_name, *{specs[dep.asset_key].group_name for dep in spec.deps} - {spec.group_name})
    assert next(groups.static_order()) == "movement"


def test_a_plain_import_lists_the_api_and_reaches_load_without_importing_dagster():
    program = "import sys, odpipeline; print(dir(odpipeline), 'dagster' in sys.modules, odpipeline.defs.load.__name__)"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert all(f"'{name}'" in printed for name in ("discover", "characterise", "enrich", "defs"))
    assert printed.endswith(" False load\n")


def test_last_month_ends_the_partitions(city):
    city.configure(first_month="2019-11").edit("odpipeline.toml", "[source]", 'last_month = "2020-01"\n[source]')
    assert odpipeline.defs.months(city.root).get_partition_keys() == ["2019-11", "2019-12", "2020-01"]


def test_metadata_checks_and_data_versions(tiny):
    rejected, entropy = tiny.sql("SELECT candidate, entropy FROM decision_record WHERE outcome ^@ 'rejected'")[-1]
    result = Deployment(tiny).materialise("detections", "hdbscan_mask", f"epoch_{rejected}", "published")
    assert result.success
    epoch = metadata(result, f"epoch_{rejected}")
    assert epoch["outcome"].startswith("rejected") and epoch["reason"].startswith("Rejected at stage")
    assert "2025-05-01.csv" in epoch["from_files"] and epoch["reference"] and epoch["features"]
    bar = tiny.one(f"SELECT nmi FROM decision_record WHERE candidate = '{epoch['reference']}'")
    assert f"| entropy | {entropy:.6f} | above" in epoch["against_thresholds"]
    assert epoch["against_thresholds"].endswith(f"| at least {bar:.6f} |" if bar else "the first NMI sets it |")
    assert any(f"| {name} →" in epoch["largest_clusters"] for (name,) in tiny.sql("SELECT name FROM sensors"))
    assert metadata(result, "hdbscan_mask")["excluded_share_of_trips"] == pytest.approx(
        tiny.one(
            "SELECT sum(trips * (NOT retained)::INT) / sum(trips) FROM od_tensor JOIN hdbscan_mask USING (cell_id)"
        )
    )
    checks = {check.check_name: check for check in result.get_asset_check_evaluations()}
    assert {"detections_schema", "rows_add_up", f"epoch_{rejected}_schema", "same_cells"} <= set(checks)
    assert all(check.partition == "2025-05" for name, check in checks.items() if name != "up_to_date")
    assert f"{tiny.one('SELECT count(*) FROM hdbscan_mask'):,} rows" in checks["hdbscan_mask_schema"].description
    tags = result.asset_materializations_for_node("hdbscan_mask")[0].tags
    stored = "SELECT DISTINCT data_version, run_id FROM lineage WHERE asset = 'hdbscan_mask'"
    assert tiny.sql(stored) == [(tags["dagster/data_version"], result.run_id)]


def test_rows_that_break_their_schema_show_as_a_failed_check(tiny, monkeypatch):
    from odpipeline.engine.context import StepContext

    write = StepContext.write
    monkeypatch.setattr(StepContext, "write", lambda self, table, rows: write(self, table, rows.with_columns(lat=91)))
    deployment = Deployment(tiny)
    assert "lat" in cause(deployment.materialise("sensors"))
    key = dg.AssetCheckKey(dg.AssetKey("sensors"), "sensors_schema")
    evaluation = deployment.instance.get_latest_asset_check_evaluation_record(key).evaluation
    assert not evaluation.passed and "lat" in evaluation.description


def test_a_trial_is_labelled_and_leaves_the_month_and_its_automation_alone(tiny):
    deployment, decisions, k = Deployment(tiny), tiny.sql("FROM decision_record"), tiny.facts("hdbscan_mask")["k"]
    deployment.mark_green()
    result = deployment.materialise(settings={"discovery": {"min_cluster_size": 150}}, keep_fresh=True)
    assert metadata(result, "hdbscan_mask")["k"] < k and "trial" not in metadata(result, "od_tensor")
    for asset in ("hdbscan_mask", "decision_record", "report", "published"):
        assert "discovery.min_cluster_size = [150]" in metadata(result, asset)["trial"]
    assert metadata(result, "report")["open_report"].endswith("/trials/2025-05/reports/2025-05.html")
    assert "min_cluster_size" in deployment.instance.get_run_by_id(result.run_id).tags["odpipeline/trial"]
    checks = {check.check_name: check.description for check in result.get_asset_check_evaluations()}
    assert "trial" in checks["usual_excluded_share"] and "trial" not in checks["trips_add_up"]
    assert tiny.sql("FROM decision_record") == decisions
    assert deployment.tick("raw_files").skip_message == "No month needs a run."
    (tiny.root / "data/reports/2025-05.html").unlink()
    assert len(deployment.tick("raw_files").run_requests) == 1


def test_a_candidate_added_after_loading_asks_for_a_reload(tiny):
    deployment = Deployment(tiny)
    tiny.add_settings('[enrichment]\ncandidates = ["hour", "straight_distance"]')
    assert "reload the definitions" in cause(deployment.materialise("decision_record"))
    assert "reload the definitions" in deployment.tick("raw_files").skip_message


def test_a_month_that_lacks_results_is_not_published(tiny):
    shutil.rmtree(tiny.root / "data/warehouse/2025-05/exports")
    assert "exports must be materialised first" in cause(Deployment(tiny).materialise("published"))


def test_a_backfill_refreshes_a_later_months_checks_which_warn_but_succeed(city):
    def volume(result):
        assert result.success
        return next(check for check in result.get_asset_check_evaluations() if check.check_name == "usual_volume")

    simulate(city.root, "tiny", months=2)
    city.add_settings('[enrichment]\ncandidates = ["hour"]')
    for path in (city.root / "data/raw").glob("2025-06-*.csv"):
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(lines[: len(lines) // 3]))
    city.compute("health", "2025-06")
    deployment = Deployment(city)
    assert volume(deployment.materialise("health", month="2025-06", keep_fresh=True)).passed
    city.compute("health")
    (request,) = (one for one in deployment.tick("raw_files").run_requests if one.partition_key == "2025-06")
    assert dg.AssetKey("health") in request.asset_selection
    check = volume(deployment.launch(request))
    assert (check.passed, check.severity) == (False, dg.AssetCheckSeverity.WARN)
