import json
import shutil

import h3
import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely

from odpipeline.feedback.errors import PipelineError
from odpipeline.mobility.polygons import index_polygons
from odpipeline.mobility.zone_files import read_zones
from odpipeline.settings.movement import Zoning
from odpipeline_tests.mobility.rows import PLACED, at, failed_checks, write, write_trips

WARDS = {"1": shapely.box(-0.40, 39.45, -0.38, 39.47), "2": shapely.box(-0.38, 39.45, -0.36, 39.47)}
WEST, EAST, SEA = "39.46,-0.39", "39.46,-0.37", "39.46,-0.2"
POINTS, ZONED = "origin_lat,origin_lon,destination_lat,destination_lon", '[zones]\npath = "wards.geojson"'


def with_wards(city, source='kind = "trips"', rest=ZONED):
    features = [
        {"type": "Feature", "properties": {"ward": ward}, "geometry": shape.__geo_interface__}
        for ward, shape in WARDS.items()
    ]
    city.write("wards.geojson", json.dumps({"type": "FeatureCollection", "features": features}))
    return city.configure(source, rest)


def write_projected(path, layer=None, shapes=(WARDS["1"], WARDS["2"]), ids=(1, 2)):
    to_metres = pyproj.Transformer.from_crs(4326, 25830, always_xy=True).transform
    geometry = shapely.to_wkb(shapely.transform(np.array(shapes), to_metres, interleaved=False))
    fields = [np.array(ids), np.array([f"Ward {ward}" for ward in ids], dtype=object)]
    pyogrio.raw.write(path, geometry, fields, ["CODE", "Name"], layer=layer, crs="EPSG:25830", geometry_type="Polygon")


def test_points_fall_where_shapely_puts_them():
    rng = np.random.default_rng(0)
    blobs = shapely.buffer(shapely.multipoints(rng.uniform(0, 10, (40, 3, 2))), rng.uniform(0.2, 1, 40))
    shapes = np.append(shapely.difference(blobs, shapely.buffer(blobs, -0.4)), shapely.box(80, 60, 81, 61))
    x, y = np.vstack([rng.uniform(-2, 12, (20_000, 2)), [[80.5, 60.5], [82, 60.5], [np.nan, 1]]]).T.copy()
    areas = np.where(shapely.contains_xy(shapes[:, None], x, y), shapely.area(shapes)[:, None], np.inf)
    assert (index_polygons(shapes).locate(y, x) == np.where(areas.min(0) < np.inf, areas.argmin(0), -1)).all()


def test_a_point_on_a_shared_border_has_one_zone():
    halves = shapely.polygons([[(0, 0), (0.7, 0.3), (0, 0.3)], [(0, 0), (0.7, 0), (0.7, 0.3)]])
    along = np.linspace(0.01, 0.99, 999)
    assert (index_polygons(halves).locate(0.3 * along, 0.7 * along) >= 0).all()


@pytest.mark.parametrize("name", ["wards.shp", "wards.gpkg", "wards.geojson"])
def test_any_format_and_projection_and_several_shapes_for_a_zone(tmp_path, name):
    write_projected(tmp_path / name, shapes=(*WARDS.values(), shapely.box(-0.21, 39.45, -0.19, 39.461)), ids=(1, 2, 1))
    zones = read_zones(tmp_path, Zoning(path=name, columns={"zone": "code"}))
    assert zones.table.select("sensor", "name").rows() == [("1", "Ward 1"), ("2", "Ward 2")]
    assert zones.locate([39.46] * 4, [-0.39, -0.37, -0.2, -0.3]).tolist() == [0, 1, 0, -1]
    assert zones.locate(zones.table["lat"], zones.table["lon"]).tolist() == [0, 1]


def test_files_that_cannot_give_zones_say_why(tmp_path):
    def refusal(path, **more):
        with pytest.raises(PipelineError, match=path) as refused:
            read_zones(tmp_path, Zoning(path=path, **more))
        return str(refused.value)

    write_projected(tmp_path / "wards.shp")
    assert "Its fields are: CODE, Name" in refusal("wards.shp")
    assert "no field 'ward'" in refusal("wards.shp", columns={"zone": "ward"})
    (tmp_path / "wards.prj").unlink()
    assert "Set crs" in refusal("wards.shp", columns={"zone": "CODE"})
    mended = read_zones(
        tmp_path, Zoning(path="wards.shp", columns={"zone": "CODE"}, crs="EPSG:25830", keep={"CODE": 2})
    )
    assert mended.table.rows() == [("2", "Ward 2", pytest.approx(39.46), pytest.approx(-0.37))]
    for layer in ("old", "new"):
        write_projected(tmp_path / "both.gpkg", layer)
    assert "set layer to one of old, new" in refusal("both.gpkg")
    (tmp_path / "cut.geojson").write_text('{"type": "FeatureCollection", "features": [{')
    assert "cannot be read" in refusal("cut.geojson")


def test_a_zipped_shapefile_may_lie_in_a_folder(tmp_path):
    (tmp_path / "gis/wards").mkdir(parents=True)
    write_projected(tmp_path / "gis/wards/wards.shp")
    shutil.make_archive(tmp_path / "wards", "zip", tmp_path / "gis")
    assert read_zones(tmp_path, Zoning(path="wards.zip", columns={"zone": "CODE"})).ids.to_list() == ["1", "2"]


def test_coordinates_fall_into_zones(city):
    ends = [(WEST, EAST), (EAST, WEST), (WEST, EAST), (WEST, WEST), (WEST, SEA), ("0,0", EAST), (",", EAST)]
    write_trips(city, "a.csv", map(",".join, ends), POINTS)
    with_wards(city).compute("od_tensor")
    assert city.sql("SELECT origin, destination, trips FROM od_tensor") == [("1", "2", 2), ("2", "1", 1)]
    assert city.dropped() == {"outside_zones": 2, "no_station": 1, "no_direction": 1}
    assert failed_checks(city, "transitions") == {}
    assert city.sql("SELECT sensor, hole, len(lon), list_min(lon) FROM zone_outlines") == [
        ("1", False, 5, -0.40),
        ("2", False, 5, -0.38),
    ]


def test_station_ids_are_not_taken_for_zone_ids(city):
    ends = [f"2,Park,{WEST},1,Port,{EAST}", "2,Park,,,1,Port,,", f",,{WEST},1,Port,{EAST}"]
    write_trips(city, "a.csv", ends, PLACED)
    with_wards(city).compute("od_tensor")
    assert city.sql("SELECT origin, destination, trips FROM od_tensor") == [("1", "2", 3)]


def test_ids_take_their_positions_from_a_shapefile_which_is_watched(city):
    write_trips(city, "a.csv", ["1,2", "01,2.0", "1,2", "1,264"])
    write_projected(city.root / "wards.shp")
    city.configure('kind = "trips"', '[zones]\npath = "wards.shp"\ncolumns = { zone = "CODE" }').compute("od_tensor")
    assert city.sql("SELECT name, round(lon, 4) FROM sensors") == [("Ward 1", -0.39), ("Ward 2", -0.37)]
    assert city.dropped() == {"unknown_sensor": 1}
    write_projected(city.root / "wards.shp", ids=(2, 1))
    assert city.plan("sensors") == {"sensors": ["file wards.dbf changed"]}


def test_without_polygons_points_fall_into_h3_cells(city):
    points = np.random.default_rng(0).uniform([39.4, -0.45] * 2, [39.5, -0.3] * 2, (500, 4))
    write_trips(city, "a.csv", [",".join(map(str, row)) for row in points], POINTS)
    city.configure('kind = "trips"', "[transitions]\nkeep_round_trips = true").compute("transitions")
    cells = [(h3.latlng_to_cell(*row[:2], 8), h3.latlng_to_cell(*row[2:], 8)) for row in points]
    assert city.sql("SELECT origin, destination FROM transitions ORDER BY departed_at") == cells
    assert set(city.frame("FROM sensors")["sensor"]) == set(np.ravel(cells))


def test_detections_move_between_the_zones_of_their_sensors(city):
    city.write("sensors.csv", f"sensor,lat,lon\nA,{WEST}\nB,39.465,-0.39\nC,{EAST}\nD,{SEA}\n")
    write(city, "a.csv", "device,sensor,time", [("d", sensor, at(600 * n)) for n, sensor in enumerate("ABCAD")])
    with_wards(city, "", f'{ZONED}\n[sensors]\npath = "sensors.csv"').compute("od_tensor")
    assert city.sql("SELECT origin, destination, duration_s FROM od_tensor") == [("1", "2", 600), ("2", "1", 600)]
    assert city.dropped() == {"outside_zones": 1, "no_direction": 1}
