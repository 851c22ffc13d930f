"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import io
import json
import shutil
from datetime import UTC, datetime

import polars as pl
import pytest

from odpipeline.feedback.errors import PipelineError
from odpipeline.sources import opening, raw_index

CLEAN = """device,sensor,time
aa:bb:cc:dd:ee:01,007,2025-05-13 10:00:00
aa:bb:cc:dd:ee:01,NA,2025-05-13 10:10:00
d2,NA,2025-05-14 23:50:00
d2,007,2025-05-15 00:00:00
"""
SENSORS = "sensor,name,lat,lon\n007,North,39.475,-0.375\nNA,South,39.465,-0.385\n"
EXPECTED = [
    ("007", "NA", datetime(2025, 5, 13, 8, tzinfo=UTC), 600),
    ("NA", "007", datetime(2025, 5, 14, 21, 50, tzinfo=UTC), 600),
]
ROWS = pl.read_csv(CLEAN.encode(), infer_schema=False)


def saved(rows, method, **options):
    getattr(rows, method)(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def transitions(city, raw, source="", sensors=("sensors.csv", SENSORS)):
    for name, content in raw.items():
        city.write(f"data/raw/{name}", content)
    city.write(*sensors)
    city.configure(source, f'[sensors]\npath = "{sensors[0]}"').compute("transitions")
    return city.sql("SELECT origin, destination, departed_at, duration_s FROM transitions ORDER BY departed_at")


def refusal(city, raw, source="", sensors=SENSORS):
    with pytest.raises(PipelineError) as refused:
        transitions(city, raw, source, ("sensors.csv", sensors))
    assert "ee:01" not in str(refused.value)
    return str(refused.value)


HEADER, *LINES = CLEAN.splitlines(keepends=True)
SAME_AS_CLEAN = {
    "semicolons, BOM and CRLF": {"a.csv": "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n")},
    "mixed line ends": {"a.csv": CLEAN.replace("\n", "\r", 2).replace("\n", "\r\n", 1).rstrip()},
    "gzipped TSV": {"a.TSV.gz": gzip.compress(CLEAN.replace(",", "\t").encode())},
    "title, blank rows, header case": {"a.csv": 'May "export",,\n\n Device ,SENSOR, Time\n,,\n' + " \n".join(LINES)},
    "quotes and spaces": {
        "a.csv": "".join('"' + line.strip().replace(",", '", "') + '"\n' for line in [HEADER, *LINES])
    },
    "ragged rows": {
        "a.csv": "device,sensor,time,note\n" + LINES[0] + LINES[1].strip() + ',5" x,\n' + "".join(LINES[2:])
    },
    "a note with a line break": {"a.csv": "note," + HEADER + "".join(f'"a\n""b""",{line}' for line in LINES)},
    "files joined end to end": {"a.csv": HEADER + "".join(LINES[:2]) + "\ufeff" + HEADER + "".join(LINES[2:])},
    "address in capitals": {"a.csv": CLEAN.replace("aa:bb:cc:dd:ee", "AA:BB:CC:DD:EE", 1)},
    "sensor without its zeros": {"a.csv": CLEAN.replace(",007,", ",7,")},
    "a bare date": {"a.csv": CLEAN.replace(" 00:00:00", "")},
    "awkward folders and column orders": {
        "it's [2025] 五月/k=v/a*.csv": HEADER + LINES[0] + LINES[2],
        "b (1).csv": ROWS[1::2].select("time", "device", "sensor").write_csv(),
        "header only.csv": HEADER,
        "empty.csv": "",
        "_set_aside/x.csv": "not, ours",
        ".hidden.csv": "not, ours",
        "README.txt": "not ours",
    },
    "many blank lines first": {"a.csv": ",,\n\n" * 60 + CLEAN},
    "Parquet": {"a.parquet": saved(ROWS.with_columns(pl.col("time").str.to_datetime()), "write_parquet")},
    "JSON Lines": {"a.jsonl": ROWS.rename({"time": "Time"}).write_ndjson() + "\n\n"},
    "one JSON array": {"a.json": json.dumps(ROWS.to_dicts(), indent=2)},
    "a workbook": {"a.xlsx": saved(ROWS.with_columns(pl.col("time").str.to_datetime()), "write_excel", position="B3")},
    "month first": {"a.csv": CLEAN.replace("2025-05-13", "5/13/2025").replace("2025-05-14", "5/14/2025")},
}


@pytest.mark.parametrize("raw", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_same_result_as_the_clean_file(city, raw):
    assert transitions(city, raw) == EXPECTED
    assert city.dropped() == {}


@pytest.mark.parametrize("is_packed", [False, True], ids=["cut at line ends", "cut anywhere"])
def test_rows_keep_their_lines_across_blocks(city, monkeypatch, is_packed):
    monkeypatch.setattr(opening, "_BLOCK_BYTES", 30)
    text = "note," + HEADER + "".join(f'"a\nb",{line}' for line in LINES) + ",d3,007,never\n"
    assert transitions(city, {"a.csv.gz": gzip.compress(text.encode())} if is_packed else {"a.csv": text}) == EXPECTED
    assert city.sql("SELECT line FROM unreadable_rows") == [(10,)]


def test_mapped_non_latin_headers_in_a_stated_encoding(city):
    raw = {"a.csv": CLEAN.replace(HEADER, "端末,施設,時間\n").encode("shift_jis")}
    columns = 'columns = { device = "端末", sensor = "施設", time = "時間" }'
    assert "a.csv: it is not utf-8 text. Set encoding" in refusal(city, raw, columns)
    assert transitions(city, raw, columns + '\nencoding = "shift_jis"') == EXPECTED


def test_a_time_in_two_columns(city):
    raw = {"a.csv": CLEAN.replace(" ", ",").replace("time", "day,clock")}
    assert transitions(city, raw, 'columns = { time = ["day", "clock"] }') == EXPECTED


def test_other_files_or_the_setting_settle_day_and_month(city):
    early = {"a.csv": HEADER + "d,007,02/05/2025 10:00\nd,NA,02/05/2025 10:05\n"}
    assert "a.csv: its dates" in (message := refusal(city, early)) and "date_order" in message
    assert transitions(city, early, 'date_order = "day-first"')[0][2].day == 2
    assert transitions(city, early | {"b.csv": HEADER + "e,007,13/05/2025 10:00\n"})[0][2].day == 2


def test_unreadable_rows_are_counted_and_located(city):
    bad = [
        '"open,007,2025-05-13 11:00\n',
        "\n",
        "d3,007,never\n",
        ",007,2025-05-13 11:00\n",
        "d4,007,2025-05-13 11:00,x\n",
    ]
    assert transitions(city, {"a.csv": "Title\n" + HEADER + "".join(LINES[:1] + bad + LINES[1:])}) == EXPECTED
    assert city.dropped() == {"unreadable": 4}
    assert city.sql("SELECT file, line FROM unreadable_rows") == [("data/raw/a.csv", line) for line in (4, 6, 7, 8)]


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        (
            {"a.csv": CLEAN.replace("sensor", "site")},
            "a.csv: there is no column 'sensor'. Its columns are: device, site",
        ),
        ({"a.csv": "".join(LINES)}, "no header row"),
        ({"a.csv": "sensor,time,count\n007,2025-05-13,5\n"}, "counts alone cannot give transitions"),
        ({"a.csv": "device,sensor,time,Time \n".replace("time,", "TIME,")}, "two columns are both called 'time'"),
        ({"a.csv": HEADER}, "2025-05 is empty"),
        ({"a.csv": CLEAN.replace("2025", "2024")}, "has rows only for 2024-05"),
        ({"a.csv": HEADER + "aa:bb:cc:dd:ee:01,007,never\n"}, "no row has a readable time. At line 2"),
        ({"a.csv": CLEAN + "d,007,x\n" * 5}, "5 rows are unreadable (the first is data/raw/a.csv, line 6"),
        ({"a.csv": CLEAN + "d,77,2025-05-20\n" * 5}, "5 rows are at unknown sensors, which are not in sensors.csv: 77"),
        ({"a.csv": CLEAN.replace("device,sensor", "sensor,device")}, "check that the right columns are mapped"),
        ({"a.csv": CLEAN + "x" * 1_000_001}, "longer than the limit"),
        (
            {"a.csv": HEADER + "".join(f"d,{n},2025-05-20\n" for n in range(20_001))},
            "more than 20,000 different sensor",
        ),
        ({"a.csv.gz": gzip.compress(CLEAN.encode())[:-12]}, "a.csv.gz: the compressed data is damaged"),
        ({"a.parquet": saved(ROWS, "write_parquet")[:-20]}, "a.parquet: it is not a whole"),
        ({"a.xlsx": "text"}, "a.xlsx: it is not a readable xlsx"),
        ({}, "No file matches 'data/raw'"),
    ],
)
def test_refusals_name_the_file_and_the_cause(city, raw, words):
    assert words in refusal(city, raw)


def test_an_address_in_the_sensor_column_is_not_named(city):
    transitions(city, {"a.csv": CLEAN + "007,aa:bb:cc:dd:ee:09,2025-05-20\n007,d2,2025-05-20\nd,88,2025-05-20\n"})
    assert city.dropped() == {"unknown_sensor": 3}
    assert city.facts("detections")["unknown_sensor_ids"] == ["88"]


def test_randomised_addresses_are_left_out_and_counted(city):
    text = "device,sensor,time,local\n" + "".join(line.strip() + ",no\n" for line in LINES)
    text += "r,007,2025-05-20 10:00,TRUE\nr,NA,2025-05-20 10:09,1\n"
    assert transitions(city, {"a.csv": text}, 'columns = { randomised = "local" }') == EXPECTED
    assert city.dropped() == {"randomised_address": 2}


@pytest.mark.parametrize(
    "sensors",
    [
        ("s.csv", "Sensors 2025\nSensor;Name;Latitude;Longitude\n007;North;39,475;-0,375\n\nNA;South;39,465;-0,385\n"),
        ("data/raw/s.csv", SENSORS),
        ("s.xlsx", saved(pl.read_csv(SENSORS.encode(), schema_overrides={"sensor": pl.String}), "write_excel")),
        ("s.csv", SENSORS + "007,Again,39.475,-0.375\nunused,Twice,39.1,-0.3\nunused,Twice,39.2,-0.3\nnew,Planned,,\n"),
    ],
)
def test_sensor_tables(city, sensors):
    assert transitions(city, {"a.csv": CLEAN}, sensors=sensors) == EXPECTED
    assert city.sql("SELECT sensor, name, lat, lon FROM sensors") == [
        ("007", "North", 39.475, -0.375),
        ("NA", "South", 39.465, -0.385),
    ]


@pytest.mark.parametrize(
    ("sensors", "words"),
    [
        (SENSORS.replace("lat,lon", "lon,lat"), "sensors.csv: lat and lon look swapped"),
        (SENSORS + "9,East,-0.37,39.47\n", "line 4: sensor 9 at lat -0.37, lon 39.47 is far from the others"),
        (SENSORS.replace("39.475", "139.475"), "line 2: sensor 007 at lat 139.475, lon -0.375 is out of range"),
        (SENSORS + "007,North,39.5,-0.375\n", "line 4: sensor 007 at lat 39.5, lon -0.375 is listed earlier"),
        (SENSORS.replace("39.475", ""), "line 2: sensor 007 has no coordinates"),
        (SENSORS.replace("39.475", "north"), "line 2: lat is not a number"),
        ("sensor,lat,lon\n", "sensors.csv: it has no rows"),
    ],
)
def test_faulty_sensor_tables(city, sensors, words):
    assert words in refusal(city, {"a.csv": CLEAN}, sensors=sensors)


def test_only_the_months_own_files_are_parsed_again(city, monkeypatch):
    transitions(
        city, {"may.csv": CLEAN, "old.csv": CLEAN.replace("2025", "2023"), "july.csv": CLEAN.replace("-05-", "-07-")}
    )
    parsed, stage_table = [], raw_index.stage_table
    monkeypatch.setattr(
        raw_index, "stage_table", lambda table, *rest: parsed.append(table.path.name) or stage_table(table, *rest)
    )
    shutil.copy(city.root / "data/raw/old.csv", city.root / "touched")
    (city.root / "touched").replace(city.root / "data/raw/old.csv")
    assert city.compute("transitions") == []
    city.compute("transitions", "2025-07")
    assert parsed == ["july.csv"]
