"""What people are shown: one generation of each month, no trial in its place, and nothing that reveals too much."""

import struct
import subprocess
import sys
from dataclasses import replace

import polars as pl
import pytest

from odpipeline.engine.execution import execute
from odpipeline.engine.publishing import publish
from odpipeline.engine.step import Product
from odpipeline.feedback.errors import PipelineError
from odpipeline.steps import graph
from odpipeline.warehouse.table import Table, count

MAY = "2025-05"
TRANSITIONS = "SELECT count(*) FROM transitions"
SHORTER = "[transitions]\nmax_minutes = 20"


def delivered(city):
    paths = [*city.root.glob(f"data/reports/{MAY}*"), *city.root.glob(f"data/exports/{MAY}/*")]
    return {path: path.read_bytes() for path in paths}


def purge(city):
    assert city.cli("purge", "--before", "2025-06", "--yes").code == 0


def break_step(monkeypatch, name):
    def broken(_):
        raise PipelineError("It broke.")

    def steps(settings):
        found = graph.steps_of(settings)
        return found | {name: replace(found[name], compute=broken)}

    monkeypatch.setattr(graph, "PIPELINE", replace(graph.PIPELINE, steps=steps))


def test_a_run_that_fails_late_leaves_the_last_generation_on_show(tiny, monkeypatch):
    before = tiny.sql("FROM lineage"), tiny.one(TRANSITIONS), delivered(tiny)
    tiny.add_settings(f'{SHORTER}\n[enrichment]\ncandidates = ["duration"]')
    break_step(monkeypatch, "evidence")
    assert "It broke" in tiny.cli("run").output
    assert (tiny.sql("FROM lineage"), tiny.one(TRANSITIONS), delivered(tiny)) == before


def test_a_failure_is_remembered_until_it_is_repaired(tiny, monkeypatch):
    tiny.add_settings(SHORTER)
    with monkeypatch.context() as patch:
        break_step(patch, "od_tensor")
        tiny.refusal()
    status = tiny.statuses()[MAY]
    assert (status.state, status.reasons[0]) == ("failed", "od_tensor failed: It broke.")
    tiny.edit("odpipeline.toml", SHORTER, "")
    assert tiny.statuses()[MAY].state == "stale"
    tiny.compute()
    assert tiny.statuses()[MAY][1:3] == ("current", [])


def test_a_trial_is_shown_apart_and_leaves_the_month_as_it_was(tiny):
    before = tiny.sql("FROM lineage"), delivered(tiny)
    overrides = {"privacy": {"min_devices": 40}}
    steps = graph.open_workspace(tiny.root).steps
    ran = tiny.materialise(*(name for name in steps if not steps[name].on_demand), overrides=overrides, keep_fresh=True)
    assert "exports" in ran and "od_tensor" not in ran
    assert (tiny.sql("FROM lineage"), delivered(tiny)) == before
    status = tiny.statuses()[MAY]
    assert (status.state, status.trial) == ("current", {"privacy.min_devices": 40})
    assert {"catalog.duckdb", "exports", "reports"} <= {path.name for path in tiny.root.glob(f"data/trials/{MAY}/*")}

    tiny.materialise("transitions", overrides={"transitions": {"max_minutes": 20}})
    assert tiny.statuses()[MAY].trial["transitions.max_minutes"] == 20
    assert not (tiny.root / f"data/trials/{MAY}/exports").exists()
    purge(tiny)
    assert tiny.statuses()[MAY].trial == {} and list(tiny.root.rglob("transitions-*")) == []


def test_overrides_that_change_no_result_are_no_trial(tiny):
    assert graph.open_workspace(tiny.root, {"compute": {"connect_seconds": 9}, "evidence": {}}).trial == {}


@pytest.mark.parametrize("month_is", ["purged", "failed"])
def test_raising_the_threshold_withdraws_what_cannot_be_made_again(tiny, month_is):
    before = delivered(tiny)
    if month_is == "purged":
        purge(tiny)
    else:
        tiny.write("data/raw/2025-05-broken.csv", "nothing,we,know\n1,2,3\n")
    tiny.add_settings("[privacy]\nmin_devices = 50")
    assert tiny.statuses()[MAY].state != "current"
    assert "lower min_devices" in tiny.cli("run").output
    assert before and delivered(tiny) == {} and not (tiny.root / "data/exports" / MAY).exists()
    tiny.edit("odpipeline.toml", "min_devices = 50", "")
    (tiny.root / "data/raw/2025-05-broken.csv").unlink(missing_ok=True)
    assert tiny.cli("run").code == 0 and delivered(tiny) == before


@pytest.mark.parametrize("ending", ["fails", "is killed"])
def test_a_forced_run_that_does_not_finish_leaves_a_purged_month_as_it_was(tiny, monkeypatch, ending):
    purge(tiny)
    before = tiny.sql("FROM lineage"), delivered(tiny)
    tiny.add_settings(SHORTER)
    if ending == "fails":
        break_step(monkeypatch, "od_tensor")
        assert tiny.cli("run", "--force", "--month", MAY).code == 1
    else:
        workspace = graph.open_workspace(tiny.root)
        with workspace.scratch:
            for name in ("sensors", "detections", "transitions", "od_tensor"):
                execute(workspace, workspace.month(MAY), name, "killed", force=True)
        assert tiny.cli("run").code == 0
    assert (tiny.sql("FROM lineage"), delivered(tiny)) == before
    assert tiny.statuses()[MAY].state == "current"
    assert [*tiny.root.rglob("detections-*"), *tiny.root.rglob("transitions-*")] == []


def test_purge_removes_what_a_killed_run_left_in_scratch(city):
    left = city.configure().write("data/.scratch/0123/staged-1/0.parquet", "device rows")
    assert city.cli("purge", "--before", "2025-06", "--yes").code == 0 and not left.exists()


def test_a_product_is_made_again_only_when_its_inputs_change(tiny, monkeypatch):
    table, made = Table("all_trips", "The trips of all months.", (count("trips", "How many."),)), []

    def add_up(context):
        made.append(sum(month["od_tensor"].facts["trips"] for month in context.months.values()))
        context.write(table, pl.DataFrame({"trips": made[-1:]}))
        context.deliverable("reports/trips.txt").write_text(str(made[-1]))

    products = {"all": Product("all", "", add_up, [table], reads=["od_tensor"])}
    monkeypatch.setattr(graph, "PIPELINE", replace(graph.PIPELINE, products=lambda _: products))
    assert tiny.statuses()[MAY].reasons == ["all, which covers all months, is missing or out of date"]
    tiny.compute()
    (tiny.root / "data/reports/trips.txt").unlink()
    assert tiny.statuses()[MAY].state == "stale"
    tiny.materialise("handoff")
    assert made == [tiny.one(TRANSITIONS)] == [int((tiny.root / "data/reports/trips.txt").read_text())]
    tiny.add_settings(SHORTER)
    tiny.compute("od_tensor")
    assert made[0] > made[1] == tiny.one("SELECT trips FROM all_trips")


def test_the_catalogue_is_in_the_storage_version_of_duckdb_1_0(tiny):
    header = (tiny.root / "data/catalog.duckdb").read_bytes()[:8192]
    magic, storage_version = struct.unpack_from("<4sQ", header, 8)
    (block_size,) = struct.unpack_from("<Q", header, 4096 + 40)
    assert (magic, storage_version, block_size) == (b"DUCK", 64, 262_144)


def test_a_notebook_keeps_its_results_through_reruns_until_a_purge(tiny):
    notebook = """
import duckdb, sys
catalogue = duckdb.connect("data/catalog.duckdb", read_only=True)
for query in sys.stdin:
    print(catalogue.sql(query).fetchall()[0][0], flush=True)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", notebook], cwd=tiny.root, **pipes) as process:

        def seen():
            print(TRANSITIONS, file=process.stdin, flush=True)
            return int(process.stdout.readline())

        first = seen()
        tiny.add_settings(SHORTER)
        tiny.compute("transitions")
        tiny.edit("odpipeline.toml", "max_minutes = 20", "max_minutes = 15")
        tiny.compute("transitions")
        assert seen() == first > tiny.one(TRANSITIONS)
        assert len(list(tiny.root.rglob("transitions-*"))) == 2
        purge(tiny)
        assert list(tiny.root.rglob("transitions-*")) == []
    workspace = graph.open_workspace(tiny.root)
    publish(workspace, workspace.month(MAY))
    assert list(tiny.root.glob("data/.*.held")) == []
