from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
import pywt

from odpipeline.enrichment.variable import Absent, assemble
from odpipeline.feedback.errors import PipelineError
from odpipeline.mobility import candidates
from odpipeline.mobility.cells import Cells
from odpipeline.mobility.structure import day_structure, users_structure
from odpipeline.mobility.user_variables import user_variable
from odpipeline.settings.model import Settings

SENSORS = pl.DataFrame({"sensor": ["007", "B", "C"], "name": list("abc"), "lat": [39.0, 40, 39], "lon": [0.0, 0, 1]})
# Local times in Madrid: Labour Day 05:00, a Friday 06:00 and 12:00, a Saturday 21:00.
ROWS = pl.DataFrame(
    {
        "origin": ["007", "007", "007", "C"],
        "destination": ["B", "B", "B", "007"],
        "slot_start": [datetime(2025, 5, day, hour, tzinfo=UTC) for day, hour in [(1, 3), (2, 4), (2, 10), (3, 19)]],
        "trips": [1, 2, 3, 4],
        "duration_s": [60.0, 60, 90, 30],
    }
)


def cells(sensors=SENSORS, **sections):
    settings = Settings(timezone="Europe/Madrid", first_month="2025-05", source={"path": "x"}, **sections)
    return Cells(ROWS, sensors, settings.month("2025-05"), settings)


def by_feature(variable):
    names = [end + feature for end in variable.ends for feature in variable.features]
    return dict(zip(names, variable.values().T.round(3).tolist(), strict=True))


def own(city, text, limit=0.05, **options):
    city.write("v.csv", text)
    described = cells(variables={"v": {"path": "v.csv", **options}}, enrichment={"max_missing_share": limit})
    return user_variable("v", city.root, described)


@pytest.mark.parametrize(
    ("name", "level", "expected"),
    [
        (
            "coordinates",
            "sensor",
            {
                "origin_lat": [39] * 4,
                "origin_lon": [0, 0, 0, 1],
                "destination_lat": [40, 40, 40, 39],
                "destination_lon": [0] * 4,
            },
        ),
        ("duration", "cell", {"duration_s": [60, 60, 90, 30]}),
        ("hour", "cell", {"hour": [5, 6, 12, 21]}),
        ("cyclic_hour", "cell", {"hour_sin": [0.966, 1, 0, -0.707], "hour_cos": [0.259, 0, -1, 0.707]}),
        (
            "day_period",
            "cell",
            {"day_period=06-12": [0, 1, 0, 0], "day_period=12-21": [0, 0, 1, 0], "day_period=21-06": [1, 0, 0, 1]},
        ),
        (
            "day_type",
            "day",
            {"day_type=holiday": [1, 0, 0, 0], "day_type=weekday": [0, 1, 1, 0], "day_type=weekend": [0, 0, 0, 1]},
        ),
    ],
)
def test_built_in_candidates(name, level, expected):
    variable = candidates.FROM_CELLS_ALONE[name](cells())
    assert (variable.level, by_feature(variable)) == (level, expected)


def test_regional_holidays():
    assert by_feature(candidates.day_type(cells(calendar={"country": "ES", "subdivision": "MD"})))[
        "day_type=holiday"
    ] == [1, 1, 1, 0]
    with pytest.raises(PipelineError, match="calendar"):
        candidates.day_type(cells(calendar={"country": "XX"}))


def test_distances_and_their_absence():
    assert candidates.straight_distance(cells()).values()[:, 0] == pytest.approx([111_195] * 3 + [86_414], rel=1e-4)
    routes = pl.DataFrame({"origin": ["007", "C", "B"], "destination": ["B", "007", "007"], "distance_m": [5.0, 7, 9]})
    assert by_feature(candidates.route_distance(cells(), routes)) == {"route_distance_m": [5, 5, 5, 7]}
    assert "1 of 4 cells (25.0%) have no value" in candidates.route_distance(cells(), routes[:1]).reason
    assert "no routes" in candidates.route_distance(cells(), None).reason
    unplaced = cells(SENSORS.with_columns(lat=None, lon=None))
    assert isinstance(candidates.coordinates(unplaced), Absent)
    assert isinstance(candidates.straight_distance(unplaced), Absent)


def test_scaling_is_over_cells_leaves_indicators_and_drops_constants():
    names, matrix = assemble(
        [build(cells()) for build in (candidates.coordinates, candidates.duration, candidates.day_period)]
    )
    matrix = matrix[:]
    assert names[:3] == ["origin_lon", "destination_lat", "duration_s"]
    durations = ROWS["duration_s"].to_numpy()
    assert matrix[:, 2] == pytest.approx((durations - durations.mean()) / durations.std(), abs=1e-5)
    assert matrix[:, 3:].sum(axis=1).tolist() == [1] * 4


def test_time_is_joined_as_of_within_the_tolerance(city):
    text = "Time;Rain;Sky\n2025-05-01 04:50;1,5;Dark\n2025-05-01 05:01;9;x\n2025-05-02 06:00;2;dark\n"
    text += "2025-05-02 11:40;4;Clear\n2025-05-02 11:50;;Clear\n2025-05-03 20:00;8;Clear\n"
    variable = own(city, text, 0.25, key="time", values=["rain", "sky"], tolerance_minutes=30)
    assert by_feature(variable) == {"rain": [1.5, 2, 4, 2], "sky=Clear": [0, 0, 1, 0], "sky=Dark": [1, 1, 0, 1]}
    assert (variable.filled, variable.level, len(variable.table)) == (1, "day", 3 * variable.units_per_day)
    assert isinstance(own(city, text, key="time", values=["rain"], tolerance_minutes=30), Absent)


def test_a_daily_table_lasts_the_day_and_events_take_a_default(city):
    days = "time,temperature\n2025-05-01,20\n2025-05-02,21\n2025-05-03,22\n"
    assert by_feature(own(city, days, key="time", values=["temperature"])) == {"temperature": [20, 21, 21, 22]}
    events = "time,crowd\n2025-05-02 06:00,500\n2025-05-20 06:00,100\n"
    assert by_feature(own(city, events, key="time", values=["crowd"], default=0)) == {"crowd": [0, 500, 0, 0]}


def test_tables_keyed_by_place(city):
    zones = "sensor,zone\n7,1\nb,2\nC,1\nelsewhere,3\n"
    assert by_feature(own(city, zones, key="destination", values=["zone"])) == {"destination_zone": [2, 2, 2, 1]}
    assert by_feature(own(city, zones, key="sensor", values=["zone"], categorical=["zone"])) == {
        "origin_zone=1": [1] * 4,
        "origin_zone=2": [0] * 4,
        "destination_zone=1": [0, 0, 0, 1],
        "destination_zone=2": [1, 1, 1, 0],
    }
    pairs = "origin,destination,lines\n007,B,3\nC,007,1\nB,007,9\n"
    assert by_feature(own(city, pairs, key="pair", values=["lines"])) == {"lines": [3, 3, 3, 1]}
    fares = "origin,destination,time,fare\n007,B,2025-05-02 12:00,2\nC,007,2025-05-02 12:00,5\n"
    assert by_feature(own(city, fares, key="cell", values=["fare"], default=1)) == {"fare": [1, 1, 2, 1]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("origin,x\n007,1\nC,2\n7,3\n", "v.csv, line 4: origin 7 is listed earlier with other values"),
        ("origin,x\n007,1\nB,2\nC,1O\n", "v.csv, line 4: x is not a number"),
        ("origin,x\n007,1 mm\nC,2 mm\n", "line 2: x is not a number; if its values are categories"),
        ("origin,y\n007,1\n", "v.csv: there is no column 'x'"),
    ],
)
def test_faulty_tables(city, text, words):
    with pytest.raises(PipelineError, match=words):
        own(city, text, key="origin", values=["x"])


@pytest.mark.parametrize("wavelet", ["haar", "db2"])
def test_wavelet_structure_equals_pywavelets_on_the_pairs_day(wavelet):
    structure = day_structure(cells(tensor={"structure": "wavelet", "wavelet": wavelet}), ROWS["trips"].to_numpy())
    day = np.zeros(24)
    day[[6, 12]] = 2, 3
    expected = np.concatenate(pywt.wavedec(day, wavelet, "periodization", level=3))[:12]
    assert structure.values()[1] == pytest.approx(expected, abs=1e-8)
    assert structure.units[:, 0].tolist() == [0, 1, 1, 2]


def test_the_users_own_structure(city):
    city.write("v.csv", "origin,jobs\n007,10\nC,30\n")
    described = cells(
        variables={"v": {"path": "v.csv", "key": "origin", "values": ["jobs"]}}, tensor={"structure": ["v"]}
    )
    assert by_feature(users_structure(["v"], described, city.root)) == {"v.origin_jobs": [10, 10, 10, 30]}


def test_an_event_counts_in_the_slot_that_holds_it(city):
    events = "time,crowd,kind\n2025-04-30 23:30,7,fair\n2025-05-02 06:30,500,match\n2025-05-02 06:59,20,Match\n"
    events += "2025-05-02 11:30,3,fair\n2025-06-01 00:00,9,fair\n"
    assert by_feature(own(city, events, key="time", values=["crowd"], default=0)) == {"crowd": [0, 520, 0, 0]}
    lasting = own(city, events, key="time", values=["crowd"], default=0, tolerance_minutes=45)
    assert by_feature(lasting) == {"crowd": [0, 520, 3, 0]}
    kinds = own(city, events, key="time", values=["kind"], default="none")
    assert by_feature(kinds) == {"kind=match": [0, 1, 0, 0], "kind=none": [1, 0, 1, 1]}
    closures = "origin,destination,time,shut\n007,B,2025-05-02 12:10,1\nC,007,2025-05-02 06:10,1\n"
    assert by_feature(own(city, closures, key="cell", values=["shut"], default=0)) == {"shut": [0, 0, 1, 0]}


def test_an_event_with_only_a_date_lasts_the_day(city):
    strikes = own(city, "time,strike\n2025-05-02,1\n", key="time", values=["strike"], default=0)
    assert by_feature(strikes) == {"strike": [0, 1, 1, 0]}


def test_spellings_of_a_category_are_one(city):
    uses = own(city, "origin,use\n007,Park\nB,shops\n", key="origin", values=["use"], default="park")
    assert by_feature(uses) == {"origin_use=Park": [1] * 4}


def test_missing_durations_are_filled_within_the_limit_and_else_skipped():
    def duration(seconds, **sections):
        rows = ROWS.with_columns(duration_s=pl.Series(seconds, dtype=pl.Float64))
        return candidates.duration(replace(cells(**sections), rows=rows))

    assert duration([None] * 4).reason == "The trips have no durations."
    assert "1 of 4 cells" in duration([10, None, 20, 40]).reason
    filled = duration([10, None, 20, 40], enrichment={"max_missing_share": 0.25})
    assert by_feature(filled) == {"duration_s": [10, 20, 20, 40]}
    assert filled.was_filled[filled.units[:, 0]].tolist() == [False, True, False, False]


def test_a_round_trip_has_no_distance():
    described = replace(cells(), rows=ROWS.with_columns(destination=pl.Series(["B", "B", "B", "C"])))
    routes = pl.DataFrame({"origin": ["007"], "destination": ["B"], "distance_m": [5.0]})
    assert by_feature(candidates.route_distance(described, routes)) == {"route_distance_m": [5, 5, 5, 0]}
    assert candidates.straight_distance(described).values()[3, 0] == 0
