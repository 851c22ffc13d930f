"""A change reruns what it affects and nothing else, and generations never mix."""

import json
import shutil

import pytest

from odpipeline.feedback.errors import PipelineError
from odpipeline.simulation.workspace import simulate
from odpipeline.steps.graph import open_workspace

UNTIL = "decision_record"
DEFAULTS = ["coordinates", "duration", "hour", "day_period", "route_distance"]
OTHER_MASK = "[discovery]\nmin_cluster_size = 200"
LABELS = "SELECT candidate, cell_id, label FROM epoch_labels ORDER BY ALL"


def set_candidates(city, names):
    city.add_settings(f"[enrichment]\ncandidates = {json.dumps(names)}")


def drop_last_line(city, name):
    city.write(name, "".join((city.root / name).read_text().splitlines(keepends=True)[:-1]))


def test_touching_files_or_spelling_out_a_default_changes_nothing(tiny):
    for path in (tiny.root / "data").rglob("*.csv"):
        path.touch()
    tiny.add_settings("[discovery]\nmin_samples = 16\n[schedule]\ngrace_days = 9\n[compute]\ningest_memory_gb = 1")
    assert tiny.plan() == {}


def test_a_new_last_candidate_reruns_one_epoch(tiny):
    set_candidates(tiny, [*DEFAULTS, "day_type"])
    assert list(tiny.plan(UNTIL)) == tiny.compute(UNTIL) == ["epoch_day_type", UNTIL]
    changes = tiny.one("SELECT any_value(changes) FROM decision_history WHERE revision = 2").to_list()
    assert "outcome of day_type is new" in changes
    assert tiny.sql("SELECT revision, count(*) FROM decision_history GROUP BY ALL ORDER BY ALL") == [(1, 6), (2, 7)]


@pytest.mark.parametrize(
    ("setting", "first"),
    [
        ("[transitions]\nmax_minutes = 30", "transitions"),
        ("[tensor]\nslot_minutes = 30", "od_tensor"),
        ("[discovery]\nmin_samples = 8", "hdbscan_mask"),
        ("[characterisation]\nseed = 1", "epoch_baseline"),
        ("[enrichment]\nday_period_starts = [7, 19]", "epoch_day_period"),
    ],
)
def test_a_setting_reruns_from_the_first_step_that_uses_it(tiny, setting, first):
    tiny.add_settings(setting)
    assert tiny.compute(UNTIL)[0] == first
    assert tiny.plan(UNTIL) == {}


def test_a_change_that_leaves_a_table_as_it_was_stops_there(tiny):
    tiny.write("data/raw/copy.csv", (tiny.root / "data/raw/2025-05-10.csv").read_bytes())
    tiny.add_settings("[transitions]\nmax_speed_kmh = 900")
    ran = tiny.compute(UNTIL)
    assert ran[:3] == ["detections", "transitions", "od_tensor"]
    assert not [name for name in ran if name.startswith(("hdbscan_mask", "epoch_"))]


def test_a_check_that_now_fails_reaches_later_steps_though_no_table_changed(tiny):
    tiny.write("data/raw/odd.csv", "device,sensor,time\nd,nowhere,2025-05-09 10:00\n")
    tiny.compute("od_tensor")
    tiny.add_settings("[transitions]\nlarge_loss_share = 0")
    tiny.compute("detections")
    assert tiny.plan("od_tensor")["transitions"][-1] == "upstream detections changed"


def test_a_removed_candidate_leaves_nothing_behind(tiny):
    set_candidates(tiny, ["coordinates", "hour"])
    assert tiny.compute(UNTIL) == ["epoch_hour", UNTIL]
    assert tiny.sql("SELECT DISTINCT candidate FROM epoch_labels ORDER BY ALL") == [
        ("baseline",),
        ("coordinates",),
        ("hour",),
    ]
    assert list((tiny.root / "data/warehouse").rglob("*duration*")) == []


def test_a_late_epoch_after_a_new_mask_is_refused_and_the_mix_is_not_shown(tiny):
    labels = tiny.sql(LABELS)
    tiny.add_settings(OTHER_MASK)
    tiny.materialise("hdbscan_mask")
    assert tiny.sql(LABELS) == tiny.sql("FROM decision_record") == []
    assert tiny.one("SELECT count(*) FROM decision_history") == 6
    assert (
        tiny.one("SELECT value FROM lineage WHERE name = 'discovery.min_cluster_size' AND asset = 'hdbscan_mask'")
        == "[200]"
    )
    with pytest.raises(PipelineError, match=r"epoch_baseline, epoch_coordinates, epoch_duration\. Rerun them"):
        tiny.materialise("epoch_hour")
    tiny.edit("odpipeline.toml", OTHER_MASK, "")
    assert tiny.compute(UNTIL)[0] == "hdbscan_mask"
    assert tiny.sql(LABELS) == labels


def test_one_chain_has_one_configuration(tiny):
    with pytest.raises(PipelineError, match=r"epoch_baseline was computed with characterisation\.seed = 42"):
        tiny.materialise("epoch_hour", overrides={"characterisation": {"seed": 1}})


def test_the_same_input_gives_the_same_data_versions(tiny, city):
    simulate(city.root, "tiny")
    city.compute(UNTIL)
    versions = "SELECT DISTINCT asset, data_version FROM lineage"
    assert set(city.sql(versions)) <= set(tiny.sql(versions))


def test_a_corrected_file_reruns_the_months_that_it_touches(city):
    simulate(city.root, "tiny", months=2)
    months = ["2025-05", "2025-06"]

    def rerun():
        return [month for month in months if city.compute("od_tensor", month)]

    assert rerun() == months
    drop_last_line(city, "data/raw/2025-06-10.csv")
    assert city.plan("detections", "2025-06") == {"detections": ["file data/raw/2025-06-10.csv changed"]}
    assert rerun() == ["2025-06"]
    city.write("data/raw/late.csv", "device,sensor,time\nd,1,2025-06-01 00:20\n")
    assert rerun() == months
    for month in months:
        city.compute("routes", month)
    assert city.one("SELECT count(DISTINCT computed_at) FROM lineage WHERE asset = 'routes'") == 1


def test_results_outlive_their_raw_files(tiny):
    transitions = tiny.one("SELECT count(*) FROM transitions")
    for path in (tiny.root / "data/raw").glob("2025-05-1*.csv"):
        path.unlink()
    finished = tiny.cli("run")
    assert finished.code == 0 and "raw files have gone" in finished.output
    assert tiny.materialise("sensors", "detections") == ["sensors"]
    set_candidates(tiny, ["hour"])
    assert tiny.compute(UNTIL) == ["epoch_hour", UNTIL]
    assert tiny.one("SELECT count(*) FROM transitions") == transitions


def test_purge_shows_what_will_go_and_keeps_the_rest_up_to_date(tiny):
    kept = tiny.sql("FROM decision_record"), tiny.one("SELECT count(*) FROM od_tensor")
    assert "no device-level tables" in tiny.cli("purge", "--before", "2025-05").output
    declined = tiny.cli("purge", "--before", "2025-06", typed="n\n")
    assert declined.code == 1 and f"{tiny.one('SELECT count(*) FROM transitions'):,}" in declined.output

    assert tiny.cli("purge", "--before", "2025-06", "--yes").code == 0
    assert [*(tiny.root / "data").rglob("detections-*"), *(tiny.root / "data").rglob("transitions-*")] == []
    assert tiny.sql("FROM detections") == tiny.sql("FROM transitions") == []
    tiny.add_settings("[transitions]\nmax_minutes = 30")
    assert "up to date" in tiny.cli("run").output
    assert tiny.materialise("detections", "od_tensor") == []
    assert (tiny.sql("FROM decision_record"), tiny.one("SELECT count(*) FROM od_tensor")) == kept
    assert len(list((tiny.root / "data/raw").iterdir())) == 31
    assert tiny.compute("study_ablation") == ["study_ablation"]

    assert tiny.cli("run", "--force", "--month", "2025-05", "--until", "transitions").code == 0
    assert tiny.one("SELECT max(duration_s) FROM transitions") <= 1800
    assert tiny.statuses()["2025-05"][1:3] == ("current", [])


def test_purge_warns_of_a_month_that_was_never_finished(tiny):
    assert "Warning" not in tiny.cli("purge", "--before", "2025-06", typed="n\n").output
    tiny.add_settings(OTHER_MASK)
    tiny.materialise("hdbscan_mask")
    assert "will stay so: 2025-05" in tiny.cli("purge", "--before", "2025-06", typed="n\n").output


def test_a_moved_workspace_is_up_to_date(tiny, city):
    shutil.move(tiny.root, city.root / "it's [moved] k=v")
    city.root /= "it's [moved] k=v"
    assert city.one("SELECT count(*) FROM decision_record") == 6
    assert "up to date" in city.cli("run").output
    assert city.one("SELECT count(*) FROM transitions") == city.facts("transitions")["rows"]
    assert city.materialise("od_tensor") == ["od_tensor"]


def test_a_newer_warehouse_is_refused(tiny):
    tiny.write("data/warehouse/FORMAT", "2\n")
    with pytest.raises(PipelineError, match=r"format version 2.*upgrade odpipeline"):
        open_workspace(tiny.root)
