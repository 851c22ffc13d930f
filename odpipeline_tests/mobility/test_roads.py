"""Hand-solvable maps on the equator, drawn in metres east and north."""

import gzip

import numpy as np
import polars as pl
import pytest

from odpipeline.feedback.errors import PipelineError
from odpipeline.mobility.roads import route_distances

METRES_PER_DEGREE = 111_195.08
STREET = "highway=residential"
# A block of 400 m by 100 m. Its south side, from 1 to 2, is the way under test; the way round is 600 m.
BLOCK = {1: (0, 0), 2: (400, 0), 3: (400, 100), 4: (0, 100)}
WAY_ROUND = ([2, 3, 4, 1], STREET)
CORNERS = {"a": (0, 0), "b": (400, 0)}
BOTH, ALONG, AGAINST, CLOSED = (400, 400), (400, 600), (600, 400), (600, 600)


def xml_tags(tags):
    return "".join('<tag k="{}" v="{}"/>'.format(*tag.split("=")) for tag in tags.split())


def write_map(path, nodes, ways, ways_first=False):
    node_xml = "".join(
        f'<node id="{node}" lat="{north / METRES_PER_DEGREE:.7f}" lon="{east / METRES_PER_DEGREE:.7f}">'
        f"{xml_tags(' '.join(tags))}</node>"
        for node, (east, north, *tags) in nodes.items()
    )
    way_xml = "".join(
        f'<way id="{way}">' + "".join(f'<nd ref="{node}"/>' for node in refs) + f"{xml_tags(tags)}</way>"
        for way, (refs, tags) in enumerate(ways, start=1)
    )
    path.write_text(f'<osm version="0.6">{way_xml + node_xml if ways_first else node_xml + way_xml}</osm>')
    return path


def sensor_table(places):
    east, north = np.array(list(places.values())).T / METRES_PER_DEGREE
    return pl.DataFrame({"sensor": list(places), "lat": north, "lon": east})


def metres(routes):
    return {origin + destination: round(length) for origin, destination, length in routes.pairs.rows()}


@pytest.fixture
def route(tmp_path):
    def run(nodes, ways, places=CORNERS, mode="driving", max_snap_m=250, **layout):
        network = write_map(tmp_path / "map.osm", nodes, ways, **layout)
        return route_distances(network, sensor_table(places), mode, max_snap_m)

    return run


@pytest.mark.parametrize(
    ("tags", "walking", "cycling", "driving"),
    [
        (f"{STREET} oneway=yes", BOTH, ALONG, ALONG),
        (f"{STREET} oneway=-1", BOTH, AGAINST, AGAINST),
        (f"{STREET} junction=roundabout", BOTH, ALONG, ALONG),
        (f"{STREET} junction=roundabout oneway=no", BOTH, BOTH, BOTH),
        (f"{STREET} oneway=yes oneway:bicycle=no", BOTH, BOTH, ALONG),
        (f"{STREET} oneway:bicycle=yes oneway:foot=-1", AGAINST, ALONG, BOTH),
        (f"{STREET} oneway=yes cycleway=opposite_lane", BOTH, BOTH, ALONG),
        (f"{STREET} oneway=yes cycleway:left=lane cycleway:left:oneway=-1", BOTH, BOTH, ALONG),
        (f"{STREET} oneway=-1 cycleway:left=lane cycleway:left:oneway=-1", BOTH, AGAINST, AGAINST),
        (f"{STREET} oneway=reversible", BOTH, CLOSED, CLOSED),
        (f"{STREET} oneway=reversible oneway:bicycle=no", BOTH, BOTH, CLOSED),
        (f"{STREET} oneway=alternating", BOTH, BOTH, BOTH),
        (f"{STREET} oneway:motor_vehicle=yes", BOTH, BOTH, ALONG),
        (f"{STREET} oneway=yes oneway:motor_vehicle=no", BOTH, ALONG, BOTH),
        (f"{STREET} oneway:vehicle=-1", BOTH, AGAINST, AGAINST),
        (f"{STREET} access=private", CLOSED, CLOSED, CLOSED),
        (f"{STREET} access=no bicycle=yes", CLOSED, BOTH, CLOSED),
        (f"{STREET} vehicle=no", BOTH, CLOSED, CLOSED),
        (f"{STREET} motor_vehicle=agricultural;forestry", BOTH, BOTH, CLOSED),
        ("highway=motorway", CLOSED, CLOSED, ALONG),
        ("highway=trunk motorroad=yes", CLOSED, CLOSED, BOTH),
        ("highway=footway access=yes", BOTH, CLOSED, CLOSED),
        ("highway=footway bicycle=designated", BOTH, BOTH, CLOSED),
        ("highway=construction foot=yes", CLOSED, CLOSED, CLOSED),
        ("railway=rail", CLOSED, CLOSED, CLOSED),
    ],
)
def test_tags_open_a_way_by_mode_and_direction(route, tags, walking, cycling, driving):
    for mode, (there, back) in {"walking": walking, "cycling": cycling, "driving": driving}.items():
        assert metres(route(BLOCK, [([1, 2], tags), WAY_ROUND], mode=mode)) == {"ab": there, "ba": back}, mode


@pytest.mark.parametrize(
    ("tags", "mode", "expected"),
    [
        ("barrier=bollard", "driving", 700),
        ("barrier=bollard", "cycling", 300),
        ("barrier=gate", "driving", 300),
        ("barrier=planter", "driving", 700),
        ("barrier=kissing_gate", "driving", 700),
        ("barrier=kissing_gate", "cycling", 700),
        ("barrier=kissing_gate", "walking", 300),
        ("barrier=hedge", "walking", 700),
        ("barrier=gate locked=yes", "walking", 700),
        ("barrier=gate locked=yes foot=yes", "walking", 300),
        ("barrier=kerb kerb=lowered", "driving", 300),
        ("barrier=kerb kerb=raised", "driving", 700),
        ("barrier=chain access=yes", "driving", 300),
        ("barrier=gate access=private", "walking", 700),
    ],
)
def test_a_barrier_can_be_reached_but_not_passed(route, tags, mode, expected):
    nodes, places = {**BLOCK, 5: (200, 0, tags)}, {"a": (100, 0), "b": (400, 0)}
    assert metres(route(nodes, [([1, 5, 2], STREET), WAY_ROUND], places, mode))["ab"] == expected


def test_sensors_snap_to_points_along_a_one_way_street(route):
    places = {"a": (100, -10), "b": (250, 20), "c": (250, 20), "d": (300, 0)}
    found = metres(route(BLOCK, [([1, 2], f"{STREET} oneway=yes"), WAY_ROUND], places))
    assert [found[pair] for pair in ("ab", "ba", "ad", "da", "bc", "cb")] == [180, 880, 210, 810, 40, 40]


def test_the_nearest_street_wins_over_the_nearest_node(route):
    nodes = {1: (-1000, 0), 2: (1000, 0), 3: (0, 50)}
    assert metres(route(nodes, [([1, 2, 3], STREET)], {"a": (0, 20), "b": (-300, 0)}))["ab"] == 320


def test_repeated_ways_and_nodes_add_no_length(route):
    nodes = {**BLOCK, 5: (200, 0), 6: (200, 0)}
    ways = [([1, 1, 5, 6, 2], STREET), ([2, 6, 5, 1], STREET), ([1, 5], STREET), ([3], STREET), WAY_ROUND]
    assert metres(route(nodes, ways)) == {"ab": 400, "ba": 400}


def test_a_way_that_leaves_the_extract_is_cut_and_keeps_the_rest(route):
    assert metres(route(BLOCK, [([98, 1, 99, 2, 3, 4, 1, 97], STREET)])) == {"ab": 600, "ba": 600}


def test_nodes_may_follow_the_ways_in_any_order(route):
    assert metres(route(dict(reversed(BLOCK.items())), [WAY_ROUND], ways_first=True))["ab"] == 600


@pytest.mark.parametrize(
    "trap", [([5, 6], STREET), ([1, 5, 6], f"{STREET} oneway=yes"), ([1, 5, 6], f"{STREET} tunnel=yes")]
)
def test_fragments_one_way_dead_ends_and_tunnels_are_passed_over(route, trap):
    nodes, places = {**BLOCK, 5: (0, -50), 6: (200, -50)}, {"a": (100, -45), "b": (400, 0)}
    assert metres(route(nodes, [([1, 2], STREET), WAY_ROUND, trap], places)) == {"ab": 345, "ba": 345}


def test_islands_have_their_own_routes_and_far_sensors_are_named(route):
    nodes = {1: (0, 0), 2: (5000, 0), 3: (0, 900), 4: (3000, 900)}
    places = {**CORNERS, "c": (0, 900), "d": (700, 900), "007": (0, -251)}
    routes = route(nodes, [([1, 2], STREET), ([3, 4], STREET)], places)
    assert metres(routes) == {"ab": 400, "ba": 400, "cd": 700, "dc": 700}
    assert (routes.unsnapped, routes.unreachable_pairs) == (["007"], 16)


def test_a_road_goes_on_across_the_antimeridian(route):
    # OpenStreetMap ends a way at longitude 180, and goes on from another node at -180.
    edge = 180 * METRES_PER_DEGREE
    nodes = {1: (edge - 300, 0), 2: (edge, 0), 3: (-edge, 0), 4: (500 - edge, 0)}
    found = route(nodes, [([1, 2], STREET), ([3, 4], STREET)], {"a": nodes[1], "b": nodes[4]})
    assert metres(found) == {"ab": 800, "ba": 800}
    [line] = found.drawing["lon"]
    assert sorted(line) == pytest.approx([-179.9955, 179.9973], abs=1e-4)


def test_the_drawing_keeps_corners_near_the_sensors_and_main_roads_first(route, monkeypatch):
    nodes = {**BLOCK, 5: (200, 0), 6: (50_000, 0), 7: (50_400, 0)}
    ways = [([1, 5, 2], "highway=primary"), WAY_ROUND, ([6, 7], STREET)]

    def drawn():
        lines = route(nodes, ways).drawing.rows()
        return [(major, sorted((np.c_[lon, lat] * METRES_PER_DEGREE).round().tolist())) for lon, lat, major in lines]

    main_road = (True, [[0, 0], [400, 0]])
    assert drawn() == [main_road, (False, [[0, 0], [0, 100], [400, 0], [400, 100]])]
    monkeypatch.setattr("odpipeline.mobility.road_drawing.MOST_POINTS", 5)
    assert drawn() == [main_road]


def test_one_sensor_has_no_pairs(route):
    assert route(BLOCK, [WAY_ROUND], {"a": (0, 0)}).pairs.shape == (0, 3)


def test_compressed_xml_is_read(tmp_path):
    packed = tmp_path / "kartta ö.osm.gz"
    packed.write_bytes(gzip.compress(write_map(tmp_path / "map.osm", BLOCK, [WAY_ROUND]).read_bytes()))
    assert metres(route_distances(packed, sensor_table(CORNERS), "walking", 10))["ab"] == 600


@pytest.mark.parametrize(
    ("ways", "options", "message"),
    [
        ([([1, 2], "highway=footway")], {}, "no streets for driving"),
        ([([8, 9], STREET)], {}, "no streets for driving"),
        ([([1, 2], f"{STREET} oneway=yes")], {}, "No sensor is within 250 m of a connected street"),
        ([WAY_ROUND], {"places": {"a": (90_000, 0)}}, "spans latitude 0.000 to 0.001"),
        ([WAY_ROUND], {"places": {"a": (np.nan, 0)}}, "'a' has none"),
        ([WAY_ROUND], {"mode": "flying"}, "walking, cycling, driving"),
    ],
)
def test_unusable_input_is_explained(route, ways, options, message):
    with pytest.raises(PipelineError, match=message):
        route(BLOCK, ways, **options)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("map.osm.pbf", None),
        ("map.osm.pbf", ""),
        ("map.osm.pbf", "<html>Not found</html>"),
        ("map.osm", '<osm version="0.6"><node'),
        ("map.osm", '<osm version="0.6"><node id="1" lat="north" lon="0"/></osm>'),
        ("map.osm", '<osm version="0.6"><node id="one" lat="0" lon="0"/></osm>'),
        ("map.shp", "shapes"),
    ],
)
def test_a_missing_or_corrupt_file_is_named(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(PipelineError, match=name):
        route_distances(tmp_path / name, sensor_table(CORNERS), "cycling", 250)
