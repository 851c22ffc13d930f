"""Against a real scheduler and two worker processes on loopback."""

import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import psutil
import pytest

from odpipeline.compute import saved
from odpipeline.compute.jobs import Job, LocalCompute, result_of
from odpipeline.compute.resource import open_compute
from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.operation import Compute
from odpipeline_tests.support import City

distributed = pytest.importorskip("distributed", reason="the extra odpipeline[dask] is not installed")

FEW = "[evidence]\nseeds = 2\n[studies.order]\nmax_orders = 6\n[studies.shuffled]\nseeds = [11]\n"
FEW += "[studies.sensitivity]\nthreshold = [0.2]\nk = []\n"
STUDIES = [f"study_{name}" for name in ("shuffled", "order", "sensitivity", "ablation", "recursion")]
RESULTS = ["hdbscan_mask", "epoch_labels", "decision_record", "evidence", "evidence_seeds", "shuffled_controls"]
RESULTS += ["order_decisions", "sensitivity_summary", "ablation_summary", "recursion_labels"]


def on_loopback(workers):
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50
    )


@pytest.fixture(scope="module")
def cluster():
    with on_loopback(2) as started:
        yield started


def point_at(city, address, rest=""):
    city.add_settings(f'[compute]\nscheduler = "{address}"\n{rest}')


def test_a_cluster_gives_the_local_results(tiny, cluster, monkeypatch):
    # Usual days would exclude too few cells for the recursion to label any.
    tiny.add_settings(f'{FEW}[tensor]\nstructure = "cuts"\n[studies.recursion]\nmin_cluster_size = 50')
    tiny.compute("evidence")
    tiny.materialise(*STUDIES)
    local = {table: tiny.frame(f"FROM {table}") for table in RESULTS}
    point_at(tiny, cluster.scheduler_address)
    assert tiny.plan("evidence") == tiny.plan("study_order") == {}

    monkeypatch.setattr(LocalCompute, "run", None)
    shutil.rmtree(tiny.root / "data" / "warehouse" / "2025-05" / "hdbscan_mask")
    assert "epoch_hour" in tiny.materialise(*tiny.plan("evidence"), *STUDIES)
    for table, rows in local.items():
        assert rows.height
        assert tiny.frame(f"FROM {table}").equals(rows), table


def test_two_concurrent_runs_do_not_mix(tiny, cluster, tmp_path):
    tiny.add_settings(FEW)
    other = City(shutil.copytree(tiny.root, tmp_path / "other"))
    # The same recipes on other values, so that nothing but the data tells the two runs' fits apart.
    other.edit("odpipeline.toml", "[evidence]", "[enrichment]\nday_period_starts = [9, 15]\n[evidence]")
    local = []
    for city in tiny, other:
        city.compute("study_order")
        local.append(city.frame("FROM order_decisions"))
        point_at(city, cluster.scheduler_address)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda city: city.materialise("study_order"), [tiny, other]))
    assert not local[0].equals(local[1])
    assert tiny.frame("FROM order_decisions").equals(local[0])
    assert other.frame("FROM order_decisions").equals(local[1])


def test_an_input_is_sent_once(cluster):
    class Counted:
        sent = 0

        def __reduce__(self):
            Counted.sent += 1
            return np.arange, (10,)

    shared = Counted()
    with open_compute(Compute(scheduler=cluster.scheduler_address)) as compute:
        results = dict(compute.run([Job(partial(np.multiply, factor), [shared]) for factor in range(6)]))
        assert result_of(compute, Job(np.sum, [shared])) == 45
    assert [results[factor].sum() for factor in range(6)] == [45 * factor for factor in range(6)]
    assert Counted.sent == 1


def test_a_worker_with_another_release_is_refused(cluster, monkeypatch):
    monkeypatch.setattr("odpipeline.compute.cluster.version", lambda _: "0.0.1")
    refused = pytest.raises(PipelineError, match=r"this is 0\.0\.1")
    with refused, open_compute(Compute(scheduler=cluster.scheduler_address)) as compute:
        result_of(compute, Job(abs, [-1]))


def test_workers_killed_mid_study_lose_nothing(tiny, cluster, monkeypatch):
    tiny.add_settings(FEW)
    tiny.compute("study_order")
    local = tiny.frame("FROM order_decisions")
    point_at(tiny, cluster.scheduler_address)
    victims, save = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()], saved.SavedFits.__setitem__

    def kill_then_save(*arguments):
        while victims:
            victims.pop().kill()
        save(*arguments)

    monkeypatch.setattr(saved.SavedFits, "__setitem__", kill_then_save)
    tiny.materialise("study_order")
    assert not victims
    assert tiny.frame("FROM order_decisions").equals(local)


def test_an_unreachable_scheduler_is_named(tiny):
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{nobody_listens.getsockname()[1]}"
        point_at(tiny, address, "connect_seconds = 0.2")
        assert f"scheduler at {address} cannot be reached" in tiny.refusal("study_order")


def test_a_scheduler_without_workers_is_not_awaited_for_ever():
    with on_loopback(0) as empty, pytest.raises(PipelineError, match="no worker"):  # noqa: SIM117
        with open_compute(Compute(scheduler=empty.scheduler_address, worker_wait_seconds=0)) as compute:
            result_of(compute, Job(abs, [-1]))


def test_a_scheduler_that_goes_away_is_named():
    with on_loopback(0) as empty:
        closing = threading.Timer(0.3, empty.close)
        options = Compute(scheduler=empty.scheduler_address, worker_wait_seconds=30)
        with pytest.raises(PipelineError, match="went away"), open_compute(options) as compute:
            closing.start()
            result_of(compute, Job(abs, [-1]))
        closing.join()
