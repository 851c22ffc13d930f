from datetime import date

import pytest

from odpipeline import PipelineError
from odpipeline.spacetime.calendar import calendar_days, region_of


@pytest.mark.parametrize(
    ("place", "day", "kind", "is_holiday"),
    [
        (("Asia/Jerusalem",), date(2025, 8, 8), "rest", False),
        (("Asia/Jerusalem",), date(2025, 8, 10), "working", False),
        (("Europe/Stockholm",), date(2025, 8, 10), "rest", False),
        (("Europe/London",), date(2025, 8, 4), "working", False),
        (("Europe/London", None, "SCT"), date(2025, 8, 4), "rest", True),
        (("Asia/Shanghai",), date(2025, 10, 11), "working", False),
        (("UTC",), date(2025, 12, 25), "working", False),
    ],
)
def test_kinds_of_day(place, day, kind, is_holiday):
    row = calendar_days([day], region_of(*place)).row(0, named=True)
    assert (row["kind"], row["holiday"] is not None) == (kind, is_holiday)


def test_an_unknown_place_is_refused():
    with pytest.raises(PipelineError, match="does not know that place"):
        calendar_days([date(2025, 1, 1)], region_of("Europe/London", None, "Narnia"))
