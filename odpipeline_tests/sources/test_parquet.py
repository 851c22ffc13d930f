"""Parquet as different programs write it."""

import io
import uuid
from datetime import datetime

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from odpipeline_tests.sources.test_layouts import FIELDS, READ, TRIPS, parquet

START, END = datetime(2025, 5, 13, 10), datetime(2025, 5, 13, 10, 14, 30)
TRIP = {"origin": ["A"], "destination": ["B"], "start": [START], "end": [END]}
IN_INDIA = pa.array([START, END], pa.timestamp("us", "+05:30"))


def by_arrow(columns, **options):
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), **options)
    return buffer.getvalue()


WRITTEN = {
    "a zone that is an offset": by_arrow(TRIP | {"start": IN_INDIA[:1], "end": IN_INDIA[1:]}),
    "Spark's times": by_arrow(TRIP, use_deprecated_int96_timestamps=True),
    "no dictionaries": by_arrow(TRIP, use_dictionary=False, store_schema=False),
    "views": by_arrow(TRIP | {"origin": pa.array(["A"], pa.string_view())}),
    "a name that begins another": by_arrow({"start.lat": [1.5], "origin.x": [{"y": 1}]} | TRIP),
    "categories that no row uses": parquet(
        **TRIP | {"origin": pl.Series(["A"], dtype=pl.Enum([*map(str, range(70_000)), "A"]))}
    ),
    "a number past 64 bits": parquet(**TRIP, other=pl.Series([2**100], dtype=pl.Int128)),
}


@pytest.mark.parametrize("written", WRITTEN)
def test_the_same_trip_is_read(raw, written):
    assert raw.given({"a.parquet": WRITTEN[written]}, TRIPS).rows(*FIELDS) == [READ]


def test_an_interval_beside_the_times_does_no_harm(raw, tmp_path):
    query = f"SELECT 'A' origin, 'B' destination, TIMESTAMP '{START}' AS start, TIMESTAMP '{END}' AS \"end\""
    duckdb.sql(f'SELECT *, "end" - start AS duration FROM ({query})').write_parquet(str(tmp_path / "saved"))
    assert raw.given({"a.parquet": (tmp_path / "saved").read_bytes()}, TRIPS).rows(*FIELDS) == [READ]


@pytest.mark.parametrize("kind", ["uuid", "past 64 bits"])
def test_devices_of_a_rare_type_stay_apart(raw, kind):
    numbers, seen = [2**100, 2**101, 2**100], {"sensor": ["A"] * 3, "time": [START] * 3}
    if kind == "uuid":
        file = by_arrow(seen | {"device": pa.array([uuid.UUID(int=number).bytes for number in numbers], pa.uuid())})
    else:
        file = parquet(**seen, device=pl.Series(numbers, dtype=pl.Int128))
    first, second, third = raw.given({"a.parquet": file}).rows("device")
    assert first == third != second


def test_row_groups_with_dictionaries_of_their_own(raw, monkeypatch):
    monkeypatch.setattr("odpipeline.sources.formats.parquet._BATCH_ROWS", 7)
    origins = [None if row % 5 == 0 else f"Station {row * 7 % 11}" for row in range(40)]
    starts = [None if row == 33 else START for row in range(40)]
    rows = {"origin": origins, "destination": ["B"] * 40, "start": starts, "end": [END] * 40}
    raw.given({"a.parquet": by_arrow(rows, row_group_size=3)}, TRIPS)
    assert [origin for (origin,) in raw.rows("origin")] == origins[:33] + origins[34:]
    assert [line for line, _ in raw.contents().unreadable_lines] == [34]


@pytest.mark.parametrize("column", ["origin", "start"])
def test_text_that_is_not_utf_8_is_refused(raw, column):
    sound = by_arrow(TRIP | {column: ["Damaged"]}, compression="none")
    raw.given({"a.parquet": sound.replace(b"Damaged", b"Dama\xff\xfed")}, TRIPS)
    assert "a.parquet: it is not a whole" in raw.refusal()


@pytest.mark.parametrize("stray", [-(2**62), 2**62, 2**63 - 1, 0])
def test_a_time_in_no_usual_year_is_counted_as_unreadable(raw, stray):
    starts = pl.Series([START]).to_physical().append(pl.Series([stray])).cast(pl.Datetime("us"))
    rows = {name: values * 2 for name, values in TRIP.items()} | {"start": starts}
    raw.given({"a.parquet": parquet(**rows)}, TRIPS + 'timezone = "Etc/GMT"', timezone="Europe/Madrid")
    assert raw.rows(*FIELDS) == [READ] and raw.contents().unreadable == 1


def test_a_damaged_name_is_refused(raw):
    raw.given({"a.parquet": by_arrow(TRIP, store_schema=False).replace(b"origin", b"\x8erigin")}, TRIPS)
    assert "a.parquet: it is not a whole" in raw.refusal()


def test_durations_that_are_intervals_are_refused(raw, tmp_path):
    query = f"SELECT 'A' origin, 'B' destination, TIMESTAMP '{START}' AS start, INTERVAL 128 MILLISECOND AS duration"
    duckdb.sql(query).write_parquet(str(tmp_path / "saved"))
    raw.given({"a.parquet": (tmp_path / "saved").read_bytes()}, TRIPS)
    assert "a.parquet: the duration column holds bytes or intervals" in raw.refusal()
