"""Which month a row belongs to, and which rows make a month."""

import gzip
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from odpipeline.sources import opening
from odpipeline.sources.dates import month_in_name
from odpipeline.spacetime.clocks import instants_of, local_times
from odpipeline.spacetime.months import Month
from odpipeline_tests.sources.test_containers import as_parquet


def seen(*times):
    return "device,sensor,time\n" + "".join(f"d,1,{time} 10:00\n" for time in times)


def days(pattern, last=12):
    return seen(*(pattern.format(day) for day in range(1, last + 1)))


def test_the_files_name_settles_day_and_month_before_other_files_do(raw):
    raw.given({"2025-05.csv": days("05/{:02}/2025", 20), "June 2025.csv": days("{:02}/06/2025")})
    assert raw.months() == ["2025-05", "2025-06"] and raw.contents("2025-06").rows == 12


@pytest.mark.parametrize("written", ["05/{:02}/2025", "{:02}/05/2025"])
def test_a_months_name_alone_settles_the_order(raw, written):
    assert raw.given({"trips-may.csv": days(written)}).months() == ["2025-05"] and raw.contents().rows == 12


def test_other_files_order_is_not_borrowed_to_scatter_a_month(raw):
    raw.given({"a.csv": days("05/{:02}/2025", 20), "b.csv": days("{:02}/06/2025")})
    assert "b.csv: its dates, written like 01/02/2025, would be months apart" in raw.refusal()


def test_a_date_late_in_the_file_settles_the_order_of_the_first(raw, monkeypatch):
    monkeypatch.setattr(opening, "_BLOCK_BYTES", 60)
    assert raw.given({"a.csv": days("05/{:02}/2025", 13)}).contents().rows == 13


@pytest.mark.parametrize(
    ("files", "setting", "words"),
    [
        ({"2025-05.csv": seen("25-05-13")}, "", "on 2013-05-25, not in 2025-05. If the year comes first"),
        ({"a.csv": days("25-05-{:02}", 31)}, "", "from 2001-05-25 to 2031-05-25. If the year comes first"),
        ({"a.csv": seen("25-05-13")}, "", "read as 2013-05, and first_month is 2025-05. If the year comes first"),
        ({"2025-05.csv": days("{:02}/05/2025")}, 'date_order = "month-first"', "not in 2025-05. Remove date_order"),
        ({"a.csv": seen("13/05/2025", "05/14/2025")}, "", "some of its dates have the day first"),
        ({"export 2025-06-20.csv": seen("06/05/2025"), "a.csv": seen("2025-05-01")}, "", "do not settle"),
    ],
)
def test_dates_that_contradict_the_name_or_first_month_stop_the_month(raw, files, setting, words):
    assert words in raw.given(files, setting).refusal()


def test_two_digit_years_are_read_where_nothing_speaks_against_it(raw):
    assert raw.given({"a.csv": days("{:02}.05.25", 31)}).contents().rows == 31
    assert raw.given({"a.csv": days("25-05-{:02}", 31)}, 'time_format = "%y-%m-%d %H:%M"').contents().rows == 31


@pytest.mark.parametrize(
    ("name", "month"),
    [
        *[
            (name, "2025-06")
            for name in (
                "a/202506-trips.zip/x.csv",
                "2025/06/30.csv",
                "01Jun2025.csv",
                "trips_06-2025.csv",
                "2025/june.csv",
            )
        ],
        *[(name, None) for name in ("summary 2025.csv", "2025_mayor.csv", "120250612.csv", "05-06-2025.csv")],
    ],
)
def test_month_in_name(name, month):
    assert month_in_name(name) == month


@pytest.mark.parametrize(
    "broken",
    [
        {"2025-06.csv": days("2025-05-{:02}").replace("sensor", "site")},
        {"2025-06.csv": days("{:02}/05/2025", 20).encode("utf-16")},
        {"2025-06.csv.gz": gzip.compress(seen(*["2025-05-13"] * 500).encode())[:-12]},
        {"2025-06.csv": "device,site,time\nd,1,1747130400000\n"},
        {"2025-06.csv": "device,site,time\nd,1,20250513\n"},
        {"2025-06.parquet": as_parquet("device,site,time\nd,1,2025-05-13\n")},
    ],
)
def test_a_broken_file_stops_the_months_of_its_rows_whatever_its_name(raw, broken):
    raw.given({"2025-05.csv": seen("2025-05-01"), "2025-07.csv": seen("2025-07-20")} | broken)
    assert next(iter(broken)) in raw.refusal("2025-05")
    assert len(raw.rows("time", month="2025-07")) == 1


def test_rows_that_no_month_takes_are_reported(raw):
    strays = ["2025-05-13"] * 300 + ["2025-08-02", "2009-01-01", "2088-01-01"]
    raw.given({"a.csv": seen(*strays), "b.csv": days("2025-03-{:02}"), "c.csv": seen("2025-06-09")})
    assert raw.months() == ["2025-05", "2025-06"]
    assert "12 rows of 2025-03, as in data/raw/b.csv. Such rows are before first_month" in raw.notices()
    assert "3 rows of 2009-01, 2025-08, 2088-01, as in data/raw/a.csv. Such rows are strays" in raw.notices()
    raw.city.edit("odpipeline.toml", "[source]", 'last_month = "2025-05"\n[source]')
    assert raw.months() == ["2025-05"] and "are after last_month" in raw.notices()


@pytest.mark.parametrize("zone", ["America/Vancouver", "Africa/Casablanca", "Australia/Lord_Howe", "Asia/Gaza"])
def test_clocks_agree_with_zoneinfo(zone):
    walls = [datetime(2026, 1, 1) + timedelta(minutes=30 * step) for step in range(2 * 366 * 48)]
    for fold in (0, 1):
        expected = [wall.replace(tzinfo=ZoneInfo(zone), fold=fold).astimezone(UTC) for wall in walls]
        passes = instants_of(pl.Series(walls), zone)
        assert passes[0 if passes[1] is None else fold].to_list() == expected
    shown = [instant.astimezone(ZoneInfo(zone)).replace(tzinfo=None) for instant in expected]
    assert local_times(pl.Series(expected), zone).to_list() == shown


def test_months_slots_and_parsed_times_share_one_set_of_rules(raw):
    text = "device,sensor,time\nd,1,2026-12-01 00:00:00\nd,1,2026-12-31 23:59:59\n"
    contents = raw.given({"a.csv": text}, timezone="America/Vancouver", first_month="2026-12").contents("2026-12")
    month = Month("2026-12", "America/Vancouver")
    assert (contents.first, contents.last + timedelta(seconds=1)) == (month.start, month.end)
    assert month.slots(60)["local_start"][0] == datetime(2026, 12, 1)
