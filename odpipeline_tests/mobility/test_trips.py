import numpy as np
import pytest

from odpipeline.clustering.sorting import sort_order
from odpipeline.mobility import batches
from odpipeline_tests.mobility.rows import at, failed_checks, write, write_trips

TRIPS, HEADER = 'kind = "trips"', "origin,destination,start,end"


def random_trips(count, seconds, seed=0):
    rng = np.random.default_rng(seed)
    starts, lasts = rng.uniform(0, seconds, count), rng.uniform(120, 900, count)
    return [(rng.choice(["A,B", "B,C"]), start, start + took) for start, took in zip(starts, lasts, strict=True)]


def on_clock(trips, tick, rounding=np.floor):
    return [(ends, *(at(rounding(time / tick) * tick) for time in times)) for ends, *times in trips]


@pytest.mark.parametrize(
    ("tick", "rounding"), [(0.1, np.floor), (1, np.floor), (60, np.floor), (60, np.round), (900, np.round)]
)
def test_a_copy_on_a_coarser_clock_counts_once(city, monkeypatch, tick, rounding):
    monkeypatch.setattr(batches, "BATCH_ROWS", 200)
    trips = random_trips(400, 3600)
    later = [(ends, start + 86_400, end + 86_400) for ends, start, end in trips[:50]]
    write(city, "fine.csv", HEADER, on_clock(trips, 0.001))
    write(city, "coarse.csv", HEADER, on_clock(trips[100:] + later, tick, rounding))
    city.configure(TRIPS).compute("transitions")
    assert city.one("SELECT count(*) FROM transitions") == 450
    assert city.dropped() == {"repeated": 300}


def test_a_copy_with_a_coarse_start_and_an_exact_duration_counts_once(city):
    trips = [(ends, int(start), int(end - start)) for ends, start, end in random_trips(300, 7200)]
    for name, tick in (("fine.csv", 1), ("coarse.csv", 3600)):
        rows = [(ends, at(start // tick * tick), seconds) for ends, start, seconds in trips]
        write(city, name, "origin,destination,start,duration", rows)
    city.configure(TRIPS).compute("transitions")
    assert city.one("SELECT count(*) FROM transitions") == 300 and city.dropped() == {"repeated": 300}


def test_the_usual_share_of_round_trips_is_no_fault(city):
    write_trips(city, "a.csv", ["A,A"] * 15 + ["A,B"] * 85)
    city.configure(TRIPS).compute("transitions")
    assert failed_checks(city, "transitions") == {} and city.dropped() == {"no_direction": 15}


@pytest.mark.parametrize(("tick", "copies", "doubted"), [(0.001, 40, True), (0.001, 3, False), (900, 0, False)])
def test_twins_stay_but_too_many_are_a_warning(city, tick, copies, doubted):
    trips = on_clock(random_trips(400, 7200), tick)
    write(city, "a.csv", HEADER, trips + trips[:copies])
    city.configure(TRIPS).compute("transitions")
    assert city.one("SELECT count(*) FROM transitions") == 400 + copies
    assert ("no_double_counting" in failed_checks(city, "detections")) == doubted


def test_a_coarse_clock_loses_no_trips_and_gives_no_zero_durations(city):
    ends = [("A,B", 0), ("A,B", 0), ("A,B", 900), ("A,B", 1800), ("B,A", 0)]
    write(city, "a.csv", HEADER, [(pair, at(0), at(end)) for pair, end in ends])
    city.configure(TRIPS).compute("od_tensor")
    assert city.sql("SELECT trips, duration_s FROM od_tensor") == [(4, 1350), (1, None)]


def test_devices_are_counted_and_never_stored_as_written(city):
    riders = ["ann", "ann", "bob", "ann", ""]
    write_trips(city, "a.csv", [f"A,B,{rider}" for rider in riders], "origin,destination,rider")
    city.configure(f'{TRIPS}\ncolumns = {{ device = "rider" }}').compute("od_tensor")
    assert city.sql("SELECT trips, devices FROM od_tensor") == [(5, 2)]
    assert set(city.frame("FROM transitions")["device"]) == {"2025-05/0", "2025-05/1", None}


def test_trips_with_no_station_are_no_fault(city):
    write_trips(city, "a.csv", ["A,B", "NA,B", "A,NULL", "\\N,B", ",B", ","])
    city.configure(TRIPS).compute("od_tensor")
    assert city.sql("SELECT origin, trips, devices FROM od_tensor") == [("A", 1, 1), ("NA", 1, 1)]
    assert city.dropped() == {"no_station": 4} and not city.facts("od_tensor")["has_devices"]
    assert "4 rows have no station" in failed_checks(city, "detections")["few_rows_lost"]


@pytest.mark.parametrize(
    ("ends", "seconds", "said"),
    [("A,B", 20_000, "take over 180 minutes"), ("A,B", -60, "end before they start"), ("A,A", 60, "keep_round_trips")],
)
def test_a_large_loss_is_a_failed_check_and_a_larger_one_fails(city, ends, seconds, said):
    def trips(bad):
        return [(ends if n < bad else "A,B", at(n), at(n + (seconds if n < bad else 600))) for n in range(100)]

    write(city, "a.csv", HEADER, trips(90))
    message = city.configure(TRIPS).refusal("transitions")
    assert "loses too many of its 100 trips: 90 (90%)" in message and said in message
    write(city, "a.csv", HEADER, trips(30))
    city.compute("transitions")
    assert said in failed_checks(city, "transitions")["few_rows_lost"]


def test_many_unreadable_rows_are_a_failed_check(city):
    write(city, "a.csv", HEADER, [("A,B", at(n), "soon" if n % 5 < 2 else at(n + 600)) for n in range(100)])
    city.configure(TRIPS).compute("detections")
    assert (
        "40 rows are unreadable (the first is data/raw/a.csv, line 2"
        in failed_checks(city, "detections")["few_rows_lost"]
    )


def test_a_dock_with_a_wrong_clock_is_named(city):
    pairs = [(a, b) for a in "ABCDEFGH" for b in "ABCDEFGH" if a != b] * 4
    write(city, "a.csv", HEADER, [(a, b, at(n), at(n + 600 - 3600 * (b == "C"))) for n, (a, b) in enumerate(pairs)])
    city.configure(TRIPS).compute("transitions")
    said = failed_checks(city, "transitions")["no_faulty_sensor"]
    assert (
        said == "At sensor C, 28 moves (50%) end before they start, against 0% elsewhere. Its clock is probably wrong."
    )


def test_rows_that_vanish_uncounted_fail_the_month(city, monkeypatch):
    write_trips(city, "a.csv", ["A,B"] * 5)
    monkeypatch.setattr("odpipeline.mobility.repeats.sort_order", lambda *keys: sort_order(*keys)[1:])
    assert "rows_add_up" in city.configure(TRIPS).refusal("detections")
