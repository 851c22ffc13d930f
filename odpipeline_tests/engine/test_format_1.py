"""Workspaces that the first release wrote open whole. format_1/write.py says what they hold."""

import json

import pytest

from odpipeline.engine.selection import monthly
from odpipeline.steps.graph import open_workspace
from odpipeline_tests.support import released_workspace

MAY, JUNE = "2025-05", "2025-06"
TOTALS = "SELECT month, sum(trips)::INT FROM od_tensor GROUP BY ALL ORDER BY ALL"


@pytest.mark.parametrize("kind", ["detections", "trips"])
def test_every_stored_row_is_shown_and_a_month_without_raw_files_reaches_todays_steps(tmp_path, kind):
    city = released_workspace(tmp_path, kind)
    stored = json.loads((city.root / "rows.json").read_text())
    may_files = {path: path.read_bytes() for path in city.root.rglob("*.parquet") if MAY in path.parts}
    may_report = (city.root / f"data/reports/{MAY}.html").read_bytes()

    assert city.compute(month=MAY) == []
    assert {name: dict(city.sql(f"SELECT month, count(*) FROM {name} GROUP BY 1")) for name in stored} == stored
    totals = city.sql(TOTALS)

    city.edit("odpipeline.toml", 'engine = "reference"', "")
    assert "report" in city.compute(month=JUNE)
    assert {status.state for status in city.statuses().values()} == {"current"}
    assert {*city.frame(f"FROM lineage WHERE month = '{JUNE}'")["asset"]} == {*monthly(open_workspace(city.root).steps)}
    assert city.one(f"SELECT count(*) FROM {kind}") == stored[kind][JUNE]
    assert city.sql(TOTALS) == totals
    assert may_files == {path: path.read_bytes() for path in may_files}
    assert (city.root / f"data/reports/{MAY}.html").read_bytes() == may_report
