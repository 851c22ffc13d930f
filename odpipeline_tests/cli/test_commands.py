import json

from odpipeline.simulation.workspace import simulate
from odpipeline_tests.support import CHECKOUT


def test_the_demo_runs_every_default_candidate_in_an_empty_folder(city):
    finished = city.shell("demo")
    assert finished.code == 0, finished.output
    assert "simulated" in finished.output and "Decisions for 2025-05" in finished.output
    assert city.sql("SELECT count(*), count(entropy) FROM decision_record") == [(6, 6)]
    address = (city.root / "data/raw/2025-05-01.csv").read_text().splitlines()[1].split(",")[0].encode()
    written = [path for path in city.root.rglob("*") if path.is_file() and path.parent.name != "raw"]
    assert not any(address in path.read_bytes() for path in written)


def test_the_demo_leaves_a_real_workspace_alone(city, monkeypatch):
    monkeypatch.setattr("odpipeline.cli.demo.run_months", lambda workspace, months: True)
    settings = (city.configure().root / "odpipeline.toml").read_text()
    assert city.cli("demo").code == 0
    assert (city.root / "odpipeline.toml").read_text() == settings and (city.root / "demo/data/sensors.csv").exists()


def test_the_checkouts_settings_are_the_demos(city):
    simulate(city.root, "tiny")
    assert (city.root / "odpipeline.toml").read_text() == (CHECKOUT / "odpipeline.toml").read_text()


def test_an_error_is_one_plain_message(city):
    finished = city.shell("run")
    assert finished.code == 1 and finished.output.startswith("Error: There is no odpipeline.toml")
    assert len(finished.output.splitlines()) == 1


MISTAKES = {
    "run --month May": "not a month",
    "run --month 2025-04": "before first_month",
    "run --month 2099-01": "has not begun",
    "run --month 2025-08": "2025-08 is empty",
    "run --until od_tenser": "the nearest is 'od_tensor'",
    "lineage --month 2025-05 --candidate hours": "the nearest is 'hour'",
    "lineage --month 2025-06": "no current epochs",
    "init": "already exists",
    "simulate": "never overwrites",
    "collect": "no [collect] section",
}


def test_a_mistake_is_named_and_changes_nothing(tiny, monkeypatch):
    monkeypatch.chdir(tiny.root)
    for command, words in MISTAKES.items():
        finished = tiny.cli(*command.split())
        assert finished.code == 1 and words in finished.output, command
    assert tiny.cli("run") == (0, "2025-05: up to date.\n")


def test_a_backfill_goes_on_past_a_bad_month(city):
    simulate(city.root, "tiny", months=3)
    city.write("data/raw/2025-06-15.csv", "no,such,columns\n1,2,3\n")
    finished = city.cli("run", "--month", "2025-05..2025-07", "--until", "od_tensor")
    assert finished.code == 1 and "2025-06-15.csv: there is no column" in finished.output
    assert city.sql("SELECT DISTINCT month FROM od_tensor ORDER BY month") == [("2025-05",), ("2025-07",)]


def test_a_few_hours_past_the_end_are_not_a_month(tiny):
    tiny.write("data/raw/overrun.csv", "device,sensor,time\nd,1,2025-06-01 09:00\n")
    finished = tiny.cli("run")
    assert finished.code == 0 and "Left out: 1 row of 2025-06" in finished.output
    assert list(tiny.statuses()) == ["2025-05"]


def test_lineage_says_why_against_what_on_which_columns_and_from_which_files(tiny):
    answer = json.loads(tiny.cli("lineage", "--month", "2025-05", "--candidate", "route_distance", "--json").output)
    (epoch,) = answer["epochs"]
    stored = "SELECT reason, reference, features FROM {} WHERE candidate = 'route_distance'"
    assert tiny.sql(stored.format("decision_record")) == tiny.sql(stored.format("epoch_lineage"))
    assert tiny.sql(stored.format("decision_record")) == [(epoch["reason"], epoch["reference"], epoch["features"])]
    assert len(epoch["files"]) == 33 and "data/routes.csv" in epoch["files"]
    assert epoch["settings"]["characterisation.threshold"] == 0.1 and "hdbscan_mask" in epoch["upstream"]
    text = tiny.cli("lineage", "--month", "2025-05").output
    assert epoch["reason"] in text and "data/raw/2025-05-31.csv" in text
