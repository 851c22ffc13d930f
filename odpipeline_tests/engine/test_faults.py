"""Whatever goes wrong, the last good result stays readable, and the next run ends where a clean one would."""

import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import dagster as dg
import pytest

from odpipeline.feedback.errors import PipelineError
from odpipeline.steps.graph import open_workspace
from odpipeline.warehouse import durable
from odpipeline_tests.support import City

UNTIL = "decision_record"
LABELS = "SELECT candidate, cell_id, label FROM epoch_labels ORDER BY ALL"
CHANGE = '[transitions]\nmax_minutes = 30\n[enrichment]\ncandidates = ["duration"]'


def statuses(city):
    with dg.DagsterInstance.from_config(str(city.root / "dagster_home")) as instance:
        return sorted(run.status.name for run in instance.get_runs())


def leftovers(city):
    return [*(city.root / "data").rglob("*?.unfinished*"), *(city.root / "data/.scratch").glob("*")]


def shown(city):
    return city.one("SELECT count(*) FROM transitions"), city.sql(LABELS), city.sql("FROM decision_record")


@pytest.fixture(scope="module")
def after_a_clean_run(tiny_run_template, tmp_path_factory):
    clean = City(shutil.copytree(tiny_run_template, tmp_path_factory.mktemp("clean") / "tiny"))
    clean.add_settings(CHANGE)
    clean.compute(UNTIL)
    return shown(clean)


@pytest.fixture
def outcomes(tiny, after_a_clean_run):
    """What the catalogue shows before the change and after a clean run of it. `tiny` is left just before that run."""
    tiny.add_settings(CHANGE)
    return shown(tiny), after_a_clean_run


def test_a_crash_before_any_write_loses_nothing(tiny, outcomes, monkeypatch):
    """Each attempt is stopped one write further on, and resumes from what the attempts before it committed."""

    class Crash(BaseException):
        pass

    flush, crashes = durable.flush, 0

    def crashing(path):
        nonlocal left
        if (left := left - 1) == 0:
            raise Crash
        flush(path)

    monkeypatch.setattr(durable, "flush", crashing)
    while True:
        left = crashes + 1
        try:
            tiny.compute(UNTIL)
            break
        except Crash:
            crashes += 1
            assert shown(tiny) in outcomes
    assert crashes > 10 and shown(tiny) == outcomes[1]


def test_kill_9_at_many_points_then_rerun(tiny, outcomes):
    """Each run is killed when it finishes its first step, or a moment into the next."""
    kills = 0
    for delay in (0, 0.02, 0.05, 0.15):
        with tiny.start("run", "--until", UNTIL) as process:
            if any(" s  " in line for line in process.stdout):
                time.sleep(delay)
                process.kill()
        kills += process.returncode == -signal.SIGKILL
        assert shown(tiny) in outcomes
    assert tiny.shell("run", "--until", UNTIL).code == 0
    assert kills >= 3 and shown(tiny) == outcomes[1]
    assert set(statuses(tiny)) <= {"SUCCESS", "FAILURE"} and leftovers(tiny) == []


@contextmanager
def files_limited_to(size):
    """Writes fail as they do on a full disk, without needing the right to mount a small one."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("size", [20_000, 150_000], ids=["in a step", "in the catalogue"])
def test_a_full_disk(tiny, outcomes, size):
    with files_limited_to(size):
        message = tiny.refusal(UNTIL)
    assert "Earlier results are as they were" in message
    assert shown(tiny) == outcomes[0] and leftovers(tiny) == []
    tiny.compute(UNTIL)
    assert shown(tiny) == outcomes[1]


@pytest.mark.parametrize("keeps_size", [False, True])
def test_a_damaged_parquet_file_is_named_and_replaced(tiny, keeps_size):
    before = shown(tiny)
    (path,) = (tiny.root / "data/warehouse").rglob("od_tensor-*.parquet")
    start = path.read_bytes()[:1000]
    path.write_bytes(start.ljust(path.stat().st_size) if keeps_size else start)
    with pytest.raises(PipelineError, match="damaged or older than their own inputs: od_tensor"):
        tiny.materialise("hdbscan_mask")
    assert shown(tiny) == before
    assert tiny.compute() == ["od_tensor"]
    assert shown(tiny) == before


def test_two_runs_on_one_month_take_turns(tiny, outcomes):
    processes = [tiny.start("run", "--until", UNTIL) for _ in range(2)]
    outputs = [process.communicate(timeout=200)[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    assert sum("up to date" in output for output in outputs) == 1
    assert shown(tiny) == outcomes[1] and statuses(tiny) == ["SUCCESS"]


@pytest.mark.parametrize("read_only", [True, False])
def test_a_notebook_that_holds_the_catalogue_blocks_nothing(tiny, outcomes, read_only):
    notebook = f"""
import duckdb
catalogue = duckdb.connect("data/catalog.duckdb", read_only={read_only})
{"" if read_only else "catalogue.execute('CREATE TABLE mine AS SELECT 1')"}
print(flush=True)
input()
print(catalogue.sql("SELECT count(*) FROM decision_record").fetchall()[0][0])
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", notebook], cwd=tiny.root, **pipes) as process:
        process.stdout.readline()
        tiny.compute(UNTIL)
        assert shown(tiny) == outcomes[1]
        assert process.communicate("\n", timeout=60)[0].strip() == "6"
    assert shown(tiny) == outcomes[1]


def test_damage_that_only_the_catalogue_meets_is_mended_too(tiny):
    (path,) = (tiny.root / "data/warehouse").rglob("handoff-*.parquet")
    path.write_bytes(b"x" * path.stat().st_size)
    (tiny.root / "data/catalog.duckdb").unlink()
    assert tiny.cli("run").code == 0
    assert tiny.one("SELECT count(*) FROM handoff") == 2


def test_a_deleted_catalogue_comes_back(tiny):
    before = shown(tiny)
    (tiny.root / "data/catalog.duckdb").unlink()
    assert tiny.compute() == [] and shown(tiny) == before


def test_a_schema_check_says_what_validation_found(tiny):
    workspace = open_workspace(tiny.root)
    found = workspace.store(workspace.month("2025-05")).manifest("decision_record").findings["decision_record_schema"]
    rows, without_nmi = tiny.sql("SELECT count(*), count(*) - count(nmi) FROM decision_record")[0]
    assert found.description.startswith(f"{rows} rows met") and f"{without_nmi} in nmi" in found.description
