import itertools
from datetime import datetime

import polars as pl
import pytest

from odpipeline.mobility.stations import Register
from odpipeline_tests.mobility.rows import PLACED, write_trips

HERE, NEXT_DOOR, FAR, NOWHERE = (39.47, -0.37), (39.4703, -0.37), (39.50, -0.37), (None, None)


@pytest.mark.parametrize(
    ("listings", "sensors"),
    [
        ([("5329.10", None, NOWHERE), ("5329.1", None, NOWHERE)], ["5329.10", "5329.10"]),
        ([("4.0", None, NOWHERE), ("4", None, NOWHERE)], ["4", "4"]),
        ([("100000", None, NOWHERE), ("1e+05", None, NOWHERE)], ["100000", "100000"]),
        ([("007", None, NOWHERE), ("7.0", None, NOWHERE)], ["007", "007"]),
        ([("007", None, NOWHERE), ("7", None, NOWHERE)], ["007", "7"]),
        ([("007", "Park", NOWHERE), ("7", "Park", NOWHERE)], ["007", "007"]),
        ([("1.1", None, HERE), ("1.10", None, FAR)], ["1.1", "1.10"]),
        ([("1.1", "Park", NOWHERE), ("1.10", "Port", NOWHERE)], ["1.1", "1.10"]),
        ([("3", "King St.", HERE), ("903", "KING ST", NEXT_DOOR)], ["3", "3"]),
        ([("3", "Park", HERE), ("903", "Park", FAR)], ["3", "903"]),
        ([("3", "Park", NOWHERE), ("903", "Park", NOWHERE)], ["3", "903"]),
        ([("3", "Park", HERE), ("4", "Port", HERE)], ["3", "4"]),
        ([("3", "Park", HERE), ("3", "Park Gate", NEXT_DOOR)], ["3", "3"]),
        ([("3", "Park", HERE), ("3", "Port", FAR), ("3", None, HERE)], ["3", "3 (Port)", "3"]),
        ([("3", "Park", HERE), ("4", "Port", FAR), ("3", "Port", FAR)], ["3", "4", "4"]),
        ([("3", "Park", HERE), ("9", "Park", HERE), ("9", "Port", FAR)], ["3", "3", "9 (Port)"]),
    ],
)
def test_which_listings_are_one_station(listings, sensors):
    schema = {"id": pl.String, "name": pl.String, "lat": pl.Float64, "lon": pl.Float64}
    rows = pl.DataFrame([(id_, name, *place) for id_, name, place in listings], schema, orient="row")
    assert Register(200).identify(rows)["sensor"].to_list() == sensors


def three_months(city):
    """Park is renumbered in June, its old id goes to Port in July, and Zoo's id passes through a float."""
    park, port = "Park,39.47,-0.37", "Port,39.45,-0.32"
    starts = {5: [f"3,{park}"], 6: [f"3,{park}", f"903,{park}"], 7: [f"903,{park}", f"3,{port}"]}
    for month, origins in starts.items():
        ends = [f"{origin},{'12.50' if month == 5 else '12.5'},Zoo,39.48,-0.41" for origin in origins]
        write_trips(city, f"2025-0{month}.csv", ends, PLACED, datetime(2025, month, 10))
    return city.configure('kind = "trips"')


@pytest.mark.parametrize("order", [(5, 6, 7), (7, 5, 6), (7, 6, 5)], ids=str)
def test_identity_holds_in_whatever_order_months_are_run(city, order):
    three_months(city)
    for month in order:
        city.compute("transitions", f"2025-0{month}")
    assert city.sql("SELECT origin, destination FROM transitions ORDER BY departed_at") == [
        *itertools.repeat(("3", "12.50"), 4),
        ("3 (Port)", "12.50"),
    ]
    assert set(city.sql("SELECT id, sensor, reason FROM station_ids WHERE month = '2025-07'")) == {
        ("903", "3", "renumbered"),
        ("3", "3 (Port)", "reused"),
        ("12.5", "12.50", "respelled"),
    }


def test_identity_outlives_the_raw_files(city):
    three_months(city).compute("transitions", "2025-05")
    for month in (5, 6):
        (city.root / f"data/raw/2025-0{month}.csv").unlink()
    city.compute("transitions", "2025-07")
    assert city.sql("SELECT sensor FROM sensors WHERE month = '2025-07'") == [("12.50",), ("3",), ("3 (Port)",)]


def test_a_sensor_table_overrides_identity(city):
    three_months(city).add_settings('[sensors]\npath = "sensors.csv"')
    city.write("sensors.csv", "sensor,lat,lon\n3,39.47,-0.37\n903,39.47,-0.37\n12.50,39.48,-0.41\n")
    city.compute("transitions", "2025-07")
    assert set(city.sql("SELECT origin, destination FROM transitions")) == {("903", "12.50"), ("3", "12.50")}
