"""Other people's assets on ours."""

import runpy
import shutil
from functools import partial

import dagster as dg
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import odpipeline
from odpipeline_tests.defs.driving import cause
from odpipeline_tests.support import CHECKOUT, City
from odpipeline_tests.test_manual import blocks


def run(city, own, *ours, **options):
    definitions = dg.Definitions.merge(odpipeline.defs.load(city.root), dg.Definitions([own]))
    return definitions.resolve_implicit_global_asset_job_def().execute_in_process(
        asset_selection=[own.key, *map(dg.AssetKey, ours)], raise_on_error=False, **options
    )


def test_an_asset_gets_the_rows_just_made_while_the_catalogue_has_the_earlier_ones(tiny):
    @dg.asset(partitions_def=odpipeline.defs.months(tiny.root))
    def mine(od_tensor: pl.DataFrame, decision_record: pl.LazyFrame):
        return od_tensor.height, decision_record.collect().height

    cells = tiny.one("SELECT count(*) FROM od_tensor")
    tiny.add_settings("[transitions]\nmax_minutes = 10")
    seen = run(tiny, mine, "transitions", "od_tensor", partition_key="2025-05").output_for_node("mine")
    assert seen == (tiny.facts("od_tensor")["cells"], 6)
    assert seen[0] < cells == tiny.one("SELECT count(*) FROM od_tensor")


def test_every_table_loads_as_the_catalogue_shows_it(tiny):
    from odpipeline.steps.graph import open_workspace

    steps = open_workspace(tiny.root).steps.values()
    names = {table.name for step in steps if not step.on_demand for table in step.tables}

    @dg.asset(ins={name: dg.AssetIn("published", metadata={"table": name}) for name in names})
    def every_month(**tables):
        return tables

    for name, rows in run(tiny, every_month).output_for_node("every_month").items():
        assert_frame_equal(rows, tiny.frame(f"FROM {name}"), check_dtypes=False)


@pytest.mark.parametrize(
    ("asset", "table", "month", "words"),
    [
        ("transitions", "droped", "2025-05", '"table": "dropped"'),
        ("report", None, "2025-05", "not a table"),
        ("od_tensor", None, "2025-06", "od_tensor is not stored for 2025-06"),
    ],
)
def test_rows_that_are_not_there_are_an_error_and_not_an_empty_frame(tiny, asset, table, month, words):
    @dg.asset(
        partitions_def=odpipeline.defs.months(tiny.root), ins={"rows": dg.AssetIn(asset, metadata={"table": table})}
    )
    def mine(rows): ...

    assert words in cause(run(tiny, mine, partition_key=month))


def test_the_manuals_example_feeds_reads_follows_and_alerts(tiny, monkeypatch, capfd):
    (code,) = (code for language, code in blocks(CHECKOUT / "docs/dagster.md") if language == "python")
    monkeypatch.chdir(tiny.root)
    example, instance = runpy.run_path(str(tiny.write("example.py", code))), dg.DagsterInstance.ephemeral()
    run_assets = partial(
        example["defs"].resolve_implicit_global_asset_job_def().execute_in_process,
        asset_selection=list(map(dg.AssetKey, ["upload", "mine", "published", "detections", "feed"])),
        instance=instance,
        raise_on_error=False,
    )
    result = run_assets(partition_key="2025-05")
    order = [event.step_key for event in result.get_step_success_events()]
    assert order.index("feed") < order.index("detections") < order.index("published") < order.index("upload")
    assert result.output_for_node("mine") == (
        tiny.one("SELECT sum(trips) FROM od_tensor"),
        tiny.one("SELECT max(trips) FROM daily_trips"),
    )

    failed = run_assets(partition_key="2025-06")
    capfd.readouterr()
    alert_of(example, failed, instance)
    assert "is not stored for 2025-06" in capfd.readouterr().err


def alert_of(example, failed, instance):
    context = dg.build_run_status_sensor_context(
        "alert", failed.get_run_failure_event(), instance, failed.dagster_run, partition_key="2025-06"
    )
    example["alert"](context.for_run_failure())


def test_the_example_project(tmp_path):
    project = shutil.copytree(CHECKOUT / "examples/dagster_project", tmp_path / "project")
    example = runpy.run_path(str(project / "definitions.py"))
    definitions, instance = example["defs"], dg.DagsterInstance.ephemeral()
    dg.Definitions.validate_loadable(definitions)
    job = definitions.resolve_job_def("both_cities")
    assert job.executor_def.name == "multi_or_in_process_executor"
    assert definitions.resolve_job_def("north_month").executor_def.name == "in_process"

    result = job.execute_in_process(partition_key="2025-05", instance=instance)
    trips = result.output_for_node("trips_by_city")
    assert trips["north"] == City(project / "north").one("SELECT sum(trips) FROM od_tensor")
    assert trips["south"] == City(project / "south").facts("od_tensor")["trips"] != trips["north"]
    assert (project / "site/2025-05.html").read_bytes() == (project / "north/data/reports/2025-05.html").read_bytes()

    failed = definitions.resolve_job_def("south_month").execute_in_process(
        partition_key="2025-06", instance=instance, raise_on_error=False
    )
    alert_of(example, failed, instance)
    assert "2025-06 is empty" in (project / "alerts.log").read_text()


def job_of_theirs(folder):
    @dg.asset(partitions_def=odpipeline.defs.months(folder))
    def mine(sensors: pl.LazyFrame):
        assert sensors.collect().height == 12

    theirs = dg.Definitions([mine], jobs=[dg.define_asset_job("theirs", ["sensors", "mine"])])
    return dg.Definitions.merge(odpipeline.defs.load(folder), theirs).resolve_job_def("theirs")


def test_their_job_keeps_its_process_for_each_step(tiny):
    tiny.write("theirs.py", f"from {__package__}.test_own_assets import job_of_theirs")
    job = dg.build_reconstructable_job("theirs", "job_of_theirs", (str(tiny.root),), None, str(tiny.root))
    with (
        dg.instance_for_test() as instance,
        dg.execute_job(job, instance, tags={"dagster/partition": "2025-05"}) as result,
    ):
        assert result.success
        assert len({event.pid for event in result.get_step_success_events()}) == 2
