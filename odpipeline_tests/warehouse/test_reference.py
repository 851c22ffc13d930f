import re

from odpipeline.steps.graph import open_workspace
from odpipeline.warehouse.reference import reference
from odpipeline_tests.support import CHECKOUT


def test_the_page_is_current():
    assert (CHECKOUT / "docs/tables.md").read_text() == reference(), "run `make docs`"


def test_the_catalogue_is_as_the_page_says(tiny):
    kinds = {"text": "VARCHAR", "timestamptz": "TIMESTAMP WITH TIME ZONE", "integer": "INT", "list": "[]"}
    actual = {
        (table, column): kind
        for table, column, kind in tiny.sql("SELECT table_name, column_name, data_type FROM duckdb_columns")
    }
    for section in reference().split("\n## ")[1:]:
        table = section.partition("\n")[0]
        assert actual.get((table, "month")) == (None if table == "pooled_effects" else "VARCHAR")
        for column, kind in re.findall(r"^\| `(\w+)` \| (\w+)", section, re.MULTILINE):
            assert (table, column) == ("detections", "in_month") or kinds.get(kind, kind.upper()) in actual[
                table, column
            ]


def test_the_catalogue_presents_every_table_that_a_step_stores(tiny):
    stored = {table.name for step in open_workspace(tiny.root).steps.values() for table in step.tables}
    assert stored <= {name for (name,) in tiny.sql("SELECT DISTINCT table_name FROM duckdb_columns")}
