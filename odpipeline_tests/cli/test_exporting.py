import json
import shutil

import openmatrix
import polars as pl
import pytest

from odpipeline.reporting.exports import FILES
from odpipeline.simulation.workspace import simulate
from odpipeline_tests.support import City, released_workspace

LOCAL = "timezone('Europe/Madrid', departed_at)"


@pytest.fixture(scope="module")
def two_months(tmp_path_factory):
    city = City(tmp_path_factory.mktemp("two_months"))
    simulate(city.root, "tiny", months=2)
    city.add_settings("[enrichment]\ncandidates = []")
    for month in ("2025-05", "2025-06"):
        city.compute("exports", month=month)
    return city


def exported(city, folder, *options):
    finished = city.cli("export", "--out", str(folder), *map(str, options))
    assert finished.code == 0, finished.output
    return flows_in(folder)


def flows_in(folder):
    rows = pl.read_csv(folder / "flows.csv", schema_overrides={"origin": pl.String, "dest": pl.String}).rows()
    return {(origin, destination): trips for origin, destination, trips in rows}


def recounted(city, where="true", place="{}"):
    """The pairs that have 16 devices within one month, rounded."""
    rows = city.sql(
        f"""WITH monthly AS (SELECT month, {place.format("origin")} AS first, {place.format("destination")} AS last,
                                    count(*) AS trips, count(DISTINCT device) AS devices
                             FROM transitions WHERE {where} GROUP BY ALL)
            SELECT first, last, (5 * round(sum(trips) / 5))::INT FROM monthly GROUP BY ALL HAVING max(devices) >= 16"""
    )
    return {(origin, destination): trips for origin, destination, trips in rows}


def test_a_whole_month_gives_the_monthly_files(two_months, tmp_path):
    exported(two_months, tmp_path, "--month", "2025-06")
    monthly = two_months.root / "data/exports/2025-06"
    for name in FILES[:-1]:
        assert (tmp_path / name).read_bytes() == (monthly / name).read_bytes(), name
    ours, theirs = (json.loads((folder / FILES[-1]).read_text()) for folder in (tmp_path, monthly))
    assert theirs.items() < ours.items()


@pytest.mark.parametrize(
    ("options", "hours", "matrices"),
    [
        (["--days", "working", "--hours", "7-10"], (7, 8, 9), ["trips_07_10"]),
        (["--days", "rest"], tuple(range(24)), ["trips_06_12", "trips_12_21", "trips_21_06"]),
        (["--hours", "20-2"], (20, 21, 22, 23, 0, 1), ["trips_20_21", "trips_21_02"]),
    ],
)
def test_a_selection_matches_a_recount_and_states_what_it_withheld(two_months, tmp_path, options, hours, matrices):
    days = "SELECT day FROM daily_trips" + (f" WHERE kind = '{options[1]}'" if options[0] == "--days" else "")
    where = f"hour({LOCAL}) IN {hours} AND {LOCAL}::DATE IN ({days})"
    flows = exported(two_months, tmp_path, "--month", "2025-05..2025-06", *options)
    assert flows == recounted(two_months, where) != {}
    with openmatrix.open_file(tmp_path / "matrices.omx") as file:
        assert file.list_matrices() == matrices
    said = json.loads((tmp_path / "suppression.json").read_text())
    trips = two_months.one(f"SELECT count(*) FROM transitions WHERE {where}")
    assert said["pairs"]["withheld_share"] == pytest.approx(1 - sum(flows.values()) / trips, abs=0.015)
    assert said["days_with_data"] == len(two_months.sql(days))


def write_zones(path, field, **spans):
    features = [
        {
            "type": "Feature",
            "properties": {field: name, "note": ""},
            "geometry": {"type": "Polygon", "coordinates": [[[w, 0], [e, 0], [e, 80], [w, 80], [w, 0]]]},
        }
        for name, (w, e) in spans.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def test_zones_add_sensors_up_and_count_each_device_once(two_months, tmp_path):
    lons = [lon for (lon,) in two_months.sql("SELECT DISTINCT lon FROM sensors ORDER BY 1")]
    edge, middle = (lons[0] + lons[1]) / 2, (lons[5] + lons[6]) / 2
    zones = write_zones(tmp_path / "wards.geojson", "ward", west=(edge, middle), east=(middle, 30), empty=(40, 50))
    refused = two_months.cli("export", "--out", str(tmp_path / "out"), "--zones", str(zones))
    assert (refused.code, "--zone-field" in refused.output) == (1, True)

    flows = exported(two_months, tmp_path / "out", "--zones", zones, "--zone-field", "ward", "--hours", "5-7")
    outside = two_months.one(f"SELECT DISTINCT sensor FROM sensors WHERE lon < {edge}")
    place = f"if({{}} IN (SELECT sensor FROM sensors WHERE lon < {middle}), 'west', 'east')"
    where = f"hour({LOCAL}) IN (5, 6) AND '{outside}' NOT IN (origin, destination)"
    assert flows == recounted(two_months, where, place) != {}
    assert pl.read_csv(tmp_path / "out/zones.csv").select("zone", "sensor").rows() == [
        (1, "east"),
        (2, "empty"),
        (3, "west"),
    ]
    assert json.loads((tmp_path / "out/suppression.json").read_text())["selection"]["sensors_outside_zones"] == [
        outside
    ]


def test_a_purged_month_gives_what_it_published_and_nothing_unsafe(two_months, tmp_path):
    city = City(shutil.copytree(two_months.root, tmp_path / "city"))
    safe, mornings = recounted(city), recounted(city, f"hour({LOCAL}) BETWEEN 6 AND 11")
    assert city.cli("purge", "--before", "2025-07", "--yes").code == 0
    assert exported(city, tmp_path / "may", "--month", "2025-05") == flows_in(city.root / "data/exports/2025-05")
    assert exported(city, tmp_path / "both") == safe
    assert exported(city, tmp_path / "mornings", "--hours", "6-12") == mornings
    assert exported(city, tmp_path / "working", "--days", "working") == {}
    city.add_settings("[privacy]\nmin_devices = 17")
    assert exported(city, tmp_path / "stricter") == {}


@pytest.mark.parametrize("kind", ["detections", "trips"])
def test_a_purged_month_of_the_first_release_is_exported(tmp_path, kind):
    city = released_workspace(tmp_path / "city", kind)
    assert exported(city, tmp_path / "may", "--month", "2025-05") == flows_in(city.root / "data/exports/2025-05") != {}
    assert bool(exported(city, tmp_path / "working", "--month", "2025-05", "--days", "working")) == (kind == "trips")


def test_a_new_station_moves_no_zone_number(city):
    for month, stations in (("05", "BD"), ("06", "AD")):
        slots = [f"2025-{month}-{day:02} {hour:02}:00" for day in range(1, 29) for hour in (8, 9)]
        rows = [f"{stations[0]},{stations[1]},{slot},10" for slot in slots]
        city.write(f"data/raw/{month}.csv", "origin,destination,time,count\n" + "\n".join(rows) + "\n")
    city.configure('kind = "counts"')
    for month in ("2025-05", "2025-06"):
        city.compute("exports", month=month)
    may, june = (
        dict(pl.read_csv(city.root / f"data/exports/2025-{month}/zones.csv").select("sensor", "zone").rows())
        for month in ("05", "06")
    )
    assert (may["B"], may["D"], june["D"], june["A"]) == (1, 2, 2, 3)
    with openmatrix.open_file(city.root / "data/exports/2025-06/matrices.omx") as file:
        row = file.mapping("zone")
        assert file["trips_06_12"][row[3], row[2]] == 560


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--hours", "7"], "like 7-10"),
        (["--hours", "7-25"], "like 7-10"),
        (["--hours", "7:30-9"], "whole hours"),
        (["--month", "2025-05..2025-07"], "no results for 2025-07"),
        (["--zones", "absent.gpkg"], "no file absent.gpkg"),
        (["--zone-field", "ward"], "needs --zones"),
    ],
)
def test_a_bad_selection_is_refused_with_its_cause(two_months, tmp_path, options, cause):
    finished = two_months.cli("export", "--out", str(tmp_path / "out"), *options)
    assert (finished.code, cause in finished.output, (tmp_path / "out").exists()) == (1, True, False)


def test_only_an_earlier_export_is_written_over(two_months, tmp_path):
    (tmp_path / "locations.csv").write_text("mine")
    for folder in (tmp_path, tmp_path / "locations.csv", two_months.root / "data/exports/2025-05"):
        assert two_months.cli("export", "--out", str(folder)).code == 1
    assert (tmp_path / "locations.csv").read_text() == "mine"
    assert exported(two_months, tmp_path / "again") != exported(two_months, tmp_path / "again", "--days", "rest")
