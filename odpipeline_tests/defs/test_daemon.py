"""`odpipeline ui`, with the real daemon."""

import os
import signal
import socket
import time

import dagster as dg

from odpipeline.simulation.workspace import simulate
from odpipeline.steps.graph import open_workspace


def test_the_daemon_catches_up_past_a_bad_month_and_then_picks_up_a_late_file(city, tmp_path):
    simulate(city.root, "tiny", first_month="2025-06")
    city.edit("odpipeline.toml", "2025-06", "2025-05")
    city.write("data/raw/may.csv", "device,sensor,time\nd,nowhere,2025-05-20 10:00\n")
    city.add_settings('[enrichment]\ncandidates = ["duration"]\n[schedule]\nsettle_seconds = 1\npoll_seconds = 2')
    city.write(
        "dagster_home/dagster.yaml",
        "telemetry: {enabled: false}\nrun_queue: {max_concurrent_runs: 1, dequeue_interval_seconds: 1}",
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    workspace = open_workspace(city.root)

    def wait_for(condition):
        deadline = time.monotonic() + 240
        while not condition():
            assert time.monotonic() < deadline and ui.poll() is None, (tmp_path / "ui.log").read_text()[-5000:]
            time.sleep(0.5)

    def june_was_made_from(name):
        published = workspace.store(workspace.month("2025-06")).published()
        return "decision_record" in published and name in published["detections"].inputs.files

    with (tmp_path / "ui.log").open("w") as log:
        ui = city.start("ui", "--port", str(port), stdout=log, start_new_session=True)
    try:
        wait_for(lambda: june_was_made_from("data/raw/2025-06-01.csv"))
        city.write("data/raw/late.csv", "device,sensor,time\nd,nowhere,2025-06-20 10:00\n")
        wait_for(lambda: june_was_made_from("data/raw/late.csv"))
        socket.create_connection(("127.0.0.1", port)).close()
    finally:
        os.killpg(ui.pid, signal.SIGINT)
        ui.wait(60)
    with dg.DagsterInstance.from_config(str(city.root / "dagster_home")) as instance:
        may = instance.get_runs(dg.RunsFilter(tags={"dagster/partition": "2025-05"}))
    assert {run.status.name for run in may} == {"FAILURE"} and len(may) <= 2
