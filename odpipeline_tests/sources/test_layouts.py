"""Trips, counts and taps, laid out as their publishers lay them out."""

import io
from datetime import date, time, timedelta

import polars as pl
import pytest

from odpipeline.settings.inputs import VariableFile
from odpipeline.sources.keyed_tables import read_variable

TRIPS, COUNTS = 'kind = "trips"\n', 'kind = "counts"\n'
HEADER = "origin,destination,start,end\n"
TRIP = "A,B,2025-05-13 10:00:00,2025-05-13 10:14:30\n"
READ = ("A", "B", "05-13 10:00:00", "05-13 10:14:30")
FIELDS = ("origin", "destination", "time", "end")


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


HOURS = {
    **dict.fromkeys(["7", "07", "7.0", "07:00", "7:00:00", "0700", "700", "7h", "7 AM", "09:00+02:00"], None),
    **dict.fromkeys(
        ["7-8", "07 - 08", "07:00-08:00", "07:00\u201307:59", "07:00:00-07:59:59", "7am to 8am", "7-8 AM"], 60
    ),
    "03:00:00-04:00": None,
    "07:00-07:15": 15,
    "0700-1000": 180,
}


@pytest.mark.parametrize("day", ["2025-05-13", "20250513", "13/05/2025", "2025-05-13T00:00:00.000", "13 May 2025"])
def test_an_hour_is_a_number_a_clock_time_or_a_range(raw, day):
    text = "origin;destination;count;Day;Hour\n" + "".join(f"A;B;3;{day};{hour}\n" for hour in HOURS)
    raw.given({"a.csv": text}, COUNTS + 'columns = { time = ["Day", "Hour"] }')
    assert raw.rows("time", "period_minutes") == [("05-13 07:00:00", minutes) for minutes in HOURS.values()]


def test_hours_around_midnight_and_a_range_after_the_date(raw):
    hours = ["23-00", "23:00-24:00", "11-12 PM", "25", "31", "7.5", ""]
    text = "origin,destination,count,d,h\n" + "".join(f"A,B,1,2025-05-13,{hour}\n" for hour in hours)
    raw.given({"a.csv": text}, COUNTS + 'columns = { time = ["d", "h"] }')
    assert raw.rows("time", "period_minutes") == [
        *[("05-13 23:00:00", 60)] * 2,
        ("05-13 11:00:00", 60),
        ("05-14 01:00:00", None),
    ]
    assert raw.contents().unreadable == 3
    raw.given({"a.csv": "origin,destination,count,time\nA,B,1,2025-05-13 07:00-08:00\n"}, COUNTS)
    assert raw.rows("time", "period_minutes") == [("05-13 07:00:00", 60)]


def test_counts_in_typed_columns(raw):
    table = parquet(origin=[1, 2], destination=[2.0, None], d=[date(2025, 5, 13)] * 2, h=[0, 23], count=[0.5, 2])
    raw.given({"a.parquet": table}, COUNTS + 'columns = { time = ["d", "h"] }')
    assert raw.rows("origin", "destination", "time", "count") == [
        ("1", "2", "05-13 00:00:00", 0.5),
        ("2", None, "05-13 23:00:00", 2),
    ]


def test_a_count_is_a_number_that_is_not_negative(raw):
    def counts(*written, setting=""):
        text = "origin;destination;time;count\n" + "".join(f"A;B;2025-05-13 07:00;{count}\n" for count in written)
        return raw.given({"a.csv": text}, COUNTS + setting)

    assert counts("29.145", "0", "-1", "<5", "", "2.5").rows("count") == [(29.145,), (0,), (2.5,)]
    assert raw.contents().unreadable == 3
    assert "a.csv: in the count column, a point as in 1.234" in counts("12", "980", "1.234").refusal()
    assert counts("12", "980", "1.234", setting='decimal = ","').rows("count") == [(12,), (980,), (1234,)]


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        ({"a.csv": "origin,destination,start,duration\nA,B,2025-05-13 10:00,870\n"}, ""),
        ({"a.jsonl": '{"origin": "A", "destination": "B", "start": "2025-05-13T10:00Z", "duration": 870}\n'}, ""),
        ({"a.csv": "origin,destination,start,duration\nA,B,2025-05-13 10:00,14.5\n"}, 'duration_unit = "minutes"'),
        ({"a.csv": "origin,destination,start,duration\nA,B,2025-05-13 10:00,0:14:30\n"}, ""),
        ({"a.csv": "origin,destination,start,duration\nA,B,2025-05-13 10:00,14m 30s\n"}, ""),
        ({"a.csv": "s," + HEADER + "870,A,B,2025-05-13 10:00,2025-05-13 10:15\n"}, 'columns = { duration = "s" }'),
        ({"a.csv": "s," + HEADER + "," + TRIP}, 'columns = { duration = "s" }'),
        ({"a.csv": "duration," + HEADER + "14," + TRIP}, ""),
        (
            {"a.parquet": parquet(origin=["A"], destination=["B"], start=[1747130400], duration=[timedelta(0, 870)])},
            "",
        ),
        ({"a.csv": "2025-05-13 10:00,A,2025-05-13 10:14:30,B\n"}, "columns = {start=1,origin=2,end=3,destination=4}"),
        ({"a.csv": "Title\nw,x,y,z\n" + TRIP}, "columns = { origin = 1, destination = 2, start = 3, end = 4 }"),
        ({"a.csv": "x,x,start,end\n" + TRIP}, "columns = { origin = 1, destination = 2 }"),
        (
            {"from A/2025-05-13.csv": "destination,out,in\nB,10:00,10:14:30\n"},
            '[source.columns]\norigin = { from_path = "from {}/*" }\n'
            'start = [{ from_path = "{}.csv" }, "out"]\nend = "in"',
        ),
        ({"a.csv": HEADER + "A,B,25-05-13 10h00m00,25-05-13 10h14m30\n"}, 'time_format = "%y-%m-%d %Hh%Mm%S"'),
    ],
)
def test_layouts_of_one_trip(raw, files, settings):
    assert raw.given(files, TRIPS + settings).rows(*FIELDS) == [READ]
    assert raw.contents().rows == 1


def test_files_may_name_a_column_differently(raw):
    files = {
        "a.csv": "From,destination,Out,end\n" + TRIP,
        "b.csv": "end,destination,Dock,Day,Clock\n2025-05-13 10:14:30,B,A,13/05/2025,10:00\n",
        "c.jsonl": '{"Dock": "A", "destination": "B", "Out": "2025-05-13 10:00", "end": "2025-05-13 10:14:30"}\n',
    }
    assert "any_of" in raw.given(files, TRIPS + 'columns = { origin = "From", start = "Out" }').refusal()
    columns = 'columns = { origin = { any_of = ["From", "Dock"] }, start = { any_of = ["Out", ["Day", "Clock"]] } }'
    assert raw.given(files, TRIPS + columns).rows(*FIELDS) == [READ] * 3


@pytest.mark.parametrize("end", ['["day", "in"]', '"in"'])
@pytest.mark.parametrize("typed", [False, True])
def test_one_date_serves_two_clock_times_past_midnight_too(raw, end, typed):
    clocks = {"out": [time(23, 50), time(9), time(9)], "in": [time(0, 10), time(9, 20), time(8, 59)]}
    table = parquet(origin=["A"] * 3, destination=["B"] * 3, day=[date(2025, 5, 31)] * 3, **clocks)
    files = {"a.parquet": table} if typed else {"a.csv": pl.read_parquet(table).write_csv(time_format="%H:%M")}
    raw.given(files, TRIPS + f'columns = {{ start = ["day", "out"], end = {end} }}', timezone="Europe/Madrid")
    assert raw.rows("time", "end") == [
        ("05-31 21:50:00", "05-31 22:10:00"),
        ("05-31 07:00:00", "05-31 07:20:00"),
        ("05-31 07:00:00", "05-31 06:59:00"),
    ]


def test_a_trip_may_have_no_station_and_na_is_one(raw):
    text = HEADER + "".join(TRIP.replace("A", origin) for origin in ("NULL", "\\N", "", " ", "NA"))
    assert raw.given({"a.csv": text}, TRIPS).rows("origin") == [(None,)] * 4 + [("NA",)]
    assert raw.contents().unreadable == 0


@pytest.mark.parametrize("retyped", ["St Anne\u2019s", "St Anne's.", "ST ANNE'S", "\uff33\uff54 Anne's"])
def test_a_retyped_name_makes_no_other_station(raw, retyped):
    rows = "".join(f"{name},2,2025-05-13 10:0{at},60\n" for at, name in enumerate(["St Anne's", "St Anne's", retyped]))
    city = raw.given({"a.csv": f"origin,destination,start,duration\n{rows}"}, 'kind = "trips"').city
    city.compute("od_tensor")
    assert city.sql("SELECT origin, trips FROM od_tensor") == [("St Anne's", 3)]


def test_coordinates_stand_in_for_stations(raw):
    text = "origin_lat,origin_lon,destination_lat,destination_lon,start,end\n1.5,2,3,4" + TRIP[3:]
    assert raw.given({"a.csv": text}, TRIPS).rows("origin", "origin_lat", "destination_lon") == [(None, 1.5, 4)]
    assert "no column 'origin'" in raw.given({"a.csv": text.replace("origin_lon", "x")}, TRIPS).refusal()


def test_a_trips_device_is_staged_only_as_a_hash(raw):
    text = "card," + HEADER + "".join(f"{card},{TRIP}" for card in ("ann", "bob", "ann", "NULL"))
    (ann,), (bob,), (again,), (nobody,) = raw.given({"a.csv": text}, TRIPS + 'columns = { device = "card" }').rows(
        "device"
    )
    assert isinstance(ann, int) and ann == again != bob and nobody is None


def test_keep_leaves_rows_out_and_counts_them_apart_from_the_unreadable(raw):
    rows = ["valid,1," + TRIP, "VALID,1.0," + TRIP, "valid,2," + TRIP, "bad,1,A,B,never,\n", "valid,1,A,B,never,\n"]
    files = {"a.csv": "State,Mode," + HEADER + "".join(rows)}
    assert raw.given(files, TRIPS + 'keep = { state = ["valid"], Mode = [1, 3] }').rows(*FIELDS) == [READ] * 2
    assert (contents := raw.contents()).rows == 5 and (contents.not_kept, contents.unreadable) == (2, 1)
    assert "a.csv: keep leaves out every row" in raw.given(files, TRIPS + 'keep = { Mode = ["9"] }').refusal()
    assert "no column 'Stat'" in raw.given(files, TRIPS + 'keep = { Stat = ["valid"] }').refusal()


def test_a_variables_table_takes_keep_and_merges_spellings_of_a_category(city):
    city.write("uses.csv", "sensor,use,year\n1,Park,2025\n2,park,2025\n3,PARK ,2025\n4,Shop,2025\n1,Lot,2020\n")
    file = VariableFile(path="uses.csv", key="sensor", values=["use"], keep={"year": [2025]})
    assert read_variable(city.root, file, pl.Series(["1"]), "UTC")["use"].to_list() == ["Park"] * 3 + ["Shop"]


def test_taps_are_entries_or_exits(raw):
    text = "device,sensor,time,event\n" + "".join(f"c,1,2025-05-13,{word}\n" for word in ("E", "s", "IN"))
    assert raw.given({"a.csv": text}, 'events = { entry = ["e"], exit = ["S"] }').rows("entry") == [(True,), (False,)]
    assert "[source] events must list" in raw.contents().unreadable_lines[0][1]


def test_a_path_that_lacks_the_value_is_named(raw):
    raw.given({"a.csv": "device,time\nd,2025-05-13\n"}, 'columns = { sensor = { from_path = "corner-{}/*" } }')
    assert "a.csv: its path does not end like from_path = 'corner-{}/*'" in raw.refusal()


@pytest.mark.parametrize(
    ("header", "row", "lost"),
    [
        (HEADER, TRIP, 4),
        (HEADER, TRIP, 10),
        (HEADER, TRIP, 21),
        ("start,end,origin,destination\n", "2025-05-13 10:00,2025-05-13 10:10,Dock A,Dock B\n", 3),
        ("start,end,origin,destination\n", "2025-05-13 10:00,2025-05-13 10:10,101,102\n", 2),
        ("start,end,origin,destination\n", "2025-05-13 10:00,2025-05-13 10:10,101,102\n", 5),
    ],
)
def test_a_last_line_cut_short_is_unreadable(raw, header, row, lost):
    whole = header + row * 120
    assert len(raw.given({"a.csv": whole[:-1]}, TRIPS).rows("time")) == 120
    assert len(raw.given({"a.csv": whole[:-lost]}, TRIPS).rows("time")) == 119
    ((line, cause),) = raw.contents().unreadable_lines
    assert line == 121 and "cut short" in cause
