"""A change in the raw files never replaces a stored day with nothing, or with far less, unless forced."""

from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from odpipeline.engine.kept_days import day_ranges
from odpipeline.steps.graph import open_workspace
from odpipeline.warehouse.tables.mobility import OD_TENSOR, SENSORS

MAY, UNTIL = "2025-05", "od_tensor"
PLACES = "sensor,lat,lon\nA,40.40,-3.70\nB,40.41,-3.70\nC,40.42,-3.70\n"


def journeys(first, last, hours=range(1, 21)):
    """One journey an hour on days `first` to `last`, where day 32 is 1 June. Later days reach C as well."""
    rows = [
        (
            f"device-{day}-{hour}",
            "A",
            "C" if day > 20 and hour % 2 else "B",
            datetime(2025, 5, 1) + timedelta(day - 1, hours=hour),
        )
        for day in range(first, last + 1)
        for hour in hours
    ]
    frame = pl.DataFrame(rows, schema=["device", "origin", "destination", "start"], orient="row")
    return frame.with_columns(end=pl.col("start") + timedelta(minutes=10))


class Feed:
    def __init__(self, city, kind):
        self.city, self.kind = city, kind
        city.write("sensors.csv", PLACES)
        city.configure(f'kind = "{kind}"', "" if kind == "trips" else '[sensors]\npath = "sensors.csv"')

    def send(self, name, rows):
        if self.kind == "detections":
            ends = [
                rows.select("device", sensor=place, time=time)
                for place, time in [("origin", "start"), ("destination", "end")]
            ]
            rows = pl.concat(ends)
        elif self.kind == "counts":
            rows = rows.select("origin", "destination", time="start", count=1)
        self.city.write(f"data/raw/{name}", rows.drop(["device"] if self.kind == "trips" else []).write_csv())

    def delete(self, name):
        (self.city.root / "data/raw" / name).unlink()

    def run(self):
        self.city.compute(UNTIL)
        assert self.city.plan(UNTIL) == {}
        return self.published(OD_TENSOR, UNTIL)["trips"].sum()

    def published(self, table, step):
        workspace = open_workspace(self.city.root)
        store = workspace.store(workspace.month(MAY))
        return store.scan(store.published()[step], table).collect()

    def said(self):
        return " ".join(self.city.statuses()[MAY].reasons)


@pytest.fixture
def city(city, monkeypatch):
    """Without the catalogue and the overview, which would take most of the time. Other tests cover them."""
    monkeypatch.setattr("odpipeline.engine.publishing.refresh_all_months", lambda _: None)
    return city


@pytest.fixture(params=["detections", "trips", "counts"])
def feed(city, request):
    return Feed(city, request.param)


@pytest.fixture
def trips(city):
    return Feed(city, "trips")


def test_a_rolling_export_keeps_the_days_that_left_its_window(feed):
    feed.send("latest.csv", journeys(1, 31))
    assert feed.run() == 620
    feed.send("latest.csv", journeys(17, 45))
    assert feed.run() == 620
    assert "2025-05-01 to 2025-05-16" in feed.said() and "--month 2025-05 --force" in feed.said()
    feed.send("latest.csv", journeys(33, 60))
    assert feed.run() == 620
    feed.send("latest.csv", journeys(1, 31, range(1, 23)))
    assert feed.run() == 682 and "kept" not in feed.said()


def test_a_partial_resend_with_more_raw_rows_replaces_nothing(feed):
    feed.send("may.csv", journeys(1, 31))
    feed.run()
    feed.delete("may.csv")
    for name in ("again.csv", "and-again.csv"):
        feed.send(name, journeys(11, 31))
    assert feed.run() == 620
    assert "2025-05-01 to 2025-05-10" in feed.said() and "raw files have gone: data/raw/may.csv" in feed.said()


def test_a_correction_that_covers_its_days_flows_through(feed):
    feed.send("may.csv", journeys(1, 31))
    feed.run()
    feed.send("may.csv", journeys(1, 31, range(1, 16)))
    assert feed.run() == 465


def test_small_losses_cannot_add_up(trips):
    found = []
    for first_hour in (1, 7, 12):
        trips.send("latest.csv", pl.concat([journeys(1, 1, range(first_hour, 21)), journeys(2, 31)]))
        found.append(trips.run())
    assert found == [620, 614, 614]


def test_deleting_a_small_part_of_a_day_changes_nothing_until_forced(trips):
    trips.send("most.csv", journeys(1, 31))
    trips.send("late.csv", journeys(9, 9, [22]))
    trips.run()
    trips.delete("late.csv")
    assert trips.run() == 621 and "for 2025-05-09 " in trips.said()
    assert trips.city.cli("run", "--force").code == 1
    assert trips.city.cli("run", "--force", "--month", MAY, "--until", UNTIL).code == 0
    assert trips.run() == 620


def test_rows_that_stay_while_their_trips_go(trips):
    trips.send("may.csv", journeys(1, 31))
    trips.run()
    endless = pl.when(pl.col("start").dt.day() <= 2).then(pl.col("end") + timedelta(hours=9)).otherwise("end")
    trips.send("may.csv", journeys(1, 31).with_columns(end=endless))
    assert trips.run() == 620 and "2025-05-01 to 2025-05-02" in trips.said()


def test_counts_that_fall_to_zero(city):
    counts = Feed(city, "counts")
    counts.send("may.csv", journeys(1, 31))
    counts.run()
    rows = pl.read_csv(city.root / "data/raw/may.csv")
    city.write("data/raw/may.csv", rows.with_columns(count=(pl.int_range(pl.len()) >= 20).cast(int)).write_csv())
    assert counts.run() == 620


def test_new_days_that_cannot_be_taken_in_fail_the_run(trips):
    trips.send("latest.csv", journeys(1, 20))
    trips.run()
    trips.send("latest.csv", journeys(10, 31))
    finished = trips.city.cli("run", "--until", UNTIL)
    assert finished.code == 1 and "2025-05-21 to 2025-05-31 are not used" in finished.output
    assert trips.run() == 400 and trips.published(SENSORS, "sensors")["sensor"].to_list() == ["A", "B"]


def test_settings_may_leave_out_what_the_raw_files_still_hold(trips):
    trips.send("may.csv", journeys(1, 31))
    trips.run()
    trips.city.configure('kind = "trips"\nkeep = { destination = ["C"] }')
    assert trips.run() == 110


def test_a_setting_that_cannot_reach_kept_rows_is_named(trips):
    trips.send("may.csv", journeys(1, 31))
    trips.run()
    trips.delete("may.csv")
    assert "cannot reach" not in trips.said()
    trips.city.configure('kind = "trips"\nkeep = { destination = ["C"] }')
    assert trips.run() == 620 and "Changes to source.keep cannot reach" in trips.said()


def test_a_file_that_is_there_is_not_called_gone(trips):
    trips.send("may.csv", journeys(1, 31))
    trips.run()
    trips.city.configure('kind = "trips"', path="data/raw/*.parquet")
    assert trips.run() == 620
    assert "source.path no longer matches: data/raw/may.csv" in trips.said() and "gone" not in trips.said()


def test_the_sensor_table_is_still_followed_after_a_deletion(city):
    feed = Feed(city, "detections")
    feed.send("first.csv", journeys(1, 10))
    feed.send("rest.csv", journeys(11, 31))
    feed.run()
    feed.delete("first.csv")
    feed.run()
    city.write("sensors.csv", "sensor,lat,lon\nA,40.39,-3.70\nB,40.41,-3.70\n")
    assert feed.run() == 620
    assert sorted(feed.published(SENSORS, "sensors").select("sensor", "lat").rows()) == [
        ("A", 40.39),
        ("B", 40.41),
        ("C", 40.42),
    ]


def test_a_run_that_stops_at_the_stations_cannot_lose_those_of_the_stored_rows(trips):
    trips.send("latest.csv", journeys(1, 31))
    trips.run()
    trips.send("latest.csv", journeys(1, 5))
    trips.city.compute("sensors")
    assert trips.run() == 620 and trips.published(SENSORS, "sensors")["sensor"].to_list() == ["A", "B", "C"]


def cut(path):
    path.write_bytes(path.read_bytes()[:-2])


def damage_records(city, damage):
    for path in (city.root / "data/warehouse" / MAY).rglob("*.json"):
        damage(path)
    return set((city.root / "data/warehouse" / MAY).rglob("*.parquet"))


@pytest.mark.parametrize("damage", [cut, Path.unlink])
def test_damaged_records_of_a_purged_month_delete_nothing(tiny, damage):
    tiny.cli("purge", "--before", "2025-06", "--yes")
    files = damage_records(tiny, damage)
    finished = tiny.cli("run")
    assert finished.code == 1 and "Nothing was deleted" in finished.output
    assert tiny.statuses()[MAY].state == "failed"
    assert len(files) > 50 and all(path.exists() for path in files)


def test_force_rebuilds_a_damaged_purged_month_though_a_studys_record_stays_lost(tiny):
    tiny.compute("study_ablation")
    tiny.cli("purge", "--before", "2025-06", "--yes")
    study = [path for path in damage_records(tiny, cut) if "study_ablation" in path.parts]
    assert tiny.cli("run", "--force", "--month", MAY).code == 0
    assert tiny.statuses()[MAY][1:3] == ("current", []) and study and all(path.exists() for path in study)


def test_a_purged_month_that_lost_its_marker_is_not_recomputed_from_no_rows(trips):
    trips.send("may.csv", journeys(1, 31))
    trips.run()
    trips.city.cli("purge", "--before", "2025-06", "--yes")
    trips.delete("may.csv")
    (trips.city.root / f"data/warehouse/{MAY}/_purged").unlink()
    assert "raw files can no longer replace it" in trips.city.refusal(UNTIL)
    assert trips.published(OD_TENSOR, UNTIL)["trips"].sum() == 620


@pytest.mark.parametrize("damage", [cut, Path.unlink])
def test_damaged_records_are_rebuilt_only_from_raw_files_that_cover_the_days(trips, damage):
    trips.send("may.csv", journeys(1, 31))
    trips.run()
    files = damage_records(trips.city, damage)
    trips.send("may.csv", journeys(17, 31))
    assert "2025-05-01 to 2025-05-16" in trips.city.refusal(UNTIL)
    assert all(path.exists() for path in files)
    trips.send("may.csv", journeys(1, 31))
    assert trips.run() == 620


@pytest.mark.parametrize("name", ["_published.json", "detections.json"])
def test_one_damaged_record_is_mended_from_the_other(trips, name):
    trips.send("may.csv", journeys(1, 31))
    trips.run()
    trips.delete("may.csv")
    path = trips.city.write(f"data/warehouse/{MAY}/{name}", "{")
    assert trips.run() == 620 and path.stat().st_size > 100


def test_day_ranges():
    assert day_ranges(["2025-05-31", "2025-06-01", "2025-05-02"]) == "2025-05-02, 2025-05-31 to 2025-06-01"
