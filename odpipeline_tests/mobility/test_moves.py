"""The rules that need more than one device's few sightings."""

import numpy as np
import pytest

from odpipeline_tests.mobility.rows import at, failed_checks, write

HEADER, WITH_SENSORS = "device,sensor,time", '[sensors]\npath = "sensors.csv"'
# Twelve sensors about 1 km apart, and N, which is 130 m from S0.
TOWN = {f"S{n}": (39.47 + n // 4 * 0.01, -0.37 + n % 4 * 0.012) for n in range(12)} | {"N": (39.4712, -0.37)}


def run(city, rows, **moved):
    city.write("sensors.csv", "sensor,lat,lon\n" + "".join(f"{s},{y},{x}\n" for s, (y, x) in (TOWN | moved).items()))
    write(city, "a.csv", HEADER, rows)
    city.configure(rest=WITH_SENSORS).compute("transitions")
    return failed_checks(city, "transitions")


def walkers(clock_error=0):
    """600 devices, each seen at five sensors of the town. The clock of S5 is `clock_error` seconds ahead."""
    rng, rows = np.random.default_rng(0), []
    for device in range(600):
        times = device * 600 + np.cumsum(rng.integers(300, 1200, 5))
        for sensor, time in zip(rng.choice(12, 5, replace=False), times.tolist(), strict=True):
            rows.append((f"d{device}", f"S{sensor}", at(time + (clock_error if sensor == 5 else 0))))
    return rows


def alternating(sensors, seconds, hours):
    return [("printer", sensors[n % len(sensors)], at(n * seconds)) for n in range(hours * 3600 // seconds + 1)]


def test_a_sound_town_raises_no_doubt(city):
    assert run(city, walkers()) == {} and city.dropped() == {}


def test_a_mistyped_latitude_is_named_and_costs_no_other_moves(city):
    failed = run(city, walkers(), S5=(40.48, -0.358))
    assert failed["no_faulty_sensor"].startswith("At sensor S5,") and failed["no_faulty_sensor"].count("At sensor") == 1
    assert "coordinates are probably wrong: it lies 110 km" in failed["no_faulty_sensor"]
    assert "impossibly fast" in failed["few_rows_lost"] and set(city.dropped()) == {"impossible_speed"}


@pytest.mark.parametrize("seconds", [1800, -1800, 3600, -3600, 7200, 86_400])
def test_a_wrong_clock_is_named(city, seconds):
    said = run(city, walkers(seconds))["no_faulty_sensor"]
    assert "sensor S5" in said and said.count("sensor ") == 1 and "clock" in said


def test_train_passengers_stay_and_a_shared_identifier_goes(city):
    rng = np.random.default_rng(0)
    passengers = [
        (f"p{device}", sensor, at(device * 3600 + leg * 1000 + int(rng.integers(0, 60))))
        for device in range(30)
        for leg, sensor in enumerate(["S0", "RAIL", "S0", "RAIL"])
    ]
    shared = [("x", ["S0", "RAIL"][n % 2], at(n * 200)) for n in range(6)]
    assert run(city, passengers + shared, RAIL=(40.0, -0.9)) == {}
    assert city.one("SELECT count(*) FROM transitions") == 90 and city.dropped() == {"shared_identifier": 5}


@pytest.mark.parametrize(
    ("sensors", "seconds", "hours", "is_fixed"),
    [
        (["S0", "N"], 150, 3, True),
        (["S0", "N"], 1800, 9, True),
        (["S0", "N"], 150, 1, False),
        (["S0", "S1"], 300, 9, False),
    ],
    ids=["a printer", "seldom seen", "a lunch", "a shuttle"],
)
def test_fixed_devices(city, sensors, seconds, hours, is_fixed):
    moves = hours * 3600 // seconds
    run(city, [*alternating(sensors, seconds, hours), ("printer", "S9", at(hours * 3600 + 900))])
    assert city.dropped() == ({"fixed_device": moves} if is_fixed else {})
    assert city.one("SELECT count(*) FROM transitions WHERE destination = 'S9'") == 1


def test_fixed_devices_without_coordinates(city):
    shuttle = [("bus", *row[1:]) for row in alternating("CD", 900, 5)]
    write(city, "a.csv", HEADER, alternating("ABAE", 100, 3) + shuttle)
    city.configure().compute("transitions")
    assert city.dropped() == {"fixed_device": 108}


@pytest.mark.parametrize(("seconds", "hours", "is_fixed"), [(600, 30, True), (600, 16, False)])
def test_a_device_that_never_rests_is_fixed_on_weaker_signs(city, seconds, hours, is_fixed):
    run(city, [*walkers(), *alternating(["S0", "N"], seconds, hours)], N=(39.476, -0.37))
    assert city.dropped() == ({"fixed_device": hours * 3600 // seconds} if is_fixed else {})


def test_a_fixed_device_may_linger_at_either_sensor_without_coordinates(city):
    write(city, "a.csv", HEADER, [*alternating("AAAABBBB", 150, 4), ("walker", "A", at(0)), ("walker", "B", at(200))])
    city.configure().compute("transitions")
    assert city.dropped() == {"fixed_device": 24}


def test_only_a_tap_in_and_then_a_tap_out_is_a_journey(city):
    taps = [("B", 0, "IN"), ("A", 900, "OUT"), ("A", 900, "IN"), ("C", 5400, "OUT"), ("B", 6000, "IN")]
    taps += [("A", 7000, "IN"), ("B", 7030, "OUT"), ("A", 7050, "IN"), ("A", 7100, "OUT")]
    write(city, "a.csv", f"{HEADER},tap", [("card", gate, at(time), event) for gate, time, event in reversed(taps)])
    city.configure('columns = { event = "tap" }').compute("transitions")
    journeys = city.sql("SELECT origin, destination, duration_s FROM transitions ORDER BY departed_at")
    assert journeys == [("B", "A", 900), ("A", "C", 4500), ("A", "B", 30)]
    assert city.dropped() == {"between_journeys": 2, "unmatched_tap": 1, "no_direction": 1}
