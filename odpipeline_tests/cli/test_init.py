"""`init` proposes settings from a sample, tries them, and says what it doubts."""

import json
import tomllib

import polars as pl
import pytest
import shapely

from odpipeline.cli.first_settings import write_settings
from odpipeline.feedback.errors import PipelineError
from odpipeline.settings.loading import load_settings
from odpipeline_tests.sources.test_containers import zipped
from odpipeline_tests.support import CHECKOUT, SHARED_DATA, needs_real_data


def table(header, row, rows=12):
    """In `row`, {day} is a day of May, {a} and {b} are two different stations, and {n} counts the rows."""
    lines = [row.format(day=f"2025-05-{n + 13}", a=n % 4 + 1, b=(n + 1) % 4 + 1, n=n) for n in range(rows)]
    return "".join(f"{line}\n" for line in ([header] if header else []) + lines)


@pytest.fixture
def proposed(city, capsys):
    def init(files, zone="UTC", **options):
        for name, text in files.items() if isinstance(files, dict) else []:
            city.write(f"in/{name}", text)
        write_settings(
            city.root, f"in/{next(iter(files))}" if isinstance(files, dict) else files, zone, "utf-8", **options
        )
        load_settings(city.root / "odpipeline.toml")
        return tomllib.loads((city.root / "odpipeline.toml").read_text()), capsys.readouterr().out

    return init


HIRE = "{a},{b},{day} 10:00,{day} 10:15"
LAYOUTS = {
    "counts by date and hour": (
        {"a.csv": table("Day;Hour;Entry;Exit;Riders", "{day};07-08;{a};{b};5{n}")},
        {"kind": "counts", "time": ["Day", "Hour"], "origin": "Entry", "destination": "Exit", "count": "Riders"},
        "Tue 2025-05-13 07:00:00",
    ),
    "a duration in minutes": (
        {"a.csv": table("starttime,from_stop,to_stop,Minutes,notes", "{day} 10:00:07,{a},{b},15,")},
        {"start": "starttime", "origin": "from_stop", "duration": "Minutes", "duration_unit": "minutes"},
        "10:15:07",
    ),
    "a duration beside a coarse clock": (
        {"a.csv": table("origin,destination,start,end,duration", HIRE + ",820")},
        {"duration": "duration"},
        "10:13:40",
    ),
    "one date for two clock times": (
        {"a.csv": table("Date,Out,Back,From,To", "{day},23:50,00:10,{a},{b}")},
        {"start": ["Date", "Out"], "end": ["Date", "Back"]},
        "Wed 2025-05-14 00:10:00",
    ),
    "no header": (
        {"a.csv": table("", "{day} 10:00,{a},{day} 10:15,{b}")},
        {"kind": "trips", "start": 1, "origin": 2, "end": 3, "destination": 4},
        "origin: guessed from its values alone",
    ),
    "renamed headers": (
        {"a.csv": table("From,To,start,end", HIRE), "b.csv": table("Start dock,End dock,start,end", HIRE)},
        {"path": "in/*.csv", "origin": {"any_of": ["From", "Start dock"]}},
        "name it in different ways",
    ),
    "coordinates only": (
        {"a.csv": table("start,end,y0,x0,y1,x1", "{day} 10:00,{day} 10:15,51.{a},0.1,51.{b},0.2")},
        {"origin_lat": "y0", "destination_lon": "x1"},
        "H3 cells",
    ),
    "who travelled, and rows to keep": (
        {
            "a.csv": table("origin,destination,start,end,address,validity", HIRE + ",secret{n},valid")
            + "1,2,,,x,invalid\n"
        },
        {"device": "address", "keep": {"validity": ["valid"]}},
        "keep: rows with any other validity",
    ),
    "taps": (
        {"a.csv": table("card,gate,time,way", "secret{n},{a},{day} 10:00,Tap in\nsecret{n},{b},{day} 10:20,Tap out")},
        {"device": "card", "sensor": "gate", "event": "way", "events": {"entry": ["Tap in"], "exit": ["Tap out"]}},
        "smart-card taps",
    ),
    "a folder for each sensor": (
        dict.fromkeys(["north/a.csv", "south/a.csv"], table("time,mac", "{day} 10:00,secret{n}")),
        {"path": "in/*/*.csv", "sensor": {"from_path": "{}/*"}},
        "north",
    ),
    "a file for each sensor": (
        dict.fromkeys(["log_north_20250513.csv", "log_south_20250514.csv"], table("time,mac", "{day} 10:00,secret{n}")),
        {"path": "in/*.csv", "sensor": {"from_path": "log_{}_*.csv"}},
        "north",
    ),
    "counts without a header": (
        {"a.csv": table("", "{day},{n},S{a},S{b},3{n}")},
        {"kind": "counts", "time": [1, 2], "origin": 3, "destination": 4, "count": 5},
        "the hour is guessed",
    ),
    "an archive with its list of stations": (
        {"a.zip": zipped({"t.csv": table("origin,destination,start,end", HIRE), "s.csv": "id,name\n1,North\n"})},
        {"path": "in/*.zip"},
        "10:15:00",
    ),
    "rows inside a document": (
        {"a.json": json.dumps({"rows": [{"mac": "secret", "sensor": "s", "time": "2025-05-13 10:00"}]})},
        {"device": "rows[*].mac"},
        "Tue 2025-05-13 10:00:00",
    ),
    "two columns that could be the device": (
        {"a.csv": table("time,station,deviceID,userID", "{day} 10:00,{a},secret{a},secret{n}")},
        {"device": "userID"},
        "another column could identify",
    ),
    "the year first": (
        {"a.csv": table("device,sensor,time", "secret{n},{a},{day} 10:00").replace("2025-", "25-")},
        {"time_format": "%y-%m-%d %H:%M"},
        "Tue 2025-05-13 10:00:00",
    ),
    "unnamed columns that could be swapped": (
        {"a.csv": table("x,y,z", "{day} 10:00,secret{n},secret-{a}")},
        {"device": "y", "sensor": "z"},
        "sensor: guessed from its values alone",
    ),
    "a Smart Spot": (
        {
            "a.jsonl": json.dumps(
                {"id": "s", "cfeBlock": {"r_cfe_visitorId": "secret", "r_cfe_timeinstant": 1747130400}}
            )
        },
        {"preset": "smart-spot"},
        "Tue 2025-05-13 10:00:00",
    ),
}


@pytest.mark.parametrize(("files", "expected", "words"), LAYOUTS.values(), ids=LAYOUTS)
def test_init_proposes_settings_that_read_the_sample(proposed, files, expected, words):
    settings, output = proposed(files)
    source = settings["source"] | settings["source"]["columns"]
    assert {key: source.get(key) for key in expected} == expected
    assert settings["first_month"] == "2025-05" and "The first rows as read" in output
    assert words in output and "secret" not in output and "cannot be read" not in output


def test_init_finds_the_table_that_lists_the_sensors(proposed, city):
    city.write("other.csv", "id,lat,lon\n7,1,1\n8,1,2\n")
    city.write("sites.csv", "FID,code,Latitude,Longitude\n" + "".join(f"{n},{5 - n},51.{n},0.1\n" for n in range(1, 5)))
    settings, output = proposed({"a.csv": table("origin,destination,start,end", HIRE)})
    columns = {"sensor": "code", "lat": "Latitude", "lon": "Longitude"}
    assert settings["sensors"] == {"path": "sites.csv", "columns": columns} and "sensors: sites.csv lists" in output


def test_init_finds_polygons_for_coordinates(proposed, city):
    shapes = {name: shapely.box(x, 51, x + 0.1, 52).__geo_interface__ for name, x in (("west", 0.05), ("east", 0.15))}
    wards = [{"type": "Feature", "properties": {"city": "A", "ward": n}, "geometry": g} for n, g in shapes.items()]
    city.write("wards.geojson", json.dumps({"type": "FeatureCollection", "features": wards}))
    proposed(LAYOUTS["coordinates only"][0])
    city.compute("transitions")
    assert city.sql("SELECT origin, destination, count(*) FROM transitions GROUP BY ALL") == [("west", "east", 12)]


def test_an_empty_column_is_no_clock(proposed):
    settings, _ = proposed({"a.csv": table("device,sensor,time,note", "d{n},{a},{day} 10:00,")})
    assert settings["source"]["columns"] == {}


@pytest.mark.parametrize("header", ["time,node,pax", "time,device_id,wifi", "time,sensor,x"])
def test_a_counters_totals_are_not_devices(proposed, city, header):
    settings, output = proposed({"a.csv": table(header, "{day} 10:00,p{a},1{n}")})
    assert "device" not in settings["source"]["columns"] and "counts alone cannot give transitions" in output
    assert "# CHECK: no column seems to identify devices" in (city.root / "odpipeline.toml").read_text()


def test_first_month_is_the_first_of_all_the_files_but_for_strays(proposed):
    may = table("device,sensor,time", "d{n},{a},{day} 10:00")
    settings, output = proposed({"c.csv": may + "d,1,never\nd,1,2009-01-01\n", "b.csv": may.replace("-05-", "-03-")})
    assert settings["first_month"] == "2025-03" and "1 of 26. The first is in/c.csv, line 14" in output


def test_init_asks_for_the_holiday_subdivision(proposed, city):
    assert "subdivision: GB has regional holidays" in proposed(None, "Europe/London")[1]
    (city.root / "odpipeline.toml").unlink()
    with pytest.raises(PipelineError, match="'Fife' is not a subdivision of GB"):
        proposed(None, "Europe/London", subdivision="Fife")
    settings, output = proposed(None, "Europe/London", ask=lambda question: "scotland" if "SCT" in question else "")
    assert settings["calendar"] == {"subdivision": "SCT"} and "subdivision:" not in output


@needs_real_data
@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("edinburgh", "2019-10.csv"),
        ("nyc-taxi", "green_tripdata_2025-11.parquet"),
        ("bengaluru", "stationpair-hourly.parquet"),
    ],
)
def test_init_proposes_the_examples_settings(proposed, name, sample):
    example = tomllib.loads((CHECKOUT / "examples" / name / "odpipeline.toml").read_text())
    settings, _ = proposed(str(SHARED_DATA / name / sample), example["timezone"])
    assert settings["first_month"] == example["first_month"]
    assert settings["source"] | {"path": ""} == example["source"] | {"path": ""}
    assert settings.get("zones", {}).get("columns") == example.get("zones", {}).get("columns")


def test_init_then_run(city):
    sightings = {
        "MAC address": ["a", "a"],
        "rssi": [-70, -60],
        'Scanner "id"': ["1", "2"],
        "ts": [1747130400, 1747130700],
    }
    pl.DataFrame(sightings).write_parquet(sample := city.write("in [2025]/a.parquet", ""))
    assert city.cli("init", str(sample), "--timezone", "Europe/Madrid").code == 0
    city.compute("transitions")
    assert city.sql("SELECT origin, destination, duration_s FROM transitions") == [("1", "2", 300)]


def test_init_without_a_sample_needs_only_the_time_zone(city):
    assert "timezone" in city.cli("init").output
    assert "timezone: '' is not a time zone name" in city.cli("run").output
