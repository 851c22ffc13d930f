from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odpipeline.sources.times import TimeReader

ZONE = "Europe/Madrid"


def parse_times(values, zone, order):
    return TimeReader(zone, order).read(values)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def parsed(*values, order=None):
    return parse_times(pl.Series(values), ZONE, order).instants.to_list()


@pytest.mark.parametrize(
    "written",
    [
        *("2025-05-13T15:04:00", "2025-05-13 15:04", "2025-05-13T15:04:00+02:00", "2025-05-13 13:04:00.000Z"),
        *("2025-05-13T15:04:00+0200", "2025-05-13 15:04:00+02", "2025-05-13T09:04:00-04:00", "2025-05-13 13:04:00 UTC"),
        *("2025-05-13T13:04:00.000000000Z", " 2025-05-13t15:04:00 ", "2025/05/13 15:04:00", "20250513T150400"),
        *("13/05/2025 15:04", "13.5.2025 15.04", "13-05-25 3:04 PM", "13 May 2025 15:04", "May 13, 2025 3:04:00 pm"),
        *("Tue, 13 May 2025 13:04:00 GMT", "13-May-25 15:04", "2025年5月13日 15:04", "２０２５-05-13 15:04"),
        *(
            "1747141440",
            "1747141440000",
            "1747141440.0",
            "1747141440000000",
            1747141440,
            1747141440000,
            "45790.627777778",
        ),
        datetime(2025, 5, 13, 15, 4),
        datetime(2025, 5, 13, 22, 4, tzinfo=ZoneInfo("Asia/Tokyo")),
    ],
)
def test_spellings_of_one_instant(written):
    assert parsed(written, order="day-first") == [utc(2025, 5, 13, 13, 4)]


def test_one_column_may_mix_spellings():
    midnight = utc(2025, 5, 12, 22)
    assert parsed("2025-05-13", "2025-05-12T22:00:00Z", "2025-05-12 24:00", "1747087200", None) == [midnight] * 4 + [
        None
    ]


def test_fractions_and_twelve_o_clock():
    assert parsed("13/5/2025 12:00:00,25 AM", "13/5/2025 12:00 PM", order="day-first") == [
        utc(2025, 5, 12, 22, 0, 0, 250_000),
        utc(2025, 5, 13, 10),
    ]


@pytest.mark.parametrize(
    "written",
    ["", "soon", "2025-02-30 10:00", "2025-05-13 25:00", "2025-05-13 10:61", "1970-01-01 00:00:00", "0", "nan", "1e99",
     "9999-12-31 00:00:00", "0001-01-01T00:00:00Z", "2025-05-13 10:0x"],
)  # fmt: skip
def test_what_is_no_time_is_null(written):
    assert parsed(written) == [None]
    assert parsed(written, "2025-05-13 02:00") == [None, utc(2025, 5, 13)]


def test_clock_changes_are_resolved_and_flagged():
    times = parse_times(pl.Series(["2025-03-30 02:30", "2025-10-26 02:30", "2025-10-26 03:30"]), ZONE, None)
    assert times.instants.to_list() == [utc(2025, 3, 30, 1, 30), utc(2025, 10, 26, 0, 30), utc(2025, 10, 26, 2, 30)]
    assert times.in_clock_change.to_list() == [True, True, False]
    assert times.second_pass.to_list() == [None, utc(2025, 10, 26, 1, 30), None]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 3 * 365 * 86_400), min_size=1, max_size=30),
    st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %I:%M:%S %p", "%d %b %y %H:%M:%S"]),
    st.sampled_from([ZONE, "America/Santiago", "Australia/Lord_Howe"]),
)
def test_local_times_agree_with_zoneinfo(seconds, spelling, zone):
    walls = [datetime(2023, 1, 1) + timedelta(seconds=second) for second in seconds]
    ours = parse_times(pl.Series([wall.strftime(spelling) for wall in walls]), zone, "day-first").instants
    assert ours.to_list() == [wall.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC) for wall in walls]
