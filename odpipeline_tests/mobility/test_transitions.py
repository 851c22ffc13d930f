from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from odpipeline.mobility import batches
from odpipeline.simulation.scoring import score
from odpipeline.simulation.workspace import simulate

# B is 1.1 km from A, C 2.2 km, N 55 m, and FAR 111 km.
SENSORS = "sensor,lat,lon\nA,39.47,-0.37\nB,39.48,-0.37\nC,39.49,-0.37\nN,39.4705,-0.37\nFAR,40.47,-0.37\n"
START = datetime(2025, 5, 10, 8, tzinfo=UTC)


def walk(city, sightings, start=START, month=None):
    """`sightings` is like "A0 B600": sensors and seconds. Returns the transitions in the same notation."""
    rows = [
        f"d,{word.rstrip('0123456789')},{start + timedelta(seconds=int(word.lstrip('ABCNFR')))}\n"
        for word in sightings.split()
    ]
    bystanders = [
        f"e{n},{sensor},2025-0{m}-20 10:{minute}0\n"
        for n in range(9)
        for m in (5, 6)
        for minute, sensor in enumerate("AB")
    ]
    city.write("data/raw/a.csv", "device,sensor,time\n" + "".join(reversed(rows)) + "".join(bystanders))
    city.write("sensors.csv", SENSORS)
    city.configure(rest='[sensors]\npath = "sensors.csv"').compute("transitions", month)
    found = city.sql(
        f"SELECT origin, departed_at, destination, arrived_at FROM transitions WHERE month = '{month or '2025-05'}' "
        "AND day(departed_at) != 20 ORDER BY departed_at"
    )
    return [
        f"{o}{(left - start).total_seconds():g}>{d}{(came - start).total_seconds():g}" for o, left, d, came in found
    ]


@pytest.mark.parametrize(
    ("sightings", "transitions", "dropped"),
    [
        ("A0 A100 B700 B800 C1400", ["A100>B700", "B800>C1400"], {}),
        ("A0 A0 B600", ["A0>B600"], {"repeated": 1}),
        ("A0 B3600 C7201", ["A0>B3600"], {"too_long": 1}),
        ("A0 B0", [], {"no_direction": 1}),
        ("B0 A600 B600 A1200", [], {"no_direction": 1}),
        ("A0 A600 B600 A1200", [], {"no_direction": 2}),
        ("A0 B1", ["A0>B1"], {}),
        ("A0 FAR1900 A5000", ["FAR1900>A5000"], {"impossible_speed": 1}),
        ("A0 FAR1950", ["A0>FAR1950"], {}),
        ("B0 A600 FAR700 A800 FAR900", [], {"shared_identifier": 4}),
        ("A0 N20 A60 B700", ["A60>B700"], {"flicker": 2}),
        ("A0 N20 A40 N60 A80 B700", ["A80>B700"], {"flicker": 4}),
        ("A0 N20 A61", ["A0>N20", "N20>A61"], {}),
    ],
)
def test_detection_rules(city, sightings, transitions, dropped):
    assert walk(city, sightings) == transitions
    assert city.dropped() == dropped


def test_a_journey_belongs_to_the_local_month_in_which_it_departs(city):
    before_midnight = datetime(2025, 5, 31, 21, 50, tzinfo=UTC)
    assert walk(city, "A0 B1200 C1800", before_midnight) == ["A0>B1200"]
    assert walk(city, "A0 B1200 C1800", before_midnight, "2025-06") == ["B1200>C1800"]
    assert city.sql("SELECT month, count(*) FROM detections WHERE day(seen_at) = 31 GROUP BY ALL ORDER BY ALL") == [
        ("2025-05", 1),
        ("2025-06", 2),
    ]
    assert city.one("SELECT max(n) FROM (SELECT count(DISTINCT month) AS n FROM detections GROUP BY device)") == 1


def test_flicker_across_the_months_edge_is_flicker_in_both(city):
    just_before = datetime(2025, 5, 31, 21, 59, 50, tzinfo=UTC)
    assert walk(city, "A0 N20 A40", just_before) == walk(city, "A0 N20 A40", just_before, "2025-06") == []


def test_trip_rules(city):
    header, twin = "origin,destination,start,end\n", "A,B,2025-10-10 10:00,2025-10-10 10:10\n"
    others = [
        "A,A,2025-10-10 10:00,2025-10-10 10:10",
        "A,B,2025-10-10 11:00,2025-10-10 11:00",
        "A,B,2025-10-10 12:00,2025-10-10 15:01",
        "A,Z,2025-10-10 12:00,2025-10-10 12:10",
        "A,FAR,2025-10-11 12:00,2025-10-11 12:01",
        "B,A,2025-10-26 02:50,2025-10-26 02:10",
        "B,C,2025-10-31 23:00,2025-11-01 02:00",
    ]
    city.write("data/raw/a.csv", header + twin * 2 + "\n".join(others))
    city.write("data/raw/copy.csv", header + twin)
    city.write("sensors.csv", SENSORS)
    city.configure('kind = "trips"', '[sensors]\npath = "sensors.csv"', first_month="2025-10").compute("od_tensor")
    assert city.sql("SELECT origin, destination, duration_s FROM transitions ORDER BY departed_at") == [
        ("A", "B", 600), ("A", "B", 600), ("A", "B", None), ("A", "FAR", 60), ("B", "A", 1200), ("B", "C", 10_800)
    ]  # fmt: skip
    assert city.dropped() == {"repeated": 1, "no_direction": 1, "too_long": 1, "unknown_sensor": 1}
    assert city.sql("SELECT rows_in, rows_kept FROM row_counts ORDER BY stage") == [(10, 8), (8, 6)]
    assert city.facts("detections")["rows_in_clock_change"] == 1
    assert city.facts("detections")["unknown_sensor_ids"] == ["Z"]


def test_a_faultless_simulated_city_gives_exactly_its_true_journeys(city, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 1500)
    simulate(city.root, "tiny", months=2, first_month="2025-10")
    for month in ("2025-10", "2025-11"):
        city.compute("transitions", month)
    columns = ["origin", "destination", "departed_at", "arrived_at"]
    truth = pl.read_parquet(city.root / "data/true_journeys.parquet").filter("observable").select(columns)
    ours = city.frame(f"SELECT {', '.join(columns)} FROM transitions")
    assert_frame_equal(ours, truth, check_row_order=False, check_dtypes=False)
    raw_rows = sum(len(path.read_text().splitlines()) - 1 for path in (city.root / "data/raw").iterdir())
    assert city.one("SELECT count(*) FROM detections") + city.dropped()["repeated"] == raw_rows


def test_the_rules_recover_most_journeys_of_a_faulty_city(city):
    simulate(city.root, "paper", detections=150_000, faults=True)
    city.compute("transitions")
    found = score(city.frame("FROM transitions"), pl.read_parquet(city.root / "data/true_journeys.parquet"))
    assert found.precision > 0.95 and found.recall > 0.95
    assert {"flicker", "shared_identifier"} <= set(city.dropped())


def test_stations_lie_at_the_median_of_their_usable_coordinates(city, caplog):
    ends = ["A,39.1,-0.3,B,0,0", "A,39.2,-0.3,B,139,1", "A,39.9,-0.3,B,,", "A,0,0,C,39.5,-0.4"]
    header = "origin,origin_lat,origin_lon,destination,destination_lat,destination_lon,start,end\n"
    city.write("data/raw/a.csv", header + "".join(f"{row},2025-05-10 10:00,2025-05-10 10:09\n" for row in ends))
    city.configure('kind = "trips"').compute("sensors")
    assert city.sql("SELECT sensor, lat, lon FROM sensors") == [("A", 39.2, -0.3), ("B", None, None), ("C", 39.5, -0.4)]
    assert "in range for these stations: B." in caplog.text
